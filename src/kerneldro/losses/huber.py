"""Huber's loss."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, positive
from kerneldro.losses.linear_model import LinearLoss, ScorePieces
from kerneldro.losses.pieces import Pieces, RoundedKink
from kerneldro.numerics.preconditioner import Preconditioner

#: Newton's method can cycle on rows outside the quadratic part, so the loss is solved as a rounded
#: kink. That form loses digits if the part is this many times as wide as the scores.
WIDE = 10


class Huber(LinearLoss):
    """l = r²/2 for |r| ≤ delta, else delta·(|r| − delta/2), plus (l2/2)‖coefficients‖².

    Parameters
    ----------
    delta
        Where the residual r = prediction − y starts to count linearly, in y's units.
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; or unless `delta` is positive.

    Examples
    --------
    >>> Huber(delta=1.0)([0.0], [[0.5], [3.0]])
    array([0.125, 2.5  ])
    """

    degree = 2

    def __init__(
        self, delta: float = 1.0, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None
    ) -> None:
        super().__init__(l2=l2, bounds=bounds, constraints=constraints)
        self.delta = positive("delta", delta)
        self.slope_range = (-self.delta, self.delta)

    def pieces(self, scores: Array) -> Array:
        inner = scores.clip(-self.delta, self.delta)
        return (inner * (scores - inner / 2))[None]

    def slopes(self, scores: Array) -> Array:
        return scores.clip(-self.delta, self.delta)[None]

    def curvature(self, scores: Array) -> Array:
        return 1.0 * (np.abs(scores) <= self.delta)

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> ScorePieces:
        plain = super().pieces_in(points, preconditioner)
        return _HuberPieces(self, plain.matrix, plain.offset, plain.unit)

    def tangent_points(self, scores: Array, shares: Array | None) -> tuple[Array, Array | None]:
        if shares is None or len(shares) == 1:
            return scores, shares
        # A kink's shares give the slope, and in the quadratic part the slope is the score.
        down, up = shares[:, 0]
        return self.delta * (up - down) / (up + down), None

    def conic(self, scores: Any) -> Any:
        return self.conic_pieces(scores, 1.0)[0]

    def conic_pieces(self, scores: Any, unit: float) -> list[Any]:
        import cvxpy as cp

        return [unit**2 / 2 * cp.huber(scores, self.delta / unit)]


class _HuberPieces(ScorePieces):
    loss: Huber

    def with_kinks(self) -> Pieces:
        if (delta := self.loss.delta) > WIDE * self.unit:
            return self
        slopes = np.array([[-delta], [delta]])
        matrix, offset = (np.multiply.outer(slopes, each) for each in (self.matrix, self.offset))
        return RoundedKink(matrix, offset, 4 * delta**2)
