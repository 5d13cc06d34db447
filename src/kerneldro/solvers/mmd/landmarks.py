"""Solve around the centre's projection on landmarks, and offer the answer for the true ball."""

import copy
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from kerneldro.balls.mmd_region import Expansion
from kerneldro.balls.mmd_sketch import SketchedRegion
from kerneldro.losses.base import Differentiable
from kerneldro.solvers.mmd.pivoting import Pivoting
from kerneldro.solvers.mmd.working_set import WorkingSet
from kerneldro.solvers.problem import Candidate, Problem, Solver


class Landmarks(Solver):
    name = "landmarks"
    objective: Differentiable
    region: SketchedRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.nearby = copy.copy(problem)
        self.nearby.region, self.nearby.tol = self.region.around_projection(), problem.tol / 10
        solvers = Pivoting(self.nearby), WorkingSet(self.nearby)
        self.solvers = [solver for solver in solvers if solver.suits()]

    def candidates(self, radius: float) -> Iterator[Candidate]:
        for solver in self.solvers:
            with suppress(np.linalg.LinAlgError):
                for found in solver.candidates(radius):
                    alpha = (
                        found.dual.coefficients
                        + found.dual.centre_multiple * self.nearby.region.centre
                    )
                    yield Candidate(found.x, found.primal, Expansion(alpha))
