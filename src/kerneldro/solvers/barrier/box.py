"""Newton's method in (x, λ) for a Wasserstein ball on a box, in the 1-norm or the 2-norm.

With λ‖Δ‖ = min over s of λ·(‖Δ‖²/s + s)/2, the best move for a given s is Δ = clip(a·s/λ). A
barrier μ·ln s makes the best s smooth, and it solves a quadratic. In the 1-norm each column is a
group with an s of its own.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from kerneldro.balls.box_transport import BoxTransport, Moves
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import newton
from kerneldro.parts import methods
from kerneldro.progress import report
from kerneldro.solvers.barrier.smoothing import Kinks, LogBarrier, soft_maximum
from kerneldro.solvers.lagrangian import Multipliers
from kerneldro.solvers.problem import Candidate, Problem, Solver

#: Maps a step in (x, λ) to the moves after it, to first order.
Forecast = Callable[[Array], Moves]


class BoxNewton(Solver):
    name = "newton"
    loss_needs, ball_needs = methods(Differentiable), ("spread_over_rows",)
    region: BoxTransport

    @staticmethod
    def suits(problem: Problem) -> bool:
        region: Any = problem.region
        objective: Any = problem.objective
        return bool(region.norm != math.inf and objective.pieces(problem.start).shape[1] == 1)

    def _grouped(self, values: Array, axis: int) -> Array:
        """Split the axis of columns into (groups, columns of a group)."""
        return np.expand_dims(values, axis + (self.region.norm == 1))

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, region, objective = self.problem, self.region, self.objective
        self.slopes, walls = region.slopes(objective), objective.frame.polyhedron
        # No move is longer than the box, and a larger radius would only make λ needlessly small.
        radius = min(
            radius,
            2 * float(np.linalg.norm(region.up + region.down, region.norm, axis=1).max()) or radius,
        )
        x = min(
            walls.inside,
            walls.pulled_inside(problem.start, 0.1),
            key=lambda at: region.upper_bound(objective, at, None, radius),
        )
        steepest = float(region.lengths(objective, x).max())
        mu = max(problem.scale, abs(region.upper_bound(objective, x, None, radius)))
        last = min(1e-14 * problem.scale, 1e-4 * problem.allowed_gap(0.0))
        start = np.append(x, 2 * steepest + mu / radius)
        for found in newton.follow(
            partial(self._local, radius), start, mu, last, len(x), objective.unit
        ):
            report(f"Newton: smoothing {found.mu / problem.scale:.0e}")
            (forecast, multipliers), x, lam = found.extra, found.x[:-1], float(found.x[-1])
            allowed = problem.allowed_gap(region.centre @ objective.values(x) + lam * radius)
            if found.mu <= max(0.05 * allowed, 10 * last):
                yield Candidate(x, forecast(found.step), lam, multipliers=multipliers)
            if found.mu <= 1e-5 * allowed:
                return

    def _local(
        self, radius: float, point: Array, mu: float
    ) -> newton.Local[tuple[Forecast, Multipliers]]:
        region, objective, x, lam = self.region, self.objective, point[:-1], float(point[-1])
        walls, p = LogBarrier(objective, x, mu), region.centre
        # Shapes are (pieces, rows, groups, columns of a group).
        slopes = self._grouped(self.slopes.at(x), 1)[:, None]
        up, down = self._grouped(region.up, 1), self._grouped(region.down, 1)
        rooms = np.where(slopes > 0, up, down)
        inverse_time = _inverse_times(np.broadcast_to(np.abs(slopes), rooms.shape), rooms, lam, mu)
        if not (lam > 0 and inverse_time.min() > 0) or walls.value == math.inf:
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

        def expand() -> tuple[Array, Array, tuple[Forecast, Multipliers]]:
            masses, size = shares * p, len(x)
            matrix, moves = self._grouped(self.slopes.matrix, 1), np.clip(slopes * time, -down, up)
            in_x = objective.jacobian(x)[:, 0] + np.einsum("kngd,kgdp->knp", moves, matrix)
            jacobian = np.concatenate([in_x, (mu / lam - s).sum(axis=2)[..., None]], axis=2)
            gradient = np.tensordot(masses, jacobian, 2) + np.append(walls.gradient(), radius)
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
                np.pad(np.vstack([objective.hessian_root(x, p), walls.root()]), ((0, 0), (0, 1))),
            ]

            def forecast(step: Array) -> Moves:
                change = shares + (kinks.shift(jacobian @ step) if len(shares) > 1 else 0.0)
                stretch = (cross @ step / curvature / s)[..., None]
                shifts = moves + free * time * ((turning @ step)[:, None] + slopes * stretch)
                flows = (np.maximum(change, 0) * p)[..., None] * shifts.reshape(*shares.shape, -1)
                return Moves(np.maximum(change, 0)[:, None], flows)

            root = np.vstack([each.reshape(-1, size + 1) for each in roots])
            return gradient, root, (forecast, Multipliers(None, walls.multipliers))

        return newton.Local(lam * radius + float(p @ maxima) + walls.value, expand)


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
