"""What a solver is given, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import Region
from kerneldro.checks import Array
from kerneldro.losses.base import Objective
from kerneldro.parts import missing


class Problem:
    """min over x, max over the region, of the expected objective."""

    def __init__(self, objective: Objective, region: Region, tol: float) -> None:
        self.objective, self.region, self.tol = objective, region, tol
        self.erm = objective.minimise(region.centre)
        mean_size = float(region.centre @ np.abs(objective.values(self.erm.x)))
        #: The losses' size at the ERM solution, which tolerances are relative to.
        self.scale = max(mean_size, objective.floor) or 1.0

    def scale_at(self, value: float) -> float:
        # ERM may fit the data perfectly, so a larger robust value sets the scale instead.
        return max(self.scale, abs(value))

    def allowed_gap(self, value: float) -> float:
        return self.tol * self.scale_at(value)


class Candidate(NamedTuple):
    """A solver's claim, which nothing trusts until it is certified."""

    x: Array
    #: In the region's own terms. None stands for the centre, and for a dual of zero.
    primal: Any
    dual: Any
    #: Worth trying at every larger radius too.
    final: bool = False


class Solver(ABC):
    """One algorithm on one problem. It is asked for radii in rising order."""

    name: str
    #: The methods that it needs of the bound loss, and of the bound ball.
    loss_needs: tuple[str, ...] = ()
    ball_needs: tuple[str, ...] = ()
    #: Why it gave up, where it knows.
    failure_reason = ""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # A subclass narrows these two to the parts that it needs.
        self.objective: Any = problem.objective
        self.region: Any = problem.region

    @classmethod
    def applies(cls, problem: Problem) -> bool:
        lacking = missing(problem.objective, cls.loss_needs) or missing(
            problem.region, cls.ball_needs
        )
        return not lacking and cls.suits(problem)

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Whether it is worth trying at this size, given that no part is missing."""
        return True

    @abstractmethod
    def candidates(self, radius: float) -> Iterator[Candidate]:
        """Yield ever better candidates, until the caller has enough or none is left."""
