"""Sums of kernels over many points, and the maximum mean discrepancy between two samples."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, as_points
from kerneldro.inputs.labels import ByName, columns_of, rows_in_order
from kerneldro.kernels.distances import row_blocks, row_tiles
from kerneldro.kernels.radial import Kernel, fit_kernel
from kerneldro.numerics.progress import report


def kernel_sum(kernel: Kernel, points: Array, centres: Array, coefficients: Array) -> Array:
    """Return Σ_j coefficients[j]·k(z, centres[j]) for each z in `points`, in bounded memory."""
    used = np.flatnonzero(coefficients)
    centres, coefficients = centres[used], coefficients[used]
    total = np.zeros(len(points))
    for band in row_blocks(len(points) if len(used) else 0, len(used)):
        report(f"kernel sums: row {band.start:,} of {len(points):,}")
        total[band] = kernel(points[band], centres) @ coefficients
    return total


def own_sums(kernel: Kernel, points: Array, weights: Array) -> Array:
    """Return the `kernel_sum` of the points with themselves. Symmetry halves the work."""
    total = np.zeros(len(points))
    tiles = row_tiles(len(points))
    for place, rows in enumerate(tiles):
        report(f"kernel sums: row {rows.start:,} of {len(points):,}")
        for columns in tiles[place:]:
            tile = kernel(points[rows], points[columns])
            total[rows] += tile @ weights[columns]
            if columns is not rows:
                total[columns] += weights[rows] @ tile
    return total


class SparseSums:
    """`kernel_sum` of points with a few of themselves, which change little from call to call.

    Their rows of the Gram matrix are kept, if they fit in `most_entries`.
    """

    def __init__(self, kernel: Kernel, points: Array, most_entries: int) -> None:
        self._kernel, self._points = kernel, points
        self._rows = np.zeros((most_entries // len(points), len(points)))
        #: The point whose row is in each place, or −1.
        self._owners = np.full(len(self._rows), -1)

    def __call__(self, coefficients: Array) -> Array:
        points, owners, used = self._points, self._owners, np.flatnonzero(coefficients)
        if len(used) > len(owners):
            return kernel_sum(self._kernel, points, points, coefficients)
        new, free = np.setdiff1d(used, owners), np.flatnonzero(~np.isin(owners, used))
        for band in row_blocks(len(new), len(points)):
            self._rows[free[band]] = self._kernel(points[new[band]], points)
            owners[free[band]] = new[band]
        filled = np.count_nonzero(owners >= 0)
        return coefficients[owners[:filled]] @ self._rows[:filled]


def mmd(x: ArrayLike, y: ArrayLike, *, kernel: Kernel | None = None) -> float:
    """Return ‖mean k(x_i, ·) − mean k(y_j, ·)‖, the MMD between two empirical distributions.

    Parameters
    ----------
    x, y
        Shapes (n, d) and (m, d).
    kernel
        As in `MMDBall`. A median bandwidth pools both samples.

    Returns
    -------
    float
        The distance, not its square. It is exactly 0 for equal samples.

    Raises
    ------
    ValueError
        If the columns differ in number, or an entry is not finite.

    Examples
    --------
    >>> from kerneldro import GaussianKernel
    >>> round(mmd([[0.0]], [[1.0]], kernel=GaussianKernel(1.0)) ** 2, 4)  # 2 − 2/e
    1.2642
    """
    first = as_points("x", x)
    second = as_points("y", rows_in_order("y", y, columns_of(x)), first.shape[1])
    pooled = np.vstack([first, second])
    # Shared rows cancel here, exactly, and not as round-off under the square root.
    rows, which = np.unique(pooled, axis=0, return_inverse=True)
    in_first = np.bincount(which[: len(first)], minlength=len(rows))
    in_second = np.bincount(which[len(first) :], minlength=len(rows))
    difference = in_first / len(first) - in_second / len(second)
    if not difference.any():
        return 0.0
    kernel = kernel.matched(columns_of(x)) if isinstance(kernel, ByName) else kernel
    fitted = fit_kernel(kernel, pooled, pooled)
    return math.sqrt(max(float(difference @ kernel_sum(fitted, rows, rows, difference)), 0.0))
