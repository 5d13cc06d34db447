"""The suite's numbers, and a user's methods in it."""

import numpy as np
import pandas as pd
import pytest
from running import ROOT, performed, write_rivals

import kerneldro as kd
from kerneldro.targets.configuration import configured
from kerneldro.targets.suite import plots, summary, target
from kerneldro.targets.suite.problems import PROBLEMS, SHIFTS

FOREST = """
def tree(loss, data, depth):
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor(max_depth=depth).fit(data[:, :-1], data[:, -1])
"""


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rivals(tmp_path, FOREST)


def cases(names, **suite):
    chosen = configured({"suite": {"trials": 2} | suite}, ROOT)
    found = {name: each for name, each in chosen["inspected"]["suite"].items() if name in names}
    tables = performed(target.target(chosen["suite"], found).computed)
    return {name: tables[f"results/suite/{name}.csv"] for name in ("summary", "cases", "trials")}


def test_a_users_ball_and_methods_join_and_a_pair_that_does_not_apply_says_why():
    tables = cases(
        ["hellinger", "shrunk", "tree"],
        problems=["contextual", "portfolio"],
        balls={"hellinger": {"ball": "rivals.py:Hellinger", "radius": 0.1}},
        methods={
            "shrunk": {"method": "rivals.py:shrunk", "radius": [0, 0.5]},
            "tree": {"method": "rivals.py:tree", "depth": [1, 3], "tune": "depth"},
        },
    )
    found = tables["cases"]
    refused = found[found["refusal"].notna()]
    assert set(refused["problem"]) == {"portfolio"}
    assert refused.query("method == 'shrunk'")["refusal"].str.contains("breaks the problem").all()
    assert (found.drop(refused.index)["trials"] == 2).all()
    counts = tables["summary"].groupby("method")["cases"].sum().to_dict()
    assert counts == {"erm": 24, "hellinger": 24, "shrunk": 12, "tree": 12}
    assert len(plots.by_shift.__wrapped__(found).axes) == 4


def jobs_of(methods, of_erm, problem="p"):
    case = {"problem": problem, "n": 5, "shift": "none", "seed": 0, "trial": range(len(of_erm))}
    return pd.concat(
        pd.DataFrame(
            case | {"method": name, "label": name, "erm_excess_risk": of_erm, "excess_risk": own}
        )
        for name, own in methods.items()
    )


def test_the_share_removed_is_of_erms_excess_risk():
    of_erm = np.random.default_rng(0).exponential(size=50)
    methods = {
        "good": of_erm / 4,
        "bad": 2 * of_erm,
        "same": of_erm[::-1],
        "regularised": of_erm / 2,
    }
    found = summary.summarise(jobs_of(methods, of_erm))["cases"][1:]
    assert found["removed"].tolist() == pytest.approx([0.75, -1, 0, 0.5])
    assert found["over_rival"].tolist() == pytest.approx([0.25, -1.5, -0.5, 0])
    assert found["verdict"].tolist() == ["win", "loss", "tie", "win"]
    assert found["rival_verdict"].tolist()[:2] == ["win", "loss"]


def test_few_discoveries_are_false_and_a_detectable_effect_is_mostly_found():
    rng, of_erm = np.random.default_rng(0), np.ones(100)

    def table(effect):
        effects = {f"null {i}": 0 for i in range(300)} | {f"real {i}": effect for i in range(100)}
        methods = {name: 1 - each + rng.normal(0, 0.5, 100) for name, each in effects.items()}
        return summary.summarise(jobs_of(methods, of_erm))["cases"][1:]

    found = table(table(0.2)["detectable"].median())
    is_null = found["method"].str.startswith("null")
    assert found["is_significant"][is_null].sum() <= 0.1 * found["is_significant"].sum()
    assert found["is_significant"][~is_null].mean() == pytest.approx(0.8, abs=0.12)


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_decision_beats_a_problems_best(name):
    found = cases(["cvar", "regularised"], problems=[name], balls={"cvar": {"radius": 1}})["trials"]
    assert len(found) == 2 * 2 * len(PROBLEMS[name].sizes) * len(SHIFTS)
    assert (found[["excess_risk", "erm_excess_risk"]] >= -1e-9).all(axis=None)


@pytest.mark.parametrize("name", ["quadratic", "newsvendor", "logistic", "lot_sizing"])
@pytest.mark.parametrize("shift", ["much easier", "wider"])
def test_a_formula_for_the_risk_agrees_with_a_sample(name, shift):
    study, rng = PROBLEMS[name].studies()[shift], np.random.default_rng(0)
    theta = kd.solve(study.loss(), study.sample(rng, 30)).theta
    losses = study.loss()(theta, study.sample(rng, 1000 if name == "lot_sizing" else 200_000))
    assert study.risk(theta) == pytest.approx(losses.mean(), abs=4 * pd.Series(losses).sem())


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_last_shift_changes_the_spread_and_not_the_mean(name):
    studies = PROBLEMS[name].studies()
    plain, wider = (studies[s].sample(np.random.default_rng(0), 100_000) for s in ("none", "wider"))
    assert (np.abs(plain.mean(axis=0) - wider.mean(axis=0)) < 0.03 * plain.std(axis=0)).all()
    assert (wider.std(axis=0) / plain.std(axis=0)).max() > 1.1


def test_on_the_service_level_too_much_and_too_little_cost_alike():
    study = PROBLEMS["service_level"].studies()["none"]
    best = np.full(3, study.best_risk() / 3)
    excess = [study.risk(best + step) - study.best_risk() for step in (-1, 0, 1)]
    assert excess == pytest.approx([3, 0, 3])


def test_a_study_named_suite_keeps_its_name(workflow):
    write_rivals(workflow.folder)
    study = {"study": "rivals.py", "n": 10, "trials": 2, "balls": {"kl": {"radius": 0.1}}}
    assert not any(
        rule.startswith("suite.") for rule in workflow.planned("suite", studies={"suite": study})
    )
