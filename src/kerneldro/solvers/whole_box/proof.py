"""Bound the excess l − f over a whole box, by branch and bound.

On a cell of half-widths h, a loss that is convex in z lies below the multilinear interpolant of
its corners, and f lies above its own, less Σ h_i²/2·sup (∂_i²f)₊. So

    sup (l − f) ≤ max over corners of (l − f) + Σ_i h_i²/2·sup (∂_i²f)₊.

The same argument bounds ∂_i²f by its corners and by fourth derivatives. For the Gaussian kernel
these are at most (2/σ²)²·‖f‖ times √105 along one axis, and times 3 across two. That kernel is
a product over the axes, so f on a grid is one matrix product.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels import GaussianKernel
from kerneldro.numerics.progress import report
from kerneldro.numerics.tolerances import EPS
from kerneldro.solvers.whole_box.excess import Excess

MOST_COLUMNS = 5
#: How many parts a cell's side is cut into, by the number of columns.
PARTS = (1, 16, 8, 4, 2, 2)
#: Entries of the largest array. Larger ones leave the cache, and take twice the time.
BLOCK = 50_000


class Outcome(NamedTuple):
    #: None if there is no proof.
    bound: float | None
    #: Points above the level. With none and no bound, the proof needs too many cells.
    above: Array


def can_prove(excess: Excess) -> bool:
    # A subclass may be another kernel, for which these derivative bounds are false.
    is_gaussian = type(excess.kernel) is GaussianKernel
    return is_gaussian and excess.loss.convex_in_z and len(excess.domain.moving) <= MOST_COLUMNS


def prove(excess: Excess, level: float, refuted_at: float, most_cells: float) -> Outcome:
    """Show that the excess stays under `level`, or find where it passes the lower `refuted_at`."""
    domain, bound = excess.domain, -math.inf
    ends = np.zeros((1, 0)) if domain.labels is None else domain.labels[:, None]
    for end in ends:
        outcome = _Slice(excess, np.append(domain.low, end)).search(
            level, refuted_at, most_cells / len(ends)
        )
        if outcome.bound is None:
            return outcome
        bound = max(bound, outcome.bound)
    return outcome._replace(bound=bound)


class _Slice:
    """The moving columns, with the others as they are in `base`."""

    def __init__(self, excess: Excess, base: Array) -> None:
        self.excess, self.base, self.moving = excess, base, excess.domain.moving
        self.width = excess.bandwidths[self.moving]
        self.low, self.high = excess.domain.low[self.moving], excess.domain.high[self.moving]
        self.centres = excess.centres[:, self.moving]
        apart = np.delete((excess.centres - base) / excess.bandwidths, self.moving, axis=1)
        self.alpha = excess.alpha * np.exp(-np.sum(apart**2, axis=1))
        mass = float(np.abs(self.alpha).sum())
        #: Covers the round-off of a sum of these kernels.
        self.noise = (len(self.alpha) + 100) * EPS * mass
        square = self.alpha @ GaussianKernel(self.width)(self.centres, self.centres) @ self.alpha
        self.norm = math.sqrt(abs(square) + self.noise * mass)

    def search(self, level: float, refuted_at: float, most_cells: float) -> Outcome:
        size, nowhere = len(self.moving), np.zeros((0, len(self.base)))
        if not size:
            return Outcome(float(self.excess(self.base[None])[0]) + self.noise, nowhere)
        # A cell is the index of its lowest corner, in a grid of `counts` cells a side.
        cells = np.zeros((1, size), dtype=np.intp)
        counts = np.ones(size, dtype=np.intp)
        bound = -math.inf
        while len(cells):
            most_cells -= len(cells)
            if most_cells < 0 or counts.max() > 2**40:
                return Outcome(None, nowhere)
            sides = (self.high - self.low) / self.width / counts
            parts = np.where(sides >= sides.max() / 2, PARTS[size], 1)
            counts, cells = counts * parts, cells * parts
            batch = max(1, BLOCK // (len(self.alpha) * int(np.prod(parts[: (size + 1) // 2] + 1))))
            open_cells, count, above = [], 0, []
            for start in range(0, len(cells), batch):
                report(f"proof: cell {start:,} of {len(cells):,}, {counts.max():,} to a side")
                some = cells[start : start + batch]
                points, heights, bounds = self._refine(some, parts, counts)
                if heights.max() > refuted_at:
                    above.append(points[heights.argmax()])
                is_open = ~(bounds <= level)
                bound = max(bound, float(bounds[~is_open].max(initial=-math.inf)))
                parent, *place = is_open.nonzero()
                open_cells.append(some[parent] + np.column_stack(place))
                if (count := count + len(parent)) > most_cells and not above:
                    return Outcome(None, nowhere)
                if count > most_cells:
                    break
            if above:
                return Outcome(None, np.array(above))
            cells = np.vstack(open_cells)
        return Outcome(bound, nowhere)

    def _refine(self, cells: Index, parts: Index, counts: Index) -> tuple[Array, Array, Array]:
        """Return the nodes of each cell's finer grid, their excess, and a bound on each part."""
        shape, size = (len(cells), *(parts + 1)), len(parts)
        points = np.broadcast_to(self.base, (*shape, len(self.base))).copy()
        factors, bent = [], []
        for i, column in enumerate(self.moving):
            used, which = np.unique(
                cells[:, i, None] + np.arange(parts[i] + 1), return_inverse=True
            )
            nodes = np.minimum(
                self.low[i] + (self.high[i] - self.low[i]) * (used / counts[i]), self.high[i]
            )
            nodes[used == counts[i]] = self.high[i]
            which = which.reshape(len(cells), -1)
            points[..., column] = np.expand_dims(
                nodes[which], [1 + j for j in range(size) if j != i]
            )
            squares = ((nodes[:, None] - self.centres[:, i]) / self.width[i]) ** 2
            values = np.exp(-squares) * (self.alpha if i == size - 1 else 1.0)
            factors.append(values[which])
            bent.append((values * (4 * squares - 2))[which])
        half = (size + 1) // 2
        left, right = self._products(factors[:half]), self._products(factors[half:])
        points = points.reshape(-1, len(self.base))
        losses = self.excess.losses(points).reshape(shape)
        heights = losses - (left @ right.transpose(0, 2, 1)).reshape(shape)

        # Half-widths over σ. A node is rounded, which can widen its cell by the last bits.
        rounding = 4 * np.spacing(np.maximum(np.abs(self.low), np.abs(self.high)))
        halves = (((self.high - self.low) / counts / 2 + rounding) / self.width) ** 2 / 2
        fourth = 4 * self.norm * (3 * halves.sum() + (math.sqrt(105) - 3) * halves)
        bounds = _over_corners(heights + 4 * EPS * np.abs(losses)) + self.noise
        for i in range(size):
            swapped = [*factors[:i], bent[i], *factors[i + 1 :]]
            pair = (
                (self._products(swapped[:half]), right)
                if i < half
                else (left, self._products(swapped[half:]))
            )
            second = _over_corners((pair[0] @ pair[1].transpose(0, 2, 1)).reshape(shape))
            bounds += halves[i] * np.maximum(second + (fourth[i] + 2 * self.noise), 0)
        return points, heights.ravel(), bounds

    def _products(self, factors: list[Array]) -> Array:
        """Return the products of these factors, with the shape (cells, nodes, centres)."""
        if not factors:
            return np.ones((1, 1, len(self.alpha)))
        return reduce(
            lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1, a.shape[2]), factors
        )


def _over_corners(values: Array) -> Array:
    """Return each cell's largest value, from the values at a grid's nodes."""
    for axis in range(1, values.ndim):
        before = (slice(None),) * axis
        values = np.maximum(values[(*before, slice(1, None))], values[(*before, slice(-1))])
    return values
