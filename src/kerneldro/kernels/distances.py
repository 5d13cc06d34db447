"""The median distance between points, in bounded memory."""

from collections.abc import Iterator

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.numerics.progress import report

BLOCK_ENTRIES = 2_000_000
MOST_ROWS_AT_ONCE = 3_000
#: A square of this side stays in the cache.
TILE = 500


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Split a (rows, columns) matrix into bands of about 16 MB."""
    height = max(1, BLOCK_ENTRIES // max(columns, 1))
    for start in range(0, rows, height):
        yield slice(start, min(start + height, rows))


def row_tiles(rows: int) -> list[slice]:
    return [slice(start, start + TILE) for start in range(0, rows, TILE)]


def median_distance(points: Array) -> float:
    """Return the median distance between two rows, or if that is 0, between unequal rows."""
    pairs = len(points) * (len(points) - 1) // 2
    at_once = len(points) <= MOST_ROWS_AT_ONCE
    if at_once:
        squares = scipy.spatial.distance.pdist(points, "sqeuclidean")
        zeros = pairs - int(np.count_nonzero(squares))
    else:
        repeats = np.unique(points, axis=0, return_counts=True)[1]
        zeros = int((repeats * (repeats - 1) // 2).sum())
    if zeros == pairs:
        raise ValueError(
            "bandwidth='median' needs two different rows, but there is only one sample or all "
            "rows are identical; give the kernel a number as its bandwidth"
        )
    skipped = zeros if zeros > pairs // 2 else 0
    low, high = (pairs + skipped - 1) // 2, (pairs + skipped) // 2
    if at_once:
        squares.partition(high)
        middle = np.array([squares[: low + 1].max(), squares[high]])
    else:
        middle = _ranked_squares(points, np.array([low, high]), pairs)
    return float(np.sqrt(middle).mean())


def _ranked_squares(points: Array, ranks: np.ndarray, pairs: int) -> Array:
    """Select squared distances by rank. A sample brackets them; one full pass makes it exact."""
    shuffled = points[np.random.default_rng(0).permutation(len(points))]
    gaps = (shuffled[shift:] - shuffled[:-shift] for shift in range(1, 2 + 10**6 // len(points)))
    sample = np.concatenate([np.einsum("ij,ij->i", each, each) for each in gaps])
    level, width = ranks[0] / pairs, 0.003
    while True:
        low = np.quantile(sample, level - width) * (1 - 1e-12) if level > width else 0.0
        high = np.quantile(sample, level + width) * (1 + 1e-12) if level + width < 1 else np.inf
        below, values, counts = 0, [], []
        for surely_below, squares in _near(points, low, high):
            below += surely_below + int(np.count_nonzero(squares < low))
            # Discrete data can tie billions of pairs, so keep counts and not copies.
            found = np.unique(squares[(squares >= low) & (squares <= high)], return_counts=True)
            values.append(found[0])
            counts.append(found[1])
        inside = np.concatenate(values)
        order = inside.argsort()
        places = np.searchsorted(below + np.concatenate(counts)[order].cumsum(), ranks, "right")
        if below <= ranks[0] and places[-1] < len(order):
            return inside[order[places]]
        width *= 4


def _near(points: Array, low: float, high: float) -> Iterator[tuple[int, Array]]:
    """Yield each tile's count of pairs that lie below `low`, and those that may be in range.

    A matrix product in single precision screens the pairs, far faster than their differences would.
    """
    unit = high if 0 < high < np.inf else 1.0
    centred, ones = (points - np.median(points, axis=0)) / np.sqrt(unit), np.ones(len(points))
    norms = np.einsum("ij,ij->i", centred, centred)
    with np.errstate(over="ignore"):  # Tiles with such rows are not screened.
        left = np.column_stack([-2 * centred, norms, ones]).astype(np.float32)
        right = np.column_stack([centred, ones, norms]).astype(np.float32)
    tiles = row_tiles(len(points))
    for place, rows in enumerate(tiles):
        report(f"median bandwidth: row {rows.start:,} of {len(points):,}")
        yield 0, scipy.spatial.distance.pdist(points[rows], "sqeuclidean")
        for columns in tiles[place + 1 :]:
            largest = 1 + float(norms[rows].max() + norms[columns].max())
            error = 2e-7 * (left.shape[1] + 4) * largest
            if error < 0.1:
                rough = left[rows] @ right[columns].T
                below = rough < float(low / unit - error)
                unsure = np.flatnonzero(below ^ (rough <= float(high / unit + error)))
                if len(unsure) <= rough.size // 20:
                    i, j = np.divmod(unsure, rough.shape[1])
                    gaps = points[rows].take(i, 0) - points[columns].take(j, 0)
                    yield int(np.count_nonzero(below)), np.einsum("ij,ij->i", gaps, gaps)
                    continue
            yield 0, scipy.spatial.distance.cdist(points[rows], points[columns], "sqeuclidean")
