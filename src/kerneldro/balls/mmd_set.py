"""An MMD ball around given weights: its distances, and the bound from a majorant."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from kerneldro.balls.base import NO_CHOICE, ConicDual, ConicSet, onto_simplex, within
from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels import Kernel, kernel_sum
from kerneldro.kernels.factor import Factor, plain_factor, wide_factor
from kerneldro.kernels.radial import RadialKernel
from kerneldro.kernels.sums import SparseSums, own_sums
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.tolerances import EPS, KERNEL_NOISE, RESOLUTION

#: Up to here the whole Gram matrix is held: 200 MB.
MOST_DENSE_POINTS = 5_000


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


class Coordinates(NamedTuple):
    """The function with these coordinates in the ambiguity set's `factor`."""

    w: Array


@dataclass(frozen=True)
class FactoredMajorant:
    factor: Factor
    w: Array
    offset: float

    @property
    def alpha(self) -> Array:
        return self.factor.coefficients(self.w)

    def __call__(self, points: Array) -> Array:
        return self.offset + self.factor.features(points) @ self.w


class MMDSet(ConicSet):
    """`primal` is the weights q. `dual` is the function f, or None for f = 0."""

    #: Whether `centre_embedding` is affordable.
    is_exact = True

    def __init__(self, support: Array, centre: Array, kernel: Kernel) -> None:
        super().__init__(support, centre)
        self.kernel, self.is_dense = kernel, len(support) <= MOST_DENSE_POINTS
        self._last_dual: tuple[Any, Array, float] | None = None

    @cached_property
    def gram(self) -> Array:
        if isinstance(self.kernel, RadialKernel):
            return self.kernel.gram(self.support)
        return np.ascontiguousarray(self.kernel(self.support, self.support), dtype=float)

    @cached_property
    def kernel_bound(self) -> float:
        if isinstance(self.kernel, RadialKernel):
            return 1.0
        return float(
            max(
                self.kernel(part, part).max()
                for part in np.array_split(self.support, 1 + len(self.support) // 500)
            )
        )

    @cached_property
    def factor(self) -> Factor | None:
        """Return the most accurate factor of K, or None if it is too large to find."""
        if isinstance(self.kernel, RadialKernel):
            return wide_factor(self.kernel, self.support)
        return self._plain_factor if self.is_dense else None

    @cached_property
    def _plain_factor(self) -> Factor:
        return plain_factor(self.kernel, self.support, self.gram)

    def is_below_resolution(self, radius: float) -> bool:
        return radius <= RESOLUTION * math.sqrt(self.kernel_bound)

    def caveat(self, radius: float) -> str | None:
        is_factored = vars(self).get("factor") and self.is_below_resolution(radius)
        if not is_factored or isinstance(self.kernel, RadialKernel):
            return None
        return (
            f"A radius of {radius:g} is lost in the round-off of your kernel's matrix. The bounds "
            "are for that matrix with its smallest eigenvalues taken as 0, so the lower bound is "
            "not proved. A built-in kernel has no such limit."
        )

    def block(self, rows: Index, columns: Index | slice) -> Array:
        if self.is_dense:
            band = self.gram.take(rows, 0, mode="clip")  # "clip" only skips the bounds checks.
            return (
                band[:, columns]
                if isinstance(columns, slice)
                else band.take(columns, 1, mode="clip")
            )
        return self.kernel(self.support[rows], self.support[columns])

    def times_gram(self, vector: Array) -> Array:
        return scipy.linalg.blas.dsymv(1.0, self.gram.T, vector)

    @cached_property
    def centre_embedding(self) -> Array:
        """Return Kp, the centre's mean embedding at the support's points."""
        if self.is_dense:
            return self.times_gram(self.centre)
        if 2 * np.count_nonzero(self.centre) > len(self.centre):
            return own_sums(self.kernel, self.support, self.centre)
        return kernel_sum(self.kernel, self.support, self.support, self.centre)

    @cached_property
    def _sparse_sums(self) -> SparseSums:
        return SparseSums(self.kernel, self.support, MOST_DENSE_POINTS**2)

    def evaluate(self, function: Expansion) -> tuple[Array, float]:
        """Return the function's values on the support, and its norm with a margin for K's noise."""
        alpha = self._alpha(function)
        if self.is_dense:
            values = self.times_gram(alpha)
        else:
            values = self._sparse_sums(function.coefficients)
            if function.centre_multiple:
                values += function.centre_multiple * self.centre_embedding
        noise = KERNEL_NOISE * self.kernel_bound * alpha.dot(alpha)
        return values, math.sqrt(abs(alpha.dot(values)) + noise)

    def _alpha(self, function: Expansion) -> Array:
        if not function.centre_multiple:
            return function.coefficients
        return function.coefficients + function.centre_multiple * self.centre

    def dual_values(self, dual: Expansion | Coordinates) -> tuple[Array, float]:
        # The search, the last check and the majorant all ask about the same function.
        if self._last_dual is None or self._last_dual[0] is not dual:
            if isinstance(dual, Expansion):
                self._last_dual = dual, *self.evaluate(dual)
            else:
                assert self.factor is not None
                self._last_dual = dual, self.factor.rows @ dual.w, float(np.linalg.norm(dual.w))
        return self._last_dual[1:]

    def distance(self, weights: Array) -> float:
        factor = vars(self).get("factor")
        if factor is None:
            return self.evaluate(Expansion(weights, -1.0))[1]
        change = weights - self.centre
        return math.hypot(
            np.linalg.norm(change @ factor.rows), math.sqrt(factor.remainder) * np.abs(change).sum()
        )

    def contains(self, weights: Array, radius: float) -> bool:
        return self.distance(weights) <= radius

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)
        if dual is None:
            return float(losses.max())
        values, norm = self.dual_values(dual)
        if isinstance(dual, Coordinates):
            # At a tiny radius, f's values are sums of far larger terms.
            assert self.factor is not None
            round_off = 2 * EPS * (np.abs(self.factor.rows) @ np.abs(dual.w))
            losses = losses + round_off + self.centre.dot(round_off)
        return float((losses - values).max() + self.centre.dot(values) + radius * norm)

    def feasible(self, primal: Any, radius: float) -> Array:
        weights = onto_simplex(primal)
        return within(self.centre, weights, self.distance(weights), radius)

    def majorant(self, fixed: FixedTheta, dual: Any) -> Callable[[Array], Array]:
        losses = fixed.values(NO_CHOICE)
        if dual is None:
            return Majorant(self.kernel, self.support, np.zeros(len(losses)), float(losses.max()))
        offset = float((losses - self.dual_values(dual)[0]).max())
        if isinstance(dual, Expansion):
            return Majorant(self.kernel, self.support, self._alpha(dual), offset)
        assert self.factor is not None
        return FactoredMajorant(self.factor, dual.w, offset)

    def conic_obstacle(self) -> str | None:
        if self.is_dense:
            return None
        return f"at most {MOST_DENSE_POINTS:,} points in an MMD ball; got {len(self.support):,}"

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        # With w = Lᵀα as the variable the program is far better conditioned than with α.
        precise = self.factor if self.is_below_resolution(radius) else None
        factor = precise or self._plain_factor
        w, offset = cp.Variable(len(factor.pivots)), cp.Variable()
        above = losses <= offset + factor.rows @ w

        def read() -> tuple[Array, Expansion | Coordinates]:
            found = scale * w.value
            dual = Coordinates(found) if precise else Expansion(factor.coefficients(found))
            return above.dual_value, dual

        value = offset + (self.centre @ factor.rows) @ w + radius * cp.norm(w)
        return ConicDual(value, [above], read)
