"""A forward study row by row, and what a backtest's returns come to."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.inputs.checks import Array
from kerneldro.losses.risk_limits import tail_mean
from kerneldro.report import errors
from kerneldro.studies.bundled.backtest import turnover
from kerneldro.studies.scoring import BY_ROW, CARRIED, DECISION
from kerneldro.targets.study.pooling import Pool


def _by_row(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the first seed's test rows, since the others repeat them.

    A failed trial has no rows.
    """
    done = trials[trials["seed"] == trials["seed"].min()].dropna(subset=BY_ROW).sort_values("trial")
    windows = [json.loads(text) for text in done[BY_ROW]]
    rows = {name: np.concatenate([each[name] for each in windows]) for name in windows[0]}
    table = pd.DataFrame(
        {"trial": done["trial"].repeat(len(windows[0]["date"])).to_numpy(), **rows}
    )
    table["total_loss"] = table["loss"].cumsum()
    if "return" in table:
        table["wealth"] = (1 + table["return"]).cumprod()
    return table


def outcomes(jobs: pd.DataFrame, **names: Any) -> pd.DataFrame:
    pool, tables = Pool(jobs, **names), []
    for series, trials in pool.every_series():
        rows = _by_row(trials)
        tables.append(pd.concat([pd.DataFrame(series, rows.index), rows], axis=1))
    return pool.labelled(pd.concat(tables, ignore_index=True))


def backtest(jobs: pd.DataFrame, **names: Any) -> pd.DataFrame:
    pool, found = Pool(jobs, **names), []
    for series, trials in pool.every_series():
        rows, first = _by_row(trials), trials[trials["seed"] == trials["seed"].min()]
        returns, wealth = rows["return"].to_numpy(), np.append(1.0, rows["wealth"])
        done = first.dropna(subset=BY_ROW).sort_values("trial")
        weights = done.filter(like=DECISION).fillna(0).rename(columns=lambda c: c[len(DECISION) :])
        trades = map(turnover, map(json.loads, done[CARRIED]), weights[1:].to_dict("records"))
        overlap, year = series["n"] / trials["test_horizon"].max(), math.sqrt(series["periods"])
        ratio, influence = _sharpe(returns)
        measures = {
            "trials": len(weights),
            "failed": len(first) - len(weights),
            "wealth": wealth[-1],
            "sharpe": year * ratio,
            "sharpe_se": year
            * errors.of_windows(influence.reshape(len(weights), -1).mean(axis=1), overlap),
            "cvar": tail_mean(-returns, series["alpha"]),
            "drawdown": (1 - wealth / np.maximum.accumulate(wealth)).max(),
            "turnover": pd.Series(trades, dtype=float).mean(),
        }
        found.append(series | measures)
    return pool.labelled(pd.DataFrame(found))


def _sharpe(returns: Array) -> tuple[float, Array]:
    """Return the mean over the standard deviation, and each row's first-order effect on it."""
    if len(returns) < 2 or not (spread := returns.std(ddof=1)):
        return math.nan, np.full(len(returns), math.nan)
    ratio, scores = returns.mean() / spread, (returns - returns.mean()) / spread
    return ratio, scores - ratio * (scores**2 - 1) / 2
