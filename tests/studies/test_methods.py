"""A user's own balls, kernels and functions in a study, and trials that fail."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
from running import RIVALS, Workflow, study_tables, write_rivals

import kerneldro as kd
from kerneldro.studies.decisions import require_feasible

MORE = """

class OwnKL(kd.DivergenceBall):
    def phi(self, ratios):
        return ratios * np.log(ratios) - ratios + 1

    def slope(self, ratios):
        return np.log(ratios)

    def curvature(self, ratios):
        return 1 / ratios

    def ratio(self, slopes):
        return np.exp(slopes)


def bell(x, y, bandwidth=1.0):
    return kd.GaussianKernel(bandwidth)(x, y)


def claiming(loss, data, bonus=0.0):
    return {"theta": kd.solve(loss, data).theta, "value": bonus}


def noisy(loss, data, rng):
    return rng.normal(size=4) + np.random.normal()


def unlucky(loss, data, beyond):
    if data[0, 0] > beyond:
        raise kd.SolverError("it stalled")
    return np.zeros(4)


def mistaken(loss, data):
    return np.zeros(4) + {True: 0}[bool(data[0, 0] < 1.5)]


def short(loss, data):
    return [1.0]
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rivals(tmp_path, MORE)
    return tmp_path


def tables(threads=1, **given):
    return study_tables("line", threads, **RIVALS | given)


def only(name, trials=4, threads=1, **keys):
    methods = {name: {"method": f"rivals.py:{name}", **keys}}
    return tables(threads, balls={}, methods=methods, trials=trials, choose=[])


def test_a_function_gets_the_same_samples_and_no_certificate():
    found = tables()
    table = found["summary"].set_index(["method", "radius"])
    assert table.loc[("shrunk", 0), "mean_risk"] == table.loc[("erm", 0), "mean_risk"]
    assert table.loc["shrunk", "reliability"].isna().all()
    assert set(table.loc["shrunk", "bound"]) == {"none"}
    assert set(table.loc["hellinger", "bound"]) == {"proved"}
    assert (table["mean_seconds"] > 0).all()
    assert len(found["chosen"].query("choose == 'cv'")) == 3


def test_a_users_ball_and_kernel_give_what_the_built_in_ones_give():
    balls = {
        "kl": {"radius": [0.01, 0.1]},
        "mine": {"ball": "rivals.py:OwnKL", "radius": [0.01, 0.1]},
        "mmd": {"radius": 0.1, "kernel": ["gaussian", "rivals.py:bell"], "bandwidth": 2},
    }
    found = tables(balls=balls, methods={})
    for table in (found["summary"], found["chosen"].query("choose == 'cv'")):
        risks = table.set_index("method")["mean_risk"]
        np.testing.assert_allclose(risks["mine"], risks["kl"], rtol=1e-4)
        np.testing.assert_allclose(*risks["mmd"], rtol=1e-4)


def test_a_list_of_keywords_is_a_grid_and_a_claimed_value_is_unchecked():
    table = only("claiming", bonus=[0, 100])["summary"].query("method == 'claiming'")
    assert table[["bonus", "reliability", "bound"]].to_numpy().tolist() == [
        [0, 0, "unchecked"],
        [100, 1, "unchecked"],
    ]


def test_a_random_method_repeats_on_any_number_of_threads():
    one, two = (only("noisy", threads=each)["trials"]["risk"] for each in (1, 2))
    assert one.tolist() == two.tolist()
    assert one.is_unique


def test_a_failed_trial_is_counted_and_left_out_of_both_sides():
    found = only("unlucky", trials=100, beyond=1.8)
    trials, row = found["trials"], found["summary"].iloc[1]
    failed = trials.dropna(subset="failure_reason")
    assert 0 < len(failed) == row["failed"] == 100 - row["trials"]
    assert set(failed["failure_reason"]) == {"it stalled"}
    finished = trials[~trials["trial"].isin(failed["trial"])].groupby("method")["risk"].mean()
    assert row["minus_erm"] == pytest.approx(finished["unlucky"] - finished["erm"])


@pytest.mark.parametrize("threads", [1, 2])
def test_too_many_failures_stop_the_job(threads):
    with pytest.raises(kd.SolverError, match=r"over 5%. The last was trial \d+ of .*it stalled"):
        only("unlucky", trials=100, threads=threads, beyond=1.0)


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("mistaken", {}, r"trial \d+ of .*rivals\.py, line \d+: KeyError"),
        ("short", {}, "theta that it returns.*4"),
        ("absent", {}, "no function or class 'absent'"),
        ("shrunk", {}, "radius"),
        ("claiming", {"bonsu": 1}, "bonsu"),
    ],
)
def test_a_mistake_in_a_method_is_named(name, keys, message):
    with pytest.raises(ValueError, match=message):
        only(name, trials=100, **keys)


