"""The findings of Mohajerin Esfahani and Kuhn (2018), section 7.2, each beside ours."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.report.numbers import with_error
from kerneldro.report.statistics import Z_95, wilson_interval
from kerneldro.report.verdicts import Finding, compared

#: With fewer trials, a claim about a mean or a share is left undecided.
LEAST_TRIALS = 20


def _together(parts: dict[Any, tuple[str, bool | None]], trials: int) -> Finding:
    found = "; ".join(f"n = {n}: {text}" for n, (text, _) in parts.items())
    verdicts = {agrees if trials >= LEAST_TRIALS else None for _, agrees in parts.values()}
    return (
        (found, False if False in verdicts else None if None in verdicts else True)
        if parts
        else None
    )


def _is_negative(mean: float, error: float) -> bool | None:
    return bool(mean < 0) if abs(mean) > Z_95 * error else None


def _dip(curve: pd.DataFrame, best: Any) -> tuple[str, bool | None]:
    """Judge whether both ends of the curve are clearly above its least point."""
    gain, last = with_error(-best["minus_erm"], best["minus_erm_se"]), curve.iloc[-1]
    rise = _is_negative(
        best["minus_erm"] - last["minus_erm"], best["minus_erm_se"] + last["minus_erm_se"]
    )
    is_inside = 0 < best["radius"] < last["radius"]
    agrees = bool(is_inside) and _is_negative(best["minus_erm"], best["minus_erm_se"]) and rise
    return f"least at {best['radius']:g}, {gain} below ERM", agrees


def _rise(erm: Any, best: Any) -> tuple[str, bool | None]:
    shares = best["reliability"], erm["reliability"]
    low, high = wilson_interval(shares, best["trials"])
    agrees = False if not shares[1] < shares[0] < 1 else bool(low[0] > high[1]) or None
    return f"{shares[0]:.2f} there, {shares[1]:.2f} at ERM", agrees


def _first_of(table: pd.DataFrame) -> pd.DataFrame:
    """Return ERM and the paper's ball, at the first values of the parameters."""
    parameters = list(table.columns[: list(table).index("n")])
    table = table[(table[parameters] == table[parameters].iloc[0]).all(axis=1)]
    is_papers = (
        (table["method"] == "wasserstein")
        & (table.get("norm", 2) == 1)
        & (table.get("domain", "space") != "support")
    )
    return table[is_papers | (table["method"] == "erm")]


def compare(summary: pd.DataFrame, chosen: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    rows, decisions, chosen = map(_first_of, (summary, decisions, chosen))
    curves = {int(curve["n"].iloc[0]): curve for _, curve in rows.groupby("n") if len(curve) > 2}
    best = {n: curve.loc[curve["mean_risk"].idxmin()] for n, curve in curves.items()}
    widest = decisions[
        (decisions["radius"] == decisions["radius"].max()) & (decisions["radius"] >= 1)
    ]
    unequal = float((widest["mean_entry"] - 1 / max(widest["entry"].nunique(), 1)).abs().max())
    falls = {n: int((np.diff(curve["reliability"]) < 0).sum()) for n, curve in curves.items()}
    radii = [row["radius"] for row in best.values()]
    by_data = chosen[chosen["choose"].isin(["holdout", "cv"])]
    dips = {n: _dip(curves[n], row) for n, row in best.items()}
    rises = {n: _rise(curves[n].iloc[0], row) for n, row in best.items()}
    optimism = {
        n: (
            f"reliability {erm['reliability']:.2f}",
            _is_negative(erm["mean_value"] - erm["mean_risk"], erm["value_se"] + erm["se"]),
        )
        for n, erm in ((n, curve.iloc[0]) for n, curve in curves.items())
    }
    gains = {
        f"{row['n']} ({row['choose']})": (
            with_error(row["minus_erm"], row["minus_erm_se"], "+"),
            _is_negative(row["minus_erm"], row["minus_erm_se"]),
        )
        for row in by_data.to_dict("records")
    }
    trials = int(rows["trials"].min())
    by_size = partial(_together, trials=trials)
    shrinks = bool(radii[-1] < radii[0]) if radii and trials >= LEAST_TRIALS else None
    return compared(
        [
            (
                "The weights at a large radius",
                "become equal",
                None if widest.empty else (f"within {unequal:.0e} of equal", unequal < 1e-6),
            ),
            ("The true risk as the radius grows", "falls, then rises", by_size(dips)),
            (
                "The reliability as the radius grows",
                "never falls",
                by_size({n: (f"falls in {k} steps", k == 0) for n, k in falls.items()}),
            ),
            ("The reliability at the best radius", "is rising toward 1", by_size(rises)),
            (
                "The best radius as n grows",
                "shrinks",
                (", ".join(f"{r:g}" for r in radii), shrinks) if len(radii) > 1 else None,
            ),
            ("ERM's value", "is too optimistic", by_size(optimism)),
            (
                "The risk at a radius chosen from the data, minus ERM's",
                "tends to be lower",
                by_size(gains),
            ),
        ]
    )
