"""Summarise a study's trials: at each radius, and at the radius that each rule chose."""

from typing import Any

import numpy as np
import pandas as pd

from kerneldro.studies.trials import DECISION


def _pooled(trials: pd.DataFrame, keys: list[str], **more: Any) -> pd.DataFrame:
    measures = {
        "trials": ("risk", "size"),
        "mean_risk": ("risk", "mean"),
        "se": ("risk", "sem"),
        "risk_q20": ("risk", lambda risks: risks.quantile(0.2)),
        "risk_q80": ("risk", lambda risks: risks.quantile(0.8)),
        "mean_excess_risk": ("excess_risk", "mean"),
        "test_se": ("test_se", "mean"),
        "minus_erm": ("minus_erm", "mean"),
        "minus_erm_se": ("minus_erm", "sem"),
        "minus_erm_test_se": ("minus_erm_test_se", "mean"),
        "mean_value": ("value", "mean"),
        "value_se": ("value", "sem"),
        "reliability": ("is_reliable", "mean"),
        "bound": ("bound", "min"),  # One "estimate" makes the whole group one.
        "max_gap": ("gap", "max"),
    }
    rows = trials.assign(is_reliable=trials["value"] >= trials["risk"])
    known = {name: measure for name, measure in (more | measures).items() if measure[0] in rows}
    return rows.groupby(keys, sort=False, dropna=False).agg(**known).reset_index()


def summarise(
    jobs: pd.DataFrame, parameters: list[str], options: list[str]
) -> dict[str, pd.DataFrame]:
    """`options` are the columns of the balls' own keywords."""
    cell = [*parameters, "n"]
    variant = [*cell, "method", *options]
    jobs = jobs[[*variant, "radius", *(name for name in jobs if name not in [*variant, "radius"])]]
    # Every ball sees the same samples, and so solves the same ERM.
    erm = jobs[jobs["radius"] == 0].drop_duplicates([*cell, "seed", "trial"])
    erm = erm.assign(method="erm", **dict.fromkeys(options, np.nan))
    pooled = pd.concat([erm, jobs[jobs["radius"] > 0]], ignore_index=True)
    pooled = pooled.iloc[
        pooled.groupby(cell, sort=False, dropna=False).ngroup().argsort(kind="stable")
    ]
    entries = [name for name in jobs if str(name).startswith(DECISION)]
    means = pooled.groupby([*variant, "radius"], sort=False, dropna=False)[entries].mean()
    decisions = means.rename(columns=lambda name: name.removeprefix(DECISION)).rename_axis(
        columns="entry"
    )
    return {
        "trials": jobs,
        "summary": _pooled(pooled, [*variant, "radius"]),
        "chosen": _chosen(jobs, variant),
        "decisions": decisions.stack().rename("mean_entry").reset_index(),
    }


def _chosen(jobs: pd.DataFrame, variant: list[str]) -> pd.DataFrame:
    """Each rule's choices, and the radius with the least mean risk, which no rule can know."""
    mean_risk = jobs.groupby([*variant, "radius"], sort=False, dropna=False)["risk"].transform(
        "mean"
    )
    least = mean_risk.groupby([jobs[name] for name in variant], sort=False, dropna=False).transform(
        "min"
    )
    good = jobs["radius"].where(mean_risk <= least + 1e-9 * least.abs())
    best = good.groupby([jobs[name] for name in variant], sort=False, dropna=False).transform("min")
    picks = {"hindsight": jobs["radius"] == best}
    picks |= {
        str(name).removeprefix("chosen_"): jobs[name]
        for name in jobs
        if str(name).startswith("chosen_")
    }
    picked = pd.concat([jobs[rows].assign(choose=rule) for rule, rows in picks.items()])
    table = _pooled(
        picked,
        [*variant, "choose"],
        mean_radius=("radius", "mean"),
        median_radius=("radius", "median"),
    )
    groups = table.groupby(variant, sort=False, dropna=False)
    beside = {
        "best_radius": "median_radius",
        "best_mean_risk": "mean_risk",
        "best_reliability": "reliability",
    }
    table = table.assign(
        **{name: groups[column].transform("first") for name, column in beside.items()}
    )
    return table.iloc[groups.ngroup().argsort(kind="stable")]
