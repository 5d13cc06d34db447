"""Turn a certificate into a `Solution`, with one warning if double precision limits it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from kerneldro.balls.base import NO_CHOICE
from kerneldro.certificate import bounds
from kerneldro.certificate.precision import hard_columns
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.piecewise_objective import PiecewiseObjective
from kerneldro.numerics.tolerances import PERFECT_FIT
from kerneldro.solution import PrecisionWarning, Solution, SolverError
from kerneldro.solvers.judging import Certificate
from kerneldro.solvers.problem import Problem

#: Solves the worst case of a fixed θ.
Search = Callable[[Problem], Certificate]


def checked_solution(
    problem: Problem, found: Certificate, radius: float, name: str, allowance: float, search: Search
) -> Solution:
    if not found.is_tight(problem, allowance):
        found = _rounded_with_care(problem, found, radius, allowance, search)
    if isinstance(problem.objective, PiecewiseObjective):
        found = _at_vertex(problem, found, radius, allowance, search)
    fixed, region, lower = found.upper.fixed, problem.region, _least_value(problem, found)
    assert fixed is not None
    found = replace(found, lower=found.lower._replace(value=lower))
    caveat = region.caveat(radius) or _caveat(problem, found)
    if caveat:
        warnings.warn(caveat, PrecisionWarning, stacklevel=6)
    if not found.is_tight(problem, allowance):
        message = f"{_lost_in_rounding(problem, found)} Both bounds still hold."
        warnings.warn(message, PrecisionWarning, stacklevel=6)
    least_value = lower - allowance * problem.allowed_gap(lower)
    support, weights = region.worst_distribution(fixed, found.lower.move, radius, least_value)
    return Solution(
        theta=fixed.theta(NO_CHOICE),
        value=found.upper.value,
        lower_bound=lower,
        radius=radius,
        solver=name,
        lower_bound_proved=_is_proved(problem, found) and not (caveat or region.is_estimated),
        upper_bound_proved=not region.is_estimated,
        support=support,
        weights=weights,
        _majorant=region.majorant(fixed, found.upper.dual),
    )


def _is_proved(problem: Problem, found: Certificate) -> bool:
    is_estimate = isinstance(problem.loss, ConvexLoss) and problem.given is None
    return found.lower.is_proved and not is_estimate


def _caveat(problem: Problem, found: Certificate) -> str | None:
    """Which θ the lower bound leaves out. Raises SolverError if it may be false for the others."""
    objective = problem.objective
    if found.lower.is_proved:
        return None
    if objective.dropped is not None:
        return objective.dropped.warning
    if doubt := objective.caveat_at(found.candidate.x, found.lower.move.weights):
        raise SolverError(doubt)
    return None


def _least_value(problem: Problem, found: Certificate) -> float:
    """The certificate's, less any part of it that would be a claim about round-off."""
    upper, infimum = found.upper.value, problem.objective.infimum
    return min(found.lower.value, infimum if upper - infimum <= problem.floor else upper)


def _at_vertex(
    problem: Problem, found: Certificate, radius: float, allowance: float, search: Search
) -> Certificate:
    """An order of 3.999999999 is one too few once it is cut to a whole number."""
    assert isinstance(problem.objective, PiecewiseObjective)
    assert found.upper.fixed is not None
    vertex = problem.objective.nearest_vertex(theta := found.upper.fixed.theta(NO_CHOICE))
    if (vertex == theta).all():
        return found
    moved = replace(found, upper=bounds.upper_bound(problem.task, radius, vertex, found.upper.dual))
    moved = _with_own_dual(problem, moved, radius, allowance, search)
    return moved if moved.is_tight(problem, allowance) else found


def _with_own_dual(
    problem: Problem, found: Certificate, radius: float, allowance: float, search: Search
) -> Certificate:
    """The dual was fitted to the losses before θ moved. One fitted to these may be lower."""
    fixed = found.upper.fixed
    if radius and fixed is not None and not found.is_tight(problem, allowance):
        with suppress(SolverError):
            refitted = search(Problem(fixed, problem.region, min(0.1 * problem.tol, 1e-9))).upper
            return replace(found, upper=min(found.upper, refitted, key=lambda each: each.value))
    return found


def _rounded_with_care(
    problem: Problem, found: Certificate, radius: float, allowance: float, search: Search
) -> Certificate:
    """The solver met the tolerance, and rounding θ to double precision lost it."""
    objective, region, loss = problem.objective, problem.region, problem.loss
    theta = objective.best_rounded(found.candidate.x)
    if (feasible := objective.frame.feasible) is not None:
        theta = theta.clip(feasible.low, feasible.high)  # Bounds hold to the last bit.
    uppers = [bounds.upper_bound(problem.task, radius, theta, found.upper.dual), found.upper]
    found = replace(found, upper=min(uppers, key=lambda each: each.value))
    found = _with_own_dual(problem, found, radius, allowance, search)
    fixed = found.upper.fixed
    assert fixed is not None
    if found.is_tight(problem, allowance):
        return found
    by_row = 4 * loss.round_off(fixed.theta(NO_CHOICE), region.support[region.centre > 0])
    round_off = float(np.quantile(by_row, 0.75, method="lower"))
    height = found.upper.value - objective.infimum
    if height <= min(4 * round_off, PERFECT_FIT * problem.floor):
        # A perfect fit, to the last bits of the data.
        return replace(found, lower=found.lower._replace(value=objective.infimum))
    if height <= min(by_row.max(), PERFECT_FIT * problem.floor):
        round_off = float(by_row.max())  # Or to those of a huge row.
    allowed = allowance * problem.allowed_gap(found.lower.value) + round_off
    if not (found.gap <= allowed or height <= 4 * round_off):
        advice = tol_advice(found.gap / problem.scale_at(found.lower.value))
        raise SolverError(_lost_in_rounding(problem, found) + advice)
    return found


def _lost_in_rounding(problem: Problem, found: Certificate) -> str:
    return (
        f"rounding theta to double precision widens the gap to {found.gap:.1e} of a value of "
        f"{found.upper.value:.1e}, past tol={problem.tol:g}.{hard_columns(problem.region.support)}"
    )


def tol_advice(relative_gap: float) -> str:
    # A looser tol stops a solver earlier, with a gap that leaves less room for rounding.
    enough = 10 ** np.ceil(np.log10(3 * relative_gap))
    return f" A larger tol would accept it: try tol={enough:g}." if enough < 1 else ""
