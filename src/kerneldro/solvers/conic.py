"""Solve the problem's dual form through CVXPY.

Each ball writes max over Q of E_Q l as a minimum over its dual variables, which makes one convex
program with θ. This is how the papers solve DRO. It serves a `ConvexLoss` and a named solver, and
is the one fallback for everything else.
"""

from collections.abc import Iterator

import numpy as np

from kerneldro.balls.base import ConicSet
from kerneldro.numerics.cvxpy_bridge import attempts, conic_losses, quiet_sums, run
from kerneldro.solvers.problem import Candidate, Problem


def candidates(problem: Problem, backend: str) -> Iterator[Candidate]:
    """Yield a candidate for each of the solver's settings, which ask for ever more digits."""
    import cvxpy as cp

    objective, ambiguity_set = problem.objective, problem.ambiguity_set
    assert isinstance(ambiguity_set, ConicSet)
    if (fit := problem.memory.get("perfect fit")) is not None:
        yield Candidate(fit)
    x, scale = cp.Variable(max(objective.size, 1)), problem.memory.get("size", objective.unit)
    with quiet_sums():
        losses, constraints = conic_losses(objective, x)
        dual = ambiguity_set.conic(
            objective, x, losses * (objective.unit / scale), problem.radius, scale
        )
    program = cp.Problem(cp.Minimize(dual.value), constraints + dual.constraints)
    for options in attempts(backend):
        if run(program, backend, options) in cp.settings.SOLUTION_PRESENT:
            found = np.zeros(objective.size) if x.value is None else x.value[: objective.size]
            with np.errstate(all="ignore"):
                candidate = Candidate(found, *dual.read())
            yield candidate
