"""The loss of Zeng and Lam's Figure 2."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from kerneldro.checks import Array, Index, as_vector
from kerneldro.losses.base import (
    Conic,
    Differentiable,
    Lipschitz,
    Loss,
    Minimum,
    Objective,
    ShiftedQuadratic,
)

# The most that rounding can leave of a mean that is zero, relative to the points' size.
ROUND_OFF = 1e-14


class QuadraticLinear(Loss):
    """l(θ, z) = ½‖θ − v‖² + zᵀ(θ − v), for v, θ and z of one length.

    >>> QuadraticLinear([1.0])([3.0], [[0.5]])
    array([3.])

    Zeng and Lam (2022), section 6.
    """

    def __init__(self, v: ArrayLike) -> None:
        self.v = as_vector("v", v)

    def check(self, name: str, points: Array) -> None:
        if points.shape[1] != len(self.v):
            raise ValueError(f"{name} has {points.shape[1]} columns, but v has {len(self.v)}")

    def theta_size(self, columns: int) -> int:
        return len(self.v)

    def values(self, theta: Array, points: Array) -> Array:
        offset = theta - self.v
        return offset @ offset / 2 + points @ offset

    def bind(self, points: Array) -> Objective:
        return QuadraticObjective(self, points, math.sqrt(np.mean(points**2)) or 1.0)

    def lipschitz(self, theta: Array) -> float:
        return float(np.linalg.norm(theta - self.v))

    def transported(self, theta: Array, points: Array, weights: Array, radius: float) -> Array:
        # At θ = v every distribution is a worst case; this one also makes v the best answer.
        direction = theta - self.v if (theta != self.v).any() else -(weights @ points)
        length = np.linalg.norm(direction)
        reach = radius if (theta != self.v).any() else min(radius, float(length))
        return points + direction * (reach / length) if length else points


class QuadraticObjective(ShiftedQuadratic, Differentiable, Conic, Lipschitz):
    """Coordinates x = (θ − v) / unit, so that tiny data loses no digits against v."""

    loss: QuadraticLinear

    def __init__(self, loss: QuadraticLinear, points: Array, unit: float) -> None:
        self.loss, self.unit, self.size = loss, unit, points.shape[1]
        self._points, self.scaled_points = points, points / unit
        self.floor = 1e-6 * unit**2

    def theta(self, x: Array) -> Array:
        return self.loss.v + self.unit * x

    def values(self, x: Array) -> Array:
        return self.unit**2 * (self.scaled_points.dot(x) + x.dot(x) / 2)

    def pieces(self, x: Array) -> Array:
        return self.values(x)[None]

    def jacobian(self, x: Array) -> Array:
        return self.unit**2 * (self.scaled_points + x)[None]

    def hessian(self, x: Array, weights: Array) -> Array:
        return self.unit**2 * weights.sum() * np.eye(self.size)

    def restricted(self, rows: Index) -> Differentiable:
        return QuadraticObjective(self.loss, self._points[rows], self.unit)

    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        mean = weights @ self.scaled_points
        return Minimum(-mean, float(-(self.unit**2) * (mean @ mean) / 2))

    def lipschitz(self, x: Array) -> float:
        return self.unit * float(np.linalg.norm(x))

    def minimise_with_lipschitz(self, weights: Array, radius: float) -> Minimum:
        mean = weights @ self.scaled_points
        length = self.unit * float(np.linalg.norm(mean))
        left = max(length - radius, 0.0)
        return Minimum(-mean * (left / length if left else 0.0), -(left**2) / 2)

    def exact_saddle(self, weights: Array) -> tuple[Array, Array] | None:
        """Tilt the weights linearly until their mean is zero, which makes θ = v their minimiser."""
        for _ in range(6):
            mean = weights @ self.scaled_points
            if np.abs(mean).max() <= ROUND_OFF:
                return np.zeros(self.size), weights
            centred = self.scaled_points - mean
            covariance = (centred.T * weights) @ centred
            covariance.flat[:: self.size + 1] += 1e-15
            _, tilt, failed = lapack.dposv(covariance, mean)
            if failed:
                break
            weights = np.maximum(weights * (1 - centred @ tilt), 0)
            weights /= weights.sum()
        return None

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return self.unit**2 * (self.scaled_points @ x + cp.sum_squares(x) / 2), []

    def conic_lipschitz(self, x: Any) -> Any:
        import cvxpy as cp

        return self.unit * cp.norm(x)
