"""The loss of Zeng and Lam's Figure 2."""

from __future__ import annotations

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, as_vector
from kerneldro.inputs.labels import Labels
from kerneldro.losses.base import NO_BALL, AffinePieces, Lipschitz, PieceSlopes, Setting, Slopes
from kerneldro.losses.objective import Differentiable, Objective
from kerneldro.losses.pieces import LinearPieces, Ridge
from kerneldro.numerics.accurate import typical
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.rows import product
from kerneldro.numerics.tolerances import EPS, MOST_SKEW, QUADRATIC_FLOOR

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
        return np.matvec(points, offset) + np.vecdot(offset, offset)[..., None] / 2

    def round_off(self, theta: Array, points: Array) -> Array:
        return (
            2
            * EPS
            * (np.abs(points) + np.abs(theta - self.v) + EPS * np.abs(theta))
            @ np.abs(theta)
        )

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> LinearPieces:
        offset = points @ (preconditioner.origin - self.v)
        return LinearPieces(product(points, preconditioner.basis)[None, None], offset[None, None])

    def ridge_in(self, preconditioner: Preconditioner) -> Ridge:
        return Ridge(preconditioner.basis, preconditioner.origin - self.v)

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        squares = np.einsum("ij,ij->i", points, points) / points.shape[1]
        usual = typical(squares) or 1.0
        mean = float(squares.mean()) or 1.0
        # One huge row would make the others' mean look like round-off, so at first it counts less.
        return QuadraticObjective(
            self, points, mean if setting.whitened else min(mean, 100 * usual), usual
        )

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        return Slopes(np.eye(len(self.v))[None], -self.v[None])

    def pieces_at(self, theta: Array, points: Array) -> Array:
        return self.values(theta, points)[..., None, None, :]

    def piece_slopes(self, points: Array) -> PieceSlopes:
        owners = np.zeros(len(self.v), dtype=np.intp)
        return PieceSlopes(self.steepest_slopes(points, 2), np.ones(len(points)), owners)


class QuadraticObjective(Differentiable):
    """Coordinates x = (θ − v) / √unit, so that tiny data loses no digits against v.

    The losses are then unit·(½‖x‖² + zᵀx), for z in `scaled_points`.
    """

    loss: QuadraticLinear

    def __init__(self, loss: QuadraticLinear, points: Array, unit: float, usual: float) -> None:
        preconditioner = Preconditioner(
            loss.v, math.sqrt(unit) * np.eye(len(loss.v)), may_mix=False
        )
        super().__init__(loss, points, preconditioner, unit)
        self._usual, self.scaled_points = usual, points / math.sqrt(unit)

    def recentred(self, x: Array) -> Objective:
        """Return a plain loss with pieces, since this one's solvers need its own coordinates."""
        return Differentiable(
            self.loss, self.points, self.preconditioner.moved(x, np.eye(self.size)), self.unit
        )

    def gap_floor(self, x: Array) -> float:
        return QUADRATIC_FLOOR * self._usual

    def least_scale(self, centre: Array) -> float:
        """Return the mean size of the losses at ERM's θ.

        One huge row moves that θ, and so every loss.
        """
        losses = self.loss.values(self.loss.v - centre @ self.points, self.points)
        return min(float(centre @ np.abs(losses)), MOST_SKEW * self._usual * self.size)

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
