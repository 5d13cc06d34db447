"""The squared error."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.linear_model import LinearLoss


class SquaredError(LinearLoss):
    """l = (prediction − y)² + (l2/2)‖coefficients‖², with no half.

    Parameters
    ----------
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form.

    Examples
    --------
    >>> SquaredError()([2.0, 1.0], [[1.0, 0.0]])  # θ = (slope, intercept); a row is (x, y)
    array([9.])
    """

    degree, takes_order_2 = 2, True

    def pieces(self, scores: Array) -> Array:
        return scores[None] ** 2

    def slopes(self, scores: Array) -> Array:
        return 2 * scores[None]

    def curvature(self, scores: Array) -> Array:
        return np.full(len(scores), 2.0)

    def conic(self, scores: Any) -> Any:
        return scores**2

    def conic_pieces(self, scores: Any, unit: float) -> list[Any]:
        return [unit**2 * scores**2]
