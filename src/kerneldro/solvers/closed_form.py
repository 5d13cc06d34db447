"""Problems that come down to one weighted minimisation, or to none."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Adversary
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.losses.base import Differentiable, ShiftedQuadratic
from kerneldro.parts import methods
from kerneldro.solvers.lagrangian import Multipliers
from kerneldro.solvers.problem import Candidate, Problem, Solver
from kerneldro.solvers.weighted import minimise


class EmpiricalRisk(Solver):
    name = "erm"
    loss_needs, ball_needs = methods(Differentiable), ("only_distribution",)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(self.problem.erm.x, None, None)


class PerfectFit(Solver):
    """If one θ fits every point that the ball can reach, no distribution matters."""

    name = "erm"

    @staticmethod
    def suits(problem: Problem) -> bool:
        return 0 <= problem.erm.lower_bound < problem.floor

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(minimise(Adversary(self.objective, self.region.reach())).x, None, None)


class Greedy(Solver):
    """For a fixed θ, fill the worst rows first."""

    name = "sorting"
    ball_needs = ("worst_weights",)

    @staticmethod
    def suits(problem: Problem) -> bool:
        return not problem.objective.size

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(
            NO_CHOICE, self.region.worst_weights(self.objective.values(NO_CHOICE), radius), None
        )


class Shrinkage(Solver):
    """Figure 2's loss in a Euclidean Wasserstein ball: the mean moves toward 0 by the radius."""

    name = "lipschitz"
    loss_needs, ball_needs = methods(ShiftedQuadratic), ("is_of_order_one",)

    @staticmethod
    def suits(problem: Problem) -> bool:
        region: Any = problem.region
        return bool(region.norm == 2)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        mean = self.region.centre @ self.region.support
        length = float(np.linalg.norm(mean))
        left = max(1 - radius / length, 0.0) if length else 0.0
        shift = -mean * (radius / length if left else 1.0)
        multipliers = Multipliers(directions=shift[None, None] / radius)
        yield Candidate(self.problem.erm.x * left, shift, None, multipliers=multipliers)


class LipschitzPenalty(Solver):
    name = "lipschitz"
    loss_needs, ball_needs = methods(Differentiable), ("is_a_penalty",)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        found = minimise(self.region.adversary(self.objective, None, radius), tol=self.problem.tol)
        yield Candidate(found.x, None, None, multipliers=found.multipliers)


class RoomyBox(Solver):
    """Solve on the whole space. That settles a box whose walls the worst case need not reach."""

    name = "lipschitz"
    loss_needs, ball_needs = methods(Differentiable), ("spread_over_rows",)
    region: BoxTransport

    @staticmethod
    def suits(problem: Problem) -> bool:
        objective: Any = problem.objective
        return bool(objective.size and objective.pieces(problem.erm.x).shape[1] == 1)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        penalty = self.region.lipschitz_term(self.objective, radius)
        found = minimise(Adversary(self.objective, self.region.centre, penalty))
        if found.multipliers is not None:
            shares, _, mix, directions = map(np.asarray, found.multipliers)
            totals = (radius * mix[:, None, None] * directions).reshape(len(shares), -1)
            yield Candidate(
                found.x,
                self.region.spread_over_rows(shares, totals),
                None,
                multipliers=found.multipliers,
            )
