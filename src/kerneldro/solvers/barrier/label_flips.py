"""Newton's method in x for a Wasserstein ball in which labels can change."""

import math

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.balls.label_flips import LabelFlips
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.numerics import newton
from kerneldro.numerics.rows import Root, joined
from kerneldro.solvers.barrier.central_path import BarrierSolver
from kerneldro.solvers.barrier.smoothing import Kinks, SoftLosses, SoftPenalty, Step, soft_maximum
from kerneldro.solvers.problem import Candidate


class FlipsNewton(BarrierSolver):
    """The price is λ·radius. It is solved for, with a barrier on λ ≥ Lipschitz."""

    name, aim = "newton", 0.02
    region: LabelFlips

    def start(self, radius: float) -> tuple[Array, float]:
        region, objective, polyhedron = self.region, self.objective, self.objective.frame.polyhedron
        self.radius, self.flip = radius, region.cost / radius
        self.penalty = NormPenalty(
            region.lipschitz_term(objective.loss, radius).slopes.in_frame(objective.frame)
        )
        x = min(
            polyhedron.inside,
            polyhedron.pulled_inside(self.problem.start, 0.1),
            key=lambda at: region.upper_bound(objective, at, None, radius),
        )
        return x, max(self.problem.scale, region.upper_bound(objective, x, None, radius))

    def value(self, found: newton.Centred[Step]) -> float:
        return self.region.upper_bound(self.objective, found.x, None, self.radius)

    def candidate(self, found: newton.Centred[Step]) -> Candidate:
        multipliers, forecast = found.extra
        return Candidate(found.x, forecast(found.step), None, multipliers=multipliers)

    def _shares(self, losses: Array, price: float, mu: float) -> tuple[Array, Array]:
        net = losses.copy()
        net[1:] -= self.flip * price
        return soft_maximum(net, mu)

    def _room(self, losses: Array, least: float, mu: float) -> float:
        """The price above `least` at which the flips and the moves together spend the radius."""
        from scipy.optimize import brentq

        def unspent(log_room: float) -> float:
            shares = self._shares(losses, least + math.exp(log_room), mu)[1]
            return (
                1
                - self.flip * float(shares[1:].sum(axis=0) @ self.region.p)
                - mu / math.exp(log_room)
            )

        highest = np.ptp(losses) / self.flip + max(-least, 0) + 4 * len(losses) * mu
        return math.exp(
            brentq(unspent, math.log(mu) - 1, math.log(highest), xtol=1e-14, disp=False)
        )

    def local(self, point: Array, mu: float) -> newton.Local[Step]:
        p, losses = self.region.p, SoftLosses(self.objective, point, mu)
        norm, values = SoftPenalty(self.penalty, point, mu), losses.values.reshape(-1, len(p))
        if not np.ptp(values) + abs(norm.value) < 1e30 * self.problem.scale:
            return newton.OUTSIDE
        room = self._room(values, norm.value, mu)
        (maxima, shares), left = self._shares(values, norm.value + room, mu), mu / room

        def expand() -> tuple[Array, Root, Step]:
            weights, slope = (shares * p).ravel(), norm.gradient()
            jacobian = losses.jacobian.reshape(*shares.shape, -1)
            in_price = np.where(np.arange(len(shares)) > 0, -self.flip, 0.0)[:, None, None]
            both = np.concatenate([jacobian, np.broadcast_to(in_price, (*shares.shape, 1))], axis=2)
            kinks = Kinks(shares**2 / mu, both)
            rows = np.vstack([kinks.root(p), math.sqrt(mu) / room * np.append(-slope, 1.0)])
            # The price follows x, which projects its column out of the curvature.
            follows = -(rows[:, -1] @ rows[:, :-1]) / (rows[:, -1] @ rows[:, -1])
            rows = rows[:, :-1] + np.outer(rows[:, -1], follows)
            root = joined(len(point), rows, losses.root(weights), norm.root().times(left))
            multipliers = Multipliers(losses.shares, mix=norm.mix, directions=norm.directions)

            def forecast(step: Array) -> Array:
                return shares + kinks.shift(both @ np.append(step, follows @ step))

            return weights @ losses.jacobian + left * slope, root, Step(multipliers, forecast)

        return newton.Local(norm.value + room - mu * math.log(room) + float(p @ maxima), expand)
