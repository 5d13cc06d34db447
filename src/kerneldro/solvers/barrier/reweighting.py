"""Newton's method in θ for the balls that reweight the data, in time and memory linear in n.

The inner maximum is nearly in closed form. Barriers keep it smooth where the largest losses tie,
as they do at a large radius.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import Reweighting
from kerneldro.balls.capped import CappedRegion
from kerneldro.balls.divergence import DivergenceRegion
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import newton
from kerneldro.parts import methods
from kerneldro.progress import report
from kerneldro.solvers.barrier.smoothing import Kinks, LogBarrier, SoftLosses, soft_maximum
from kerneldro.solvers.lagrangian import Multipliers
from kerneldro.solvers.problem import Candidate, Problem, Solver

#: Maps a step in x to the weights after it, to first order.
Forecast = Callable[[Array], Array]


class SoftWorstCase(NamedTuple):
    value: float
    weights: Array
    #: Maps the losses' Jacobian to a root of the curvature that the weights' response adds.
    expand: Callable[[Array], tuple[Array, Forecast]]


class ReweightingNewton(Solver):
    name = "newton"
    loss_needs = methods(Differentiable)
    region: Reweighting

    @abstractmethod
    def _soft_worst_case(self, losses: Array, mu: float, radius: float) -> SoftWorstCase: ...

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, objective = self.problem, self.objective
        x = objective.frame.polyhedron.pulled_inside(problem.erm.x, 0.1)
        first = max(problem.scale, abs(self.region.upper_bound(objective, x, None, radius)))
        last = min(1e-14 * problem.scale, 1e-4 * problem.allowed_gap(0.0))
        for found in newton.follow(
            lambda at, mu: self._local(at, mu, radius), x, first, last, len(x), objective.unit
        ):
            report(f"Newton: smoothing {found.mu / problem.scale:.0e}")
            forecast, multipliers = found.extra
            # At a small μ the weights at x are round-off amplified; the forecast cancels it.
            weights = forecast(found.step)
            allowed = problem.allowed_gap(weights @ objective.values(found.x))
            if found.mu <= max(0.1 * allowed, 10 * last):
                yield Candidate(found.x, weights, None, multipliers=multipliers)
            if found.mu <= 1e-6 * allowed:
                return

    def _local(
        self, x: Array, mu: float, radius: float
    ) -> newton.Local[tuple[Forecast, Multipliers]]:
        walls = LogBarrier(self.objective, x, mu)
        if walls.value == math.inf:
            return newton.OUTSIDE
        losses = SoftLosses(self.objective, x, mu)
        if not np.ptp(losses.values) < 1e30 * self.problem.scale:
            return newton.OUTSIDE
        worst = self._soft_worst_case(losses.values, mu, radius)

        def expand() -> tuple[Array, Array, tuple[Forecast, Multipliers]]:
            rows, forecast = worst.expand(losses.jacobian)
            root = np.vstack([rows, losses.root(worst.weights), walls.root()])
            gradient = worst.weights @ losses.jacobian + walls.gradient()
            return gradient, root, (forecast, Multipliers(losses.shares, walls.multipliers))

        return newton.Local(worst.value + walls.value, expand)


class DivergenceNewton(ReweightingNewton):
    ball_needs = ("worst_tilt",)
    region: DivergenceRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.temperature = problem.scale

    def _soft_worst_case(self, losses: Array, mu: float, radius: float) -> SoftWorstCase:
        largest = float(losses.max())
        shortfall = largest - losses
        tilt, temperature = self.region.worst_tilt(shortfall, radius, mu, self.temperature)
        weights, multiplier = tilt.weights, tilt.multiplier
        barrier = tilt.barrier - mu * math.log(multiplier / self.problem.scale)

        def expand(jacobian: Array) -> tuple[Array, Forecast]:
            self.temperature = temperature
            # The two multipliers absorb any shift of the losses and, but for μ, any stretch.
            scale, share = np.sqrt(tilt.response), tilt.response / tilt.response.sum()
            centred = tilt.multiplier_derivative - share @ tilt.multiplier_derivative
            stretch = np.append(scale * centred, math.sqrt(mu + tilt.barrier_curvature))
            stretch /= np.linalg.norm(stretch)
            rows = np.vstack(
                [scale[:, None] * (jacobian - share @ jacobian), np.zeros(jacobian.shape[1])]
            )
            rows -= np.outer(stretch, stretch @ rows)
            return rows, lambda step: weights + scale * (rows[:-1] @ step)

        value = largest - weights @ shortfall + multiplier * (radius - tilt.divergence) + barrier
        return SoftWorstCase(float(value), weights, expand)


class CappedNewton(ReweightingNewton):
    """The kept mass is min over t of mass·t + Σ caps·max(l − t, 0); the free mass finds max l."""

    ball_needs = ("caps",)
    region: CappedRegion

    def _soft_worst_case(self, losses: Array, mu: float, radius: float) -> SoftWorstCase:
        caps, free = self.region.caps(radius)
        value, weights, responses = 0.0, np.zeros(len(losses)), []
        if free:
            each = mu / len(losses) / free
            top, shares = soft_maximum(losses, each)
            value, weights, responses = free * float(top), free * shares, [free * shares**2 / each]
        if free < 1:
            # Every row's barrier has the same weight, whatever its cap.
            each_row = mu / len(losses) / caps
            level, maxima, shares = self._kept(losses, caps, 1 - free, each_row)
            value, weights = value + (1 - free) * level + caps @ maxima, weights + caps * shares[0]
            responses.append(caps / each_row / (shares**-2).sum(axis=0))

        def expand(jacobian: Array) -> tuple[Array, Forecast]:
            groups = [Kinks(response, jacobian) for response in responses]
            root = np.vstack([group.root() for group in groups])
            return (
                root,
                lambda step: weights + sum(group.shift(jacobian @ step) for group in groups),
            )

        return SoftWorstCase(float(value), weights, expand)

    def _kept(
        self, losses: Array, caps: Array, mass: float, mu: Array
    ) -> tuple[float, Array, Array]:
        """The level t at which the kept mass is right, with each row's soft maximum and shares."""
        order = (-losses).argsort()
        last = order[min(int(caps[order].cumsum().searchsorted(mass)), len(caps) - 1)]
        excess, spare = losses - losses[last], max(caps.sum() - mass, 1e-17)
        low, high, place = -700.0, 700.0, 0.0
        for _ in range(100):
            # Newton's steps in asinh(t/μ) suit both the steep middle and the long tails.
            lift = mu[last] * math.sinh(place)
            maxima, shares = soft_maximum(np.array([excess - lift, np.zeros(len(caps))]), mu)
            kept, left = shares @ caps
            surplus = math.log((kept * spare + 1e-300) / (left * mass + 1e-300))
            low, high = (place, high) if surplus > 0 else (low, place)
            if abs(surplus) < 1e-14 or high - low < 1e-14 * (1 + abs(place)):
                break
            slope = (caps / mu) @ (1 / (shares**-2).sum(axis=0)) * (1 / kept + 1 / left)
            place += min(max(surplus / (slope * mu[last] * math.cosh(place)), -10), 10)
            place = place if low < place < high else (max(low, -60) + min(high, 60)) / 2
        return float(losses[last] + lift), maxima, shares
