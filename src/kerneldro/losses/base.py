"""What every loss has, and the optional parts that solvers ask for."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.checks import Array, Index, RowError, as_points, as_vector
from kerneldro.labels import ByName, Labels, columns_of, in_order, labels_of
from kerneldro.losses.constraints import (
    bounds_by_name,
    checked_constraints,
    constraints_by_name,
    parse_bounds,
    parse_constraints,
    parse_integrality,
    refuse_two_pairs,
)
from kerneldro.numerics.accurate import typical
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.design import Dropped
from kerneldro.numerics.feasible import Constraint, FeasibleSet, feasible_set
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.rows import Root, Rows, product
from kerneldro.numerics.tolerances import FLOOR
from kerneldro.printing import PrintsAsCall

#: Coordinates are chosen again if the losses at ERM's solution are this far from their unit.
MOST_MISMATCH = 100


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


class Loss(PrintsAsCall, ByName, ABC):
    """A loss l(θ, z) that is convex in θ."""

    #: True if the last column is a class label, which no ball moves continuously.
    has_labels = False
    #: True if the loss is known to be convex in the other columns, for each θ.
    convex_in_z = False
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
        """What θ's entries are called, where the loss knows."""
        return None

    def by_entry(self, what: str, value: Any, columns: Labels | None, last: Any = None) -> Any:
        """A labelled value in the order of θ. An intercept or τ that it leaves out is `last`."""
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
        """As the solvers take it. `theta` is None unless only its worst case is asked for."""
        size = self.theta_size(points.shape[1])
        return Restated(self, None if theta is None else as_vector("theta", theta, size))

    @property
    def labels(self) -> Array | None:
        """The values that a label may take."""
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
    def values(self, theta: Array, points: Array) -> Array: ...

    @abstractmethod
    def bind(self, points: Array) -> "Objective": ...

    def bind_in(self, points: Array, setting: Setting) -> "Objective":
        """`bind`, in coordinates that suit what a ball does with the points."""
        return self.bind(points)

    def feasible(self, size: int) -> FeasibleSet | None:
        """The θ that meet the loss's bounds and linear constraints, if it has any."""
        return None

    def without_default_constraints(self) -> Self:
        twin = copy.copy(self)
        twin.has_default_constraints = False
        return twin

    @quiet_sums()
    def stated_constraints(self, theta: Any) -> list[Any]:
        """Those that the user gave in CVXPY, for this variable."""
        return checked_constraints(self.constraints(theta)) if callable(self.constraints) else []

    def whole_entries(self, size: int) -> Array:
        return parse_integrality(self.integrality, size)

    def needs_cuts(self, points: Array) -> bool:
        """True if it has whole numbers, a second stage, or constraints that only cuts take."""
        size = self.theta_size(points.shape[1])
        return callable(self.constraints) or (
            self.integrality is not None and bool(self.whole_entries(size).any())
        )

    def on(self, points: Array) -> Callable[[Array], Array]:
        """`values` on these rows, for one θ after another."""
        return lambda theta: self.values(theta, points)

    def round_off(self, theta: Array, points: Array) -> Array:
        """How much each row's loss can change with the last bits of θ."""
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
        low, high, rows = self._limits(size)
        # Finding an interior takes linear programs, and a study asks in every trial.
        key = [size, *(part if part is None else part.tobytes() for part in sum(rows, (low, high)))]
        if self.__dict__.get("_feasible", (None,))[0] != key:
            self._feasible = key, feasible_set(size, low, high, rows)
        return self._feasible[1]

    def _limits(self, size: int) -> tuple[Array | None, Array | None, list[Constraint]]:
        return *parse_bounds(self.bounds), parse_constraints(self.constraints)


