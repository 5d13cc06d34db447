"""What a solver is given, and what it hands back."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from kerneldro.balls.base import Centre, Region
from kerneldro.certificate.bounds import Task
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import FixedTheta, Loss, Objective
from kerneldro.numerics.accurate import middle
from kerneldro.numerics.tolerances import MOST_SKEW, OWN_LOSS_FLOOR, TOL
from kerneldro.solution import SolverError
from kerneldro.solvers import coordinates
from kerneldro.solvers.adversary import Adversary
from kerneldro.solvers.existence import is_attained
from kerneldro.solvers.weighted import minimise

#: `minimise` aims a thousand times lower.
ROUGH_TOL = 1.0


class Problem:
    """min over x, max over the region, of the expected objective.

    The coordinates are first moved to suit `radius`, unless that is None.
    """

    def __init__(
        self, objective: Objective, region: Region, tol: float, radius: float | None = 0.0
    ) -> None:
        with np.errstate(all="ignore"):
            # In a ball, ERM's fit gives only a start and a scale.
            erm_tol = tol if isinstance(region, Centre) else ROUGH_TOL
            erm = fit = minimise(Adversary(objective, region.centre), tol=erm_tol)
            # ERM's fit ignores the points of no weight, and may be wild on them.
            may_be_wild = objective.has_guessed_units and not region.centre.all()
            if radius is not None and (may_be_wild or not coordinates.suits(objective, erm)):
                objective, fit, erm = coordinates.recentred(objective, region, radius, erm, erm_tol)
            if has_no_erm := coordinates.runs_off(erm):
                erm = erm._replace(x=objective.frame.polyhedron.inside)
            mean_size = float(region.centre.dot(np.abs(objective.values(erm.x))))
        if math.isnan(mean_size):
            raise SolverError("the losses overflow in the solver's coordinates; rescale the data")
        self.objective, self.region, self.tol, self.erm = objective, region, tol, erm
        #: A point at which the losses are of about their unit.
        is_lost = coordinates.runs_off(fit) or radius is None
        self.start = objective.frame.polyhedron.inside if is_lost else fit.x
        #: A gap that is always accepted, since it is round-off.
        self.floor = objective.gap_floor(self.start)
        #: The losses' size at the ERM solution, which the solvers work in units of.
        self.scale = max(mean_size, self.floor / TOL) or objective.unit
        if has_no_erm:
            self.scale = max(self.scale, objective.unit)
        # Losses that are never negative have a mean size of at most the value itself.
        self._signed_size = (
            min(mean_size, MOST_SKEW * objective.typical_loss(erm.x))
            if objective.infimum < 0 and not has_no_erm
            else 0.0
        )
        self._least_scale = max(self._signed_size, self.floor / tol, 1e-300)

    def in_region(self, region: Region) -> "Problem":
        """With the same centre, and so the same start and scale."""
        twin = copy.copy(self)
        twin.region = region
        vars(twin).pop("task", None)
        return twin

    @property
    def loss(self) -> Loss:
        return self.objective.loss

    @cached_property
    def task(self) -> Task:
        return Task.of(self.loss, self.region)

    @property
    def given(self) -> FixedTheta | None:
        """The losses of the given θ, if only the worst case is asked for."""
        return self.objective if isinstance(self.objective, FixedTheta) else None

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
        floor = min(self.floor, max(local, OWN_LOSS_FLOOR * self._median_at_erm))
        return max(self.tol * max(self._signed_size, abs(value)), floor)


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
