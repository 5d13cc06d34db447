"""What every loss has, and the optional parts that solvers ask for."""

import copy
import math
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, Index, RowError, as_points, as_vector
from kerneldro.inputs.labels import ByName, Labels, columns_of, in_order, labels_of
from kerneldro.inputs.printing import PrintsAsCall
from kerneldro.losses.constraints import (
    bounds_by_name,
    checked_constraints,
    constraints_by_name,
    parse_bounds,
    parse_constraints,
    parse_integrality,
    refuse_two_pairs,
)
from kerneldro.losses.pieces import Pieces, Ridge
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.feasible import Constraint, FeasibleSet, feasible_set
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.rows import RowMatrix, product
from kerneldro.numerics.stacks import Stackable

if TYPE_CHECKING:
    from kerneldro.losses.objective import Objective


class OutsideDomainError(RowError):
    """The loss is not finite at this θ."""


class Setting(NamedTuple):
    """What a loss should know of a ball, to choose its coordinates."""

    #: How far the ball can move each column.
    reach: Array | float = 0.0
    #: Keep the directions of θ that the points do not see.
    in_full: bool = False
    #: Mix the columns, even if they are clearly independent as they are.
    whitened: bool = False


NO_BALL = Setting()


class Loss(PrintsAsCall, ByName, ABC):
    """A loss l(θ, z) that is convex in θ."""

    #: True if the last column is a class label, which no ball moves continuously.
    has_labels = False
    #: True if the loss is known to be convex in the other columns, for each θ.
    convex_in_z = False
    #: True if the worst case in a Wasserstein ball of order 2 is known in closed form.
    takes_order_2 = False
    #: No θ and z have a smaller loss.
    infimum = -math.inf
    constraints: Any = None
    #: Nonzero for each entry of θ that is a whole number.
    integrality: Any = None
    #: Whether constraints that the user did not write hold too, such as orders of at least 0.
    has_default_constraints = True

    def __call__(self, theta: ArrayLike, points: ArrayLike) -> Array:
        """Return the loss of `theta` at each row of `points`."""
        rows, columns = as_points("points", points), columns_of(points)
        loss = self.matched(columns)
        loss.check("points", rows)
        theta = loss.by_entry("theta", theta, columns)
        return loss.values(as_vector("theta", theta, loss.theta_size(rows.shape[1])), rows)

    def theta_names(self, columns: Labels) -> Labels | None:
        """Return what θ's entries are called, where the loss knows."""
        return None

    def by_entry(self, what: str, value: Any, columns: Labels | None, last: Any = None) -> Any:
        """Return a labelled value in the order of θ.

        An intercept or τ that it leaves out is `last`.
        """
        if columns is None or (labels := labels_of(value)) is None:
            return value
        if (names := self.theta_names(columns)) is None:
            return in_order(what, value, columns if set(labels) == set(columns) else None)
        return in_order(what, value, names, None if names == columns else last)

    def matched(self, columns: Labels | None) -> Self:
        twin = super().matched(columns)
        if columns is not None:
            twin.integrality = self.by_entry("integrality", self.integrality, columns)
        return twin

    def restated(self, theta: Any, points: Array) -> "Restated":
        """Return the loss as the solvers take it.

        `theta` is None unless only its worst case is wanted.
        """
        size = self.theta_size(points.shape[1])
        return Restated(self, None if theta is None else as_vector("theta", theta, size))

    @property
    def labels(self) -> Array | None:
        """Return the values that a label may take."""
        return np.array([-1.0, 1.0]) if self.has_labels else None

    def why_unattained(self) -> str:
        return (
            "the problem is unbounded: the loss has no minimum on these points, since it falls for "
            "ever in some direction of theta"
        )

    def check(self, name: str, points: Array) -> None:
        """Raise ValueError if the loss is not defined on these rows."""

    @abstractmethod
    def theta_size(self, columns: int) -> int: ...

    @abstractmethod
    def values(self, theta: Array, points: Array) -> Array:
        """Return the losses of one θ on its rows, or of a stack of both."""

    @abstractmethod
    def bind(self, points: Array, setting: Setting = NO_BALL) -> "Objective":
        """Return the objective on these points, in coordinates that suit them and the ball."""

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> Pieces:
        """Return the pieces on these points, as functions of the preconditioned coordinates."""
        raise NotImplementedError

    def ridge_in(self, preconditioner: Preconditioner) -> Ridge:
        return Ridge(np.zeros((0, preconditioner.size)), np.zeros(0))

    def feasible(self, size: int) -> FeasibleSet | None:
        """Return the θ that meet the loss's bounds and linear constraints, if it has any."""
        return None

    def without_default_constraints(self) -> Self:
        twin = copy.copy(self)
        twin.has_default_constraints = False
        return twin

    @quiet_sums()
    def stated_constraints(self, theta: Any) -> list[Any]:
        """Return the constraints that the user gave in CVXPY, for this variable."""
        return checked_constraints(self.constraints(theta)) if callable(self.constraints) else []

    def integer_entries(self, size: int) -> Array:
        return parse_integrality(self.integrality, size)

    def needs_cuts(self, points: Array) -> bool:
        """Return whether the problem can only be solved by cutting planes.

        That is so with integer variables, a second stage, or some kinds of constraint.
        """
        size = self.theta_size(points.shape[1])
        return callable(self.constraints) or (
            self.integrality is not None and bool(self.integer_entries(size).any())
        )

    def on(self, points: Array) -> Callable[[Array], Array]:
        """Return a function that gives the losses on these rows, for one θ after another."""
        return lambda theta: self.values(theta, points)

    def round_off(self, theta: Array, points: Array) -> Array:
        """Return how much each row's loss can change with the last bits of θ."""
        return np.zeros(len(points))


