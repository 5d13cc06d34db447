"""The last check: bound the θ that is returned, with the user's own loss on the user's own rows."""

import math
import warnings
from collections.abc import Callable

import numpy as np

from kerneldro.balls.base import NO_CHOICE
from kerneldro.checks import Array
from kerneldro.losses.base import FixedTheta
from kerneldro.numerics.accurate import middle
from kerneldro.solution import PrecisionWarning, Solution, SolverError
from kerneldro.solvers.certificate import Certificate
from kerneldro.solvers.problem import Problem

#: Solves the worst case of a fixed θ.
Search = Callable[[Problem], Certificate]
#: A value within this many floors of the least possible one is a perfect fit.
PERFECT = 1e6


def checked_solution(
    problem: Problem, found: Certificate, radius: float, name: str, allowance: float, search: Search
) -> Solution:
    objective, region = problem.objective, problem.region
    fixed, certificate = _as_returned(problem, found, objective.theta(found.candidate.x), radius)
    if not certificate.is_tight(problem, allowance):
        fixed, certificate = _rounded_with_care(problem, found, radius, allowance, search)
    worst = found.adversary.weights if found.adversary.objective is objective else region.centre
    caveat = (
        objective.caveat or region.caveat(radius) or objective.caveat_at(found.candidate.x, worst)
    )
    if caveat:
        warnings.warn(caveat, PrecisionWarning, stacklevel=6)
    certificate = certificate._replace(lower=(lower := _lower_bound(problem, fixed, certificate)))
    if not certificate.is_tight(problem, allowance):
        message = f"{_lost_in_rounding(problem, certificate)} Both bounds still hold."
        warnings.warn(message, PrecisionWarning, stacklevel=6)
    support, weights = region.worst_distribution(
        fixed, certificate.adversary, radius, lower - allowance * problem.allowed_gap(lower)
    )
    return Solution(
        theta=fixed.theta(NO_CHOICE),
        value=certificate.upper,
        lower_bound=lower,
        radius=radius,
        solver=name,
        lower_bound_proved=objective.lower_bound_proved and not caveat,
        support=support,
        weights=weights,
        _majorant=region.majorant(fixed, certificate.candidate.dual),
    )


def _lower_bound(problem: Problem, fixed: FixedTheta, certificate: Certificate) -> float:
    """The certificate's, less any part of it that would be a claim about round-off."""
    objective, upper = problem.objective, certificate.upper
    lower, round_off = min(certificate.lower, upper), 0.0
    if objective.infimum == -math.inf:
        return lower
    # Constraints or dependent columns may have made θ needlessly large, and its last bits coarse.
    if objective.is_constrained or objective.is_blurred:
        by_row = fixed.loss.round_off(fixed.theta(NO_CHOICE), problem.region.support)
        round_off = 4 * float(middle(by_row))
    if upper - objective.infimum <= max(problem.floor, round_off):
        return min(lower, objective.infimum)
    if not objective.is_blurred:
        return lower
    # Another of the θ that predict alike may gain that much.
    return max(lower - round_off / 2, objective.infimum)


def _as_returned(
    problem: Problem, found: Certificate, theta: Array, radius: float
) -> tuple[FixedTheta, Certificate]:
    objective, region = problem.objective, problem.region
    if objective.is_constrained and not objective.frame.feasible.given.holds(theta):  # type: ignore[union-attr]
        raise SolverError(
            "round-off leaves theta outside its constraints. Put the entries of theta on one scale."
        )
    fixed = region.fix(objective.loss, theta)
    return fixed, found._replace(
        upper=region.upper_bound(fixed, NO_CHOICE, found.candidate.dual, radius)
    )


def _rounded_with_care(
    problem: Problem, found: Certificate, radius: float, allowance: float, search: Search
) -> tuple[FixedTheta, Certificate]:
    """The solver met the tolerance, and rounding θ to double precision lost it."""
    objective, region = problem.objective, problem.region
    theta = objective.best_rounded(found.candidate.x)
    if (feasible := objective.frame.feasible) is not None:
        theta = theta.clip(feasible.low, feasible.high)  # Bounds hold to the last bit.
    fixed, certificate = _as_returned(problem, found, theta, radius)
    if radius and not certificate.is_tight(problem, allowance):
        # The dual was fitted to the losses before rounding. One fitted to these may be lower.
        try:
            refitted = search(Problem(fixed, region, min(0.1 * problem.tol, 1e-9)))
        except SolverError:
            refitted = certificate
        if refitted.upper < certificate.upper:
            certificate = certificate._replace(candidate=refitted.candidate, upper=refitted.upper)
    if certificate.is_tight(problem, allowance):
        return fixed, certificate
    by_row = 4 * objective.loss.round_off(theta, region.support[region.centre > 0])
    round_off = float(np.quantile(by_row, 0.75, method="lower"))
    height = certificate.upper - objective.infimum
    if height <= min(4 * round_off, PERFECT * problem.floor):
        # A perfect fit, to the last bits of the data.
        return fixed, certificate._replace(lower=objective.infimum)
    if height <= min(by_row.max(), PERFECT * problem.floor):
        round_off = float(by_row.max())  # Or to those of a huge row.
    allowed = allowance * problem.allowed_gap(certificate.lower) + round_off
    if not (certificate.gap <= allowed or height <= 4 * round_off):
        advice = tol_advice(certificate.gap / problem.scale_at(certificate.lower))
        raise SolverError(_lost_in_rounding(problem, certificate) + advice)
    return fixed, certificate


def _lost_in_rounding(problem: Problem, certificate: Certificate) -> str:
    return (
        f"rounding theta to double precision widens the gap to {certificate.gap:.1e} of a value "
        f"of {certificate.upper:.1e}, past tol={problem.tol:g}. Columns with a large offset, "
        "nearly collinear columns and huge rows need many digits: centre, difference or remove "
        "them."
    )


def tol_advice(relative_gap: float) -> str:
    # A looser tol stops a solver earlier, with a gap that leaves less room for rounding.
    enough = 10 ** np.ceil(np.log10(3 * relative_gap))
    return f" A larger tol would accept it: try tol={enough:g}." if enough < 1 else ""
