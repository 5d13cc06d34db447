"""The squared error."""

import math
from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.linear_model import LinearLoss


class SquaredError(LinearLoss):
    """l = (prediction − y)² + (l2/2)‖coefficients‖², with no half on the square.

    >>> SquaredError()([2.0, 1.0], [[1.0, 0.0]])  # θ = (slope, intercept); a row is (x, y)
    array([9.])
    """

    slope_range = (-math.inf, math.inf)
    degree = 2

    def pieces(self, scores: Array) -> Array:
        return scores[None] ** 2

    def slopes(self, scores: Array) -> Array:
        return 2 * scores[None]

    def curvature(self, scores: Array) -> Array:
        return np.full(len(scores), 2.0)

    def conjugate(self, slopes: Array) -> Array:
        return slopes**2 / 4

    def conic(self, scores: Any) -> Any:
        return scores**2
