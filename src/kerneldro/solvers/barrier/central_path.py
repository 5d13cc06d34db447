"""Follow the minimiser of a smoothed worst case as the smoothing μ vanishes.

A ball supplies the smoothed function. The constraints' barrier and the continuation are here.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import newton
from kerneldro.progress import report
from kerneldro.solvers.barrier.smoothing import Step, central_path
from kerneldro.solvers.problem import Candidate, Solver

#: A solver starts again at most this often.
MOST_RESTARTS = 60


class BarrierSolver(Solver):
    """Its variables are x, and then any of the ball's own."""

    objective: Differentiable
    #: The share of the allowed gap that μ must fall to before a candidate is worth judging.
    aim = 0.1

    @abstractmethod
    def start(self, radius: float) -> tuple[Array, float]:
        """Prepare for this radius, and give the first point and the first μ."""

    @abstractmethod
    def local(self, point: Array, mu: float) -> newton.Local[Step]: ...

    @abstractmethod
    def value(self, found: newton.Centred[Step]) -> float:
        """Roughly the worst case there."""

    @abstractmethod
    def candidate(self, found: newton.Centred[Step]) -> Candidate: ...

    def restart(self, found: newton.Centred[Step], aim: float) -> float | None:
        """If the function had to change, the μ from which to go on."""
        return None

    def candidates(self, radius: float) -> Iterator[Candidate]:
        problem, (point, mu), evaluations = self.problem, self.start(radius), 0
        last = min(1e-14 * problem.scale, 1e-4 * problem.allowed_gap(0.0))
        for _ in range(MOST_RESTARTS):
            for found in central_path(self.objective, self.local, point, mu, last):
                theta = partial(self.objective.theta, found.x[: self.objective.size])
                report(f"Newton: smoothing {found.mu / problem.scale:.0e}", theta)
                aim = self.aim * problem.allowed_gap(self.value(found))
                if (evaluations := evaluations + found.evaluations) > 2 * newton.MOST_EVALUATIONS:
                    return
                if (again := self.restart(found, aim)) is not None:
                    point, mu = found.x, again
                    break
                if found.mu <= max(aim, 10 * last):
                    yield self.candidate(found)
                if found.mu <= 1e-5 * aim:
                    return
            else:
                return
