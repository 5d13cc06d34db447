"""Figure 2's steps, without Snakemake."""

import numpy as np
import pandas as pd
import pytest
from running import ROOT, TINY, figure2_jobs, run_jobs, settings

import kerneldro as kd
from kerneldro.targets.figure2 import claims, plots, summary


def tables(threads=1, **given):
    jobs = figure2_jobs(**given).values()
    return summary.summarise(run_jobs(jobs, threads))


@pytest.fixture(scope="module")
def results():
    return tables(B=1, n=[10, 20, 50], trials=300)["summary"]


def test_erm_matches_its_closed_form(results):
    erm = results.query("method == 'erm'")
    assert (abs(erm["mean_excess_risk"] - 5 / (6 * erm["n"])) < 4 * erm["se"]).all()


def test_dro_matches_a_separate_implementation(results):
    prototype = pd.read_csv(ROOT / "tests" / "data" / "figure2_prototype.csv")
    both = results.merge(prototype, on=["n", "eta"], suffixes=("", "_theirs"))
    noise = np.sqrt(1 / both["trials"] + 1 / both["trials_theirs"])
    share, busy = both["share_zero_theirs"], both["share_zero_theirs"] < 0.8
    assert busy.sum() == 11
    assert (abs(both["mean_excess_risk"] - both["mean"]) < 4 * both["sd"] * noise)[busy].all()
    assert (
        abs(both["share_zero"] - share) <= 4 * np.sqrt(share * (1 - share)) * noise + 0.004
    ).all()


def test_claims_follow_the_results(results):
    table = claims.compare(results).set_index("claim")
    assert table["verdict"].tolist() == ["untested"] * 2 + ["agrees", "differs", "agrees", "agrees"]
    assert table.loc["Where that plateau starts", "ours"] == "eta = 0.15"
    coarse = results[results["eta"].isin([0, 0.01, 0.5])]
    assert claims.compare(coarse)["verdict"][3] == "untested"
    lifted = results.assign(mean_excess_risk=results["mean_excess_risk"] + 1e-9)
    for flat in (lifted, results.assign(mean_excess_risk=0.0)):
        assert claims.compare(flat)["verdict"][3] == "differs"
    assert claims.compare(lifted)["verdict"][2] == "differs"


def test_a_trial_ignores_the_rest_of_the_grid_and_the_threads():
    alone = tables(**{**TINY, "n": 30, "trials": 3})["trials"]
    among = tables(threads=2, **{**TINY, "B": [1, 2], "seed": [0, 1]})["trials"]
    same = among.query("B == 1 and n == 30 and seed == 0 and trial < 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, same, check_exact=True)
    assert among.query("method == 'erm'")["excess_risk"].is_unique


def test_splitting_the_radii_keeps_the_numbers():
    grid = {**TINY, "eta": [0, 0.01, 0.1, 0.5], "trials": 20}
    shared = tables(**grid)["trials"]
    for width in (1, 3):
        split = tables(**grid, etas_per_job=width)["trials"]
        assert split["excess_risk"].tolist() == pytest.approx(
            shared["excess_risk"], rel=1e-7, abs=0
        )


def test_a_failed_solve_names_its_trial(monkeypatch):
    def fail(*_, **__):
        raise kd.SolverError("no luck")

    monkeypatch.setattr("kerneldro.solvers.batches.solve_all", fail)
    with pytest.raises(kd.SolverError, match=r"trial 0 of B=1\.0, d=5, n=10, seed=0: no luck"):
        tables(**TINY)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "grid",
    [
        {"B": 3, "n": 7, "eta": 0.1, "trials": 1},
        {"B": [1e-6, 1e6], "d": [1, 2, 4, 30], "n": [2, 12], "eta": [0, 0.1, 5], "trials": 3},
        {"B": list(range(2, 10)), "n": 30, "eta": 0, "trials": 2},
        {"B": 1, "n": 40, "eta": [0.9, 1], "trials": 2},
    ],
)
def test_any_grid_draws_its_values_inside_the_axes(grid):
    table = tables(**grid)["summary"]
    assert len(claims.compare(table)) == 6
    for plot in (plots.against_n, plots.against_radius):
        assert plot(style=settings("style"), summary=table)["png"]
        figure = plot.__wrapped__(table)
        logarithmic = [axes for axes in figure.axes if axes.get_yscale() == "log"]
        assert len(logarithmic) == table["d"].nunique()
        for axes in logarithmic:
            marked = [line.get_ydata() for line in axes.lines if line.get_marker() != "None"]
            heights = np.concatenate(marked)
            heights = heights[~np.isnan(heights)]
            assert set(heights) <= set(table["mean_excess_risk"]) - {0}
            assert ((axes.get_ylim()[0] < heights) & (heights < axes.get_ylim()[1])).all()
