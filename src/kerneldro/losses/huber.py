"""Huber's loss."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, positive
from kerneldro.losses.linear_model import ConicLinearObjective, LinearLoss, LinearObjective
from kerneldro.numerics.rows import Root
from kerneldro.numerics.tolerances import TOL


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
        #: The quadratic part's half-width, which a solver may widen at the same outer slopes.
        self._width = self.delta

    def pieces(self, scores: Array) -> Array:
        inner = scores.clip(-self._width, self._width)
        return (self.delta / self._width * inner * (scores - inner / 2))[None]

    def slopes(self, scores: Array) -> Array:
        return self.delta / self._width * scores.clip(-self._width, self._width)[None]

    def curvature(self, scores: Array) -> Array:
        return self.delta / self._width * (np.abs(scores) <= self._width)

    def conic(self, scores: Any) -> Any:
        return self.conic_in_units(scores, 1.0)

    def conic_in_units(self, scores: Any, unit: float) -> Any:
        import cvxpy as cp

        return unit**2 / 2 * cp.huber(scores, self.delta / unit)

    def objective_type(self) -> type[LinearObjective]:
        return HuberObjective


class HuberObjective(ConicLinearObjective):
    """Where the quadratic part is lost in the tolerance, solvers see only the two lines."""

    loss: Huber

    @property
    def _is_kink(self) -> bool:
        return self.loss.delta**2 < TOL / 10 * self.unit

    def pieces(self, x: Array) -> Array:
        if not self._is_kink:
            return super().pieces(x)
        ridge, delta = self.ridge.value(x), self.loss.delta
        return np.outer([-delta, delta], self.scores(x))[:, None] + ridge

    def jacobian(self, x: Array) -> Array:
        if not self._is_kink:
            return super().jacobian(x)
        lines = np.multiply.outer([[-self.loss.delta], [self.loss.delta]], self.matrix)
        return lines + self.ridge.gradient(x)

    def hessian_root(self, x: Array, weights: Array) -> Root:
        if not self._is_kink:
            return super().hessian_root(x, weights)
        return self.ridge.root(weights)

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        if not self._is_kink or shares is None:
            return self.scores(x), shares
        # In the quadratic part, the score is the slope.
        return self.loss.delta * (shares[1, 0] - shares[0, 0]), None

    def smoothed(self, mu: float) -> Self:
        """A narrow quadratic part is nearly a kink, which stalls Newton."""
        if self._is_kink:
            return self
        loss = copy.copy(self.loss)
        loss._width = max(loss.delta, 2 * mu / loss.delta)
        return replace(self, loss=loss)
