"""Problems that the loss minimises by itself."""

from collections.abc import Iterator

from kerneldro.losses.base import Differentiable, Lipschitz
from kerneldro.parts import methods
from kerneldro.solvers.problem import Candidate, Problem, Solver


class EmpiricalRisk(Solver):
    name = "erm"
    loss_needs = methods(Differentiable)
    ball_needs = ("is_one_distribution",)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        yield Candidate(self.problem.erm.x, None, None)


class PerfectFit(Solver):
    """If one θ fits every point that the ball can reach, no distribution matters."""

    name = "erm"
    loss_needs = methods(Differentiable)

    @staticmethod
    def suits(problem: Problem) -> bool:
        return 0 <= problem.erm.lower_bound < problem.objective.floor

    def candidates(self, radius: float) -> Iterator[Candidate]:
        fit = self.problem.objective.minimise(self.problem.region.reach())
        yield Candidate(fit.x, None, None)


class LipschitzPenalty(Solver):
    name = "lipschitz"
    loss_needs = methods(Lipschitz)
    ball_needs = ("is_a_penalty",)

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem = self.problem
        fit = self.objective.minimise_with_lipschitz(problem.region.centre, radius)
        yield Candidate(fit.x, None, None)
