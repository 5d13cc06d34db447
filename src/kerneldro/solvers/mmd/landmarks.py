"""Solve MMD-DRO on too many rows for the product Kp.

The centre's mean embedding is projected on a few landmark points, as in the Nyström method. The
other MMD solvers work around that projection, and the certificate checks their answer against the
true ball.
"""

from contextlib import suppress

import numpy as np

from kerneldro.balls.mmd_set import Expansion
from kerneldro.balls.mmd_sketch import SketchedSet
from kerneldro.solvers.mmd import pivoting, working_set
from kerneldro.solvers.problem import Candidate, Problem


def propose(problem: Problem) -> Candidate | None:
    ambiguity_set, found = problem.ambiguity_set, None
    assert isinstance(ambiguity_set, SketchedSet)
    if "nearby" not in problem.memory:
        problem.memory["nearby"] = Problem(
            problem.objective, ambiguity_set.around_projection(), 0.0, problem.tol / 10
        )
    nearby = problem.memory["nearby"].at(problem.radius)
    with suppress(np.linalg.LinAlgError):
        found = pivoting.propose(nearby, ambiguity_set.centre) if pivoting.suits(nearby) else None
    if (found := found or working_set.propose(nearby, ambiguity_set.centre)) is None:
        return None
    alpha = found.dual.coefficients + found.dual.centre_multiple * nearby.ambiguity_set.centre
    return Candidate(found.x, found.primal, Expansion(alpha))
