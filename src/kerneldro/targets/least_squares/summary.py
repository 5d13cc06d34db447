"""Summarise the test loss over trials and seeds."""

import pandas as pd


def summarise(jobs: pd.DataFrame, picture: pd.DataFrame) -> dict[str, pd.DataFrame]:
    groups = jobs.groupby(["method", "eta", "shift"])
    summary = groups.agg(
        trials=("loss", "size"),
        mean_test_loss=("loss", "mean"),
        se=("loss", "sem"),
        max_gap=("gap", "max"),
    ).reset_index()
    return {"summary": summary, "trials": jobs, "picture": picture}
