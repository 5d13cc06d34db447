"""Summarise the splits: at each radius, and at the radius that each split chose."""

import numpy as np
import pandas as pd

MEASURES = {"test_loss": ("mean_test_loss", "se"), "minus_erm": ("minus_erm", "minus_erm_se")}


def _pooled(splits: pd.DataFrame) -> pd.Series:
    row = {"splits": len(splits), "train_rows": splits["train_rows"].iloc[0]}
    for measure, (mean, se) in MEASURES.items():
        row[mean] = splits[measure].mean()
        row[se] = np.sqrt(splits[measure].sem() ** 2 + (splits[f"{measure}_row_se"] ** 2).mean())
    row |= {"error_rate": splits["error_rate"].mean(), "max_gap": splits["gap"].max()}
    return pd.Series(row, dtype=object)


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    trials = jobs.rename(columns={"ball": "method"})
    # Every ball sees the same splits, and so solves the same ERM.
    erm = trials[trials["radius"] == 0].drop_duplicates(["seed", "trial"]).assign(method="erm")
    chosen = pd.concat([erm, trials[trials["chosen"]]]).groupby(["method", "loss"], sort=False)
    summary = chosen[list(trials)].apply(_pooled).infer_objects()
    summary["median_radius"] = chosen["radius"].quantile(0.5, interpolation="lower")
    summary["share_radius_0"] = chosen["radius"].agg(lambda radii: (radii == 0).mean())
    by_radius = trials.groupby(["method", "radius"])[list(trials)].apply(_pooled).infer_objects()
    return {
        "trials": trials,
        "summary": summary.reset_index(),
        "by_radius": by_radius.reset_index(),
    }
