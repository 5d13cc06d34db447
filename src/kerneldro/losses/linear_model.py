"""Losses of a linear model: a convex function φ of one affine score t per row."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from kerneldro.checks import Array, Index, non_negative
from kerneldro.losses.base import Conic, Differentiable, Lipschitz, Loss, Minimum, Objective
from kerneldro.losses.design import Design, whitened
from kerneldro.losses.linear_fit import Link, WeightedFit


class LinearLoss(Loss, Link):
    """A data row is (x, y), and θ is the coefficients, then the intercept.

    The score t is prediction − y in regression, and `margin` − y·prediction in classification.
    `l2` adds (l2/2)·‖coefficients‖² to every row's loss.
    """

    #: None in regression.
    margin: float | None = None
    #: φ(c·t) = c^degree·φ(t) in regression.
    degree = 1

    def __init__(self, *, l2: float = 0.0) -> None:
        self.l2 = non_negative("l2", l2)

    @abstractmethod
    def conic(self, scores: Any) -> Any:
        """φ as a CVXPY expression."""

    def check(self, name: str, points: Array) -> None:
        wrong = np.flatnonzero(np.abs(points[:, -1]) != 1)
        if self.margin is not None and len(wrong):
            raise ValueError(
                f"{name} must have labels -1 or 1 in its last column; row {wrong[0]} has "
                f"{points[wrong[0], -1]:g}"
            )

    def theta_size(self, columns: int) -> int:
        return columns

    def _scores(self, theta: Array, points: Array) -> Array:
        prediction = points[:, :-1] @ theta[:-1] + theta[-1]
        if self.margin is None:
            return prediction - points[:, -1]
        return self.margin - points[:, -1] * prediction

    def values(self, theta: Array, points: Array) -> Array:
        penalty = self.l2 * (theta[:-1] @ theta[:-1]) / 2
        return self.pieces(self._scores(theta, points)).max(axis=0) + penalty

    def bind(self, points: Array) -> Objective:
        return LinearObjective(self, whitened(points, self.margin, self.l2, self.degree))

    def lipschitz(self, theta: Array) -> float:
        if math.isinf(self.steepness):
            raise ValueError(
                f"{type(self).__name__} grows faster than the cost of moving a point, so its "
                "worst case over the whole space is infinite; use "
                "WassersteinBall(domain='support'), or AbsoluteError"
            )
        # A target moves like a feature with coefficient −1. A class label does not move.
        return self.steepness * math.hypot(*theta[:-1], float(self.margin is None))

    def transported(self, theta: Array, points: Array, weights: Array, radius: float) -> Array:
        if not self.lipschitz(theta):
            return points
        scores = self._scores(theta, points)
        low, high = self.slope_range
        side = np.where(scores > 0, 1.0, -1.0) if high == -low else np.sign(high + low)
        # Only rows already on φ's steepest side gain at the full rate.
        depth = np.where(weights > 0, side * scores, -np.inf)
        moving = depth >= min(1e-6 * np.abs(scores).max(), depth.max())
        if self.margin is None:
            uphill = np.tile(np.append(theta[:-1], -1.0), (len(points), 1))
        else:
            uphill = np.outer(-points[:, -1], np.append(theta[:-1], 0.0))
        reach = radius / weights[moving].sum() / np.linalg.norm(uphill[0])
        return points + (moving * side * reach)[:, None] * uphill


class LinearObjective(Differentiable, Conic, Lipschitz):
    loss: LinearLoss

    def __init__(self, loss: LinearLoss, design: Design) -> None:
        self.loss, self.design, self.size = loss, design, design.matrix.shape[1]
        self.unit = design.unit**loss.degree
        self.floor = self.unit * 1e-5**loss.degree
        self._ridge = loss.l2 * design.coefficients.T @ design.coefficients

    def theta(self, x: Array) -> Array:
        return self.design.theta(x)

    def pieces(self, x: Array) -> Array:
        coefficients = self.design.coefficients @ x
        penalty = self.loss.l2 * (coefficients @ coefficients) / 2
        return self.loss.pieces(self.design.scores(x)) + penalty

    def jacobian(self, x: Array) -> Array:
        slopes = self.loss.slopes(self.design.scores(x))
        return slopes[..., None] * self.design.matrix + self._ridge @ x

    def hessian(self, x: Array, weights: Array) -> Array:
        matrix, curvature = self.design.matrix, self.loss.curvature(self.design.scores(x))
        return (matrix.T * (weights * curvature)) @ matrix + weights.sum() * self._ridge

    def restricted(self, rows: Index) -> Differentiable:
        return LinearObjective(self.loss, self.design.restricted(rows))

    def _fit(self, weights: Array, radius: float) -> WeightedFit:
        used = np.flatnonzero(weights)
        design = self.design.restricted(used)
        return WeightedFit(self.loss, design, weights[used], self.loss.l2, radius, self.unit)

    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        return self._fit(weights, 0.0).minimum(start)

    def minimise_with_lipschitz(self, weights: Array, radius: float) -> Minimum:
        return self._fit(weights, radius * self.loss.steepness).minimum(None)

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        design, loss = self.design, self.loss
        losses = loss.conic((design.matrix / design.unit) @ x + design.offset / design.unit)
        if loss.l2 and len(design.coefficients):
            losses += cp.sum_squares(math.sqrt(loss.l2 / 2 / self.unit) * design.coefficients @ x)
        return self.unit * losses, []

    def conic_lipschitz(self, x: Any) -> Any:
        import cvxpy as cp

        matrix, offset = self.design.sensitivity()
        return self.loss.steepness * cp.norm(matrix @ x + offset)
