"""Turn certificates into solutions, with one warning if double precision limits an answer."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kerneldro.balls.base import NO_CHOICE
from kerneldro.certificate import bounds
from kerneldro.certificate.precision import hard_columns
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.piecewise import Biaffine
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.numerics.stacks import stack
from kerneldro.numerics.tolerances import PERFECT_FIT, SAME_VALUE
from kerneldro.solution import PrecisionWarning, Solution, SolverError
from kerneldro.solvers.certifying import DualityCertificate, certify, same_loss
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.vertices import Vertices, flat_shares

#: Solves the worst case of a fixed θ.
Search = Callable[[Problem], DualityCertificate]


def polished(
    found: Sequence[DualityCertificate], allowances: Sequence[float], search: Search
) -> list[DualityCertificate]:
    """Round each θ with care where that is needed, and put it on any vertex that it is beside."""
    pairs = zip(found, allowances, strict=True)
    found = [
        each if each.is_tight(most) else _rounded_with_care(each, most, search)
        for each, most in pairs
    ]
    with np.errstate(all="ignore"):
        for places in same_loss([each.problem for each in found]):
            first = found[places[0]].problem
            if isinstance(first.loss, Biaffine) and first.given is None:
                exact = _at_vertices(
                    [found[place] for place in places], allowances[places[0]], search
                )
                for place, each in zip(places, exact, strict=True):
                    found[place] = each
    pairs = zip(found, allowances, strict=True)
    return [each if most > 1 else _at_exact_saddle(each) for each, most in pairs]


def solution(found: DualityCertificate, allowance: float, with_distribution: bool) -> Solution:
    problem, fixed, lower = found.problem, found.upper.fixed, _least_value(found)
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    assert fixed is not None
    if lower != found.lower.value:
        found = replace(found, lower=found.lower._replace(value=lower))
    if caveat := ambiguity_set.caveat(radius) or _caveat(found):
        _warn(caveat)
    if not found.is_tight(allowance):
        _warn(f"{_lost_in_rounding(found)} Both bounds still hold.")

    def is_worst(value: float) -> bool:
        return lower - value <= allowance * problem.tol * abs(lower) or (
            lower - value <= allowance * found.allowed_gap
        )

    support = weights = majorant = None
    if with_distribution:
        distribution = found.lower.distribution
        support, weights = ambiguity_set.worst_distribution(fixed, distribution, radius, is_worst)
        majorant = ambiguity_set.majorant(fixed, found.upper.dual)
    is_estimate = isinstance(problem.loss, ConvexLoss) and problem.given is None
    return Solution(
        theta=fixed.theta(NO_CHOICE),
        value=found.upper.value,
        lower_bound=lower,
        radius=radius,
        solver=found.solver,
        lower_bound_proved=found.lower.is_proved
        and not (is_estimate or caveat or ambiguity_set.is_estimated),
        upper_bound_proved=not ambiguity_set.is_estimated,
        support=support,
        weights=weights,
        _majorant=majorant,
    )


def _warn(message: str) -> None:
    """Warn at the first line outside this package."""
    package = str(Path(__file__).parents[1])
    inside = [frame.filename.startswith(package) for frame in inspect.stack(0)]
    warnings.warn(message, PrecisionWarning, stacklevel=1 + [*inside, False].index(False))


def _caveat(found: DualityCertificate) -> str | None:
    """Return which θ the lower bound leaves out.

    Raises SolverError if it may be false for the others.
    """
    objective = found.problem.objective
    if found.lower.is_proved:
        return None
    if objective.dropped is not None:
        return objective.dropped.warning
    if doubt := objective.caveat_at(found.candidate.x, found.lower.distribution.weights):
        raise SolverError(doubt)
    return None


def _least_value(found: DualityCertificate) -> float:
    """Return the certificate's lower bound, less any part that would be a claim about round-off."""
    upper, objective = found.upper.value, found.problem.objective
    height = upper - objective.infimum
    problem, x = found.problem, found.candidate.x
    is_round_off = height <= 1e-6 * objective.unit and height <= problem.floor(x)
    return min(found.lower.value, objective.infimum if is_round_off else upper)


def _with_thetas(found: Sequence[DualityCertificate], thetas: Array) -> list[DualityCertificate]:
    claims = [each.problem.claim(each.upper.dual) for each in found]
    uppers = bounds.upper_bounds(found[0].problem.loss, thetas, claims)
    return [
        DualityCertificate(each.problem, each.candidate, each.solver, upper, each.lower)
        for each, upper in zip(found, uppers, strict=True)
    ]


