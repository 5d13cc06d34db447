"""Derivatives by differences, for a loss that gives none. They only ever propose a solution."""

import copy
from typing import Self

import numpy as np

from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable, Objective, matrix_root
from kerneldro.numerics.rows import Root

#: In the frame's units. The gradient's error, of order STEP², enters the value squared.
STEP = 1e-3
#: A Hessian takes the square of this many evaluations.
MOST_SIZE = 12


class Differenced(Differentiable):
    def __init__(self, objective: Objective) -> None:
        self.loss, self.frame, self.unit = objective.loss, objective.frame, objective.unit
        self._whole, self._rows = objective, np.arange(len(objective.values(np.zeros(self.size))))
        self._known: dict[bytes, tuple[Array, Array]] = {}

    @property
    def infimum(self) -> float:
        return self._whole.infimum

    def theta(self, x: Array) -> Array:
        return self._whole.theta(x)

    def gap_floor(self, x: Array) -> float:
        return self._whole.gap_floor(x)

    def pieces(self, x: Array) -> Array:
        return self._whole.values(x)[None, None, self._rows]

    def jacobian(self, x: Array) -> Array:
        return self._derivatives(x)[0].T[None, None, self._rows]

    def hessian_root(self, x: Array, weights: Array) -> Root:
        return Root(matrix_root(self._derivatives(x)[1][..., self._rows] @ weights))

    def restricted(self, rows: Index) -> Self:
        part = copy.copy(self)
        part._rows = self._rows[rows]
        return part

    def _derivatives(self, x: Array) -> tuple[Array, Array]:
        """Each point's gradient and Hessian, with the points along the last axis."""
        if x.tobytes() not in self._known:
            values, steps = self._whole.values, STEP * np.eye(self.size)
            here = values(x)
            ahead, behind = (np.array([values(x + way * s) for s in steps]) for way in (1, -1))
            second = np.zeros((self.size, *ahead.shape))
            for i in range(self.size):
                second[i, i] = ahead[i] + behind[i] - 2 * here
                for j in range(i):
                    both = values(x + steps[i] + steps[j])
                    second[i, j] = second[j, i] = both - ahead[i] - ahead[j] + here
            self._known.clear()
            self._known[x.tobytes()] = (ahead - behind) / (2 * STEP), second / STEP**2
        return self._known[x.tobytes()]
