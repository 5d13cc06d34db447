"""Dense matrices with many rows of one entry, as bounds, penalties and scaled axes have."""

from typing import Any, NamedTuple

import numpy as np

from kerneldro.checks import Array, Index

#: In a narrower matrix, finding those rows costs more than it saves.
LEAST_WIDTH = 48


class Root(NamedTuple):
    """The matrix rowsᵀ·rows + diag(diagonal)."""

    rows: Array
    diagonal: Array | float = 0.0

    def gram(self) -> Array:
        gram = self.rows.T.dot(self.rows)
        gram.flat[:: len(gram) + 1] += self.diagonal
        return gram

    def times(self, factor: float) -> "Root":
        return Root(factor**0.5 * self.rows, factor * self.diagonal)

    def form(self, x: Array) -> float:
        image = self.rows.dot(x)
        return float(image.dot(image) + x.dot(self.diagonal * x))

    def stacked(self) -> Array:
        """Rows alone that give the same matrix."""
        roots = np.sqrt(np.full(self.rows.shape[1], self.diagonal))
        return np.vstack([self.rows, np.diag(roots)[roots > 0]])


def joined(size: int, *parts: Root | Array) -> Root:
    """The sum. An array stands for its rows, and a narrow part acts on the first variables."""
    blocks = [part.rows if isinstance(part, Root) else part for part in parts]
    rows, diagonal, top = np.empty((sum(map(len, blocks)), size)), np.zeros(size), 0
    for part, block in zip(parts, blocks, strict=True):
        (height, width), band = block.shape, rows[top : top + len(block)]
        band[:, :width], band[:, width:], top = block, 0.0, top + height
        if isinstance(part, Root):
            diagonal[:width] += part.diagonal
    return Root(rows, diagonal)


class Rows:
    """A matrix, split into its rows of at most one entry and the others."""

    #: Which rows are single, and each one's column and entry.
    single: Index = np.zeros(0, dtype=np.intp)
    columns: Index = single
    entries: Array = np.zeros(0)
    others: Index | slice = slice(None)

    def __init__(self, matrix: Array) -> None:
        self.shape, self.dense = matrix.shape, matrix
        if matrix.shape[1] < LEAST_WIDTH:
            return
        used = matrix != 0
        is_single = used.sum(axis=1, dtype=np.int32) <= 1
        if is_single.any():
            self.single, self.others = np.flatnonzero(is_single), np.flatnonzero(~is_single)
            self.columns = used.argmax(axis=1)[self.single]
            self.entries, self.dense = matrix[self.single, self.columns], matrix[self.others]

    @classmethod
    def of_singles(cls, entries: Array, columns: Index, width: int) -> "Rows":
        rows = cls(np.zeros((0, width)))
        rows.shape, rows.single, rows.others = (
            (len(entries), width),
            np.arange(len(entries)),
            cls.single,
        )
        rows.columns, rows.entries = columns, entries
        return rows

    def __len__(self) -> int:
        return int(self.shape[0])

    def __matmul__(self, right: Array) -> Array:
        if not len(self.single):
            return self.dense @ right
        product = np.empty((len(self), *right.shape[1:]))
        product[self.single] = (right[self.columns].T * self.entries).T
        product[self.others] = self.dense @ right
        return product

    def total(self, weights: Array) -> Array:
        """weights @ matrix, for a vector or a matrix of weights."""
        if not len(self.single):
            return weights @ self.dense
        total = weights[..., self.others] @ self.dense
        if weights.ndim == 1:
            return total + self._by_column(weights[self.single] * self.entries)
        if len(set(self.columns.tolist())) < len(self.columns):
            return total + weights @ self.singles()
        total[:, self.columns] += weights[:, self.single] * self.entries
        return total

    def root(self, weights: Array | float) -> Root:
        """Of matrixᵀ·diag(weights)·matrix."""
        if isinstance(weights, float):
            weights = np.full(len(self), weights)
        rows = np.sqrt(weights[self.others])[:, None] * self.dense
        if not len(self.single):
            return Root(rows)
        return Root(rows, self._by_column(weights[self.single] * self.entries**2))

    def gram(self, weights: Array) -> Array:
        if len(self.single):
            return self.root(weights).gram()
        rows = np.sqrt(weights)[:, None] * self.dense
        return rows.T.dot(rows)

    def singles(self) -> Any:
        """A SciPy sparse array, in which the other rows are empty."""
        from scipy.sparse import csr_array

        return csr_array((self.entries, (self.single, self.columns)), self.shape)

    def _with(self, dense: Array, entries: Array) -> "Rows":
        rows = object.__new__(Rows)
        vars(rows).update(vars(self), dense=dense, entries=entries)
        return rows

    def on_columns(self, kept: Array) -> "Rows":
        if kept.all():
            return self
        part = self._with(self.dense[:, kept], self.entries * kept[self.columns])
        part.shape = len(self), part.dense.shape[1]
        part.columns = np.maximum(kept.cumsum() - 1, 0)[self.columns]
        return part

    def scaled(self, factor: float) -> "Rows":
        return self._with(factor * self.dense, factor * self.entries)

    def by_row(self, factors: Array) -> "Rows":
        return self._with(
            factors[self.others, None] * self.dense, factors[self.single] * self.entries
        )

    def absolute(self) -> "Rows":
        return self._with(np.abs(self.dense), np.abs(self.entries))

    def array(self) -> Array:
        if not len(self.single):
            return self.dense
        matrix = np.zeros(self.shape)
        matrix[self.single, self.columns], matrix[self.others] = self.entries, self.dense
        return matrix

    def _by_column(self, values: Array) -> Array:
        return np.bincount(self.columns, values, self.shape[1])


def row_lengths(rows: Array) -> Array:
    """Euclidean, along the last axis."""
    return np.sqrt(np.vecdot(rows, rows))


def product(left: Array, right: Array) -> Array:
    """left @ right, for a matrix on the right. It is fast if either has mostly single rows."""
    if min(right.shape) < LEAST_WIDTH or left.size < LEAST_WIDTH**2:
        return left @ right
    flat = left.reshape(-1, len(right))
    rows = Rows(flat)
    result = rows @ right if 2 * len(rows.single) > len(rows) else Rows(right).total(flat)
    return result.reshape(*left.shape[:-1], -1)


def stacked(blocks: list[Rows]) -> Any:
    """One above the other: a SciPy sparse array if any has single rows, and else a dense one."""
    from scipy import sparse

    if not any(len(block.single) for block in blocks):
        return np.vstack([block.dense for block in blocks])
    parts = [block.array() if len(block.dense) else block.singles() for block in blocks]
    return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
