"""The one form in which solvers see a loss, for one problem or a stack of them.

At point j the loss is Σ_t max_k f_ktj(x), plus a ridge penalty that all points share. The pieces
f_ktj of one term t are smooth and convex, and differ from each other by affine functions of x.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.stacks import Stackable


def sum_of_maxima(pieces: Array) -> Array:
    """Return each point's loss, from values of shape (pieces, terms, points) or a stack."""
    maxima = pieces[..., 0, :, :] if pieces.shape[-3] == 1 else pieces.max(axis=-3)
    return maxima[..., 0, :] if maxima.shape[-2] == 1 else maxima.sum(axis=-2)


class Pieces(Stackable, ABC):
    layout: Layout
    #: False if the pieces are affine in x.
    is_curved = True
    has_cvxpy_form = True

    @abstractmethod
    def values(self, x: Array) -> Array:
        """Return the values, with the shape (pieces, terms, points)."""

    @abstractmethod
    def jacobian(self, x: Array) -> Array:
        """Return the gradients, in the shape (pieces, terms, points, width) of `layout`."""

    @abstractmethod
    def hessian(self, x: Array, weights: Array) -> Array:
        """Return the Hessian of Σ_j weights_j·Σ_t f_ktj, which is the same for every piece k."""

    @abstractmethod
    def restricted(self, points: Index) -> Self:
        """Return one problem's pieces on these points, which may repeat."""

    def with_kinks(self) -> "Pieces":
        """Return the pieces with any sharp bend as a kink, for the interior-point method."""
        return self

    def conic(self, x: Any, unit: float) -> list[list[Any]]:
        """Return each piece's value over `unit` in each term, as CVXPY expressions."""
        raise NotImplementedError


class LinearPieces(Pieces):
    """matrix·x + offset."""

    is_curved = False

    def __init__(self, matrix: Array, offset: Array, layout: Layout | None = None) -> None:
        self.matrix, self.offset = matrix, offset
        self.layout = layout or Layout(matrix.shape[-1])

    def values(self, x: Array) -> Array:
        return self.layout.times(self.matrix, x) + self.offset

    def jacobian(self, x: Array) -> Array:
        return self.matrix

    def hessian(self, x: Array, weights: Array) -> Array:
        return np.zeros((*x.shape, x.shape[-1]))

    def restricted(self, points: Index) -> Self:
        return self.replaced(matrix=self.matrix.take(points, 2), offset=self.offset.take(points, 2))

    def conic(self, x: Any, unit: float) -> list[list[Any]]:
        matrices, offsets, entries = self.matrix / unit, self.offset / unit, self.layout.entries
        if not self.layout.size:
            return [list(piece) for piece in offsets]
        own = [x] * offsets.shape[1] if entries is None else [x[j : j + 1] for j in entries]
        return [
            [matrix @ part + offset for matrix, offset, part in zip(*piece, own, strict=True)]
            for piece in zip(matrices, offsets, strict=True)
        ]


class RoundedKink(LinearPieces):
    """Of two pieces, the largest (1 − t)·f_0 + t·f_1 − softness·(t − ½)²/2."""

    def __init__(self, matrix: Array, offset: Array, softness: float) -> None:
        super().__init__(matrix, offset)
        self.softness: Any = softness


class Ridge:
    """Half the squared length of matrix·x + offset."""

    def __init__(self, matrix: Array, offset: Array) -> None:
        self.matrix, self.offset, self._rows = matrix, offset, RowMatrix(matrix)

    def value(self, x: Array) -> float:
        image = self._rows @ x + self.offset
        return float(image.dot(image)) / 2

    def gradient(self, x: Array) -> Array:
        return self._rows.total(self._rows @ x + self.offset)

    @cached_property
    def hessian(self) -> Array:
        return self._rows.gram(np.ones(len(self.offset)))

    @cached_property
    def at_origin(self) -> tuple[Array, float]:
        """Return the gradient and the value."""
        return self.offset @ self.matrix, float(self.offset @ self.offset) / 2

    def conic(self, x: Any, unit: float) -> Any:
        import cvxpy as cp

        if not self.matrix.any():
            return self.at_origin[1] / unit
        return cp.sum_squares((self.matrix @ x + self.offset) / math.sqrt(2 * unit))
