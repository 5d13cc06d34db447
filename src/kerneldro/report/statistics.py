"""Uncertainty of Monte-Carlo means and shares."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array

Z_95 = 1.959964


def summarise_risk(trials: pd.DataFrame, keys: list[str], **more: tuple[str, str]) -> pd.DataFrame:
    """Return each group's mean excess risk and its error, share of zeros and largest gap."""
    groups = trials.assign(is_zero=trials["excess_risk"] == 0).groupby(keys, dropna=False)
    return groups.agg(
        trials=("excess_risk", "size"),
        mean_excess_risk=("excess_risk", "mean"),
        se=("excess_risk", "sem"),
        share_zero=("is_zero", "mean"),
        max_gap=("gap", "max"),
        **more,
    ).reset_index()


def wilson_interval(share: ArrayLike, trials: ArrayLike) -> tuple[Array, Array]:
    """Return a 95% interval for a share, which keeps some width at 0 and 1."""
    p, pull = np.asarray(share, float), Z_95**2 / np.asarray(trials, float)
    half = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return (p + pull / 2 - half) / (1 + pull), (p + pull / 2 + half) / (1 + pull)
