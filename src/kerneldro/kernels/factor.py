"""Pivoted Cholesky factors of a Gram matrix, K = LLᵀ.

In double precision K defines an MMD only down to about 1e-8, the root of its round-off. A factor
that is computed to 30 digits and then rounded defines it down to about 1e-15.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels.double_double import Wide
from kerneldro.kernels.radial import Kernel, RadialKernel
from kerneldro.numerics.accurate import two_sum

#: Points × rank². It then takes about half a minute.
MOST_WORK = 1e9
LEAST_PIVOT = 1e-29


@dataclass(frozen=True)
class Factor:
    """`rows` is L. The function with coordinates w is features(z)·w, and its norm is ‖w‖."""

    kernel: Kernel
    rows: Array
    pivots: Index
    #: The pivots' points.
    centres: Array
    #: The largest diagonal entry of K − LLᵀ.
    remainder: float
    #: L's rows at the pivots, if they are known to 30 digits.
    wide_triangle: Wide | None = None

    def coefficients(self, w: Array) -> Array:
        """Return the same function as a sum of kernels on the support."""
        alpha = np.zeros(len(self.rows))
        alpha[self.pivots] = scipy.linalg.solve_triangular(
            self.rows[self.pivots], w, lower=True, trans="T"
        )
        return alpha

    def features(self, points: Array) -> Array:
        if self.wide_triangle is None:
            kernels = self.kernel(self.centres, points)
            return scipy.linalg.solve_triangular(self.rows[self.pivots], kernels, lower=True).T
        assert isinstance(self.kernel, RadialKernel)
        found = Wide(*np.zeros((2, len(points), len(self.pivots))))
        for j, centre in enumerate(self.centres):
            left = _unexplained(
                self.kernel, points, centre, found[:, :j], self.wide_triangle[j, :j]
            )
            found[:, j] = left / self.wide_triangle[j, j]
        return found.high


def plain_factor(kernel: Kernel, support: Array, gram: Array) -> Factor:
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(gram, lower=1, tol=1e-15 * gram.max())
    chosen = pivots[:rank] - 1
    return Factor(kernel, np.tril(factor)[np.argsort(pivots), :rank], chosen, support[chosen], 0.0)


def wide_factor(kernel: RadialKernel, support: Array) -> Factor | None:
    """Factorise the Gram matrix to 30 digits, or return None if its rank is too high for that."""
    size = len(support)
    most = min(size, int((MOST_WORK / size) ** 0.5))
    found, diagonal = Wide(*np.zeros((2, size, most))), Wide(np.ones(size), np.zeros(size))
    pivots: list[int] = []
    while diagonal.high.max() > LEAST_PIVOT:
        j, pivot = len(pivots), int(diagonal.high.argmax())
        if j == most:
            return None
        left = _unexplained(kernel, support, support[pivot], found[:, :j], found[pivot, :j])
        column = left / diagonal[pivot].sqrt()
        column[np.array(pivots, dtype=int)] = Wide(0.0)
        found[:, j] = column
        diagonal = diagonal - column * column
        diagonal[pivot] = Wide(0.0)
        pivots.append(pivot)
    chosen, rank = np.array(pivots), len(pivots)
    rows = np.ascontiguousarray(found.high[:, :rank])
    return Factor(kernel, rows, chosen, support[chosen], LEAST_PIVOT, found[chosen, :rank])


def _unexplained(
    kernel: RadialKernel, points: Array, centre: Array, known: Wide, at_centre: Wide
) -> Wide:
    """Return k(points, centre), less what the earlier columns of the factor explain."""
    differences = Wide(*two_sum(points, -centre)) / kernel.bandwidth
    kernels = kernel.wide_profile((differences * differences).row_sums())
    return kernels - (known * at_centre).row_sums()
