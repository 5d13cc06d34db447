"""The squared error."""

from dataclasses import replace
from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.linear_model import LinearLoss, LinearObjective
from kerneldro.numerics.accurate import triangle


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

    degree = 2

    def pieces(self, scores: Array) -> Array:
        return scores[None] ** 2

    def slopes(self, scores: Array) -> Array:
        return 2 * scores[None]

    def curvature(self, scores: Array) -> Array:
        return np.full(len(scores), 2.0)

    def conic(self, scores: Any) -> Any:
        return scores**2

    def conic_in_units(self, scores: Any, unit: float) -> Any:
        return unit**2 * scores**2

    def residual_root(
        self, objective: LinearObjective, weights: Array
    ) -> tuple[Array, LinearObjective]:
        """A small R with ‖R·(x, 1)‖² the mean squared error, and the penalty as an objective."""
        rows = np.sqrt(weights)[:, None] * np.column_stack([objective.matrix, objective.offset])
        one_row = objective.restricted(np.arange(1))
        penalty = replace(one_row, matrix=0 * one_row.matrix, offset=0 * one_row.offset)
        return triangle(rows), penalty
