"""Where the gradients of pieces lie among the variables."""

import math

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.stacks import Stackable, diagonal, scattered, weighted_gram


class Layout(Stackable):
    """For gradients of shape (pieces, terms, points, width), or a stack of those.

    The width is `size`; or it is 1, and each term reads the one variable that `entries` names.
    """

    shared = ("entries",)

    def __init__(self, size: int, entries: Index | None = None) -> None:
        self.size, self.entries = size, entries

    def times(self, gradients: Array, step: Array) -> Array:
        if self.entries is None:
            return np.matvec(_flat(gradients), step).reshape(
                *step.shape[:-1], *gradients.shape[-4:-1]
            )
        return gradients[..., 0] * step.take(self.entries, -1)[..., None, :, None]

    def total(self, masses: Array, gradients: Array) -> Array:
        """Return the sum of the gradients, each times its mass."""
        if self.entries is None:
            return np.vecmat(masses.reshape(*masses.shape[:-3], -1), _flat(gradients))
        return scattered(np.vecdot(masses, gradients[..., 0]).sum(axis=-2), self.entries, self.size)

    def gram(self, weights: Array, gradients: Array) -> Array:
        """Return the weighted sum of each gradient's outer product with itself."""
        if self.entries is None:
            return weighted_gram(_flat(gradients), weights.reshape(*weights.shape[:-3], -1))
        gram = np.zeros((*weights.shape[:-3], self.size, self.size))
        diagonal(gram)[:] = self.total(weights, gradients**2)
        return gram

    def by_point(self, gradients: Array) -> Array:
        """Return each point's gradient, from one for each of its terms: (terms, points, width)."""
        if self.entries is not None:
            return scattered(gradients[..., 0].mT, self.entries, self.size)
        return gradients[..., 0, :, :] if gradients.shape[-3] == 1 else gradients.sum(axis=-3)

    def rows(self, gradients: Array, terms: Index) -> RowMatrix:
        """Return some gradients as the rows of a matrix.

        `terms` says which term each belongs to.
        """
        if self.entries is None:
            return RowMatrix(gradients)
        return RowMatrix.of_singles(gradients[..., 0], self.entries[terms], self.size)

    def all_rows(self, gradients: Array) -> RowMatrix:
        pieces, terms, points, _ = gradients.shape[-4:]
        return self.rows(_flat(gradients), np.arange(pieces * terms * points) // points % terms)

    def dense(self, gradients: Array) -> Array:
        """Return the gradients with a width of `size`.

        The terms are the third axis from the end.
        """
        if self.entries is None:
            return gradients
        return gradients * (self.entries[:, None, None] == np.arange(self.size))


def _flat(gradients: Array) -> Array:
    shape = gradients.shape
    return gradients.reshape(*shape[:-4], math.prod(shape[-4:-1]), shape[-1])
