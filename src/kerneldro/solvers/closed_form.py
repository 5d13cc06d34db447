"""Problems that the loss minimises by itself."""

from collections.abc import Iterator

from kerneldro.balls.base import Centre
from kerneldro.balls.wasserstein import WholeSpace
from kerneldro.solvers.problem import Candidate, Problem, Solver


class EmpiricalRisk(Solver):
    name = "erm"

    @staticmethod
    def applies(problem: Problem) -> bool:
        return isinstance(problem.region, Centre) and problem.objective.has_derivatives

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(self.problem.erm.x, None, None)


class PerfectFit(Solver):
    """If one θ fits every point that the ball can reach, no distribution matters."""

    name = "erm"

    @staticmethod
    def applies(problem: Problem) -> bool:
        objective = problem.objective
        return objective.has_derivatives and 0 <= problem.erm.lower_bound < objective.floor

    def candidates(self, radius: float) -> Iterator[Candidate]:
        fit = self.problem.objective.minimise(self.problem.region.reach())
        yield Candidate(fit.x, None, None)


class LipschitzPenalty(Solver):
    name = "lipschitz"

    @staticmethod
    def applies(problem: Problem) -> bool:
        return isinstance(problem.region, WholeSpace)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem = self.problem
        fit = problem.objective.minimise_with_lipschitz(problem.region.centre, radius)
        yield Candidate(fit.x, None, None)
