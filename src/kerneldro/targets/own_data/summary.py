"""Summarise the splits: at each radius, and at the radius that each split chose."""

import pandas as pd

from kerneldro.catalogue import BALLS
from kerneldro.targets.own_data.fitting import GROUP
from kerneldro.targets.study.pooling import standard_error

MEASURES = {"test_loss": ("mean_test_loss", "se"), "minus_erm": ("minus_erm", "minus_erm_se")}
MEASURES |= {
    name: (name, f"{name}_se") for name in ("worst_tenth_minus_erm", "worst_group_minus_erm")
}


def _error(splits: pd.DataFrame, measure: str) -> float:
    rows = splits.assign(n=splits["train_rows"], test_horizon=splits.get("test_size"))
    if pd.isna(splits.iloc[0].get("table_size")):
        # The first release's jobs record less. This assumes the default share, and errs high.
        rows = rows.filter([measure, f"{measure}_row_se"]).assign(
            test_split="random", n=4, table_size=5
        )
    return standard_error(rows, measure)


def _pooled(splits: pd.DataFrame) -> pd.Series:
    row = {"splits": len(splits), "train_rows": splits["train_rows"].iloc[0]}
    for measure, (mean, se) in MEASURES.items():
        if (level := measure.removesuffix("_minus_erm")) != measure:
            row[level] = splits[level].mean()
        row[mean] = splits[measure].mean()
        row[se] = _error(splits, measure)
    row |= {"error_rate": splits["error_rate"].mean(), "max_gap": splits["gap"].max()}
    return pd.Series(row, dtype=object)


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    trials = jobs.rename(columns={"ball": "method"})
    # The baseline's path starts at ERM, on all the rows.
    erm = (
        trials[trials["method"] == "ridge"].drop_duplicates(["seed", "trial"]).assign(method="erm")
    )
    chosen = pd.concat([erm, trials[trials["chosen"]]]).groupby(["method", "loss"], sort=False)
    summary = chosen[list(trials)].apply(_pooled).infer_objects()
    summary["median_radius"] = chosen["radius"].quantile(0.5, interpolation="lower")
    summary["share_radius_0"] = chosen["radius"].agg(lambda radii: (radii.dropna() == 0).mean())
    summary["median_l2"] = chosen["l2"].quantile(0.5, interpolation="lower")
    by_radius = (
        trials[trials["method"].isin(BALLS)]
        .groupby(["method", "radius"])[list(trials)]
        .apply(_pooled)
    )
    groups = [
        (method, name.removeprefix(GROUP), splits[name].count(), splits[name].mean())
        for (method, _), splits in chosen
        for name in sorted(trials)
        if name.startswith(GROUP)
    ] or [
        (method, "all rows", len(splits), splits["test_loss"].mean())
        for (method, _), splits in chosen
    ]
    return {
        "trials": trials,
        "summary": summary.reset_index(),
        "by_radius": by_radius.infer_objects().reset_index(),
        "groups": pd.DataFrame(groups, columns=["method", "group", "splits", "mean_test_loss"]),
    }
