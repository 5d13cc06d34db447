"""Where the gradients of pieces lie among the variables."""

from typing import NamedTuple

import numpy as np

from kerneldro.checks import Array, Index
from kerneldro.numerics.rows import Root, Rows


class Layout(NamedTuple):
    """For gradients of shape (pieces, terms, points, width).

    The width is `size`; or it is 1, and each term reads the one variable that `entries` names.
    """

    size: int
    entries: Index | None = None

    def times(self, gradients: Array, step: Array) -> Array:
        if self.entries is None:
            return gradients @ step
        return gradients[..., 0] * step[self.entries, None]

    def total(self, masses: Array, gradients: Array) -> Array:
        """Σ masses·gradients."""
        if self.entries is None:
            return masses.ravel().dot(gradients.reshape(masses.size, self.size))
        by_term = np.einsum("ktn,ktn->t", masses, gradients[..., 0])
        return np.bincount(self.entries, by_term, self.size)

    def mixed(self, shares: Array, gradients: Array) -> Array:
        """Each point's gradient: Σ over pieces and terms of shares·gradients."""
        if self.entries is not None:
            by_term = np.einsum("ktn,ktn->nt", shares, gradients[..., 0])
            return Rows.of_singles(np.ones(len(self.entries)), self.entries, self.size).total(
                by_term
            )
        if shares.shape[:2] == (1, 1):
            return gradients[0, 0]
        return np.einsum("ktn,ktnp->np", shares, gradients)

    def root(self, rows: Array, points: int) -> Root:
        """Of rows that run over the terms and then the points, any number of times."""
        if self.entries is None:
            return Root(rows)
        by_term = (rows**2).reshape(-1, len(self.entries), points).sum(axis=(0, 2))
        return Root(np.zeros((0, self.size)), np.bincount(self.entries, by_term, self.size))

    def rows(self, gradients: Array, terms: Index) -> Rows:
        """Some gradients, one in each row, and the term that each belongs to."""
        if self.entries is None:
            return Rows(gradients)
        return Rows.of_singles(gradients[:, 0], self.entries[terms], self.size)

    def dense(self, gradients: Array) -> Array:
        """With a width of `size`. The terms are the third axis from the end."""
        if self.entries is None:
            return gradients
        return gradients * (self.entries[:, None, None] == np.arange(self.size))
