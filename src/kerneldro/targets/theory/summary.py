"""Summarise each experiment's trials over seeds."""

import numpy as np
import pandas as pd
import scipy

from kerneldro import bounds
from kerneldro.report.statistics import summarise_risk

DELTAS = [0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.01]
GUARANTEE = ["delta", "eta", "bound", "condition_met", "calibrated_c2"]


def _coverage(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return how often the theorem's ball holds the truth, and the least radius that would."""
    rows = []
    for n, trials in jobs.groupby("n"):
        ordered = np.concatenate([[0], np.sort(trials["mmd"]), [np.inf]])
        for delta in DELTAS:
            eta = bounds.mmd_radius(int(n), delta)
            low, high = scipy.stats.binom.interval(0.95, len(trials), 1 - delta)
            rows.append(
                {
                    "n": n,
                    "delta": delta,
                    "eta": eta,
                    "trials": len(trials),
                    "coverage": (trials["mmd"] <= eta).mean(),
                    "needed_eta": np.quantile(trials["mmd"], 1 - delta, method="inverted_cdf"),
                    "needed_low": ordered[int(low)],
                    "needed_high": ordered[int(high) + 1],
                }
            )
    return pd.DataFrame(rows)


def _terms(jobs: pd.DataFrame) -> pd.DataFrame:
    covered = jobs["mmd"] <= jobs["eta"]
    events = jobs.assign(
        covered=covered,
        missed=~covered,
        failed=jobs["excess_risk"] > jobs["epsilon"],
        overestimated=(jobs["overestimate"] > jobs["epsilon"]).astype(float).where(covered),
    )
    return summarise_risk(
        events,
        ["n", "m", "theorem_eta", "epsilon", "eta"],
        share_above_epsilon=("failed", "mean"),
        first_term=("missed", "mean"),
        second_term=("overestimated", "mean"),
        covered_trials=("covered", "sum"),
    )


def _beside_bound(jobs: pd.DataFrame, keys: list[str], **more: tuple[str, str]) -> pd.DataFrame:
    events = jobs.assign(above=jobs["excess_risk"] > jobs["bound"])
    return summarise_risk(events, keys, share_above_bound=("above", "mean"), **more)


def _thesis(jobs: pd.DataFrame) -> pd.DataFrame:
    return _beside_bound(jobs, ["method", "n", "m", "delta", "eta", "bound", "erm_expected"])


def _off_centre(jobs: pd.DataFrame) -> pd.DataFrame:
    return summarise_risk(jobs, ["method", "d", "n", "mu", "eta"])


def _balls(jobs: pd.DataFrame) -> pd.DataFrame:
    return _beside_bound(jobs, ["ball", "method", "n", *GUARANTEE], coverage=("covered", "mean"))


def _shift(jobs: pd.DataFrame) -> pd.DataFrame:
    return _beside_bound(jobs, ["ball", "method", "n", "shift", *GUARANTEE])


def _whole_box(jobs: pd.DataFrame) -> pd.DataFrame:
    bounded = jobs["value"] >= jobs["risk"]
    groups = jobs.assign(bounded=bounded, broken=jobs["covered"] & ~bounded).groupby(
        ["d", "n", "rule", "extra_points"]
    )
    table = groups.agg(
        trials=("risk", "size"),
        mean_eta=("eta", "mean"),
        coverage=("covered", "mean"),
        reliability=("bounded", "mean"),
        covered_yet_below_risk=("broken", "sum"),
        mean_risk=("risk", "mean"),
        mean_value=("value", "mean"),
        share_of_box_value=("share_of_box_value", "mean"),
        se=("share_of_box_value", "sem"),
        bound=("proved", lambda proved: "proved" if proved.all() else "estimate"),
    )
    return table.reset_index()


SUMMARIES = {
    "whole_box": _whole_box,
    "coverage": _coverage,
    "terms": _terms,
    "thesis": _thesis,
    "off_centre": _off_centre,
    "balls": _balls,
    "shift": _shift,
}


def summarise(jobs: pd.DataFrame, experiment: str) -> dict[str, pd.DataFrame]:
    return {"trials": jobs, "summary": SUMMARIES[experiment](jobs)}
