"""Stacks of problems: the same objects, with a leading axis of problems on every array.

A problem's numbers must not depend on the rest of its stack. So a stack holds problems of exactly
one shape, every array is in C order, and every product is taken for one problem at a time.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, Index

#: The arrays of a stack have about this many entries in all, so that they stay in the cache.
STACK_ENTRIES = 300_000
#: Up to this size a triangle is inverted, so that NumPy can apply all of them in one call.
MOST_INVERTED = 48
#: A smaller squared pivot, as a share of its diagonal entry, has lost too many digits.
LEAST_PIVOT = 1e-11


class Stackable:
    """Its arrays, floats and stackable parts differ by problem. All else is common to a stack."""

    #: The names of any arrays that are common too, and of objects that need not be the very same.
    shared: tuple[str, ...] = ()

    def replaced(self, **changes: Any) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self) | changes
        return twin


def stack(items: Sequence[Any]) -> Any:
    first = items[0]
    if isinstance(first, np.ndarray):
        return np.asarray(first, order="C")[None] if len(items) == 1 else np.array(items)
    if isinstance(first, float):
        return np.array(items)
    if isinstance(first, Stackable):
        own = (name for name in vars(first) if name not in first.shared)
        return first.replaced(**{name: stack([vars(each)[name] for each in items]) for name in own})
    if isinstance(first, list):
        return [stack(parts) for parts in zip(*items, strict=True)]
    return first


def take(item: Any, chosen: Index | int) -> Any:
    """Return some problems of a stack, or one problem with no leading axis."""
    if isinstance(item, np.ndarray):
        return item[chosen]
    if isinstance(item, Stackable):
        own = ((name, part) for name, part in vars(item).items() if name not in item.shared)
        return item.replaced(**{name: take(part, chosen) for name, part in own})
    return [take(part, chosen) for part in item] if isinstance(item, list) else item


def shape_of(item: Any) -> Hashable:
    """Return a key that is equal for items that can be stacked."""
    key: list[Any] = []
    for part in (parts := [item]):  # It grows as the items' parts are found.
        if (kind := type(part)) is np.ndarray:
            key.append(part.shape)
        elif kind is list:
            key.append(len(part))
            parts += part
        elif isinstance(part, Stackable):
            key.append(kind)
            own = vars(part).copy() if part.shared else vars(part)
            for name in part.shared:
                if isinstance(common := own.pop(name, None), np.ndarray):
                    key.append(common.tobytes())
            parts += own.values()
        elif not isinstance(part, float):
            key.append(part if isinstance(part, (int, tuple)) else id(part))
    return tuple(key)


def in_stacks(keys: Iterable[Hashable], entries: Callable[[int], int]) -> Iterator[list[int]]:
    """Yield the places of equal keys, cut into stacks. `entries` gives the size of an item."""
    groups: dict[Hashable, list[int]] = {}
    for place, key in enumerate(keys):
        groups.setdefault(key, []).append(place)
    for places in groups.values():
        count = math.ceil(len(places) / max(STACK_ENTRIES // max(entries(places[0]), 1), 1))
        for part in range(count):
            yield places[part * len(places) // count : (part + 1) * len(places) // count]


def for_each(function: Callable[..., Array], vector: Array, *others: Array) -> Array:
    """Call a function of one problem, such as a user's, on each problem if these are stacks."""
    if vector.ndim == 1:
        return function(vector, *others)
    return np.array([function(*each) for each in zip(vector, *others, strict=True)])


def diagonal(matrices: Array) -> Array:
    """Return the diagonals, as a view that can be written to."""
    view = matrices.diagonal(0, -2, -1)
    view.flags.writeable = True
    return view


def weighted_gram(rows: Array, weights: Array) -> Array:
    """Return rowsᵀ·diag(weights)·rows, for weights of at least 0."""
    if rows.shape[-1] < 12:
        return (rows * weights[..., None]).mT @ rows
    scaled = rows * np.sqrt(weights)[..., None]  # BLAS then computes only one triangle.
    return scaled.mT @ scaled


def scattered(values: Array, places: Index, size: int) -> Array:
    """Add up the values along the last axis, each at its place in a vector of this size."""
    if values.ndim == 1:
        return np.bincount(places, values, size)
    count = math.prod(values.shape[:-1])
    flat = (places + size * np.arange(count)[:, None]).ravel()
    return np.bincount(flat, values.ravel(), count * size).reshape(*values.shape[:-1], size)


class Cholesky:
    """The factors L of a stack of matrices, which they overwrite. A factor that fails is NaN."""

    def __init__(
        self, matrices: Array, jitter: float = 0.0, root: Callable[[int], Array] | None = None
    ) -> None:
        """Factorise each matrix.

        For an ill-conditioned one, `root` gives rows with that Gram matrix.
        """
        lapack, self.size = scipy.linalg.lapack, matrices.shape[-1]
        self._factors = np.ascontiguousarray(matrices)
        self._is_inverted = self.size <= MOST_INVERTED
        pivots, uppers = diagonal(self._factors), self._factors.mT[: None if self.size else 0]
        sizes = pivots.copy()
        pivots *= 1 + jitter
        for upper in uppers:
            if lapack.dpotrf(upper, 0, 1, 1)[1]:
                upper[:] = np.nan
        if root is not None:
            # Forming the product is faster, but squares the condition number.
            for place in np.flatnonzero(~(pivots**2 >= LEAST_PIVOT * sizes).all(axis=1)):
                uppers[place][:] = np.triu(
                    lapack.dgeqrf(root(int(place)), overwrite_a=1)[0][: self.size]
                )
        for upper in uppers if self._is_inverted else ():
            lapack.dtrtri(upper, 0, 0, 1)

    @classmethod
    def of_sum(cls, matrices: Array, rows: Array, jitter: float) -> "Cholesky":
        """Factorise matrix + rowsᵀ·rows, for each problem."""

        def root(place: int) -> Array:
            own = matrices[place].copy()
            diagonal(own)[:] = diagonal(own) * (1 + jitter) + 1e-300
            upper, failed = scipy.linalg.lapack.dpotrf(own)
            return np.vstack([upper + (np.nan if failed else 0.0), rows[place]])

        return cls(rows.mT @ rows + matrices, jitter, root)

    def forward(self, right: Array) -> Array:
        """Multiply a vector or a matrix by L⁻¹, for each problem."""
        if not self._is_inverted:
            return self._substituted(right, 1)
        return np.matvec(self._factors, right) if right.ndim == 2 else self._factors @ right

    def backward(self, right: Array) -> Array:
        """Multiply a vector by the transpose of L⁻¹, for each problem."""
        return np.vecmat(right, self._factors) if self._is_inverted else self._substituted(right, 0)

    def solve(self, right: Array) -> Array:
        return self.backward(self.forward(right))

    def _substituted(self, right: Array, transposed: int) -> Array:
        pairs = zip(self._factors.mT, right, strict=True)
        return np.array([scipy.linalg.lapack.dtrtrs(*each, 0, transposed)[0] for each in pairs])
