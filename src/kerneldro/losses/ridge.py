"""The penalty (l2/2)‖coefficients‖², in a solver's coordinates."""

import math
from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.numerics.accurate import triangle
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.rows import Root, Rows


class Ridge:
    """Half the squared length of matrix·x + offset."""

    def __init__(self, l2: float, frame: Frame, penalised: Array) -> None:
        kept = penalised & (l2 > 0)
        self.matrix, self.offset = (
            math.sqrt(l2) * each[kept] for each in (frame.basis, frame.origin)
        )
        if len(self.matrix) > 2 * (frame.size + 1):
            upper = triangle(np.column_stack([self.matrix, self.offset]))
            self.matrix, self.offset = upper[:, :-1], upper[:, -1]
        self._rows = Rows(self.matrix)

    def value(self, x: Array) -> float:
        if not len(self.offset):
            return 0.0
        image = self._rows @ x + self.offset
        return float(image.dot(image)) / 2

    def gradient(self, x: Array) -> Array:
        return self._rows.total(self._rows @ x + self.offset)

    def root(self, weights: Array) -> Root:
        """Every row's loss has the penalty."""
        return self._rows.root(float(weights.sum()))

    def conic(self, x: Any, unit: float) -> Any:
        import cvxpy as cp

        if not len(self.offset):
            return 0.0
        return cp.sum_squares((self.matrix @ x + self.offset) / math.sqrt(2 * unit))
