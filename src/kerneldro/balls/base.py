"""What solvers and the certificate need from a ball."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.checks import Array, as_points, non_negative
from kerneldro.losses.base import Minimum, Objective


class ConicDual(NamedTuple):
    """A ball's worst case as a CVXPY minimum. Once solved, `read()` gives (primal, dual)."""

    value: Any
    constraints: list[Any]
    read: Callable[[], tuple[Any, Any]]


class Ball(ABC):
    """The distributions within `radius` of the data. `solve_path` needs no radius."""

    def __init__(
        self, radius: float | None = None, *, extra_support: ArrayLike | None = None
    ) -> None:
        self.radius = None if radius is None else non_negative("radius", radius)
        self.extra_support = None
        if extra_support is not None and np.size(extra_support):
            self.extra_support = as_points("extra_support", extra_support)

    @abstractmethod
    def bind(self, support: Array, centre: Array, data_rows: int) -> "Region":
        """Place the ball around the weights `centre` on `support`, whose first rows are data."""


class Region(ABC):
    """A ball around one centre, at any radius.

    `primal` describes a distribution and `dual` a bound, each in the ball's own terms. Both
    bounds must hold for any values of these, however poor.
    """

    def __init__(self, support: Array, centre: Array) -> None:
        self.support, self.centre = support, centre

    @abstractmethod
    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        """A value that no distribution in the ball exceeds at x."""

    def feasible(self, primal: Any, radius: float) -> Array:
        """Weights on the support that lie in the ball, and are near `primal`."""
        return self.centre

    @abstractmethod
    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        """The worst case of `losses`, which are the objective's divided by `scale`."""

    def minimise(self, objective: Objective, weights: Array, x: Array, radius: float) -> Minimum:
        """The lower bound that feasible weights give."""
        return objective.minimise(weights, x)

    def contains(self, weights: Array, radius: float) -> bool:
        """True only if the weights alone show that they lie in the ball."""
        return False

    def conic_obstacle(self) -> str | None:
        """Why the CVXPY program is too large to build, if it is."""
        return None

    def regularised(self, radius: float) -> "tuple[Region, str] | None":
        """A nearby region to try if round-off defeats every solver, and a warning to go with it."""
        return None

    def reach(self) -> Array:
        """Weights that are positive on just the points where the ball can put mass."""
        return np.full(len(self.centre), 1 / len(self.centre))

    def check(self, objective: Objective, erm: Minimum, radius: float) -> None:
        """Raise ValueError if the problem has no solution."""
        if not erm.attained and not objective.minimise(self.reach()).attained:
            raise ValueError(objective.loss.why_unattained())

    def worst_distribution(
        self, objective: Objective, x: Array, weights: Array, radius: float, least_value: float
    ) -> tuple[Array, Array] | tuple[None, None]:
        """Support and weights of a distribution whose loss at x is at least `least_value`."""
        return self.support, weights.copy()

    def majorant(
        self, objective: Objective, x: Array, dual: Any
    ) -> Callable[[Array], Array] | None:
        return None


class Centre(Region):
    """Any ball at radius 0, where DRO is empirical risk minimisation.

    Points of no weight are left out. Otherwise they would decide among ERM's equal minimisers.
    """

    is_one_distribution = True

    def __init__(self, support: Array, centre: Array) -> None:
        super().__init__(support[centre > 0], centre[centre > 0])
        self._as_given = support, centre

    def worst_distribution(
        self, objective: Objective, x: Array, weights: Array, radius: float, least_value: float
    ) -> tuple[Array, Array]:
        return self._as_given[0], self._as_given[1].copy()

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        return float(self.centre @ objective.values(x))

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        return ConicDual(self.centre @ losses, [], lambda: (None, None))


def onto_simplex(weights: Array) -> Array:
    """Clip a solver's small negative weights, and restore the sum."""
    clipped = np.maximum(weights, 0)
    return clipped / clipped.sum()
