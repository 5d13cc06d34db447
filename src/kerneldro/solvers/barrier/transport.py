"""Newton's method in (θ, λ) for the Wasserstein ball on a finite support.

It minimises λη + Σ_i p_i·max_j (l_j(θ) − λ·c_ij), with each maximum under a logarithmic barrier.
Each source looks at a short list of targets, which grows whenever a better one turns up.
"""

import math

import numpy as np

from kerneldro.balls.finite_transport import FiniteSupport, Plan
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array, Index
from kerneldro.numerics import newton
from kerneldro.numerics.rows import Root, joined
from kerneldro.solvers.barrier.central_path import BarrierSolver
from kerneldro.solvers.barrier.smoothing import SoftLosses, Step, soft_maximum
from kerneldro.solvers.problem import Candidate


class TransportNewton(BarrierSolver):
    name, aim = "newton", 0.01
    region: FiniteSupport

    def start(self, radius: float) -> tuple[Array, float]:
        problem, region, polyhedron = self.problem, self.region, self.objective.frame.polyhedron
        x = polyhedron.inside
        if problem.erm_is_attained:
            x = polyhedron.pulled_inside(problem.start, 0.1)
        losses = self.objective.values(x)
        mu = max(problem.scale, float(np.ptp(losses)))
        # Newton's variable is λ in this unit, which makes it comparable with x.
        self.unit = mu / region.usual_cost
        self.budget = self.unit * radius**region.order
        moves = [region.best_moves(losses, self.unit * factor)[0] for factor in (0, 0.5, 2)]
        self._look_at(np.column_stack([region.sources, *moves]))
        return np.append(x, mu / self.budget), mu

    def _look_at(self, targets: Index) -> None:
        self.targets = targets
        self.costs = self.unit * self.region.costs_to(targets)

    def value(self, found: newton.Centred[Step]) -> float:
        lam, losses = found.x[-1], self.objective.values(found.x[:-1])
        gains = (losses[self.targets] - lam * self.costs).max(axis=1)
        return float(lam * self.budget + self.region.p @ gains)

    def restart(self, found: newton.Centred[Step], aim: float) -> float | None:
        lam, losses = found.x[-1], self.objective.values(found.x[:-1])
        better, gains = self.region.best_moves(losses, self.unit * lam)
        listed = (losses[self.targets] - lam * self.costs).max(axis=1)
        missed = float(self.region.p @ (gains - listed))
        if not missed > max(0.1 * found.mu, aim):
            return None
        self._look_at(np.column_stack([self.targets, better]))
        return max(found.mu, missed)

    def candidate(self, found: newton.Centred[Step]) -> Candidate:
        (multipliers, forecast), lam = found.extra, self.unit * float(found.x[-1])
        plan = Plan(self.targets, forecast(found.step))
        return Candidate(found.x[:-1], plan, lam, multipliers=multipliers)

    def local(self, point: Array, mu: float) -> newton.Local[Step]:
        x, lam, p = point[:-1], float(point[-1]), self.region.p
        if not lam > 0:
            return newton.OUTSIDE
        targets, costs, losses = self.targets, self.costs, SoftLosses(self.objective, x, mu)
        maxima, shares = soft_maximum((losses.values[targets] - lam * costs).T, mu)
        shares = shares.T

        def expand() -> tuple[Array, Root, Step]:
            mass = p[:, None] * shares
            weights = np.bincount(targets.ravel(), mass.ravel(), len(losses.values))
            in_lam = self.budget - np.vdot(mass, costs) - mu / lam
            change = np.concatenate([losses.jacobian[targets], -costs[..., None]], axis=2)
            response = shares**2 / mu
            change -= (response / response.sum(axis=1, keepdims=True))[:, None] @ change
            roots: list[Root | Array] = [
                (np.sqrt(p[:, None] * response)[..., None] * change).reshape(-1, len(point)),
                losses.root(weights),
                np.append(np.zeros(len(x)), math.sqrt(mu) / lam)[None],
            ]
            dual = Step(
                Multipliers(losses.shares), lambda step: shares + response * (change @ step)
            )
            return np.append(weights @ losses.jacobian, in_lam), joined(len(point), *roots), dual

        return newton.Local(lam * self.budget - mu * math.log(lam) + float(p @ maxima), expand)
