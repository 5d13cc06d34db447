"""Take a solver's candidate out of its coordinates, and ask the certificate for both bounds."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from kerneldro.balls.base import Move
from kerneldro.certificate import bounds
from kerneldro.certificate.bounds import Upper
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.tolerances import (
    CONIC_ALLOWANCE,
    DEPENDENT_ANGLE,
    DOUBTFUL_ANGLE,
    ROUNDED_ANGLE,
)
from kerneldro.solvers.adversary import against
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.weighted import Minimum, minimise


class Lower(NamedTuple):
    """The least expected loss under the move is at least `value`, if that is proved."""

    value: float
    move: Move
    is_proved: bool = True


@dataclass(frozen=True)
class Certificate:
    candidate: Candidate
    upper: Upper
    lower: Lower
    #: What the upper bound would be if θ were not rounded. It only tells a search when to stop.
    unrounded: float
    #: The best x against the move, if the judge had to look for it.
    reply: Array | None = None

    def is_tight(self, problem: Problem, allowance: float = 1) -> bool:
        return self._allows(self.upper.value, problem, allowance)

    def ends_search(self, problem: Problem, allowance: float = 1) -> bool:
        """True if it is tight, or only the rounding of θ keeps it from that."""
        return self.is_tight(problem, allowance) or self._allows(self.unrounded, problem, allowance)

    def _allows(self, upper: float, problem: Problem, allowance: float) -> bool:
        gap, allowed = _distance(upper, self.lower.value), problem.allowed_gap(self.lower.value)
        if gap <= allowance * allowed and problem.objective.has_guessed_units:
            allowed = problem.allowed_gap_near(self.candidate.x, self.lower.value)
        return gap <= allowance * allowed < math.inf

    @property
    def gap(self) -> float:
        return _distance(self.upper.value, self.lower.value)

    def joined(self, other: "Certificate | None") -> "Certificate":
        """Keep the better of each bound: they hold independently."""
        if other is None:
            return self
        above = min(self, other, key=lambda each: each.unrounded)
        return replace(above, lower=max(self.lower, other.lower, key=lambda each: each.value))


def _distance(upper: float, lower: float) -> float:
    """Never NaN. Bounds that cross are as wrong as bounds that are far apart."""
    gap = abs(upper - lower)
    return math.inf if math.isnan(gap) else gap


def judged(
    problem: Problem, candidate: Candidate, radius: float, may_search: bool = True
) -> Certificate:
    """The lower bound comes from the solver's multipliers, or else from a minimum under its move.

    An estimate is the last choice.
    """
    objective, region, loss = problem.objective, problem.region, problem.loss
    move = region.move(loss, candidate.primal, radius)
    if problem.given is not None:
        upper = bounds.upper_bound_of(problem.given, region, radius, candidate.dual)
        lower = Lower(bounds.reached(problem.given, move), move)
        return Certificate(candidate, upper, lower, upper.value)
    if objective.is_constrained:
        candidate = candidate._replace(x=objective.frame.polyhedron.pulled_inside(candidate.x, 0.0))
    theta = objective.theta(candidate.x)
    upper = bounds.upper_bound(problem.task, radius, theta, candidate.dual)
    if not objective.admits(candidate.x):
        upper = Upper(math.inf, None, candidate.dual)
    least, size = objective.infimum, problem.scale_at(upper.value if upper.fixed else problem.scale)
    points, is_closed = [], bounds.has_closed_form(loss, move)
    if is_closed:
        least = bounds.lower_bound(problem.task, move, theta, Multipliers(), size)
    elif (given := candidate.multipliers) is not None:
        given = given if move.shares is None else given._replace(shares=move.shares)
        points.append(_in_theta(problem, Minimum(candidate.x, given), theta))
        least = _proved(problem, move, points[0], size)
    found = Certificate(candidate, upper, Lower(least, move), upper.value)
    if found.is_tight(problem) or not may_search:
        return found
    if upper.fixed is not None:
        unrounded = region.upper_bound(objective, candidate.x, candidate.dual, radius)
        found = replace(found, unrounded=unrounded if math.isfinite(unrounded) else math.inf)
    if is_closed or found.ends_search(problem):
        return found
    if not points or _could_be_tight(problem, found):
        reply = _best_reply(problem, found, radius)
        points.append(_in_theta(problem, reply, objective.theta(reply.x)))
        least = max(least, _proved(problem, move, points[-1], size))
        found = replace(found, lower=Lower(least, move), reply=reply.x)
    if found.ends_search(problem):
        return found
    estimate = max(_estimated(problem, move, point, size) for point in points)
    return replace(found, lower=Lower(estimate, move, False)) if estimate > least else found


class _Point(NamedTuple):
    """A minimum under the move, in the user's terms."""

    theta: Array
    multipliers: Multipliers
    estimate: float


def _best_reply(problem: Problem, found: Certificate, radius: float) -> Minimum:
    if not radius and not isinstance(problem.objective, Differentiable):
        return problem.erm
    # Where a vertex's multipliers were not enough, a barrier's have more room.
    adversary, (x, *_, multipliers) = against(problem.objective, found.lower.move), found.candidate
    return minimise(adversary, x, by_simplex=multipliers is None)


def _could_be_tight(problem: Problem, found: Certificate) -> bool:
    """No search can raise the lower bound above the value at x."""
    at_x = against(problem.objective, found.lower.move).value(found.candidate.x)
    return bool(found.unrounded - at_x <= CONIC_ALLOWANCE * problem.allowed_gap(at_x))


def _proved(problem: Problem, move: Move, point: _Point, size: float) -> float:
    loss, objective = problem.loss, problem.objective
    if isinstance(loss, SmoothLoss) and not (loss.strong_convexity or objective.is_constrained):
        return objective.infimum
    angle = DEPENDENT_ANGLE
    if objective.dropped is not None and not objective.dropped.is_penalised:
        angle = DOUBTFUL_ANGLE if objective.dropped.is_doubtful else ROUNDED_ANGLE
    bound = bounds.lower_bound(problem.task, move, *point[:2], size, angle=angle)
    return max(bound, objective.infimum)


def _estimated(problem: Problem, move: Move, point: _Point, size: float) -> float:
    """For the user's own loss, or for columns that the coordinates could not use."""
    loss, dropped = problem.loss, problem.objective.dropped
    if isinstance(loss, ConvexLoss):
        return point.estimate
    if dropped and dropped.is_penalised and move.shifts is None:
        dropped = None  # Only a box's move has no multipliers of its own to hold such a direction.
    by_curvature = isinstance(loss, SmoothLoss) and not loss.strong_convexity
    if not (dropped or by_curvature):
        return -math.inf
    held = dropped.entries if dropped else []
    return bounds.lower_bound(
        problem.task, move, *point[:2], size, held=held, by_curvature=by_curvature
    )


def _in_theta(problem: Problem, found: Minimum, theta: Array) -> _Point:
    objective, constraints = problem.objective, found.multipliers.constraints
    if constraints is not None and objective.is_constrained:
        constraints = objective.frame.given_multipliers(constraints)
    scores, shares = objective.tangent_points(found.x, found.multipliers.shares)
    multipliers = found.multipliers._replace(shares=shares, constraints=constraints, scores=scores)
    return _Point(theta, multipliers, found.estimate)
