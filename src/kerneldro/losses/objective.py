"""A loss on fixed points, as a function of well-scaled coordinates x."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.losses.pieces import LinearPieces, Pieces, Ridge, sum_of_maxima
from kerneldro.numerics.accurate import typical
from kerneldro.numerics.design import Dropped
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.tolerances import FLOOR

#: Coordinates suit a point if it and its losses are within this factor of their units.
MOST_MISMATCH = 100


class Objective(ABC):
    loss: Loss
    preconditioner: Preconditioner
    #: About how much the losses change when x changes by 1.
    unit: float = 1.0
    #: True if `unit` and `gap_floor` come from the losses near one point, which must not be wild.
    has_guessed_units = False
    #: Entries of θ that the coordinates cannot move on their own, though that might matter.
    dropped: Dropped | None = None
    has_cvxpy_form = True

    @property
    def size(self) -> int:
        return self.preconditioner.size

    @property
    def infimum(self) -> float:
        return self.loss.infimum

    @property
    def is_constrained(self) -> bool:
        return self.preconditioner.feasible is not None

    def theta(self, x: Array) -> Array:
        return self.preconditioner.feasible_theta(x)

    def admits(self, x: Array) -> bool:
        """Return whether x meets the constraints that the preconditioner does not keep."""
        return True

    def best_rounded(self, x: Array) -> Array:
        """Return `theta`, with more care over the last bits."""
        return self.theta(x)

    @abstractmethod
    def values(self, x: Array) -> Array: ...

    @abstractmethod
    def gap_floor(self, x: Array) -> float:
        """Return a gap that is round-off near x, however small the losses are there."""

    def least_scale(self, centre: Array) -> float:
        """Return a size for the tolerance, where the losses may vanish at the solution."""
        return 0.0

    def suits(self, x: Array) -> bool:
        """Return whether the losses at x are of about their unit."""
        return True

    def caveat_at(self, x: Array, weights: Array) -> str | None:
        """Return why an estimate of the least loss near x, under these weights, may be far off."""
        return None

    def recentred(self, x: Array) -> "Objective":
        """Return the same objective, with its origin at x and units that suit x."""
        return self

    def preconditioned(self, preconditioner: Preconditioner, **changes: Any) -> Self:
        """Return the same objective in other coordinates."""
        twin = copy.copy(self)
        own = {name: part for name, part in vars(self).items() if name not in ("form", "ridge")}
        twin.__dict__ = own | {"preconditioner": preconditioner, **changes}
        return twin

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        """Return a linear model's scores at x, before θ is rounded, and its pieces' shares."""
        return None, shares

    @abstractmethod
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        """Return the losses over `unit` as a CVXPY expression, and their constraints on x."""


class Differentiable(Objective):
    """A loss that has pieces with derivatives, which is any but a `ConvexLoss`."""

    def __init__(
        self, loss: Loss, points: Array, preconditioner: Preconditioner, unit: float = 1.0
    ) -> None:
        self.loss, self.points, self.preconditioner, self.unit = loss, points, preconditioner, unit

    @cached_property
    def form(self) -> Pieces:
        return self.loss.pieces_in(self.points, self.preconditioner)

    @cached_property
    def ridge(self) -> Ridge:
        return self.loss.ridge_in(self.preconditioner)

    @property
    def has_cvxpy_form(self) -> bool:  # type: ignore[override]
        return self.form.has_cvxpy_form

    def pieces(self, x: Array) -> Array:
        """Return the pieces with the ridge penalty, which only a loss of one term has."""
        return self.form.values(x) + self.ridge.value(x)

    def values(self, x: Array) -> Array:
        return sum_of_maxima(self.pieces(x))

    def gap_floor(self, x: Array) -> float:
        return FLOOR * self.unit

    def conic_pieces(self, x: Any) -> list[list[Any]]:
        penalty = self.ridge.conic(x, self.unit)
        return [[term + penalty for term in piece] for piece in self.form.conic(x, self.unit)]

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        terms = zip(*self.form.conic(x, self.unit), strict=True)
        maxima = sum(cp.maximum(*term) if len(term) > 1 else term[0] for term in terms)
        return maxima + self.ridge.conic(x, self.unit), []


class FixedTheta(Differentiable):
    """The losses of one θ, with nothing left to choose. It turns any solver into `worst_case`."""

    size = 0
    ridge = Ridge(np.zeros((0, 0)), np.zeros(0))

    def __init__(self, loss: Loss, theta: Array, pieces: Array) -> None:
        self.loss, self._theta, self._pieces = loss, theta, pieces
        self.losses = sum_of_maxima(pieces)

    @cached_property
    def preconditioner(self) -> Preconditioner:  # type: ignore[override]
        return Preconditioner(self._theta, np.zeros((len(self._theta), 0)))

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        return float(np.abs(self._pieces).mean()) or 1.0

    @cached_property
    def form(self) -> Pieces:
        return LinearPieces(np.zeros((*self._pieces.shape, 0)), self._pieces)

    def theta(self, x: Array) -> Array:
        return self._theta.copy()

    def gap_floor(self, x: Array) -> float:
        return FLOOR * typical(self._pieces)

    def values(self, x: Array) -> Array:
        return self.losses

    def pieces(self, x: Array) -> Array:
        return self._pieces