class Restated(NamedTuple):
    loss: Loss
    theta: Array | None
    #: Maps that loss's θ to the user's.
    back: Callable[[Array], Array] = lambda theta: theta


class Constrained(Loss):
    """A loss that takes `bounds` and linear `constraints` on θ."""

    bounds: Any = None

    def constrain(self, bounds: Any, constraints: Any, integrality: Any = None) -> None:
        refuse_two_pairs(bounds)
        parse_bounds(bounds), parse_constraints(constraints), parse_integrality(integrality)
        self.bounds, self.constraints, self.integrality = bounds, constraints, integrality

    def matched(self, columns: Labels | None) -> Self:
        twin = super().matched(columns)
        if columns is not None:
            by_entry = partial(self.by_entry, columns=columns)
            twin.bounds = bounds_by_name(self.bounds, by_entry)
            twin.constraints = constraints_by_name(self.constraints, by_entry)
        return twin

    def feasible(self, size: int) -> FeasibleSet | None:
        return _feasible_set(pickle.dumps((size, *self._limits(size))))

    def _limits(self, size: int) -> tuple[Array | None, Array | None, list[Constraint]]:
        return *parse_bounds(self.bounds), parse_constraints(self.constraints)


@lru_cache(maxsize=4)
def _feasible_set(pickled: bytes) -> FeasibleSet | None:
    """Keep the last few sets, since each takes linear programs and a study asks in every trial."""
    return feasible_set(*pickle.loads(pickled))


class Slopes(Stackable):
    """Gradients in z, as the affine function matrix·θ + offset. `rows` is that matrix, flat."""

    def __init__(self, matrix: Array | RowMatrix, offset: Array) -> None:
        self.rows = (
            matrix
            if isinstance(matrix, RowMatrix)
            else RowMatrix(matrix.reshape(offset.size, matrix.shape[-1]))
        )
        self.offset = offset

    @property
    def matrix(self) -> Array:
        return self.rows.array().reshape(*self.offset.shape, self.rows.shape[1])

    def with_offset(self) -> Array:
        """Return the coefficients of (θ, 1)."""
        return np.concatenate([self.matrix, self.offset[..., None]], axis=-1)

    def reshaped(self, *shape: int) -> "Slopes":
        return Slopes(self.rows, self.offset.reshape(shape))

    def scaled(self, factor: float) -> "Slopes":
        return Slopes(self.rows.scaled(factor), factor * self.offset)

    def by_column(self, factors: Array | None) -> "Slopes":
        """Multiply each column of z, which is the last axis, by its factor."""
        if factors is None:
            return self
        return Slopes(self.rows.by_row(np.resize(factors, self.offset.size)), factors * self.offset)

    def preconditioned(self, preconditioner: Preconditioner) -> "Slopes":
        matrix = (
            self.rows @ preconditioner.basis
            if len(self.rows.single)
            else product(self.rows.dense, preconditioner.basis)
        )
        return Slopes(
            matrix.reshape(*self.offset.shape, preconditioner.size), self.at(preconditioner.origin)
        )

    def at(self, x: Array) -> Array:
        return self.rows.times(x).reshape(self.offset.shape) + self.offset


class Lipschitz(Loss):
    """Convex in z, with a bounded gradient."""

    convex_in_z = True

    @abstractmethod
    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        """Return slopes in z, one in each row, whose longest is the Lipschitz constant."""

    def steepest_per_cost(self, points: Array, dual_norm: float, rates: Array | None) -> Slopes:
        """Return `steepest_slopes` where a unit of cost moves each column by its rate."""
        return self.steepest_slopes(points, dual_norm).by_column(rates)


class PieceSlopes(NamedTuple):
    #: Shape (pieces, columns): each column's slope in the one term that reads it.
    slopes: Slopes
    #: The sign that they have in each row.
    signs: Array
    #: The term that reads each column.
    owners: Index


class AffinePieces(Loss):
    """A sum of maxima of pieces that are affine in z, plus any function of θ alone."""

    @abstractmethod
    def pieces_at(self, theta: Array, points: Array) -> Array:
        """Return the pieces at one θ or a stack, with the shape (pieces, terms, points)."""

    @abstractmethod
    def piece_slopes(self, points: Array) -> PieceSlopes:
        """Return each piece's slopes in z. The loss must be `separable`."""

    def separable(self, points: Array, norm: float) -> "AffinePieces":
        """Return the same loss, in a form where each term can move a point independently."""
        return self
