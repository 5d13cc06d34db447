"""What all φ-divergence balls share: Σ p·φ(q/p) ≤ radius, on the data alone.

For fixed losses the worst case is one of a family of tilts of p, indexed by a temperature.
"""

import math
from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from kerneldro.balls.base import AmbiguitySet, Ball, ConicDual, ConicSet, Reweighting, bounded_above
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.accurate import typical

#: Keeps a tilt's multiplier above 0 where the ball holds all the mass on the largest loss.
LEAST_SMOOTHING = 1e-15


class Tilt(NamedTuple):
    """The q that maximises qᵀl − multiplier·divergence, for losses shifted to a maximum of 0."""

    weights: Array
    divergence: float
    multiplier: float
    #: The multiplier of Σq = 1.
    offset: float


class Tangent(NamedTuple):
    """The divergence lies above its tangent at these positive weights, which gives a bound."""

    weights: Array
    multiplier: float


class DivergenceBall(Ball):
    """The weights q on the data with Σ p·φ(q/p) ≤ radius. A row of zero weight keeps none.

    A subclass gives a strictly convex φ with φ(1) = φ'(1) = 0, through four methods that each map
    an array to an array: `phi`, its derivatives `slope` and `curvature`, and `ratio`, the inverse
    of `slope`. With `conic_value`, CVXPY can solve it too.

    Parameters
    ----------
    radius
        At least 0. `solve_path` needs none.

    Raises
    ------
    ValueError
        For a radius that is negative or not finite.

    Examples
    --------
    >>> import kerneldro as kd
    >>> class Variance(DivergenceBall):
    ...     def phi(self, ratios): return (ratios - 1) ** 2
    ...     def slope(self, ratios): return 2 * (ratios - 1)
    ...     def curvature(self, ratios): return np.full_like(ratios, 2)
    ...     def ratio(self, slopes): return np.maximum(1 + slopes / 2, 0)
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [0.0, 1.0], Variance(0.04)).value, 6)
    0.6
    """

    reads_rows = False
    conic_value: Any = None

    def __init__(self, radius: float | None = None) -> None:
        super().__init__(radius)

    @abstractmethod
    def phi(self, ratios: Array) -> Array: ...

    @abstractmethod
    def slope(self, ratios: Array) -> Array:
        """Return the derivative φ' at these ratios."""

    @abstractmethod
    def curvature(self, ratios: Array) -> Array:
        """Return the second derivative φ'' at these ratios."""

    @abstractmethod
    def ratio(self, slopes: Array) -> Array:
        """Return the inverse of φ', and 0 for a slope below φ'(0)."""

    def divergence(self, weights: Array, p: Array) -> float:
        return max(float(p @ self.phi(weights / p)), 0.0)

    def conjugate(self, slopes: Array) -> Array:
        """Return the conjugate φ*(s), which is the supremum over t ≥ 0 of s·t − φ(t)."""
        ratios = self.ratio(slopes)
        return slopes * ratios - self.phi(ratios)

    def tilt(self, p: Array, shortfall: Array, temperature: float) -> Tilt:
        """Find the worst weights at this temperature.

        `shortfall` is the largest loss minus each loss.
        """
        from scipy.optimize import brentq

        def surplus(top_slope: float) -> float:
            return float(p @ self.ratio(top_slope - shortfall / temperature)) - 1

        highest = min(
            float(self.slope(1 / p[shortfall == 0].sum(keepdims=True))[0]),
            shortfall.max() / temperature,
        )
        top = (
            brentq(surplus, 0, highest, xtol=1e-300, disp=False)
            if surplus(0) < 0 < surplus(highest)
            else highest
        )
        ratios = self.ratio(top - shortfall / temperature)
        weights = p * ratios / (p @ ratios)
        return Tilt(weights, self.divergence(weights, p), temperature, -top * temperature)

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        kind = ConicDivergenceSet if self.conic_value else DivergenceSet
        return kind(support, centre, self)

    def suited_to(self, loss: Loss) -> Self:
        one, step = np.ones(1), np.array([0.5, 1.5])
        slope, rise = self.slope(step), self.phi(step + 1e-5) - self.phi(step - 1e-5)
        if not (
            abs(self.phi(one)[0]) + abs(self.slope(one)[0]) < 1e-12
            and np.abs(self.ratio(slope) - step).max() <= 1e-8
            and (np.abs(rise / 2e-5 - slope) <= 1e-5 * np.abs(slope)).all()
        ):
            raise ValueError(
                f"{type(self).__name__} needs phi(1) = slope(1) = 0, with slope the derivative of "
                "phi, and ratio the inverse of slope"
            )
        return self


