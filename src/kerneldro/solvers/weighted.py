"""Minimise the expected loss E_Q l(θ, z) under one given distribution Q.

With Q at the data this is ERM. With Q near the worst case, it gives the certificate better
multipliers for its lower bound. The interior-point method solves it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import Differentiable, Objective
from kerneldro.numerics.cvxpy_bridge import attempts, conic_losses, run
from kerneldro.numerics.tolerances import CLARABEL_INACCURATE, SETTLED_GAIN
from kerneldro.solution import SolverError
from kerneldro.solvers.interior_point.programs import under_distribution
from kerneldro.solvers.interior_point.statements import AIM, iterates
from kerneldro.solvers.problem import Problem


class Minimum(NamedTuple):
    x: Array
    multipliers: Multipliers | None = None
    #: False if the search ran off, as it does where there is no minimum.
    has_settled: bool = True
    #: CVXPY's own value, less what its errors show. It proves nothing.
    estimate: float = -math.inf


def minimise_all(
    problems: Sequence[Problem], distributions: Sequence[Distribution], tol: float
) -> list[Minimum]:
    """Minimise each problem's expected loss under its distribution. The losses must have pieces."""
    statements, minima = list(map(under_distribution, problems, distributions)), []
    for each in statements:
        each.program.aim = AIM * tol
    for each, found in zip(statements, iterates(statements), strict=True):
        is_bounded_below = each.problem.objective.infimum > -math.inf
        has_settled = is_bounded_below or found.error <= max(SETTLED_GAIN, tol)
        minima.append(Minimum(found.x, each.read(found).multipliers, has_settled))
    return minima


def minimise(
    problem: Problem, distribution: Distribution, tol: float, start: Array | None = None
) -> Minimum:
    objective = problem.objective
    if isinstance(objective, Differentiable):
        return minimise_all([problem], [distribution], tol)[0]
    if not objective.size:
        return Minimum(
            np.zeros(0), estimate=float(distribution.weights @ objective.values(np.zeros(0)))
        )
    return _by_cvxpy(objective, distribution.weights, start)


def _by_cvxpy(objective: Objective, weights: Array, start: Array | None) -> Minimum:
    import cvxpy as cp

    x = cp.Variable(objective.size)
    losses, constraints = conic_losses(objective, x)
    # The preconditioner's polyhedron, which is one of the constraints, is known to have a point.
    may_be_infeasible = len(constraints) > bool(len(objective.preconditioner.polyhedron.limits))
    at_start = np.full(len(weights), math.nan) if start is None else objective.values(start)
    # The solver's tolerances are absolute, so the value should be near 1.
    size = float(weights @ np.abs(at_start)) / objective.unit
    size = min(max(size, 1e-8), 1.0) if math.isfinite(size) else 1.0
    program = cp.Problem(cp.Minimize(weights / size @ losses), constraints)
    scale, best = objective.unit * size, None
    least_gap = min(objective.gap_floor(np.zeros(objective.size)), 1e-12 * objective.unit)
    default, *tighter = attempts("clarabel")
    for options in [*tighter, default]:
        status = run(program, "clarabel", options)
        if status == cp.INFEASIBLE and may_be_infeasible:
            raise ValueError("the problem is infeasible: no theta meets the constraints")
        if status == cp.UNBOUNDED and objective.infimum == -math.inf and best is None:
            return Minimum(np.zeros(objective.size), has_settled=False)
        if status not in cp.settings.SOLUTION_PRESENT:
            continue
        found = np.zeros(objective.size) if x.value is None else np.array(x.value)
        value, accuracy = scale * float(program.value), scale * max(1.0, abs(program.value))
        if value > weights @ at_start + 1e-7 * accuracy + least_gap:
            continue  # A minimum cannot be above the value at the start.
        mismatch = abs(float(weights @ objective.values(found)) - value)
        doubt = mismatch if math.isfinite(mismatch) else 0.0
        doubt += 0.0 if status == cp.OPTIMAL else CLARABEL_INACCURATE * accuracy
        best = Minimum(found, estimate=value - doubt)
        if status == cp.OPTIMAL:
            break
    if best is not None:
        return best
    if start is None:
        raise SolverError(f"Clarabel could not minimise the loss for fixed weights: {status}")
    return Minimum(start, has_settled=objective.infimum > -math.inf)
