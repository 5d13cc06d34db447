"""Certify a solver's candidate.

A candidate has coordinates x, weights and multipliers in the solver's own units. This module
restates them as the user's θ and a distribution Q in the ball, and asks `certificate/bounds.py` for
both bounds. A candidate is accepted if they meet within the tolerance.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.certificate import bounds
from kerneldro.certificate.bounds import Upper
from kerneldro.certificate.linearisation import Linearisation
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.stacks import in_stacks
from kerneldro.numerics.tolerances import (
    CONIC_ALLOWANCE,
    DEPENDENT_ANGLE,
    DOUBTFUL_ANGLE,
    ROUNDED_ANGLE,
)
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.weighted import minimise


class Lower(NamedTuple):
    """The least expected loss under the distribution is at least `value`, if that is proved."""

    value: float
    distribution: Distribution
    is_proved: bool = True


@dataclass
class DualityCertificate:
    problem: Problem
    candidate: Candidate
    solver: str
    upper: Upper
    lower: Lower
    #: What the upper bound would be if θ were not rounded. It only tells a search when to stop.
    unrounded: float = math.inf

    @property
    def gap(self) -> float:
        """Return how far apart the bounds are. Bounds that cross are as wrong as distant ones."""
        gap = abs(self.upper.value - self.lower.value)
        return math.inf if math.isnan(gap) else gap

    @cached_property
    def scale(self) -> float:
        """Return what the tolerance is relative to."""
        fixed = self.upper.fixed
        return self.problem.scale(self.lower.value, None if fixed is None else fixed.losses)

    @cached_property
    def allowed_gap(self) -> float:
        return max(self.problem.tol * self.scale, self.problem.floor(self.candidate.x))

    def is_tight(self, allowance: float = 1) -> bool:
        return self._allows(self.upper.value, allowance)

    def ends_search(self, allowance: float = 1) -> bool:
        """Return whether the gap is closed, or only the rounding of θ keeps it open."""
        return self.is_tight(allowance) or self._allows(self.unrounded, allowance)

    def _allows(self, upper: float, allowance: float) -> bool:
        if not (gap := abs(upper - self.lower.value)) < math.inf:
            return False
        is_surely = gap <= allowance * self.problem.tol * abs(self.lower.value)  # This is quick.
        return is_surely or gap <= allowance * self.allowed_gap < math.inf

    def joined(self, other: "DualityCertificate | None") -> "DualityCertificate":
        """Keep the better of each bound: they hold independently."""
        if other is None or self.ends_search():
            return self
        above = min(self, other, key=lambda each: min(each.unrounded, each.upper.value))
        lower = max(self.lower, other.lower, key=lambda each: each.value)
        return replace(above, lower=lower, solver=self.solver)


def same_loss(problems: Sequence[Problem]) -> list[list[int]]:
    """Group the places of problems whose losses can be evaluated together."""
    keys = (
        (id(each.loss), not each.given, type(each.ambiguity_set), each.ambiguity_set.support.shape)
        for each in problems
    )
    return list(in_stacks(keys, lambda place: 4 * problems[place].ambiguity_set.support.size))


def certify(
    problems: Sequence[Problem],
    candidates: Sequence[Candidate],
    solver: str,
    may_search: bool = True,
) -> list[DualityCertificate]:
    """Certify candidates from the solver's own multipliers. `may_search` looks for better ones."""
    # A path gives its last candidate again once a larger radius changes nothing.
    new = [k for k, each in enumerate(candidates) if not k or each is not candidates[k - 1]]
    found: list[Any] = [None] * len(problems)
    # Overflow in a failing solver is no news: the certificate rejects what comes of it.
    with np.errstate(all="ignore"):
        for chosen in same_loss([problems[place] for place in new]):
            places = [new[each] for each in chosen]
            some = [problems[place] for place in places], [candidates[place] for place in places]
            for place, each in zip(places, _from_multipliers(*some, solver), strict=True):
                found[place] = _searched(each) if may_search and not each.is_tight() else each
        for place, problem in enumerate(problems):
            found[place] = found[place] or _in_larger_ball(found[place - 1], problem)
    return found


def _in_larger_ball(found: DualityCertificate, problem: Problem) -> DualityCertificate:
    assert problem.ambiguity_set is found.problem.ambiguity_set
    assert problem.radius >= found.problem.radius
    _, fixed, dual = upper = found.upper
    upper = upper if fixed is None else bounds.upper_bound_of(fixed, problem.claim(dual))
    return DualityCertificate(problem, found.candidate, found.solver, upper, found.lower)


