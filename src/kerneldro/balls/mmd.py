"""The ball in maximum mean discrepancy, on a finite support."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas, lapack

from kerneldro.balls.base import Ball, ConicDual, Region, onto_simplex
from kerneldro.checks import Array, Index
from kerneldro.kernels import Kernel, fit_kernel, kernel_sum
from kerneldro.losses.base import Objective

MOST_POINTS = 100_000
#: Up to here the whole Gram matrix is held: 200 MB.
MOST_DENSE_POINTS = 5_000
#: K is known to about 1e-15, so a singular K does not define much smaller radii than this.
RESOLUTION = 1e-6
JITTER = 1e-11


class MMDBall(Ball):
    """The weights q on the support with (q − p)ᵀK(q − p) ≤ radius².

    The support is the data, then the rows of `extra_support`; p is the data's weights and K the
    support's Gram matrix. `kernel` is `GaussianKernel("median")` by default, or any function
    k(x, y) that returns a (len(x), len(y)) matrix. A median bandwidth looks at the data rows of
    positive weight only. The bounds hold for this support, not for the whole space.

    Zhu, Jitkrittum, Diehl and Schölkopf (2021), "Kernel Distributionally Robust Optimization".
    """

    def __init__(
        self,
        radius: float | None = None,
        *,
        kernel: Kernel | None = None,
        extra_support: ArrayLike | None = None,
    ) -> None:
        super().__init__(radius, extra_support=extra_support)
        self.kernel = kernel

    def bind(self, support: Array, centre: Array, data_rows: int) -> Region:
        if len(support) > MOST_POINTS:
            raise ValueError(
                f"MMDBall takes at most {MOST_POINTS:,} points, data and extra_support together; "
                f"got {len(support):,}"
            )
        return MMDRegion(support, centre, fit_kernel(self.kernel, support[centre > 0], support))


class Expansion(NamedTuple):
    """The function Σ_j (coefficients[j] + centre_multiple·p_j)·k(z_j, ·).

    The centre stands apart so that `coefficients` can be sparse.
    """

    coefficients: Array
    centre_multiple: float = 0.0


@dataclass(frozen=True)
class Majorant:
    kernel: Kernel
    support: Array
    alpha: Array
    offset: float

    def __call__(self, points: Array) -> Array:
        return self.offset + kernel_sum(self.kernel, points, self.support, self.alpha)


class MMDRegion(Region):
    """`primal` is the weights q. `dual` is the Expansion f, or None for f = 0."""

    def __init__(self, support: Array, centre: Array, kernel: Kernel, jitter: float = 0.0) -> None:
        super().__init__(support, centre)
        self.kernel, self.jitter = kernel, jitter
        self.is_dense = len(support) <= MOST_DENSE_POINTS

    @cached_property
    def gram(self) -> Array:
        gram = np.ascontiguousarray(self.kernel(self.support, self.support), dtype=float)
        return gram + np.diag(self.jitter * gram.diagonal()) if self.jitter else gram

    def block(self, rows: Index, columns: Index | slice) -> Array:
        if self.is_dense:
            return self.gram[rows][:, columns]
        return self.kernel(self.support[rows], self.support[columns])

    def times_gram(self, vector: Array) -> Array:
        return blas.dsymv(1.0, self.gram.T, vector)

    def regularised(self, radius: float) -> tuple[Region, str] | None:
        if radius > RESOLUTION or not self.is_dense or self.jitter:
            return None
        return MMDRegion(self.support, self.centre, self.kernel, JITTER), (
            f"A radius of {RESOLUTION:g} or less is lost in the round-off of this Gram matrix, so "
            f"the bounds are for that matrix with its diagonal raised by a relative {JITTER:g}."
        )

    @cached_property
    def centre_embedding(self) -> Array:
        """Kp."""
        if self.is_dense:
            return self.times_gram(self.centre)
        return kernel_sum(self.kernel, self.support, self.support, self.centre)

    def evaluate(self, function: Expansion) -> tuple[Array, float]:
        """The function's values on the support, and its RKHS norm."""
        alpha = self._alpha(function)
        if self.is_dense:
            values = self.times_gram(alpha)
        else:
            values = kernel_sum(self.kernel, self.support, self.support, function.coefficients)
            values += function.centre_multiple * self.centre_embedding
        return values, math.sqrt(abs(alpha @ values))

    def _alpha(self, function: Expansion) -> Array:
        return function.coefficients + function.centre_multiple * self.centre

    def distance(self, weights: Array) -> float:
        return self.evaluate(Expansion(weights, -1.0))[1]

    def contains(self, weights: Array, radius: float) -> bool:
        return self.distance(weights) <= radius

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)
        if dual is None:
            return float(losses.max())
        values, norm = self.evaluate(dual)
        return float((losses - values).max() + self.centre @ values + radius * norm)

    def feasible(self, primal: Any, radius: float) -> Array:
        weights = onto_simplex(primal)
        distance = self.distance(weights)
        if distance <= radius:
            return weights
        return self.centre + (radius / distance) * (weights - self.centre)

    def majorant(self, objective: Objective, x: Array, dual: Any) -> Callable[[Array], Array]:
        losses = objective.values(x)
        if dual is None:
            return Majorant(self.kernel, self.support, np.zeros(len(losses)), float(losses.max()))
        alpha, values = self._alpha(dual), self.evaluate(dual)[0]
        if self.jitter:
            values = kernel_sum(self.kernel, self.support, self.support, alpha)
        return Majorant(self.kernel, self.support, alpha, float((losses - values).max()))

    def conic_obstacle(self) -> str | None:
        if self.is_dense:
            return None
        return f"at most {MOST_DENSE_POINTS:,} points in an MMD ball; got {len(self.support):,}"

    @cached_property
    def _factor(self) -> tuple[Array, np.ndarray]:
        """A pivoted Cholesky factor, K = LLᵀ up to round-off, and its pivot rows in order."""
        factor, pivots, rank, _ = lapack.dpstrf(self.gram, lower=1, tol=1e-15 * self.gram.max())
        return np.tril(factor)[np.argsort(pivots), :rank], pivots[:rank] - 1

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        # With w = Lᵀα as the variable the program is far better conditioned than with α.
        factor, pivots = self._factor
        w, offset = cp.Variable(factor.shape[1]), cp.Variable()
        above = losses <= offset + factor @ w

        def read() -> tuple[Array, Expansion]:
            alpha = np.zeros(len(factor))
            alpha[pivots] = lapack.dtrtrs(factor[pivots], w.value, lower=1, trans=1)[0]
            return above.dual_value, Expansion(scale * alpha)

        return ConicDual(offset + (self.centre @ factor) @ w + radius * cp.norm(w), [above], read)