@pytest.mark.parametrize("name", ["test_sample", "extra_support"])
def test_draws_from_the_global_stream_are_refused(here, name):
    more = f"\nLine.{name} = lambda self, rng, n: np.random.normal(size=(n, 4))\n"
    write_rivals(here, more)
    with pytest.raises(ValueError, match=f"{name}.*from `rng` alone"):
        tables()


def test_a_sample_of_equal_rows_stops_nothing(here):
    (here / "shop.py").write_text(
        "import kerneldro as kd\n"
        "class Shop(kd.Study):\n"
        "    def loss(self): return kd.Newsvendor(1, 4)\n"
        "    def sample(self, rng, n): return rng.poisson(0.1, (n, 1))\n"
    )
    given = {"n": 10, "trials": 20, "choose": "cv", "balls": {"mmd": {"radius": 0.1}}}
    found = study_tables("shop", study="shop.py", **given)
    assert (found["trials"]["value"] == 0).any()
    assert not found["summary"]["failed"].any()


def test_a_metric_has_a_mean_an_error_and_a_paired_difference(here):
    write_rivals(
        here,
        "\nLine.metrics = lambda self, theta, rows: "
        "{'twice': 2 * self.loss().values(theta, rows).mean()}\n",
    )
    found = tables(trials=40, test_size=100)
    fixed, summary = found["metrics"].query("choose == 'fixed'"), found["summary"]
    np.testing.assert_allclose(
        fixed[["mean_metric", "minus_erm"]], 2 * summary[["mean_risk", "minus_erm"]]
    )
    # The metric's error counts the test sample, which the summary keeps in columns of its own.
    by_fit = found["trials"].groupby(["method", "radius"], sort=False)
    of_test = by_fit[["test_se", "minus_erm_test_se"]].agg(lambda each: (each**2).mean())
    whole = np.sqrt(summary[["se", "minus_erm_se"]].to_numpy() ** 2 + of_test.to_numpy())
    np.testing.assert_allclose(fixed[["se", "minus_erm_se"]], 2 * whole, rtol=0.25)


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("line"))
    write_rivals(workflow.folder)
    workflow.run("results/line/summary.csv", studies={"line": RIVALS})
    return workflow


@pytest.mark.parametrize(
    ("old", "new", "jobs"),
    [("(1 - radius)", "(1 - radius / 2)", 1), ("/ 2", "* 0.5", 1), ("0.3 *", "0.4 *", 3)],
)
def test_an_edit_reruns_the_methods_that_it_can_change(solved, old, new, jobs):
    text = (path := solved.folder / "rivals.py").read_text()
    path.write_text(text.replace(old, new))
    planned = solved.planned("line", studies={"line": RIVALS})
    path.write_text(text)
    assert planned["study_trials"] == jobs


@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_says_how_to_go_on(here):
    workflow = Workflow(here)
    command = workflow.command("line", studies={"line": RIVALS | {"trials": 2000}})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=here, start_new_session=True, **options) as run:
        while run.poll() is None and not any(here.rglob("*seed0.log")):
            time.sleep(0.1)
        os.killpg(run.pid, signal.SIGINT)
        output = run.communicate(timeout=60)[0]
    assert run.returncode
    assert "run the same command to go on" in output
    assert "Error" not in output


@pytest.mark.parametrize(
    ("keys", "good", "bad"),
    [
        ({}, [0, 3], [-0.01, 3]),
        ({"bounds": (0, [5, 1e20])}, [5 + 1e-8, 3], [5.01, 3]),
        ({"constraints": ([1e6, 1e6], 0, 1e7)}, [4, 6 + 1e-7], [4, 6.01]),
        ({"integrality": [1, 0]}, [2 + 1e-9, 0.5], [2.5, 1]),
        ({"constraints": lambda theta: [theta[0] ** 2 <= 4]}, [2, 9], [2.01, 9]),
    ],
)
def test_a_function_must_keep_the_constraints(keys, good, bad):
    loss = kd.Newsvendor(1, 4, **keys)
    require_feasible(loss, np.array([good], float), "it")
    with pytest.raises(ValueError, match="breaks the problem's constraints"):
        require_feasible(loss, np.array([good, bad], float), "it")
