"""The duality gap, computed apart from every solver."""

import math
from typing import NamedTuple

from kerneldro.balls.base import NO_CHOICE, Adversary
from kerneldro.checks import Array
from kerneldro.losses.base import ClosedForm
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.weighted import minimise, proved_bound


class Certificate(NamedTuple):
    """`upper` holds for `candidate`, and `lower` follows from the `adversary`'s move."""

    candidate: Candidate
    upper: float
    adversary: Adversary
    lower: float
    #: The best x against the adversary. Empty unless `certify` searched for it.
    reply: Array = NO_CHOICE

    @property
    def gap(self) -> float:
        """Never NaN. Bounds that cross are as wrong as bounds that are far apart."""
        gap = abs(self.upper - self.lower)
        return math.inf if math.isnan(gap) else gap

    def is_tight(self, problem: Problem, allowance: float = 1) -> bool:
        allowed = problem.allowed_gap(self.lower)
        if self.gap <= allowance * allowed and problem.objective.has_guessed_units:
            allowed = problem.allowed_gap_near(self.candidate.x, self.lower)
        return self.gap <= allowance * allowed < math.inf

    def joined(self, other: "Certificate") -> "Certificate":
        """Keep the better of each bound: they hold independently."""
        above = other if other.upper < self.upper or math.isnan(self.upper) else self
        below = other if other.lower > self.lower or math.isnan(self.lower) else self
        return Certificate(above.candidate, above.upper, below.adversary, below.lower)


def certify(problem: Problem, candidate: Candidate, radius: float) -> Certificate:
    """Bound the optimal value from both sides, by weak duality alone.

    Any feasible x and any dual give an upper bound. Any primal is first moved into the ball, and
    the least expected loss under it is a lower bound.
    """
    objective, region = problem.objective, problem.region
    if objective.is_constrained:
        candidate = candidate._replace(x=objective.frame.polyhedron.pulled_inside(candidate.x, 0.0))
    upper = region.upper_bound(objective, candidate.x, candidate.dual, radius)
    if not objective.admits(candidate.x):
        upper = math.inf
    adversary = region.adversary(objective, candidate.primal, radius)
    if not radius and adversary.weights is region.centre:
        return Certificate(candidate, upper, adversary, problem.erm.lower_bound)
    certificate = Certificate(candidate, upper, adversary, -math.inf)
    if (
        candidate.multipliers is not None
        and objective.size
        and (adversary.penalty or not isinstance(adversary.objective, ClosedForm))
    ):
        certificate = certificate._replace(
            lower=proved_bound(adversary, candidate.x, candidate.multipliers)
        )
        # No search can raise the lower bound above the value at x.
        if certificate.is_tight(problem) or not _could_be_tight(problem, certificate):
            return certificate
    least = minimise(adversary, candidate.x)
    return certificate._replace(lower=max(least.lower_bound, certificate.lower), reply=least.x)


def _could_be_tight(problem: Problem, certificate: Certificate) -> bool:
    objective, weights, penalty = certificate.adversary[:3]
    x = certificate.candidate.x
    at_x = weights @ objective.values(x) + (0.0 if penalty is None else penalty.at(x))
    return bool(
        certificate.lower == objective.infimum
        or certificate.upper - at_x <= problem.allowed_gap(at_x)
    )
