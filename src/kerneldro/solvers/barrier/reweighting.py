"""Newton's method in θ for the balls that reweight the data, in time and memory linear in n.

The inner maximum is nearly in closed form. Barriers keep it smooth where the largest losses tie,
as they do at a large radius.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import Reweighting
from kerneldro.balls.capped import CappedRegion
from kerneldro.balls.divergence import DivergenceRegion
from kerneldro.balls.mixtures import Mixtures
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.numerics import newton
from kerneldro.numerics.rows import Root, joined
from kerneldro.solvers.barrier.central_path import BarrierSolver
from kerneldro.solvers.barrier.smoothing import Kinks, SoftLosses, Step, soft_maximum
from kerneldro.solvers.problem import Candidate, Problem

#: Maps a step in x to the weights after it, to first order.
Forecast = Callable[[Array], Array]


class SoftWorstCase(NamedTuple):
    value: float
    weights: Array
    #: Maps the losses' Jacobian to a root of the curvature that the weights' response adds.
    expand: Callable[[Array], tuple[Array, Forecast]]


class ReweightingNewton(BarrierSolver):
    name = "newton"
    region: Reweighting

    @abstractmethod
    def _soft_worst_case(self, losses: Array, mu: float, radius: float) -> SoftWorstCase: ...

    def start(self, radius: float) -> tuple[Array, float]:
        self.radius = radius
        x = self.objective.frame.polyhedron.pulled_inside(self.problem.erm.x, 0.1)
        worst = self.region.upper_bound(self.objective, x, None, radius)
        return x, max(self.problem.scale, abs(worst))

    def value(self, found: newton.Centred[Step]) -> float:
        return float(found.extra.forecast(found.step) @ self.objective.values(found.x))

    def candidate(self, found: newton.Centred[Step]) -> Candidate:
        multipliers, forecast = found.extra
        return Candidate(found.x, forecast(found.step), None, multipliers=multipliers)

    def local(self, point: Array, mu: float) -> newton.Local[Step]:
        losses = SoftLosses(self.objective, point, mu)
        if not np.ptp(losses.values) < 1e30 * self.problem.scale:
            return newton.OUTSIDE
        worst = self._soft_worst_case(losses.values, mu, self.radius)

        def expand() -> tuple[Array, Root, Step]:
            rows, forecast = worst.expand(losses.jacobian)
            root = joined(len(point), rows, losses.root(worst.weights))
            return worst.weights @ losses.jacobian, root, Step(Multipliers(losses.shares), forecast)

        return newton.Local(worst.value, expand)


class DivergenceNewton(ReweightingNewton):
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


class MixtureNewton(CappedNewton):
    """The same, on the members' mean losses."""

    region: Mixtures  # type: ignore[assignment]

    def value(self, found: newton.Centred[Step]) -> float:
        means = self.region.members @ self.objective.values(found.x)
        return float(found.extra.forecast(found.step) @ means)

    def _soft_worst_case(self, losses: Array, mu: float, radius: float) -> SoftWorstCase:
        members = self.region.members
        value, shares, expand = super()._soft_worst_case(members @ losses, mu, radius)
        return SoftWorstCase(value, members.T @ shares, lambda rows: expand(members @ rows))
