"""What a solver is given, and what it hands back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from kerneldro.balls.base import Adversary, Region
from kerneldro.checks import Array
from kerneldro.losses.base import MOST_MISMATCH, Objective
from kerneldro.numerics.accurate import middle
from kerneldro.solution import SolverError
from kerneldro.solvers.existence import is_attained
from kerneldro.solvers.multipliers import Multipliers
from kerneldro.solvers.weighted import Minimum, minimise

#: The tolerance's scale counts the mean loss up to this many times the typical row's.
MOST_SKEW = 100


class Problem:
    """min over x, max over the region, of the expected objective. Its axes suit `radius`."""

    def __init__(
        self, objective: Objective, region: Region, tol: float, radius: float = 0.0
    ) -> None:
        with np.errstate(all="ignore"):
            erm = fit = minimise(plain := Adversary(objective, region.centre), tol=tol)
            # ERM's fit ignores the points of no weight, and may be wild on them.
            may_be_wild = objective.has_guessed_units and not region.centre.all()
            if may_be_wild or not _suits(objective, plain, erm):
                objective, fit = _recentred(objective, region, radius)
                erm = minimise(Adversary(objective, region.centre)) if radius else fit
        if has_no_erm := _runs_off(erm):
            erm = erm._replace(x=objective.frame.polyhedron.inside)
        self.objective, self.region, self.tol, self.erm = objective, region, tol, erm
        #: A point at which the losses are of about their unit.
        self.start = objective.frame.polyhedron.inside if _runs_off(fit) else fit.x
        mean_size = float(region.centre.dot(np.abs(objective.values(erm.x))))
        #: A gap that is always accepted, since it is round-off.
        self.floor = objective.gap_floor(self.start)
        #: The losses' size at the ERM solution, which the solvers work in units of.
        self.scale = max(mean_size, 1e8 * self.floor) or objective.unit
        if has_no_erm:
            self.scale = max(self.scale, objective.unit)
        # Losses that are never negative have a mean size of at most the value itself.
        self._signed_size = (
            min(mean_size, MOST_SKEW * objective.typical_loss(erm.x))
            if objective.infimum < 0 and not has_no_erm
            else 0.0
        )
        self._least_scale = max(self._signed_size, self.floor / tol, 1e-300)
        #: Where the last search ended, certified or not.
        self.last_x: Array | None = None

    @cached_property
    def erm_is_attained(self) -> bool:
        return is_attained(Adversary(self.objective, self.region.centre), self.erm)

    @cached_property
    def _median_at_erm(self) -> float:
        return float(middle(np.abs(self.objective.values(self.erm.x))))

    def scale_at(self, value: float) -> float:
        """What the tolerance is relative to."""
        return max(self._least_scale, abs(value))

    def allowed_gap(self, value: float) -> float:
        return self.tol * self.scale_at(value)

    def allowed_gap_near(self, x: Array, value: float) -> float:
        """With the floor at x, if that is lower: the last bits of `start` may be worth far more."""
        objective = self.objective
        local = objective.gap_floor(x) if len(x) == objective.size else 0.0
        floor = min(self.floor, max(local, 1e-11 * self._median_at_erm))
        return max(self.tol * max(self._signed_size, abs(value)), floor)


def _runs_off(fit: Minimum) -> bool:
    """A fit that stopped nearby without a proof still shows the size of the losses."""
    return fit.lower_bound == -math.inf and not 0 < np.abs(fit.x).max(initial=0) < MOST_MISMATCH


def _suits(objective: Objective, fitted: Adversary, fit: Minimum) -> bool:
    if _runs_off(fit):
        return True
    if objective.is_constrained and np.abs(fit.x).max(initial=0) > MOST_MISMATCH:
        # Constraints can put the origin so far from the fit that it costs digits.
        losses, weights = fitted.objective.values(fit.x), fitted.weights
        if (
            abs(weights @ losses - fit.lower_bound)
            > 2e-11 * (weights @ np.abs(losses)) + objective.least_gap
        ):
            return False
    return objective.suits(fit.x)


def _recentred(objective: Objective, region: Region, radius: float) -> tuple[Objective, Minimum]:
    """Move the coordinates until their unit suits a fit that, unlike ERM's, cannot be wild."""
    fit = minimise(stand_in := region.stand_in(objective, radius))
    for _ in range(4):
        if _suits(objective, stand_in, fit):
            break
        moved = objective.recentred(fit.x)
        # Near a perfect fit the unit shrinks until round-off hides the minimum. Stop short of that.
        try:
            closer = minimise(stand_in := region.stand_in(moved, radius))
        except (SolverError, ValueError):
            break
        if closer.lower_bound == -math.inf < fit.lower_bound and objective.has_guessed_units:
            break
        objective, fit = moved, closer
    return objective, fit


class Candidate(NamedTuple):
    """A solver's claim, which nothing trusts until it is certified."""

    x: Array
    #: In the region's own terms. None stands for the centre, and for a dual of zero.
    primal: Any
    dual: Any
    #: Worth trying at every larger radius too.
    final: bool = False
    #: They spare the certificate a search of its own.
    multipliers: Multipliers | None = None


class Solver(ABC):
    """One algorithm on one problem. It is asked for radii in rising order.

    A subclass states its needs by narrowing the types of `objective` and `region`.
    """

    name: str
    objective: Objective
    region: Region
    #: Why it gave up, where it knows.
    failure_reason = ""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.objective, self.region = problem, problem.objective, problem.region

    @classmethod
    def takes(cls, objective: type, region: type) -> bool:
        needs = get_type_hints(cls)
        return issubclass(objective, needs["objective"]) and issubclass(region, needs["region"])

    def suits(self) -> bool:
        """Whether it is worth trying on a problem of this size and shape."""
        return True

    @abstractmethod
    def candidates(self, radius: float) -> Iterator[Candidate]:
        """Yield ever better candidates, until the caller has enough or none is left."""
