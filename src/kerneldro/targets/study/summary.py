"""Summarise a study's trials: at each candidate, and at each selection method's choice."""

import json
from typing import Any

import pandas as pd

from kerneldro.numerics.tolerances import FLOOR
from kerneldro.studies.scoring import BROKEN, BY_ROW, CARRIED, DECISION, METRIC, difference
from kerneldro.targets.study.pooling import TUNED, Pool, standard_error

ERRORS = {"se": "risk", "minus_erm_se": "minus_erm", "value_se": "value"}


def _pooled(pool: Pool, trials: pd.DataFrame, key: str, **more: Any) -> pd.DataFrame:
    measures = {
        "trials": ("risk", "count"),
        "failed": ("is_failed", "sum"),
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
        "test_broken": (BROKEN, "mean"),
        # In this order, the weakest kind of bound comes first, and stands for the whole group.
        "bound": ("bound", lambda bounds: min(bounds.dropna(), default="none")),
        "max_gap": ("gap", "max"),
        "mean_seconds": ("fit_seconds", "mean"),
        "test_split": ("test_split", "first"),
    }
    rows = trials.assign(
        is_failed=trials["risk"].isna(),
        is_reliable=(trials["value"] >= trials["risk"] - FLOOR * trials["risk"].abs())
        .astype(float)
        .where(trials["value"].notna()),
        chosen_radius=trials["radius"].where(trials["risk"].notna()),
    )
    known = {name: measure for name, measure in (more | measures).items() if measure[0] in rows}
    table = pool.grouped(rows, key).agg(**known).reset_index()
    if "test_split" in rows:
        for name, column in ERRORS.items():
            table[name] = [standard_error(each, column) for _, each in pool.grouped(rows, key)]
    return table


def summarise(jobs: pd.DataFrame, **names: Any) -> dict[str, pd.DataFrame]:
    pool = Pool(jobs, **names)
    rows, entries = pool.by_radius(), [name for name in jobs if str(name).startswith(DECISION)]
    means = pool.grouped(rows, "radius")[entries].mean()
    means = means.rename(columns=lambda name: name.removeprefix(DECISION))
    decisions = means.rename_axis(columns="entry").stack().rename("mean_entry").reset_index()
    # A model has no θ.
    decisions = decisions[pool.grouped(decisions, "radius")["mean_entry"].transform("count") > 0]
    return {
        "trials": pool.fits().drop(columns=[BY_ROW, CARRIED], errors="ignore"),
        "summary": pool.labelled(_pooled(pool, rows, "radius")),
        "chosen": pool.labelled(_chosen(pool)),
        "decisions": pool.labelled(decisions),
    }


def _chosen(pool: Pool) -> pd.DataFrame:
    radii = {f"{name}_radius": ("chosen_radius", name) for name in ("mean", "median")}
    table = _pooled(pool, rows := pool.by_selection(), "choose", **radii)
    tried = pool.candidates().groupby("method")["radius"].unique()
    counts = [_times_chosen(pool, each, tried) for _, each in pool.grouped(rows, "choose")]
    groups = pool.grouped(table)
    beside = {
        "best_radius": "median_radius",
        "best_mean_risk": "mean_risk",
        "best_reliability": "reliability",
    }
    table = table.assign(
        **{name: groups[column].transform("first") for name, column in beside.items()}
    )
    return table.join(pd.DataFrame(counts)).iloc[groups.ngroup().argsort(kind="stable")]


def _times_chosen(pool: Pool, rows: pd.DataFrame, radii: pd.Series) -> dict[str, str]:
    """Count the trials that chose each value of each tuned key, as JSON."""
    method, done = rows["method"].iloc[0], rows.dropna(subset="risk")
    grids = {key: (TUNED + key, values) for key, values in pool.tuned.get(method, {}).items()}
    if len(radii[method]) > 1:
        grids = {"radius": ("radius", sorted(radii[method].tolist()))} | grids
    # A column of numbers and texts is read back as texts.
    return {
        f"chosen_{key}": json.dumps(
            {str(v): int(done[column].isin([v, str(v)]).sum()) for v in values}, ensure_ascii=False
        )
        for key, (column, values) in grids.items()
    }


def metrics(jobs: pd.DataFrame, **names: Any) -> pd.DataFrame:
    """Return the user's own numbers, at each radius and at each selection method's choice."""
    pool, found = Pool(jobs, **names), []
    for series, rows in pool.every_series():
        for column in (str(name) for name in jobs if str(name).startswith(METRIC)):
            row = {"metric": column.removeprefix(METRIC), "trials": rows[column].count()}
            row |= {"failed": rows["risk"].isna().sum(), "mean_metric": rows[column].mean()}
            row |= {
                "se": standard_error(rows, column),
                "minus_erm": rows[difference(column)].mean(),
            }
            found.append(series | row | {"minus_erm_se": standard_error(rows, difference(column))})
    if not found:
        raise ValueError("metrics(theta, rows) returned no number in any trial")
    return pool.labelled(pd.DataFrame(found))