class DivergenceSet(Reweighting):
    """`dual` is a `Tangent`, or a tilt's temperature in the unit of `shortfalls`, or None."""

    def __init__(self, support: Array, centre: Array, ball: DivergenceBall) -> None:
        super().__init__(support, centre)
        self.ball = ball

    def distance(self, weights: Array) -> float:
        return self.ball.divergence(weights, self.centre)

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        if not 0 < np.ptp(fixed.losses) < math.inf:
            return None, None
        shortfall, p = self.shortfalls(fixed.losses)[0], self.centre
        guess = math.sqrt(p @ (shortfall - p @ shortfall) ** 2 / (2 * radius))
        tilt, temperature = self.worst_tilt(shortfall, radius, guess or 1.0)
        return tilt.weights, temperature

    def worst_tilt(self, shortfall: Array, radius: float, guess: float) -> tuple[Tilt, float]:
        """Return the tilt that all but uses the radius up, and its temperature."""
        from scipy.optimize import brentq

        def surplus(log_temperature: float) -> float:
            tilt = self.ball.tilt(self.centre, shortfall, math.exp(log_temperature))
            used = tilt.divergence + LEAST_SMOOTHING / tilt.multiplier
            return math.log(min(used / radius, 1e300) + 1e-300)

        near, stride = min(max(math.log(guess), -500), 500), 0.5
        sign = 1 if surplus(near) > 0 else -1
        while sign * surplus(near + sign * stride) > 0 and stride < 100:
            near, stride = near + sign * stride, 2 * stride
        if stride < 100 and sign * surplus(near + sign * stride) <= 0:
            near = brentq(surplus, near, near + sign * stride, xtol=1e-13, disp=False)
        return self.ball.tilt(self.centre, shortfall, math.exp(near)), math.exp(near)

    def shortfalls(self, losses: Array) -> tuple[Array, float]:
        """Return how far each loss is below the largest, in a typical unit, and that unit."""
        largest = float(losses.max())
        unit = max(typical(losses - largest), 1e-100 * (largest - losses.min()))
        return (largest - losses) / unit, unit

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)
        largest = float(losses.max())
        if isinstance(dual, Tangent):
            return min(largest, self._tangent_bound(losses, dual, radius))
        if not 0 < largest - losses.min() < math.inf:
            return largest
        # Any multipliers give a bound; the worst tilt's give the least.
        shortfall, unit = self.shortfalls(losses)
        if isinstance(dual, float) and dual > 0:
            tilt = self.ball.tilt(self.centre, shortfall, dual)
        else:
            tilt, _ = self.worst_tilt(shortfall, radius, 1.0)
        bound = tilt.offset + self._dual_value(-shortfall - tilt.offset, tilt.multiplier, radius)
        return largest + unit * (bound if bound < 0 else 0.0)

    def _tangent_bound(self, losses: Array, dual: Tangent, radius: float) -> float:
        ratios, multiplier = dual.weights / self.centre, max(dual.multiplier, 0.0)
        slopes = self.ball.slope(ratios)
        room = radius + self.centre.dot(ratios * slopes - self.ball.phi(ratios))
        return float((losses - multiplier * slopes).max() + multiplier * room)

    def _dual_value(self, excess: Array, multiplier: float, radius: float) -> float:
        return float(multiplier * (radius + self.centre @ self.ball.conjugate(excess / multiplier)))


class ConicDivergenceSet(DivergenceSet, ConicSet):
    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        ball: Any = self.ball
        return bounded_above(losses, lambda bounds: ball.conic_value(self.centre, bounds, radius))
