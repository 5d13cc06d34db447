"""Newton's method in (θ, λ) for the Wasserstein ball on a finite support.

It minimises λη + Σ_i p_i·max_j (l_j(θ) − λ·c_ij), with each maximum under a logarithmic barrier.
Each source looks at a short list of targets, which grows whenever a better one turns up.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from kerneldro.balls.finite_transport import FiniteSupport, Plan
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import newton
from kerneldro.parts import methods
from kerneldro.progress import report
from kerneldro.solvers.barrier.smoothing import LogBarrier, SoftLosses, soft_maximum
from kerneldro.solvers.lagrangian import Multipliers
from kerneldro.solvers.problem import Candidate, Solver

MOST_ROUNDS = 60

#: Maps a step in (x, λ) to the shares after it, to first order.
Forecast = Callable[[Array], Array]


class TransportNewton(Solver):
    name = "newton"
    loss_needs = methods(Differentiable)
    ball_needs = ("best_moves",)
    region: FiniteSupport

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, region, objective = self.problem, self.region, self.objective
        polyhedron, radius = objective.frame.polyhedron, radius**region.order
        x = (
            polyhedron.pulled_inside(problem.start, 0.1)
            if problem.erm_is_attained
            else polyhedron.inside
        )
        losses = objective.values(x)
        mu = max(problem.scale, float(np.ptp(losses)))
        # Newton's variable is λ in this unit, which makes it comparable with x.
        unit = mu / (float(region.costs.mean()) or 1.0)
        moves = [region.best_moves(losses, unit * factor)[0] for factor in (0, 0.5, 2)]
        targets, point = np.column_stack([region.sources, *moves]), np.append(x, mu / radius / unit)
        last = min(1e-14 * problem.scale, 1e-4 * problem.allowed_gap(0.0))
        evaluations = 0
        for _ in range(MOST_ROUNDS):
            costs = np.take_along_axis(region.costs, targets, axis=1)
            local = partial(self._local, targets, unit * costs, unit * radius)
            for found in newton.follow(local, point, mu, last, objective.size, objective.unit):
                evaluations += found.evaluations
                if evaluations > 2 * newton.MOST_EVALUATIONS:
                    return
                smoothing = found.mu / problem.scale
                report(f"Newton: {targets.shape[1]} targets a row, smoothing {smoothing:.0e}")
                point, x, lam = found.x, found.x[:-1], unit * float(found.x[-1])
                losses = objective.values(x)
                better, gains = region.best_moves(losses, lam)
                missed = float(region.p @ (gains - (losses[targets] - lam * costs).max(axis=1)))
                aim = 0.01 * problem.allowed_gap(lam * radius + float(region.p @ gains))
                if missed > max(0.1 * found.mu, aim):
                    targets, mu = np.column_stack([targets, better]), max(found.mu, missed)
                    break
                if found.mu <= max(aim, 10 * last):
                    forecast, multipliers = found.extra
                    yield Candidate(
                        x, Plan(targets, forecast(found.step)), lam, multipliers=multipliers
                    )
                    if found.mu <= 1e-5 * aim:
                        return
            else:
                return

    def _local(
        self, targets: Index, costs: Array, radius: float, point: Array, mu: float
    ) -> newton.Local[tuple[Forecast, Multipliers]]:
        x, lam, p = point[:-1], float(point[-1]), self.region.p
        walls = LogBarrier(self.objective, x, mu)
        if not lam > 0 or walls.value == math.inf:
            return newton.OUTSIDE
        losses = SoftLosses(self.objective, x, mu)
        maxima, shares = soft_maximum((losses.values[targets] - lam * costs).T, mu)
        shares = shares.T

        def expand() -> tuple[Array, Array, tuple[Forecast, Multipliers]]:
            mass = p[:, None] * shares
            weights = np.bincount(targets.ravel(), mass.ravel(), len(losses.values))
            gradient = np.append(
                weights @ losses.jacobian + walls.gradient(),
                radius - np.vdot(mass, costs) - mu / lam,
            )
            change = np.concatenate([losses.jacobian[targets], -costs[..., None]], axis=2)
            response = shares**2 / mu
            change -= (response / response.sum(axis=1, keepdims=True))[:, None] @ change
            rows = (np.sqrt(p[:, None] * response)[..., None] * change).reshape(-1, len(point))
            lam_row = np.append(np.zeros(len(x)), math.sqrt(mu) / lam)
            root = np.vstack(
                [
                    rows,
                    np.pad(np.vstack([losses.root(weights), walls.root()]), ((0, 0), (0, 1))),
                    lam_row,
                ]
            )
            multipliers = Multipliers(losses.shares, walls.multipliers)
            return gradient, root, (lambda step: shares + response * (change @ step), multipliers)

        return newton.Local(
            lam * radius - mu * math.log(lam) + float(p @ maxima) + walls.value, expand
        )
