"""Choose new coordinates θ = origin + basis·x for a problem that was not certified.

The new axes suit the rows that carry weight at the last candidate. A poor choice can cost time or
an error, but never a wrong answer, since the certificate does not use them.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import MOST_MISMATCH, Differentiable, Objective
from kerneldro.numerics.accurate import matrix_root
from kerneldro.numerics.tolerances import FARTHEST_LIMIT
from kerneldro.solution import SolverError
from kerneldro.solvers.certifying import DualityCertificate
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.weighted import Minimum, minimise

MOST_REFITS = 3
MOST_RECENTRINGS = 4
#: One refit makes no axis longer than this.
MOST_STRETCH = 1e6
#: A fit that only shows the size of the losses is solved to this tolerance.
ROUGH_TOL = 1e-2


def in_new_coordinates(
    first: DualityCertificate, solve: Callable[[Problem], DualityCertificate | None]
) -> Iterator[DualityCertificate]:
    """Solve in axes that suit the last answer; and then likewise, from whitened columns."""
    problem = first.problem
    if not problem.objective.size:
        return
    yield from _refits(first, solve)
    whitened = problem.ambiguity_set.bind(problem.loss, problem.radius, whitened=True)
    if np.array_equal(whitened.preconditioner.basis, problem.objective.preconditioner.basis):
        return
    if (found := solve(problem.in_coordinates(whitened))) is not None:
        yield found
        yield from _refits(found, solve)


def _refits(
    found: DualityCertificate | None, solve: Callable[[Problem], DualityCertificate | None]
) -> Iterator[DualityCertificate]:
    for _ in range(MOST_REFITS):
        if found is None or not np.isfinite(found.candidate.x).all():
            return
        objective, x = found.problem.objective, found.candidate.x
        try:
            with np.errstate(all="ignore"):
                moved = (
                    refitted(objective, x, found.lower.distribution)
                    if _suits(objective, x)
                    else objective.recentred(x)
                )
                problem = found.problem.in_coordinates(moved)
                size = max(found.scale, found.problem.floor(x) / problem.tol)
                problem.least_value = min(problem.least_value, size)
                found = solve(problem)
        except (np.linalg.LinAlgError, SolverError):
            return
        if found is not None:
            yield found


def _suits(objective: Objective, x: Array) -> bool:
    is_near_horizon = objective.is_constrained and np.abs(x).max(initial=0) > FARTHEST_LIMIT / 100
    return not is_near_horizon and objective.suits(x)


def refitted(objective: Objective, x: Array, distribution: Distribution) -> Objective:
    """Move the coordinates to x, with axes that suit the rows that pull on θ there.

    The first axes suit all the rows. Huge rows that cost nothing, or that have no weight, can then
    hide the variation of those that matter.
    """
    moved = objective.recentred(x)
    if not isinstance(moved, Differentiable):
        return moved
    if moved is objective:
        moved = moved.preconditioned(moved.preconditioner.moved(x, np.eye(len(x))))
    x, form = np.zeros(moved.size), moved.form
    pieces, jacobian = form.values(x), form.layout.dense(form.jacobian(x))
    weights = (
        distribution.weights
        if distribution.rows is None
        else np.bincount(distribution.rows, distribution.weights, pieces.shape[2])
    )
    leaders = np.take_along_axis(jacobian, pieces.argmax(axis=0)[None, ..., None], 0)[0]
    # A row at a kink may hold θ from one side only, so a piece counts by its lead.
    leads = pieces.max(axis=0) - (np.sort(pieces, axis=0)[-2] if len(pieces) > 1 else -np.inf)
    pulls = (np.sqrt(weights) * np.minimum(leads / moved.unit, 1))[..., None] * leaders
    rows = [
        np.eye(moved.size) / MOST_STRETCH,
        pulls.reshape(-1, moved.size) / moved.unit,
        np.vstack([matrix_root(form.hessian(x, weights)), moved.ridge.matrix]) / moved.unit**0.5,
    ]
    if distribution.penalty is not None:
        slopes = distribution.penalty.preconditioned(moved.preconditioner).rows.array()
        rows.append(slopes * (distribution.radius / moved.unit ** (1 / distribution.order)))
    return moved.preconditioned(moved.preconditioner.whitened(np.vstack(rows)))


def fitted(problem: Problem) -> Problem:
    """Return the problem in units that suit a rough fit, since CVXPY's tolerances are absolute.

    Its `memory` says how large the losses are there, whether that fit settled, and any perfect fit.
    """
    if "fitted" not in problem.memory:
        with np.errstate(all="ignore"):
            problem.memory["fitted"] = _fitted(problem)
    return problem.memory["fitted"].at(problem.radius)


def _fitted(problem: Problem) -> Problem:
    ambiguity_set = problem.ambiguity_set
    # ERM's fit ignores the points of no weight, and may be wild on them.
    distribution = ambiguity_set.distribution(problem.loss, None, problem.radius)
    distribution = distribution.replaced(weights=(ambiguity_set.centre + ambiguity_set.reach()) / 2)
    fit = minimise(problem := problem.in_coordinates(problem.objective), distribution, ROUGH_TOL)
    for _ in range(MOST_RECENTRINGS):
        if _runs_off(fit) or _suits(problem.objective, fit.x):
            break
        # Near a perfect fit the unit shrinks until round-off hides the minimum. Stop short of that.
        try:
            closer = minimise(
                moved := problem.in_coordinates(problem.objective.recentred(fit.x)),
                distribution,
                ROUGH_TOL,
            )
        except (SolverError, ValueError):
            break
        if fit.has_settled and not closer.has_settled and problem.objective.has_guessed_units:
            break
        problem, fit = moved, closer
    unit = problem.objective.unit
    size = (
        unit
        if _runs_off(fit)
        else float(ambiguity_set.centre @ np.abs(problem.objective.values(fit.x)))
    )
    if math.isnan(size):
        raise SolverError("the losses overflow in the solver's coordinates; rescale the data")
    problem.memory |= {"size": max(size, 1e-4 * unit), "is_bounded": fit.has_settled}
    if size <= problem.objective.infimum + problem.floor(fit.x):
        problem.memory["perfect fit"] = fit.x
    return problem


def _runs_off(fit: Minimum) -> bool:
    """Return whether a rough fit ran off.

    One that stopped nearby still shows the size of the losses.
    """
    return not fit.has_settled and not 0 < np.abs(fit.x).max(initial=0) < MOST_MISMATCH
