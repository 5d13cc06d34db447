"""What every ball has. A solver asks for a subclass of `AmbiguitySet`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, Index, as_points, non_negative
from kerneldro.inputs.labels import ByName, Labels
from kerneldro.inputs.printing import PrintsAsCall
from kerneldro.losses.base import Loss, Setting, Slopes
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.rows import row_lengths
from kerneldro.numerics.stacks import Stackable

NO_CHOICE = np.zeros(0)
SupportAndWeights = tuple[Array, Array] | tuple[None, None]
#: Whether an expected loss is as large as the worst case, within the tolerance.
IsWorst = Callable[[float], bool]


class ConicDual(NamedTuple):
    """A ball's worst case as a CVXPY minimum. Once solved, `read()` gives (primal, dual)."""

    value: Any
    constraints: list[Any]
    read: Callable[[], tuple[Any, Any]]


@dataclass
class Distribution(Stackable):
    """One distribution of the ball. At every θ, its expected loss is at most the worst case."""

    points: Array
    weights: Array
    #: `radius` times the largest over m of Σ_g ‖v[m, g]‖₂, for the vectors v = penalty.at(θ), is
    #: added to the expected loss; or in order 2, to the root of the mean squared error.
    penalty: Slopes | None = None
    radius: float = 0.0
    order: int = 1
    #: On a box: the row that each point is, how far it goes, and the share of each piece there.
    rows: Index | None = None
    shifts: Array | None = None
    shares: Array | None = None
    #: Gains, affine in θ, from ever less mass that goes ever farther.
    rays: Slopes | None = None

    def added(self, theta: Array) -> Any:
        if self.penalty is None:
            return 0.0
        return self.radius * row_lengths(self.penalty.at(theta)).sum(axis=-1).max(axis=-1)


class Ball(PrintsAsCall, ByName, ABC):
    """The distributions within `radius` of the data. `solve_path` needs no radius."""

    #: True if a larger radius is known to hold a smaller one's distributions.
    is_nested = True
    #: False if the rows' weights alone define it.
    reads_rows = True

    def __init__(
        self, radius: float | None = None, *, extra_support: ArrayLike | None = None
    ) -> None:
        self.radius = None if radius is None else non_negative("radius", radius)
        self.extra_support = None
        if extra_support is not None and 0 not in np.shape(extra_support):
            self.extra_support = as_points("extra_support", extra_support)
            if hasattr(extra_support, "columns"):
                self.note_labels(extra_support=extra_support)

    def check(self, loss: Loss, name: str, points: Array) -> None:
        """Raise ValueError if these points cannot be part of the support."""

    def at(self, radius: float) -> Self:
        twin = copy.copy(self)
        twin.radius = radius
        return twin

    def suited_to(self, loss: Loss) -> Self:
        """Return the ball, adapted to this loss, or raise ValueError if it cannot take it."""
        return self

    def given(self, groups: Callable[[], Any]) -> Self:
        """Return the ball with these groups, if it needs groups and has none."""
        return self

    def placed(self, rows: Array, index: Labels | None = None) -> Self:
        """Return the ball with its groups, or other values by row, in these rows' order."""
        return self

    def on_rows(self, rows: Index) -> Self:
        """Return the ball for some of the rows that it was placed on."""
        return self

    @abstractmethod
    def bind(self, support: Array, centre: Array) -> "AmbiguitySet":
        """Place the ball around the weights `centre` on `support`, which starts with the data."""


