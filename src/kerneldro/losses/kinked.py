"""Linear models whose loss is the larger of two lines through the origin."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, fraction
from kerneldro.losses.base import AffinePieces, PieceSlopes, Slopes
from kerneldro.losses.linear_model import LinearLoss, by_piece


class TwoLines(LinearLoss, AffinePieces):
    is_curved = False

    def pieces(self, scores: Array) -> Array:
        return np.outer(self.slope_range, scores)

    def slopes(self, scores: Array) -> Array:
        return np.outer(self.slope_range, np.ones(len(scores)))

    def curvature(self, scores: Array) -> Array:
        return np.zeros(len(scores))

    def pieces_at(self, theta: Array, points: Array) -> Array:
        penalty = self.penalty(theta)[..., None, None, None]
        return by_piece(self.pieces, self.scores(theta, points)) + penalty

    def piece_slopes(self, points: Array) -> PieceSlopes:
        each = self.score_slopes(points.shape[1])
        slopes = Slopes(
            *(np.multiply.outer(self.slope_range, part) for part in (each.matrix, each.offset))
        )
        return PieceSlopes(slopes, self.signs(points), np.zeros(points.shape[1], dtype=np.intp))

    def conic(self, scores: Any) -> Any:
        import cvxpy as cp

        return cp.maximum(*self.conic_pieces(scores, 1.0))

    def conic_pieces(self, scores: Any, unit: float) -> list[Any]:
        return [slope * unit * scores for slope in self.slope_range]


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