class Slopes:
    """Gradients in z, as the affine function matrix·θ + offset. `rows` is that matrix, flat."""

    def __init__(self, matrix: Array | Rows, offset: Array) -> None:
        self.rows = (
            matrix
            if isinstance(matrix, Rows)
            else Rows(matrix.reshape(offset.size, matrix.shape[-1]))
        )
        self.offset = offset
        if not isinstance(matrix, Rows):
            vars(self)["matrix"] = matrix

    @cached_property
    def matrix(self) -> Array:
        return self.rows.array().reshape(*self.offset.shape, self.rows.shape[1])

    def with_offset(self) -> Array:
        """The coefficients of (θ, 1)."""
        return np.concatenate([self.matrix, self.offset[..., None]], axis=-1)

    def reshaped(self, *shape: int) -> "Slopes":
        return Slopes(self.rows, self.offset.reshape(shape))

    def scaled(self, factor: float) -> "Slopes":
        return Slopes(self.rows.scaled(factor), factor * self.offset)

    def by_column(self, factors: Array | None) -> "Slopes":
        """With each column of z, the last axis, multiplied by its factor."""
        if factors is None:
            return self
        return Slopes(self.rows.by_row(np.resize(factors, self.offset.size)), factors * self.offset)

    def in_frame(self, frame: Frame) -> "Slopes":
        matrix = (
            self.rows @ frame.basis
            if len(self.rows.single)
            else product(self.rows.dense, frame.basis)
        )
        return Slopes(matrix.reshape(*self.offset.shape, frame.size), self.at(frame.origin))

    def at(self, x: Array) -> Array:
        return (self.rows @ x).reshape(self.offset.shape) + self.offset


class Lipschitz(Loss):
    """Convex in z, with a bounded gradient."""

    convex_in_z = True

    @abstractmethod
    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        """Shape (slopes, columns). The longest is the Lipschitz constant, and is approached."""

    def steepest_per_cost(self, points: Array, dual_norm: float, rates: Array | None) -> Slopes:
        """The same, where a unit of cost moves each column by its rate."""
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
        """Shape (pieces, terms, points)."""

    @abstractmethod
    def piece_slopes(self, points: Array) -> PieceSlopes:
        """Only for a loss that is `separable`."""

    def separable(self, points: Array, norm: float) -> "AffinePieces":
        """The same loss, written so that moving a point for one term costs the others nothing."""
        return self


class Objective(ABC):
    """A loss on fixed points, as a function of well-scaled coordinates x."""

    loss: Loss
    frame: Frame
    #: About how much the losses change when x changes by 1.
    unit: float = 1.0
    #: True if `unit` and `gap_floor` come from the losses near one point, which must not be wild.
    has_guessed_units = False
    #: True if any of equal minimisers will do, so that the simplex method may find a vertex.
    prefers_vertices = False
    #: Entries of θ that the coordinates cannot move on their own, though that might matter.
    dropped: Dropped | None = None
    _least_gap: tuple[Frame | None, float] = None, 0.0

    @property
    def size(self) -> int:
        return self.frame.size

    @property
    def infimum(self) -> float:
        return self.loss.infimum

    @property
    def is_constrained(self) -> bool:
        return self.frame.feasible is not None

    def theta(self, x: Array) -> Array:
        return self.frame.feasible_theta(x)

    def admits(self, x: Array) -> bool:
        """Whether x meets the constraints that the frame does not keep."""
        return True

    def best_rounded(self, x: Array) -> Array:
        """`theta`, with more care over the last bits."""
        return self.theta(x)

    @abstractmethod
    def values(self, x: Array) -> Array: ...

    @abstractmethod
    def gap_floor(self, x: Array) -> float:
        """A gap that is round-off near x, however small the losses are there."""

    @property
    def least_gap(self) -> float:
        """`gap_floor` at the origin, but never so large that it hides the losses' own size."""
        if self._least_gap[0] is not self.frame:
            self._least_gap = (
                self.frame,
                min(self.gap_floor(np.zeros(self.size)), 1e-12 * self.unit),
            )
        return self._least_gap[1]

    def typical_loss(self, x: Array) -> float:
        """A size of the losses near x that one huge row cannot move."""
        return typical(self.values(x))

    def suits(self, x: Array) -> bool:
        """Whether the losses at x are of about their unit."""
        return True

    def caveat_at(self, x: Array, weights: Array) -> str | None:
        """Why an estimate of the least loss near x, under these weights, may be far off."""
        return None

    def recentred(self, x: Array) -> "Objective":
        """The same objective, with its origin at x and units that suit x."""
        return self

    def in_frame(self, frame: Frame) -> "Objective":
        """The same objective in other coordinates, unless it has no use for any."""
        return self

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        """A linear model's scores at x, before θ is rounded, and the shares of its own pieces."""
        return None, shares


