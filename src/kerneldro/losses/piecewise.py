"""Losses that are the larger of two lines through the origin."""

from typing import Any

import numpy as np

from kerneldro.checks import Array, fraction
from kerneldro.losses.linear_model import LinearLoss


class PiecewiseLinear(LinearLoss):
    is_smooth = False

    def pieces(self, scores: Array) -> Array:
        return np.outer(self.slope_range, scores)

    def slopes(self, scores: Array) -> Array:
        return np.outer(self.slope_range, np.ones(len(scores)))

    def curvature(self, scores: Array) -> Array:
        return np.zeros(len(scores))

    def conjugate(self, slopes: Array) -> Array:
        return np.zeros(len(slopes))

    def conic(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.maximum(self.slope_range[0] * scores, self.slope_range[1] * scores)


class AbsoluteError(PiecewiseLinear):
    """l = |prediction − y| + (l2/2)‖coefficients‖²."""

    slope_range = (-1.0, 1.0)


class Pinball(PiecewiseLinear):
    """l = max(τ·r, (τ − 1)·r) + (l2/2)‖coefficients‖², with r = y − prediction and τ the quantile.

    >>> Pinball(0.75)([0.0], [[4.0], [-4.0]])
    array([3., 1.])
    """

    def __init__(self, quantile: float, *, l2: float = 0.0) -> None:
        super().__init__(l2=l2)
        self.quantile = fraction("quantile", quantile)
        self.slope_range = (-self.quantile, 1 - self.quantile)


class Hinge(PiecewiseLinear):
    """l = max(0, 1 − y·prediction) + (l2/2)‖coefficients‖², for labels y = ±1."""

    slope_range = (0.0, 1.0)
    margin = 1.0
