"""Linear models whose loss is the larger of two lines through the origin."""

from typing import Any

import numpy as np

from kerneldro.checks import Array, fraction
from kerneldro.losses.base import AffinePieces, PieceSlopes, Polyhedral, Slopes
from kerneldro.losses.linear_model import ConicLinearObjective, LinearLoss, LinearObjective


class TwoLines(LinearLoss, AffinePieces):
    def pieces(self, scores: Array) -> Array:
        return np.outer(self.slope_range, scores)

    def slopes(self, scores: Array) -> Array:
        return np.outer(self.slope_range, np.ones(len(scores)))

    def curvature(self, scores: Array) -> Array:
        return np.zeros(len(scores))

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return self.pieces(self.scores(theta, points))[:, None] + self.penalty(theta)

    def piece_slopes(self, points: Array) -> PieceSlopes:
        each = self.score_slopes(points.shape[1])
        slopes = Slopes(
            *(np.multiply.outer(self.slope_range, part) for part in (each.matrix, each.offset))
        )
        return PieceSlopes(slopes, self.signs(points), np.zeros(points.shape[1], dtype=np.intp))

    def objective_type(self) -> type[LinearObjective]:
        return TwoLinesObjective if self.l2 else UnpenalisedTwoLinesObjective


class TwoLinesObjective(ConicLinearObjective):
    def conic_pieces(self, x: Any) -> list[list[Any]]:
        scores = (self.matrix / self.unit) @ x + self.offset / self.unit
        penalty = self.conic_penalty(x)
        return [[slope * scores + penalty] for slope in self.loss.slope_range]

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        scores = (self.matrix / self.unit) @ x + self.offset / self.unit
        low, high = self.loss.slope_range
        return cp.maximum(low * scores, high * scores) + self.conic_penalty(x), []


class UnpenalisedTwoLinesObjective(TwoLinesObjective, Polyhedral):
    def affine_pieces(self) -> tuple[Array, Array]:
        return self.jacobian(np.zeros(self.size)), self.pieces(np.zeros(self.size))


class AbsoluteError(TwoLines):
    """l = |prediction − y| + (l2/2)‖coefficients‖².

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
    >>> AbsoluteError()([2.0, 1.0], [[1.0, 0.0]])  # θ = (slope, intercept); a row is (x, y)
    array([3.])
    """

    slope_range = (-1.0, 1.0)


class Pinball(TwoLines):
    """l = max(τ·r, (τ − 1)·r) + (l2/2)‖coefficients‖², with r = y − prediction.

    Parameters
    ----------
    quantile
        τ, strictly between 0 and 1.
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; or for a quantile out of range.

    Examples
    --------
    >>> Pinball(0.75)([0.0], [[4.0], [-4.0]])
    array([3., 1.])
    """

    def __init__(
        self, quantile: float, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None
    ) -> None:
        super().__init__(l2=l2, bounds=bounds, constraints=constraints)
        self.quantile = fraction("quantile", quantile)
        self.slope_range = (-self.quantile, 1 - self.quantile)


class Hinge(TwoLines):
    """l = max(0, 1 − y·prediction) + (l2/2)‖coefficients‖², for labels y = ±1.

    Parameters
    ----------
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; when it is solved, for a label other than
        ±1.

    Examples
    --------
    >>> Hinge()([1.0, 0.0], [[0.25, 1.0], [3.0, 1.0]])
    array([0.75, 0.  ])
    """

    slope_range = (0.0, 1.0)
    margin = 1.0
