"""The loss of Zeng and Lam's Figure 2."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from kerneldro.checks import Array, Index, as_vector
from kerneldro.labels import Labels
from kerneldro.losses.base import (
    AffinePieces,
    ClosedForm,
    Conic,
    Lipschitz,
    Objective,
    PieceSlopes,
    ShiftedQuadratic,
    Slopes,
)
from kerneldro.numerics.accurate import typical
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.rows import Root
from kerneldro.numerics.tolerances import EPS, QUADRATIC_FLOOR

# The most that rounding can leave of a mean that is zero, relative to the points' size.
ROUND_OFF = 1e-14


class QuadraticLinear(Lipschitz, AffinePieces):
    """l(θ, z) = ½‖θ − v‖² + zᵀ(θ − v), of Zeng and Lam (2022), section 6.

    Parameters
    ----------
    v
        A vector as long as θ and z.

    Raises
    ------
    ValueError
        When it is solved, if the data has not one column for each entry of `v`.

    Examples
    --------
    >>> QuadraticLinear([1.0])([3.0], [[0.5]])
    array([3.])
    """

    def __init__(self, v: ArrayLike) -> None:
        self.v = as_vector("v", v)
        self.note_labels(v=v)

    def theta_names(self, columns: Labels) -> Labels:
        return columns

    def check(self, name: str, points: Array) -> None:
        if points.shape[1] != len(self.v):
            raise ValueError(f"{name} has {points.shape[1]} columns, but v has {len(self.v)}")

    def theta_size(self, columns: int) -> int:
        return len(self.v)

    def values(self, theta: Array, points: Array) -> Array:
        offset = theta - self.v
        return points.dot(offset) + offset.dot(offset) / 2

    def round_off(self, theta: Array, points: Array) -> Array:
        return (
            2
            * EPS
            * (np.abs(points) + np.abs(theta - self.v) + EPS * np.abs(theta))
            @ np.abs(theta)
        )

    def bind(self, points: Array) -> Objective:
        squares = np.einsum("ij,ij->i", points, points) / points.shape[1]
        usual = typical(squares) or 1.0
        # One huge row would make the others' mean look like round-off.
        return QuadraticObjective(
            self, points, min(float(squares.mean()) or 1.0, 100 * usual), usual
        )

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        return Slopes(np.eye(len(self.v))[None], -self.v[None])

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return self.values(theta, points)[None, None]

    def piece_slopes(self, points: Array) -> PieceSlopes:
        owners = np.zeros(len(self.v), dtype=np.intp)
        return PieceSlopes(self.steepest_slopes(points, 2), np.ones(len(points)), owners)


class QuadraticObjective(ShiftedQuadratic, ClosedForm, Conic):
    """Coordinates x = (θ − v) / √unit, so that tiny data loses no digits against v."""

    loss: QuadraticLinear
    is_constrained = False

    def __init__(self, loss: QuadraticLinear, points: Array, unit: float, usual: float) -> None:
        self.loss, self.unit, self._length, self._usual = loss, unit, math.sqrt(unit), usual
        self._points, self.scaled_points = points, points / self._length

    @cached_property
    def frame(self) -> Frame:  # type: ignore[override]
        return Frame(self.loss.v, self._length * np.eye(self.size), may_mix=False)

    @property
    def size(self) -> int:
        return len(self.loss.v)

    def theta(self, x: Array) -> Array:
        return self.loss.v + self._length * x

    def gap_floor(self, x: Array) -> float:
        return QUADRATIC_FLOOR * self._usual

    def typical_loss(self, x: Array) -> float:
        # One huge row moves ERM's θ, and so every row's loss there.
        return self._usual * self.size

    def values(self, x: Array) -> Array:
        return self.unit * (self.scaled_points.dot(x) + x.dot(x) / 2)

    def pieces(self, x: Array) -> Array:
        return self.values(x)[None, None]

    def jacobian(self, x: Array) -> Array:
        return self.unit * (self.scaled_points + x)[None, None]

    def hessian_root(self, x: Array, weights: Array) -> Root:
        return Root(np.zeros((0, self.size)), self.unit * weights.sum())

    def restricted(self, rows: Index) -> Self:
        return type(self)(self.loss, self._points[rows], self.unit, self._usual)

    def minimise(self, weights: Array) -> Array:
        return -weights.dot(self.scaled_points)

    def exact_saddle(self, weights: Array) -> tuple[Array, Array] | None:
        """Tilt the weights linearly until their mean is zero, which makes θ = v their minimiser."""
        for _ in range(6):
            mean = weights @ self.scaled_points
            if np.abs(mean).max() <= ROUND_OFF:
                return np.zeros(self.size), weights
            centred = self.scaled_points - mean
            covariance = (centred.T * weights) @ centred
            covariance.flat[:: self.size + 1] += 1e-15
            _, tilt, failed = scipy.linalg.lapack.dposv(covariance, mean)
            if failed:
                break
            weights = np.maximum(weights * (1 - centred @ tilt), 0)
            weights /= weights.sum()
        return None

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return self.scaled_points @ x + cp.sum_squares(x) / 2, []

    def conic_pieces(self, x: Any) -> list[list[Any]]:
        return [[self.conic(x)[0]]]
