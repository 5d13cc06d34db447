"""What all φ-divergence balls share: Σ p·φ(q/p) ≤ radius, on the data alone.

For fixed losses the worst case is one of a family of tilts of p, indexed by a temperature.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import ConicDual, Region, onto_simplex
from kerneldro.checks import Array
from kerneldro.losses.base import Objective


class Tilt(NamedTuple):
    """The q that maximises qᵀl − multiplier·divergence, for losses shifted to a maximum of 0."""

    weights: Array
    divergence: float
    multiplier: float
    #: The multiplier of Σq = 1.
    offset: float
    #: dq/dl at fixed multipliers.
    response: Array
    #: dq/d(ln multiplier), divided by `response`, up to a constant.
    multiplier_derivative: Array
    #: What a ball's own barrier adds to the value, and to its curvature in ln(multiplier).
    barrier: float = 0.0
    barrier_curvature: float = 0.0


class DivergenceRegion(Region):
    """`primal` is the weights, of which only `rows`, the points with p > 0, count. No `dual`."""

    def __init__(self, support: Array, centre: Array) -> None:
        super().__init__(support, centre)
        self.rows = np.flatnonzero(centre)
        self.p = centre[self.rows]

    @abstractmethod
    def divergence(self, weights: Array) -> float: ...

    @abstractmethod
    def conjugate(self, s: Array) -> Array:
        """φ*(s) = sup over t ≥ 0 of s·t − φ(t)."""

    @abstractmethod
    def tilt(self, shortfall: Array, temperature: float, mu: float) -> Tilt:
        """`shortfall` is the largest loss minus each loss. A ball may smooth itself by `mu`."""

    @abstractmethod
    def conic_value(self, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        """The worst case of the CVXPY variable `bounds`, as a minimum."""

    def worst_tilt(
        self, shortfall: Array, radius: float, mu: float, guess: float
    ) -> tuple[Tilt, float]:
        """The tilt that leaves μ/multiplier of the radius unused, and its temperature."""
        from scipy.optimize import brentq

        def surplus(log_temperature: float) -> float:
            tilt = self.tilt(shortfall, math.exp(log_temperature), mu)
            return math.log((tilt.divergence + mu / tilt.multiplier) / radius)

        near, stride = math.log(guess), 0.5
        sign = 1 if surplus(near) > 0 else -1
        while sign * surplus(near + sign * stride) > 0 and stride < 100:
            near, stride = near + sign * stride, 2 * stride
        root = brentq(surplus, near, near + sign * stride, xtol=1e-13) if stride < 100 else near
        return self.tilt(shortfall, math.exp(root), mu), math.exp(root)

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)[self.rows]
        largest, width = float(losses.max()), float(np.ptp(losses))
        if not 0 < width < math.inf:
            return largest
        # Any multipliers give a bound; the worst tilt's give the least.
        relative = (losses - largest) / width
        tilt, _ = self.worst_tilt(-relative, radius, 1e-15, 1.0)
        offset, multiplier = tilt.offset, tilt.multiplier
        mean = self.p @ self.conjugate((relative - offset) / multiplier)
        return largest + width * min(float(offset + multiplier * (radius + mean)), 0.0)

    def feasible(self, primal: Any, radius: float) -> Array:
        inner = onto_simplex(primal[self.rows])
        divergence = self.divergence(inner)
        if divergence > radius:  # By convexity this share of the way is inside.
            inner = self.p + (radius / divergence) * (inner - self.p)
        return self.on_support(inner)

    def on_support(self, inner: Array) -> Array:
        weights = np.zeros(len(self.centre))
        weights[self.rows] = inner
        return weights

    def contains(self, weights: Array, radius: float) -> bool:
        return self.divergence(weights[self.rows]) <= radius

    def reach(self) -> Array:
        return self.centre

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        bounds = cp.Variable(len(self.rows))
        above = losses[self.rows] <= bounds
        value, constraints = self.conic_value(bounds, radius)
        return ConicDual(
            value, [above, *constraints], lambda: (self.on_support(above.dual_value), None)
        )
