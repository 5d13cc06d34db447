"""Pool the jobs' trials, and summarise them over seeds."""

import pandas as pd

from kerneldro.report.statistics import summarise_risk
from kerneldro.targets.figure2 import claims

CELL = ["method", "B", "d", "n", "eta"]


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    trial = [*CELL, "seed", "trial"]
    # Jobs that split the radii of one sample each solve its ERM.
    trials = jobs.drop_duplicates(trial).sort_values(trial, ignore_index=True)
    summary = summarise_risk(trials, CELL)
    return {"trials": trials, "summary": summary, "claims": claims.compare(summary)}
