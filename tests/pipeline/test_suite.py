"""The suite's numbers, and a user's methods in it."""

import numpy as np
import pandas as pd
import pytest
from running import ROOT, run_jobs, write_rivals

from kerneldro.assembly.configuration import configured
from kerneldro.experiments.suite import plots, summary, target
from kerneldro.experiments.suite.problems import PROBLEMS


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rivals(tmp_path)


def cases(names, **suite):
    chosen = configured({"suite": {"trials": 2} | suite}, ROOT)
    jobs = target.jobs(chosen["suite"], chosen["inspected"]["suite"])
    return summary.summarise(run_jobs(job for key, job in jobs.items() if key[1] in names))


def test_a_users_ball_and_method_join_and_a_pair_that_does_not_apply_says_why():
    tables = cases(
        ["hellinger", "shrunk"],
        problems=["newsvendor", "portfolio"],
        balls={"hellinger": {"ball": "rivals.py:Hellinger", "radius": 0.1}},
        methods={"shrunk": {"method": "rivals.py:shrunk", "radius": [0, 0.5]}},
    )
    found = tables["cases"]
    refused = found[found["refusal"].notna()]
    assert set(zip(refused["problem"], refused["method"], strict=True)) == {("portfolio", "shrunk")}
    assert refused["refusal"].str.contains("breaks the problem's constraints").all()
    assert (found.drop(refused.index)["trials"] == 2).all()
    assert (found["mean_excess_risk"].dropna() >= 0).all()
    assert tables["summary"].groupby("method")["cases"].sum().to_dict() == {
        "erm": 8,
        "hellinger": 8,
        "shrunk": 4,
    }
    figure = plots.overview.__wrapped__(found)
    assert "n/a" in [text.get_text() for text in figure.axes[0].texts]


def test_the_share_removed_is_of_erms_excess_risk():
    of_erm = np.random.default_rng(0).exponential(size=50)
    case = {"problem": "p", "n": 5, "is_shifted": False, "seed": 0, "trial": range(50)}
    jobs = pd.concat(
        pd.DataFrame(
            case | {"method": name, "label": name, "erm_excess_risk": of_erm, "excess_risk": own}
        )
        for name, own in {"good": of_erm / 4, "bad": 2 * of_erm, "same": of_erm[::-1]}.items()
    )
    tables = summary.summarise(jobs)
    assert tables["cases"]["removed"].tolist() == pytest.approx([0, 0.75, -1, 0])
    assert tables["summary"][["wins", "losses"]].to_numpy().T.tolist() == [
        [0, 1, 0, 0],
        [0, 0, 1, 0],
    ]


@pytest.mark.parametrize("name", PROBLEMS)
def test_no_decision_beats_a_problems_best(name):
    found = cases(["cvar"], problems=[name], balls={"cvar": {"radius": 1}})["trials"]
    assert len(found) == 8
    assert (found[["excess_risk", "erm_excess_risk"]] >= -1e-9).all(axis=None)


def test_a_study_named_suite_keeps_its_name(workflow):
    write_rivals(workflow.folder)
    study = {"study": "rivals.py", "n": 10, "trials": 2, "balls": {"kl": {"radius": 0.1}}}
    assert not any(
        rule.startswith("suite.") for rule in workflow.planned("suite", studies={"suite": study})
    )
