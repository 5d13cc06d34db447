"""The dual program through CVXPY: the papers' own route, and the last resort."""

from collections.abc import Iterator

import numpy as np

from kerneldro.balls.base import NO_CHOICE, ConicRegion
from kerneldro.balls.convex import ConvexRegion
from kerneldro.losses.base import Conic, FixedTheta
from kerneldro.numerics.cone_program import by_clarabel
from kerneldro.numerics.cvxpy_bridge import attempts, conic_losses, quiet_sums, run
from kerneldro.numerics.endings import Ending
from kerneldro.solvers.problem import Candidate, Problem, Solver


class ConicSolver(Solver):
    name = "conic"
    objective: Conic
    region: ConicRegion

    def __init__(self, problem: Problem, backend: str = "clarabel") -> None:
        super().__init__(problem)
        self.name = backend

    def suits(self) -> bool:
        return self.region.conic_obstacle() is None

    def candidates(self, radius: float) -> Iterator[Candidate]:
        import cvxpy as cp

        objective, scale = self.objective, max(self.problem.scale, 1e-4 * self.objective.unit)
        x = cp.Variable(max(objective.size, 1))
        with quiet_sums():
            losses, constraints = conic_losses(objective, x)
            dual = self.region.conic(objective, x, losses * (objective.unit / scale), radius, scale)
        program = cp.Problem(cp.Minimize(dual.value), constraints + dual.constraints)
        for options in attempts(self.name):
            if run(program, self.name, options) in cp.settings.SOLUTION_PRESENT:
                found = np.zeros(objective.size) if x.value is None else x.value[: objective.size]
                yield Candidate(found, *dual.read())


class OwnProgram(Solver):
    """For a fixed θ, a `ConvexBall`'s compiled set needs only new costs."""

    name = "clarabel"
    objective: FixedTheta
    region: ConvexRegion

    def candidates(self, radius: float) -> Iterator[Candidate]:
        losses, program = self.objective.values(NO_CHOICE), self.region.program
        costs = self.region.costs(losses - self.region.centre @ losses)
        unit = float(np.abs(costs).max()) or 1.0
        found = by_clarabel(costs / unit, program.matrix.tocsc(), program.limits, program.cones)
        if not isinstance(found, Ending) and found.row_duals is not None:
            yield Candidate(NO_CHOICE, found.columns, unit * found.row_duals)