class Differentiable(Objective):
    """Each point's loss is a sum of terms, each the largest of some smooth convex pieces."""

    def values(self, x: Array) -> Array:
        return self.pieces(x).max(axis=0).sum(axis=0)

    @abstractmethod
    def pieces(self, x: Array) -> Array:
        """Shape (pieces, terms, points)."""

    @abstractmethod
    def jacobian(self, x: Array) -> Array:
        """Shape (pieces, terms, points, width), as `layout` says."""

    @property
    def layout(self) -> Layout:
        return Layout(self.size)

    def gradient(self, x: Array, weights: Array) -> Array:
        """Of Σ weights·loss, where that is smooth."""
        return self.layout.total(weights[None, None], self.jacobian(x))

    @abstractmethod
    def hessian_root(self, x: Array, weights: Array) -> Root:
        """The Hessian of Σ weights·loss. The pieces of a term share it."""

    @abstractmethod
    def restricted(self, rows: Index) -> Self:
        """The same objective, in the same coordinates, on some of the points."""

    def smoothed(self, mu: float) -> Self:
        """Within μ of the losses, without any bend so sharp that it stalls Newton's method."""
        return self


class Polyhedral(Differentiable):
    @abstractmethod
    def affine_pieces(self) -> tuple[Array, Array]:
        """The pieces' constant Jacobian, and their values at x = 0."""


class Conic(Objective):
    @abstractmethod
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        """The losses over `unit` as a CVXPY expression of x, and its own constraints on x."""


class ClosedForm(Objective):
    @abstractmethod
    def minimise(self, weights: Array) -> Array:
        """The minimiser of Σ weights·loss."""


class ShiftedQuadratic(Differentiable):
    """Losses unit·(½‖x‖² + zᵀx), for z in `scaled_points`."""

    scaled_points: Array

    @abstractmethod
    def exact_saddle(self, weights: Array) -> tuple[Array, Array] | None:
        """Weights near these and an x that minimises them, at which all losses are equal."""


class FixedTheta(Polyhedral, Conic):
    """The losses of one θ, with nothing left to choose. It turns any solver into `worst_case`."""

    def __init__(self, loss: Loss, theta: Array, pieces: Array) -> None:
        self.loss, self._theta, self._pieces = loss, theta, pieces

    @cached_property
    def frame(self) -> Frame:  # type: ignore[override]
        return Frame(self._theta, np.zeros((len(self._theta), 0)))

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        return float(np.abs(self._pieces).mean()) or 1.0

    def theta(self, x: Array) -> Array:
        return self._theta.copy()

    def gap_floor(self, x: Array) -> float:
        return FLOOR * typical(self._pieces)

    def values(self, x: Array) -> Array:
        return self._pieces[0, 0] if self._pieces.shape[:2] == (1, 1) else super().values(x)

    def pieces(self, x: Array) -> Array:
        return self._pieces

    def jacobian(self, x: Array) -> Array:
        return np.zeros((*self._pieces.shape, 0))

    def hessian_root(self, x: Array, weights: Array) -> Root:
        return Root(np.zeros((0, 0)))

    def restricted(self, rows: Index) -> Self:
        return type(self)(self.loss, self._theta, self._pieces[..., rows])

    def affine_pieces(self) -> tuple[Array, Array]:
        return self.jacobian(np.zeros(0)), self._pieces

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        return self.values(x) / self.unit, []

    def conic_pieces(self, x: Any) -> list[list[Any]]:
        return [list(piece) for piece in self._pieces / self.unit]


def matrix_root(hessian: Array) -> Array:
    """An R with RᵀR = hessian, accurate in each entry's own scale."""
    scales = np.sqrt(np.maximum(hessian.diagonal(), 0))
    safe = np.where(scales > 0, scales, 1.0)
    if not np.isfinite(hessian).all():
        return np.full_like(hessian, np.nan)
    values, vectors = np.linalg.eigh(hessian / safe / safe[:, None])
    # Round-off in a zero eigenvalue would pass for real curvature once its root is taken.
    values[values < 2e-15 * values.max(initial=0.0)] = 0
    return np.sqrt(values)[:, None] * vectors.T * scales
