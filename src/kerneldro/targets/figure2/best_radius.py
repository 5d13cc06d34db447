"""The paper's choice of radius, which looks at the true risk."""

import pandas as pd


def at_best_radius(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the smallest radius with the least mean true excess risk, for each (B, d, n)."""
    dro = summary[summary["method"] == "mmd_dro"].sort_values(["mean_excess_risk", "eta"])
    return dro.drop_duplicates(["B", "d", "n"]).sort_values(["B", "d", "n"])
