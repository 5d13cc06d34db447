"""An objective's losses with their kinks rounded, for the solvers that take Newton steps in x."""

from functools import cached_property

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.solvers import newton


class SoftLosses:
    def __init__(self, objective: Differentiable, x: Array, mu: float) -> None:
        self._objective, self._x = objective, x
        pieces = objective.pieces(x)
        self._kinked = len(pieces) == 2
        self.values: Array = pieces.max(axis=0)
        if self._kinked:
            half = (pieces[1] - pieces[0]) / 2
            added, ratio, self._curvature = newton.soft_absolute(half, mu)
            self.values, self._lean = self.values + added, ratio * half

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        pieces = self._objective.jacobian(self._x)
        if not self._kinked:
            return pieces[0], pieces[0, :0]
        half = (pieces[1] - pieces[0]) / 2
        return pieces[0] + (1 + self._lean)[:, None] * half, half

    @property
    def jacobian(self) -> Array:
        return self._derivatives[0]

    def root(self, weights: Array) -> Array:
        """A root of the Hessian of Σ weights·values."""
        smooth = newton.matrix_root(self._objective.hessian(self._x, weights))
        if not self._kinked:
            return smooth
        return np.vstack(
            [smooth, np.sqrt(weights * self._curvature)[:, None] * self._derivatives[1]]
        )
