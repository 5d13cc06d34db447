"""Pool the jobs' trials, and summarise them over seeds."""

import pandas as pd

from kerneldro.experiments.statistics import summarise_risk

CELL = ["method", "B", "d", "n", "eta"]


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    trial = [*CELL, "seed", "trial"]
    # Jobs that split the radii of one sample each solve its ERM.
    trials = jobs.drop_duplicates(trial).sort_values(trial, ignore_index=True)
    return {"trials": trials, "summary": summarise_risk(trials, CELL)}


def at_best_radius(summary: pd.DataFrame) -> pd.DataFrame:
    """For each (B, d, n), the smallest radius with the least mean true excess risk."""
    dro = summary[summary["method"] == "mmd_dro"].sort_values(["mean_excess_risk", "eta"])
    return dro.drop_duplicates(["B", "d", "n"]).sort_values(["B", "d", "n"])
