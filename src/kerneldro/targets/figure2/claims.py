"""The paper's numerical claims about Figure 2, each beside what this run found."""

from collections.abc import Callable

import pandas as pd

from kerneldro.report.verdicts import Finding, compared
from kerneldro.targets.figure2.best_radius import at_best_radius

# The paper calls this level "close to the machine accuracy of zero".
PLATEAU = 1e-19


def _erm_level(summary: pd.DataFrame) -> Finding:
    for row in summary.query("method == 'erm' and B == 100 and n == 200").to_dict("records"):
        risk = row["mean_excess_risk"]
        return f"{risk:.3g} ± {row['se']:.2g} (s.e.)", 10 <= risk < 100
    return None


def _level(rows: pd.DataFrame, ceiling: float) -> Finding:
    if rows.empty:
        return None
    worst, zeros = rows["mean_excess_risk"].max(), round(rows["share_zero"] @ rows["trials"])
    return f"{worst:.3g}; exactly 0 in {zeros} of {rows['trials'].sum()} solves", worst <= ceiling


def _dro_level(summary: pd.DataFrame) -> Finding:
    return _level(at_best_radius(summary).query("B == 100 and n == 200"), 1e-20)


def _panel_b(summary: pd.DataFrame) -> pd.DataFrame:
    return summary.query("method == 'mmd_dro' and B == 1 and n == 50")


def _plateau_level(summary: pd.DataFrame) -> Finding:
    return _level(_panel_b(summary).query("0.5 <= eta <= 1"), 10 * PLATEAU)


def _plateau_start(summary: pd.DataFrame) -> Finding:
    rows = _panel_b(summary)
    above = rows["eta"][rows["mean_excess_risk"] > 10 * PLATEAU]
    flat = rows["eta"][rows["eta"] > max(above, default=-1)]
    if flat.empty:
        return ("there is none", False) if (rows["eta"] >= 0.5).any() else None
    if flat.min() < 0.5 or max(above, default=0) >= 0.5:
        return f"eta = {flat.min():g}{' or below' * above.empty}", False
    # Only a grid with 0.5 and a radius just below it can find that start.
    return ("eta = 0.5", True) if flat.min() == 0.5 and max(above, default=0) >= 0.4 else None


def _dro_wins(summary: pd.DataFrame) -> Finding:
    erm = summary[summary["method"] == "erm"]
    both = at_best_radius(summary).merge(erm, on=["B", "n"], suffixes=("", "_erm"))
    wins = both["mean_excess_risk"] < both["mean_excess_risk_erm"]
    return None if both.empty else (f"in {wins.sum()} of {len(wins)} settings", wins.all())


def _risk_falls(summary: pd.DataFrame) -> Finding:
    curves = pd.concat([summary[summary["method"] == "erm"], at_best_radius(summary)])
    steps = curves.groupby(["method", "B"])["mean_excess_risk"].diff().dropna()
    return (
        None
        if steps.empty
        else (f"rises in {(steps > 0).sum()} of {len(steps)} steps", (steps <= 0).all())
    )


CLAIMS: list[tuple[str, str, Callable[[pd.DataFrame], Finding]]] = [
    ("ERM's excess risk at B = 100, n = 200", "of order 1e1", _erm_level),
    ("DRO's excess risk at B = 100, n = 200, best eta", "below 1e-20", _dro_level),
    ("DRO's plateau at B = 1, n = 50, eta in [0.5, 1]", "about 1e-19", _plateau_level),
    ("Where that plateau starts", "eta = 0.5", _plateau_start),
    ("DRO at the best eta beats ERM", "in every setting", _dro_wins),
    ("The excess risk of both methods as n grows", "falls", _risk_falls),
]


def compare(summary: pd.DataFrame) -> pd.DataFrame:
    return compared(
        [(claim, paper, measure(summary[summary["d"] == 5])) for claim, paper, measure in CLAIMS]
    )
