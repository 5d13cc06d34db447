"""Minimise a weighted linear-model loss, and prove a lower bound by Fenchel duality.

The objective is Σ q·φ(Ax + b) + (l2/2)‖Cx‖² + ρ‖Sx + s‖. For slopes a in φ's range, any x' and
any ‖u‖ ≤ 1, it is everywhere at least the affine function

    Σ q·(a·(Ax + b) − φ*(a)) + l2·(Cx')ᵀ(Cx − Cx'/2) + ρ·uᵀ(Sx + s).

Where that function's gradient vanishes, its value is a lower bound.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.base import Minimum
from kerneldro.losses.design import Design
from kerneldro.solvers import newton

#: A gradient below this, relative to the losses' unit, is round-off.
ROUND_OFF = 1e-12


class Link(ABC):
    """A convex φ ≥ 0: one smooth piece, or the larger of two linear ones."""

    slope_range: tuple[float, float]
    is_smooth = True
    #: True if φ only approaches its infimum.
    has_tail = False

    @property
    def steepness(self) -> float:
        return max(-self.slope_range[0], self.slope_range[1])

    @abstractmethod
    def pieces(self, scores: Array) -> Array: ...

    @abstractmethod
    def slopes(self, scores: Array) -> Array: ...

    @abstractmethod
    def curvature(self, scores: Array) -> Array: ...

    @abstractmethod
    def conjugate(self, slopes: Array) -> Array: ...

    def softened(self, scores: Array, mu: Array) -> tuple[Array, Array, Array]:
        """φ with its kink rounded by μ: value, slope and curvature."""
        if self.is_smooth:
            return self.pieces(scores)[0], self.slopes(scores)[0], self.curvature(scores)
        low, high = self.slope_range
        middle, half = (high + low) / 2, (high - low) / 2
        added, ratio, curvature = newton.soft_absolute(half * scores, mu)
        value = np.maximum(low * scores, high * scores) + added
        return value, middle + half**2 * ratio * scores, half**2 * curvature


class Duals(NamedTuple):
    """a and u at one point, and their derivatives."""

    slopes: Array
    curvature: Array
    direction: Array
    direction_root: Array


class WeightedFit:
    def __init__(
        self, link: Link, design: Design, weights: Array, l2: float, rho: float, unit: float
    ) -> None:
        self.link, self.design, self.weights, self.unit = link, design, weights, unit
        # Lighter rows are rounded more, so that every row's barrier has the same weight.
        self.softness = 1 / np.maximum(len(weights) * weights, 1e-30)
        self.ridge = math.sqrt(l2) * design.coefficients
        matrix, offset = design.sensitivity()
        rows = len(offset) if rho else 0
        self.norm_matrix, self.norm_offset = rho * matrix[:rows], rho * offset[:rows]

    def minimum(self, start: Array | None) -> Minimum:
        x = np.zeros(self.design.matrix.shape[1])
        if self.link.is_smooth and not len(self.norm_offset):
            if start is not None and self._value(start) < self._value(x):
                x = start
            found = newton.descend(lambda at: self._local(at, 0.0), x, 1e-20 * self.unit)
            return Minimum(found.x, self._lower_bound(found), self._is_attained(found))
        lower = 0.0
        for found in newton.follow(
            self._local, x, self._value(x) or self.unit, 1e-16 * self.unit, len(x)
        ):
            if self._value(found.x) <= self._value(x):
                x = found.x
            accuracy = max(1e-11 * self._value(x), 1e-15 * self.unit)
            if found.mu <= 100 * accuracy:
                lower = max(lower, self._lower_bound(found))
            if self._value(x) - lower <= accuracy:
                break
        return Minimum(x, lower, self._is_attained(found))

    def _is_attained(self, found: newton.Centred[Duals]) -> bool:
        if not self.link.has_tail:
            return True
        if len(self.norm_offset) or self.ridge.any():
            # Only the intercept is free to run off, which it does if all labels agree.
            return bool(np.ptp(self.design.matrix[:, -1]))
        # Down an exponential tail, Newton's steps keep moving some score by about 1.
        return bool(
            np.abs(self.design.matrix @ found.step).max() < 0.1 and self._value(found.x) > 1e-15
        )

    def _value(self, x: Array) -> float:
        losses = self.link.pieces(self.design.scores(x)).max(axis=0)
        norm = np.linalg.norm(self.norm_matrix @ x + self.norm_offset)
        return float(self.weights @ losses + np.sum((self.ridge @ x) ** 2) / 2 + norm)

    def _gradient(self, x: Array, slopes: Array, direction: Array) -> Array:
        data_term = (self.weights * slopes) @ self.design.matrix
        return data_term + (self.ridge @ x) @ self.ridge + direction @ self.norm_matrix

    def _root(self, curvature: Array, direction_root: Array) -> Array:
        rows = np.sqrt(self.weights * curvature)[:, None] * self.design.matrix
        return np.vstack([rows, self.ridge, direction_root @ self.norm_matrix])

    def _local(self, x: Array, mu: float) -> newton.Local[Duals]:
        losses, slopes, curvature = self.link.softened(self.design.scores(x), mu * self.softness)
        value = self.weights @ losses + np.sum((self.ridge @ x) ** 2) / 2
        direction, direction_root = np.zeros(0), np.zeros((0, 0))
        if len(self.norm_offset):
            vector = self.norm_matrix @ x + self.norm_offset
            length = np.linalg.norm(vector, axis=0, keepdims=True)
            added, ratio, radial = newton.soft_absolute(length, mu)
            axis = vector / length if length else vector
            value, direction = value + length[0] + added[0], ratio * vector
            direction_root = np.sqrt(ratio) * np.eye(len(vector))
            direction_root += (np.sqrt(radial) - np.sqrt(ratio)) * np.outer(axis, axis)

        def expand() -> tuple[Array, Array, Duals]:
            root = self._root(curvature, direction_root)
            duals = Duals(slopes, curvature, direction, direction_root)
            return self._gradient(x, slopes, direction), root, duals

        return newton.Local(float(value), expand)

    def _lower_bound(self, found: newton.Centred[Duals]) -> float:
        """Move the duals along linearised Newton steps until the gradient is round-off."""
        x, (slopes, curvature, direction, direction_root) = found.x, found.extra
        damping = math.sqrt(1e-3 * found.mu) * np.eye(len(x))
        for most_curvature in (1e3, 1e2, 10, 1, 1, 1):
            gradient = self._gradient(x, slopes, direction)
            if np.abs(gradient).max() <= 1e-3 * ROUND_OFF * self.unit:
                break
            if not self.link.is_smooth:
                # Where the minimiser is not unique, steps are long, and a kink's curvature of
                # 1/μ would magnify their round-off beyond the gradient that they remove.
                curvature = np.minimum(curvature, most_curvature / self.unit)
            root = np.vstack([self._root(curvature, direction_root), damping])
            step = -newton.solve_with_root(root, gradient)
            x = x + step
            slopes = np.clip(
                slopes + curvature * (self.design.matrix @ step), *self.link.slope_range
            )
            direction = direction + direction_root @ (direction_root @ (self.norm_matrix @ step))
            direction /= max(1.0, float(np.linalg.norm(direction)))
        if not np.abs(self._gradient(x, slopes, direction)).max() <= ROUND_OFF * self.unit:
            return 0.0  # No proof of anything better than φ ≥ 0.
        rows = slopes * self.design.scores(x) - self.link.conjugate(slopes)
        norm = direction @ (self.norm_matrix @ x + self.norm_offset)
        return max(float(self.weights @ rows + np.sum((self.ridge @ x) ** 2) / 2 + norm), 0.0)
