"""The duality gap, computed apart from every solver."""

import math
from dataclasses import dataclass

from kerneldro.checks import Array
from kerneldro.solvers.problem import Candidate, Problem


@dataclass(frozen=True)
class Certificate:
    """`upper` holds for `candidate`, and `lower` follows from the feasible `weights`."""

    candidate: Candidate
    upper: float
    weights: Array
    lower: float

    @property
    def gap(self) -> float:
        """Never NaN. Bounds that cross are as wrong as bounds that are far apart."""
        gap = abs(self.upper - self.lower)
        return math.inf if math.isnan(gap) else gap

    def joined(self, other: "Certificate") -> "Certificate":
        """Keep the better of each bound: they hold independently."""
        above = other if other.upper < self.upper or math.isnan(self.upper) else self
        below = other if other.lower > self.lower or math.isnan(self.lower) else self
        return Certificate(above.candidate, above.upper, below.weights, below.lower)


def certify(problem: Problem, candidate: Candidate, radius: float) -> Certificate:
    """Bound the optimal value from both sides, by weak duality alone.

    Any x and dual give an upper bound. Any primal is first moved into the ball, and the least
    expected loss under it is a lower bound.
    """
    objective, region = problem.objective, problem.region
    upper = region.upper_bound(objective, candidate.x, candidate.dual, radius)
    primal = candidate.primal
    weights = region.centre if primal is None else region.feasible(primal, radius)
    lower = region.minimise(objective, weights, candidate.x, radius).lower_bound
    return Certificate(candidate, upper, weights, lower)


def widened(problem: Problem, certificate: Certificate, radius: float) -> Certificate:
    """Carry a certificate to a larger ball, in which its weights are still feasible."""
    candidate = certificate.candidate
    upper = problem.region.upper_bound(problem.objective, candidate.x, candidate.dual, radius)
    return Certificate(candidate, upper, certificate.weights, certificate.lower)