class AmbiguitySet(ABC):
    """A ball around one centre, at any radius.

    `primal` describes a distribution and `dual` a bound, each in the ball's own terms. Both
    bounds must hold for any values of these, however poor.
    """

    #: Set where `support` is only a first sample of a box, which the solver must add to.
    sampled_box: Box | None = None
    #: True if some of its problems have no solver but CVXPY.
    may_need_cvxpy = False
    #: True if both bounds rest on a solver's accuracy.
    is_estimated = False

    def __init__(self, support: Array, centre: Array) -> None:
        self.support, self.centre = support, centre

    def aim_for(self, tol: float, radius: float) -> None:
        """Prepare for this tolerance, or raise ValueError if it is out of reach."""
        return

    def bind(self, loss: Loss, radius: float | None = None, whitened: bool = False) -> Objective:
        """Return the objective, in coordinates that suit this radius, or any usual one.

        Raises ValueError if the ball does not take the loss.
        """
        return loss.bind(self.support, Setting(whitened=whitened))

    def pieces_of(self, loss: Loss, theta: Array, points: Array) -> Array:
        """Return as much of the loss as the ball's bound reads, for one θ or a stack."""
        return loss.values(theta, points)[..., None, None, :]

    def fix(self, loss: Loss, theta: Array) -> FixedTheta:
        """Evaluate the user's own loss at θ, on the user's own rows."""
        return FixedTheta(loss, theta, self.pieces_of(loss, theta, self.support))

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any] | None:
        """Return the `primal` and `dual` of one θ's worst case, if they take no solver."""
        return None

    @abstractmethod
    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        """Return a value that no distribution in the ball exceeds at x."""

    def feasible(self, primal: Any, radius: float) -> Array:
        """Return weights on the support that lie in the ball, and are near `primal`."""
        return self.centre

    def distribution(self, loss: Loss, primal: Any, radius: float) -> Distribution:
        return Distribution(
            self.support, self.centre if primal is None else self.feasible(primal, radius)
        )

    def contains(self, weights: Array, radius: float) -> bool:
        """Return True only if the weights alone show that they lie in the ball."""
        return False

    def caveat(self, radius: float) -> str | None:
        """Return why the lower bound at this radius is not proved, if it is not."""
        return None

    def reach(self) -> Array:
        """Return weights that are positive on just the points where the ball can put mass."""
        return self.centre if self.centre.all() else np.full(len(self.centre), 1 / len(self.centre))

    def worst_distribution(
        self, fixed: FixedTheta, distribution: Distribution, radius: float, is_worst: IsWorst
    ) -> SupportAndWeights:
        """Return support and weights of a distribution whose expected loss passes `is_worst`."""
        return self.support, distribution.weights.copy()

    def majorant(self, fixed: FixedTheta, dual: Any) -> Callable[[Array], Array] | None:
        return None


class ConicSet(AmbiguitySet):
    @abstractmethod
    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        """Return the worst case of the CVXPY expression `losses`, which are in units of `scale`."""

    def conic_obstacle(self) -> str | None:
        """Return why the CVXPY program is too large to build, if it is."""
        return None


class Centre(ConicSet):
    """Any ball at radius 0, where DRO is empirical risk minimisation."""

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        return None, None

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        return float(self.centre @ objective.values(x))

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        return ConicDual(self.centre @ losses, [], lambda: (None, None))


class Reweighting(AmbiguitySet):
    """The weights q on the data with a convex distance(q) ≤ radius. `primal` is q; no `dual`."""

    @abstractmethod
    def distance(self, weights: Array) -> float: ...

    def feasible(self, primal: Any, radius: float) -> Array:
        weights = onto_simplex(primal)
        return within(self.centre, weights, self.distance(weights), radius)

    def contains(self, weights: Array, radius: float) -> bool:
        return self.distance(weights) <= radius


def onto_simplex(weights: Array) -> Array:
    """Clip a solver's small negative weights, and restore their sum."""
    clipped = np.maximum(weights, 0)
    return clipped / clipped.sum()


def within(centre: Array, weights: Array, distance: float, radius: float) -> Array:
    """Return the weights if they are in the ball, and otherwise shrink them toward its centre."""
    return weights if distance <= radius else centre + (radius / distance) * (weights - centre)


def bounded_above(losses: Any, worst_case: Callable[[Any], tuple[Any, list[Any]]]) -> ConicDual:
    """Apply `worst_case` to an epigraph variable of the losses.

    The multipliers of the epigraph constraint are the worst weights.
    """
    import cvxpy as cp

    bounds = cp.Variable(losses.shape[0])
    above = losses <= bounds
    value, constraints = worst_case(bounds)
    return ConicDual(value, [above, *constraints], lambda: (above.dual_value, None))
