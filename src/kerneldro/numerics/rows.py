"""Dense matrices with many rows of one entry, as bounds, penalties and scaled axes have."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.stacks import Stackable, diagonal, scattered, weighted_gram

#: In a narrower matrix, finding those rows costs more than it saves.
LEAST_WIDTH = 48


class RowMatrix(Stackable):
    """A matrix, split into its rows of at most one entry and the others.

    `times`, `total` and `gram` take stacks, with one matrix for all or one for each problem.
    """

    shared = "single", "columns", "others"
    __array_ufunc__ = None  # So that `array @ rows` comes here.

    #: Which rows are single, and each one's column and entry.
    single: Index = np.zeros(0, dtype=np.intp)
    columns: Index = single
    entries: Array = np.zeros(0)
    others: Any = slice(None)

    def __init__(self, matrix: Array) -> None:
        self.shape, self.dense = matrix.shape[-2:], matrix
        if matrix.shape[-1] < LEAST_WIDTH or matrix.ndim > 2:
            return
        used = matrix != 0
        is_single = used.sum(axis=1, dtype=np.int32) <= 1
        if is_single.any():
            self.single, self.others = np.flatnonzero(is_single), np.flatnonzero(~is_single)
            self.columns = used.argmax(axis=1)[self.single]
            self.entries, self.dense = matrix[self.single, self.columns], matrix[self.others]

    @classmethod
    def of_singles(cls, entries: Array, columns: Index, width: int) -> "RowMatrix":
        return cls(np.zeros((*entries.shape[:-1], 0, width))).replaced(
            shape=(len(columns), width),
            single=np.arange(len(columns)),
            others=cls.single,
            columns=columns,
            entries=entries,
        )

    def __len__(self) -> int:
        return int(self.shape[0])

    def __matmul__(self, right: Array) -> Array:
        if not len(self.single):
            return self.dense @ right
        product = np.empty((len(self), *right.shape[1:]))
        product[self.single] = (right[self.columns].T * self.entries).T
        product[self.others] = self.dense @ right
        return product

    def __rmatmul__(self, left: Array) -> Array:
        if not len(self.single):
            return left @ self.dense
        product = left[:, self.others] @ self.dense
        if len(set(self.columns.tolist())) < len(self.columns):
            return product + left @ self.singles()
        product[:, self.columns] += left[:, self.single] * self.entries
        return product

    def times(self, x: Array) -> Array:
        """Return matrix·x."""
        if not len(self.single):
            return np.matvec(self.dense, x)
        product = np.empty((*x.shape[:-1], len(self)))
        product[..., self.single] = x.take(self.columns, -1) * self.entries
        product[..., self.others] = np.matvec(self.dense, x)
        return product

    def total(self, weights: Array) -> Array:
        """Return weights·matrix."""
        if not len(self.single):
            return np.vecmat(weights, self.dense)
        total = np.vecmat(weights.take(self.others, -1), self.dense)
        return total + self._by_column(weights.take(self.single, -1) * self.entries)

    def gram(self, weights: Array) -> Array:
        """Return matrixᵀ·diag(weights)·matrix."""
        if not len(self.single):
            return weighted_gram(self.dense, weights)
        gram = weighted_gram(self.dense, weights.take(self.others, -1))
        diagonal(gram)[:] += self._by_column(weights.take(self.single, -1) * self.entries**2)
        return gram

    def column_lengths(self) -> Array:
        return np.sqrt(self._with(self.dense**2, self.entries**2).total(np.ones(len(self))))

    def singles(self) -> Any:
        """Return a SciPy sparse array, in which the other rows are empty."""
        from scipy.sparse import csr_array

        return csr_array((self.entries, (self.single, self.columns)), self.shape)

    def _with(self, dense: Array, entries: Array) -> "RowMatrix":
        return self.replaced(dense=dense, entries=entries)

    def on_columns(self, kept: Array) -> "RowMatrix":
        if kept.all():
            return self
        part = self._with(self.dense[:, kept], self.entries * kept[self.columns])
        part.shape = len(self), part.dense.shape[1]
        part.columns = np.maximum(kept.cumsum() - 1, 0)[self.columns]
        return part

    def scaled(self, factor: float) -> "RowMatrix":
        return self._with(factor * self.dense, factor * self.entries)

    def by_row(self, factors: Array) -> "RowMatrix":
        return self._with(
            factors[self.others, None] * self.dense, factors[self.single] * self.entries
        )

    def absolute(self) -> "RowMatrix":
        return self._with(np.abs(self.dense), np.abs(self.entries))

    def array(self) -> Array:
        if not len(self.single):
            return self.dense
        matrix = np.zeros((*self.entries.shape[:-1], *self.shape))
        matrix[..., self.single, self.columns] = self.entries
        matrix[..., self.others, :] = self.dense
        return matrix

    def _by_column(self, values: Array) -> Array:
        return scattered(values, self.columns, self.shape[1])


def row_lengths(rows: Array) -> Array:
    """Return the Euclidean lengths along the last axis."""
    return np.sqrt(np.vecdot(rows, rows))


def product(left: Array, right: Array) -> Array:
    """Return left @ right, for a matrix on the right.

    It is fast if either has mostly single rows.
    """
    if min(right.shape) < LEAST_WIDTH or left.shape[-2] < LEAST_WIDTH:
        return left @ right
    flat = left.reshape(-1, len(right))
    rows = RowMatrix(flat)
    result = rows @ right if 2 * len(rows.single) > len(rows) else flat @ RowMatrix(right)
    return result.reshape(*left.shape[:-1], -1)


def stacked(blocks: list[RowMatrix]) -> Any:
    """Stack the blocks, as a SciPy sparse array if any has single rows, and else as a dense one."""
    from scipy import sparse

    if not any(len(block.single) for block in blocks):
        return np.vstack([block.dense for block in blocks])
    parts = [block.array() if len(block.dense) else block.singles() for block in blocks]
    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
