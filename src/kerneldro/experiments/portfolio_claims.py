"""The findings of Mohajerin Esfahani and Kuhn (2018), section 7.2, each beside ours."""

import numpy as np
import pandas as pd

from kerneldro.reporting.statistics import Z_95
from kerneldro.reporting.verdicts import Finding, compared


def _by_size(parts: dict[int, tuple[str, bool]]) -> Finding:
    found = "; ".join(f"n = {n}: {text}" for n, (text, _) in parts.items())
    return (found, all(agrees for _, agrees in parts.values())) if parts else None


def _first_of(table: pd.DataFrame) -> pd.DataFrame:
    """ERM and the paper's ball, at the first values of the parameters."""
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
    radii, by_data = (
        [row["radius"] for row in best.values()],
        chosen[chosen["choose"].isin(["holdout", "cv"])],
    )
    dips = {
        n: (
            f"least at {row['radius']:g}, {-row['minus_erm']:.2g} ± {row['minus_erm_se']:.1g} "
            "below ERM",
            0 < row["radius"] < curves[n]["radius"].max(),
        )
        for n, row in best.items()
    }
    rises = {
        n: (
            f"{row['reliability']:.2f} there, {curves[n]['reliability'].iloc[0]:.2f} at ERM",
            curves[n]["reliability"].iloc[0] < row["reliability"] < 1,
        )
        for n, row in best.items()
    }
    optimism = {
        n: (
            f"reliability {curve['reliability'].iloc[0]:.2f}",
            curve["mean_value"].iloc[0] < curve["mean_risk"].iloc[0],
        )
        for n, curve in curves.items()
    }
    gains = {
        row["n"]: (
            f"{row['minus_erm']:+.2g} ± {row['minus_erm_se']:.1g} ({row['choose']})",
            row["minus_erm"] < Z_95 * row["minus_erm_se"],
        )
        for row in by_data.to_dict("records")
    }
    return compared(
        [
            (
                "The shares at a large radius",
                "become equal",
                None if widest.empty else (f"within {unequal:.0e} of equal", unequal < 1e-6),
            ),
            ("The true risk as the radius grows", "falls, then rises", _by_size(dips)),
            (
                "The reliability as the radius grows",
                "never falls",
                _by_size({n: (f"falls in {k} steps", k == 0) for n, k in falls.items()}),
            ),
            ("The reliability at the best radius", "is rising toward 1", _by_size(rises)),
            (
                "The best radius as n grows",
                "shrinks",
                (", ".join(f"{r:g}" for r in radii), radii[-1] < radii[0])
                if len(radii) > 1
                else None,
            ),
            ("ERM's value", "is too optimistic", _by_size(optimism)),
            (
                "The risk at a radius chosen from the data, less ERM's",
                "tends to be lower",
                _by_size(gains),
            ),
        ]
    )