def _at_vertices(
    found: list[DualityCertificate], allowance: float, search: Search
) -> list[DualityCertificate]:
    """Put each θ on the nearest vertex, and at the lowest of any tie, if that is as good."""
    objectives, loss = [each.problem.objective for each in found], found[0].problem.loss
    assert isinstance(loss, Biaffine)
    vertices = Vertices(
        loss,
        stack([each.problem.ambiguity_set.support for each in found]),
        np.array([each.preconditioner.entry_units for each in objectives]),
        np.array([each.unit for each in objectives]),
        np.array([_polyhedral(each.lower.distribution.penalty) for each in found]),
    )

    def adopt(places: Index, thetas: Array) -> None:
        for place, moved in zip(
            places, _with_thetas([found[each] for each in places], thetas), strict=True
        ):
            if (moved := _with_own_dual(moved, allowance, search)).is_tight(allowance):
                found[place] = moved

    def thetas_of(places: Index) -> Array:
        return np.array([found[place].upper.fixed.theta(NO_CHOICE) for place in places])

    thetas, is_loose = vertices.nearest(thetas_of(every := np.arange(len(found))))
    adopt(every, thetas)
    if not len(places := np.flatnonzero(is_loose.any(axis=1))):
        return found
    vertices, thetas = vertices.part(places), thetas_of(places)
    falls = is_loose[places] * vertices.room_below(
        thetas, np.array([_weighted(found[each]) for each in places])
    )

    def rise(chosen: Index, shares: Array) -> Array:
        before = [found[place] for place in places[chosen]]
        after = _with_thetas(before, thetas[chosen] - shares[:, None] * falls[chosen])
        old, new = (np.array([each.upper.value for each in side]) for side in (before, after))
        return np.where(
            new - old <= SAME_VALUE * np.maximum(np.abs(old), vertices.loss_units[chosen]),
            0.0,
            new - old,
        )

    falls *= flat_shares(rise, len(places))[:, None]
    if len(tied := np.flatnonzero(falls.any(axis=1))):
        adopt(places[tied], vertices.part(tied).nearest(thetas[tied] - falls[tied])[0])
    return found


def _polyhedral(penalty: Slopes | None) -> Array:
    if penalty is None or penalty.offset.shape[2] > 1:
        return np.zeros(0)
    return penalty.with_offset()[:, :, 0]


def _weighted(found: DualityCertificate) -> Array:
    """Return the points that the worst case uses, beyond the little that a solver leaves on all."""
    distribution, ambiguity_set = found.lower.distribution, found.problem.ambiguity_set
    return (
        ambiguity_set.centre > 0
        if distribution.rows is not None
        else distribution.weights > 1e-5 * ambiguity_set.reach()
    )


def _at_exact_saddle(found: DualityCertificate) -> DualityCertificate:
    """Find Figure 2's exact zero, which exists wherever the ball holds weights with a mean of 0."""
    problem, distribution = found.problem, found.lower.distribution
    objective = problem.objective
    if not (
        isinstance(objective, QuadraticObjective) and problem.radius and found.candidate.x.any()
    ):
        return found
    if abs(found.lower.value) > problem.tol * problem.scale(0.0) or distribution.shifts is not None:
        return found
    saddle = objective.exact_saddle(distribution.weights)
    if saddle is None or not problem.ambiguity_set.contains(saddle[1], problem.radius):
        return found
    (exact,) = certify([problem], [Candidate(*saddle)], found.solver)
    return exact if exact.is_tight() else found


def _with_own_dual(
    found: DualityCertificate, allowance: float, search: Search
) -> DualityCertificate:
    """Fit the dual again to the losses after θ has moved, which may lower the upper bound."""
    problem, fixed = found.problem, found.upper.fixed
    if problem.radius and fixed is not None and not found.is_tight(allowance):
        with suppress(SolverError):
            worst = search(
                Problem(fixed, problem.ambiguity_set, problem.radius, min(0.1 * problem.tol, 1e-9))
            )
            return replace(found, upper=min(found.upper, worst.upper, key=lambda each: each.value))
    return found


def _rounded_with_care(
    found: DualityCertificate, allowance: float, search: Search
) -> DualityCertificate:
    """Round θ again with care, where the solver met the tolerance and double precision lost it."""
    problem = found.problem
    objective, ambiguity_set = problem.objective, problem.ambiguity_set
    floor = problem.floor(found.candidate.x)
    theta = objective.best_rounded(found.candidate.x)
    if (feasible := objective.preconditioner.feasible) is not None:
        theta = theta.clip(feasible.low, feasible.high)  # Bounds hold to the last bit.
    found = min(*_with_thetas([found], theta[None]), found, key=lambda each: each.upper.value)
    found = _with_own_dual(found, allowance, search)
    fixed = found.upper.fixed
    assert fixed is not None
    if found.is_tight(allowance):
        return found
    by_row = 4 * problem.loss.round_off(
        fixed.theta(NO_CHOICE), ambiguity_set.support[ambiguity_set.centre > 0]
    )
    round_off = float(np.quantile(by_row, 0.75, method="lower"))
    height = found.upper.value - objective.infimum
    if height <= min(4 * round_off, PERFECT_FIT * floor):
        # A perfect fit, to the last bits of the data.
        return replace(found, lower=found.lower._replace(value=objective.infimum))
    if height <= min(by_row.max(), PERFECT_FIT * floor):
        round_off = float(by_row.max())  # Or to those of a huge row.
    if not (found.gap <= allowance * found.allowed_gap + round_off or height <= 4 * round_off):
        advice = tol_advice(found.gap / max(found.scale, floor / problem.tol))
        raise SolverError(_lost_in_rounding(found) + advice)
    return found


def _lost_in_rounding(found: DualityCertificate) -> str:
    return (
        f"rounding theta to double precision widens the gap to {found.gap:.1e} of a value of "
        f"{found.upper.value:.1e}, past tol={found.problem.tol:g}."
        f"{hard_columns(found.problem.ambiguity_set.support)}"
    )


def tol_advice(relative_gap: float) -> str:
    # A looser tol stops a solver earlier, with a gap that leaves less room for rounding.
    enough = 10 ** np.ceil(np.log10(3 * relative_gap))
    return f" A larger tol would accept it: try tol={enough:g}." if enough < 1 else ""