def _from_multipliers(
    problems: list[Problem], candidates: list[Candidate], solver: str
) -> list[DualityCertificate]:
    loss, found, proposals = problems[0].loss, list[DualityCertificate](), {}
    candidates = list(map(_inside, problems, candidates))
    thetas = np.array([p.objective.theta(c.x) for p, c in zip(problems, candidates, strict=True)])
    uppers = _upper_bounds(problems, candidates, thetas)
    for problem, candidate, upper, theta in zip(problems, candidates, uppers, thetas, strict=True):
        distribution = problem.ambiguity_set.distribution(loss, candidate.primal, problem.radius)
        given, multipliers = problem.given, candidate.multipliers
        least = problem.objective.infimum if given is None else bounds.reached(given, distribution)
        each = DualityCertificate(problem, candidate, solver, upper, Lower(least, distribution))
        has_multipliers = multipliers is not None and _can_prove(problem)
        if given is None and (has_multipliers or bounds.has_closed_form(loss, distribution)):
            proposals[len(found)] = _proposal(
                each, theta, candidate.x, multipliers, distribution.shares
            )
        found.append(each)
    if proposals:
        angles = [_angle(problems[place]) for place in proposals]
        lowers = bounds.lower_bounds(loss, [*proposals.values()], angles)
        for place, least in zip(proposals, lowers, strict=True):
            found[place].lower = found[place].lower._replace(value=least)
    return found


def _upper_bounds(
    problems: list[Problem], candidates: list[Candidate], thetas: Array
) -> list[Upper]:
    claims = [each.claim(own.dual) for each, own in zip(problems, candidates, strict=True)]
    if problems[0].given is not None:
        return [bounds.upper_bound_of(p.given, c) for p, c in zip(problems, claims, strict=True)]  # type: ignore[arg-type]
    uppers = zip(
        problems, candidates, bounds.upper_bounds(problems[0].loss, thetas, claims), strict=True
    )
    return [
        upper if problem.objective.admits(own.x) else Upper(math.inf, None, own.dual)
        for problem, own, upper in uppers
    ]


def _inside(problem: Problem, candidate: Candidate) -> Candidate:
    if not problem.objective.is_constrained:
        return candidate
    polyhedron = problem.objective.preconditioner.polyhedron
    return candidate._replace(x=polyhedron.pulled_inside(candidate.x, 0.0))


def _proposal(
    found: DualityCertificate,
    theta: Array,
    x: Array,
    multipliers: Multipliers | None,
    shares: Array | None = None,
) -> Linearisation:
    """Restate the multipliers in the user's terms. A box's distribution has `shares` of its own."""
    objective, given = found.problem.objective, multipliers or Multipliers()
    if (constraints := given.constraints) is not None:
        constraints = objective.preconditioner.given_multipliers(constraints)
    scores, shares = objective.tangent_points(x, given.shares if shares is None else shares)
    own = given.replaced(shares=shares, constraints=constraints, scores=scores)
    size = found.problem.scale(found.upper.value) if found.upper.fixed else objective.unit
    return Linearisation(
        theta, own, found.lower.distribution, np.array(max(size, 1e-20 * objective.unit))
    )


def _can_prove(problem: Problem) -> bool:
    loss = problem.loss
    return not isinstance(loss, SmoothLoss) or bool(
        loss.strong_convexity or problem.objective.is_constrained
    )


def _angle(problem: Problem) -> float:
    dropped = problem.objective.dropped
    if dropped is None or dropped.is_penalised:
        return DEPENDENT_ANGLE
    return DOUBTFUL_ANGLE if dropped.is_doubtful else ROUNDED_ANGLE


def _searched(found: DualityCertificate) -> DualityCertificate:
    """Try the multipliers of a minimum under the candidate's distribution, and last an estimate."""
    problem = found.problem
    x, _, dual, multipliers = found.candidate
    least, distribution, _ = found.lower
    objective, fixed = problem.objective, found.upper.fixed
    if fixed is None or problem.given is not None:
        return found
    unrounded = problem.ambiguity_set.upper_bound(objective, x, dual, problem.radius)
    found = replace(found, unrounded=unrounded if math.isfinite(unrounded) else math.inf)
    if found.ends_search() or bounds.has_closed_form(problem.loss, distribution):
        return found
    proposals, estimate = [], -math.inf
    if multipliers is not None:
        proposals.append(_proposal(found, objective.theta(x), x, multipliers, distribution.shares))
    # No search can raise the lower bound above the value at θ.
    at_theta = replace(found, lower=Lower(bounds.reached(fixed, distribution), distribution))
    if not proposals or at_theta.ends_search(CONIC_ALLOWANCE):
        x, multipliers, _, estimate = minimise(problem, distribution, problem.tol, x)
        proposals.append(_proposal(found, objective.theta(x), x, multipliers))
        if _can_prove(problem):
            least = max(
                least, *bounds.lower_bounds(problem.loss, proposals[-1:], [_angle(problem)])
            )
            found = replace(found, lower=Lower(least, distribution))
    if found.ends_search():
        return found
    estimate = max(estimate, *(_estimated(problem, each) for each in proposals))
    return replace(found, lower=Lower(estimate, distribution, False)) if estimate > least else found


def _estimated(problem: Problem, at: Linearisation) -> float:
    """Estimate the lower bound, for a user's smooth loss or for columns that were left out."""
    loss, dropped = problem.loss, problem.objective.dropped
    if dropped and dropped.is_penalised and at.distribution.shifts is None:
        dropped = None  # Only a box has no multipliers of its own to hold such a direction.
    by_curvature = isinstance(loss, SmoothLoss) and not loss.strong_convexity
    if isinstance(loss, ConvexLoss) or not (dropped or by_curvature):
        return -math.inf
    return bounds.lower_bound(
        loss, at, held=dropped.entries if dropped else [], by_curvature=by_curvature
    )
