"""Solve around the centre's projection on landmarks, and offer the answer for the true ball."""

from contextlib import suppress

import numpy as np

from kerneldro.balls.mmd_region import Expansion
from kerneldro.balls.mmd_sketch import SketchedRegion
from kerneldro.solvers.mmd import pivoting, working_set
from kerneldro.solvers.problem import Candidate, Problem


def propose(problem: Problem) -> Candidate | None:
    region, found = problem.region, None
    assert isinstance(region, SketchedRegion)
    if "nearby" not in problem.memory:
        problem.memory["nearby"] = Problem(
            problem.objective, region.around_projection(), 0.0, problem.tol / 10
        )
    nearby = problem.memory["nearby"].at(problem.radius)
    with suppress(np.linalg.LinAlgError):
        found = pivoting.propose(nearby, region.centre) if pivoting.suits(nearby) else None
    if (found := found or working_set.propose(nearby, region.centre)) is None:
        return None
    alpha = found.dual.coefficients + found.dual.centre_multiple * nearby.region.centre
    return Candidate(found.x, found.primal, Expansion(alpha))
