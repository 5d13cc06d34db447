"""Newton's method in (x, λ) for a Wasserstein ball on a box, in the 1-norm or the 2-norm.

With λ‖Δ‖ = min over s of λ·(‖Δ‖²/s + s)/2, the best move for a given s is Δ = clip(a·s/λ). A
barrier μ·ln s makes the best s smooth, and it solves a quadratic. In the 1-norm each column is a
group with an s of its own.
"""

import math

import numpy as np

from kerneldro.balls.box_transport import BoxTransport, Flows
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.numerics import newton
from kerneldro.numerics.rows import Root, joined
from kerneldro.solvers.barrier.central_path import BarrierSolver
from kerneldro.solvers.barrier.smoothing import Kinks, Step, soft_maximum
from kerneldro.solvers.problem import Candidate


class BoxNewton(BarrierSolver):
    name, aim = "newton", 0.05
    region: BoxTransport

    def suits(self) -> bool:
        terms = self.objective.pieces(self.problem.start).shape[1]
        return self.region.norm != math.inf and terms == 1

    def _grouped(self, values: Array, axis: int) -> Array:
        """Split the axis of columns into (groups, columns of a group)."""
        return np.expand_dims(values, axis + (self.region.norm == 1))

    def start(self, radius: float) -> tuple[Array, float]:
        region, objective = self.region, self.objective
        self.slopes, polyhedron = region.slopes(objective), objective.frame.polyhedron
        # No move is longer than the box, and a larger radius would only make λ needlessly small.
        across = float(np.linalg.norm(region.up + region.down, region.norm, axis=1).max())
        self.radius = radius = min(radius, 2 * across or radius)
        x = min(
            polyhedron.inside,
            polyhedron.pulled_inside(self.problem.start, 0.1),
            key=lambda at: region.upper_bound(objective, at, None, radius),
        )
        mu = max(self.problem.scale, abs(region.upper_bound(objective, x, None, radius)))
        return np.append(x, 2 * region.lengths(objective, x).max() + mu / radius), mu

    def value(self, found: newton.Centred[Step]) -> float:
        losses = self.objective.values(found.x[:-1])
        return float(self.region.centre @ losses + found.x[-1] * self.radius)

    def candidate(self, found: newton.Centred[Step]) -> Candidate:
        (multipliers, forecast), lam = found.extra, float(found.x[-1])
        return Candidate(found.x[:-1], forecast(found.step), lam, multipliers=multipliers)

    def local(self, point: Array, mu: float) -> newton.Local[Step]:
        region, objective, x, lam = self.region, self.objective, point[:-1], float(point[-1])
        radius, p = self.radius, region.centre
        # Shapes are (pieces, rows, groups, columns of a group).
        slopes = self._grouped(self.slopes.at(x), 1)[:, None]
        up, down = self._grouped(region.up, 1), self._grouped(region.down, 1)
        rooms = np.where(slopes > 0, up, down)
        inverse_time = _inverse_times(np.broadcast_to(np.abs(slopes), rooms.shape), rooms, lam, mu)
        if not (lam > 0 and inverse_time.min() > 0):
            return newton.OUTSIDE
        time, s = 1 / inverse_time, lam / inverse_time[..., 0]
        free = np.abs(slopes) * time < rooms
        stopped_rooms, free_slopes = np.where(free, 0.0, rooms), slopes * free
        stopped = (stopped_rooms**2).sum(axis=3)
        # The free columns' part is simplified by the equation that s solves, so nothing cancels.
        gains = (
            (np.abs(slopes) * stopped_rooms).sum(axis=3)
            - lam * stopped / s
            + mu * (np.log(s / radius) - 1)
        )
        maxima, shares = soft_maximum(objective.pieces(x)[:, 0] + gains.sum(axis=2), mu)

        def expand() -> tuple[Array, Root, Step]:
            masses, size = shares * p, len(x)
            matrix, moves = self._grouped(self.slopes.matrix, 1), np.clip(slopes * time, -down, up)
            in_x = objective.jacobian(x)[:, 0] + np.einsum("kngd,kgdp->knp", moves, matrix)
            jacobian = np.concatenate([in_x, (mu / lam - s).sum(axis=2)[..., None]], axis=2)
            gradient = np.tensordot(masses, jacobian, 2) + np.append(np.zeros(size), radius)
            # Each free column turns with its slope over λ, and each group's s responds to both.
            turning = np.concatenate([matrix, -slopes[:, 0, ..., None] / lam], axis=3)
            in_lam = stopped / s**2 + mu / (lam * s) - 1
            cross = np.concatenate(
                [np.einsum("kngd,kgdp->kngp", free_slopes / lam, matrix), in_lam[..., None]],
                axis=3,
            )
            curvature, kinks = lam * stopped / s**3 + mu / s**2, Kinks(shares**2 / mu, jacobian)
            roots = [
                np.sqrt(np.einsum("kn,kngd->kgd", masses, time * free))[..., None] * turning,
                np.sqrt(masses[..., None] / curvature)[..., None] * cross,
                kinks.root(p),
            ]

            def forecast(step: Array) -> Flows:
                change = shares + (kinks.shift(jacobian @ step) if len(shares) > 1 else 0.0)
                stretch = (cross @ step / curvature / s)[..., None]
                shifts = moves + free * time * ((turning @ step)[:, None] + slopes * stretch)
                flows = (np.maximum(change, 0) * p)[..., None] * shifts.reshape(*shares.shape, -1)
                return Flows(np.maximum(change, 0)[:, None], flows)

            rows = (each.reshape(-1, size + 1) for each in roots)
            root = joined(size + 1, *rows, objective.hessian_root(x, p))
            return gradient, root, Step(Multipliers(), forecast)

        return newton.Local(lam * radius + float(p @ maxima), expand)


def _inverse_times(rates: Array, rooms: Array, lam: float, mu: float) -> Array:
    """The u with Σ min(rates, u·rooms)² + 2μu = lam², along the last axis. At most 0 if none.

    Whichever columns are taken as free, the root is no larger than it should be.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        order = np.nan_to_num(rates / rooms).argsort(axis=-1)
        rates, rooms = (np.take_along_axis(each, order, axis=-1) for each in (rates, rooms))
        none = np.zeros((*rates.shape[:-1], 1))
        left = lam**2 - np.concatenate([none, (rates**2).cumsum(axis=-1)], axis=-1)
        stopped = np.concatenate(
            [(rooms[..., ::-1] ** 2).cumsum(axis=-1)[..., ::-1], none], axis=-1
        )
        roots = np.where(
            (left > 0) & np.isfinite(stopped), left / (mu + np.sqrt(mu**2 + stopped * left)), 0.0
        )
    return roots.max(axis=-1, keepdims=True)
