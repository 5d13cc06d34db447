"""The user's own smooth loss, given with its derivatives."""

import math
from collections.abc import Callable

import numpy as np

from kerneldro.checks import Array, Index, count, non_negative
from kerneldro.losses.base import Differentiable, Loss, Minimum, Objective
from kerneldro.solvers import newton


class SmoothLoss(Loss):
    """A twice differentiable convex loss of an unconstrained θ, for the fast solvers.

    For n points, `values(θ, points)` has shape (n,) and `gradients(θ, points)` (n, size);
    `hessian(θ, points, weights)` is the (size, size) Hessian of Σ weights·values. Scale θ to be of
    order one. If every row's Hessian is at least `strong_convexity`·I > 0, the lower bound is
    proved; otherwise it is Newton's estimate, and `Solution.lower_bound_proved` is False.
    """

    def __init__(
        self,
        values: Callable[[Array, Array], Array],
        gradients: Callable[[Array, Array], Array],
        hessian: Callable[[Array, Array, Array], Array],
        size: int,
        *,
        strong_convexity: float = 0.0,
    ) -> None:
        self._values, self.gradients, self.hessian = values, gradients, hessian
        self.size = count("size", size)
        self.strong_convexity = non_negative("strong_convexity", strong_convexity)

    def theta_size(self, columns: int) -> int:
        return self.size

    def values(self, theta: Array, points: Array) -> Array:
        return _shaped("values", self._values(theta, points), (len(points),))

    def bind(self, points: Array) -> Objective:
        objective = SmoothObjective(self, points)
        objective.check_gradients()
        return objective


def _shaped(name: str, result: Array, shape: tuple[int, ...]) -> Array:
    if np.shape(result) != shape:
        raise ValueError(f"{name} must return an array of shape {shape}; got {np.shape(result)}")
    return np.asarray(result, dtype=float)


class SmoothObjective(Differentiable):
    loss: SmoothLoss

    def __init__(self, loss: SmoothLoss, points: Array) -> None:
        self.loss, self.size, self._points = loss, loss.size, points
        self.lower_bound_proved = loss.strong_convexity > 0
        at_zero = self.values(np.zeros(self.size))
        if not np.isfinite(at_zero).all():
            raise ValueError(
                f"values is not finite at theta = 0 in row {np.isfinite(at_zero).argmin()}"
            )
        self.floor = 1e-6 * float(np.abs(at_zero).mean())

    def check_gradients(self) -> None:
        """The lower bound trusts the gradients, so hold them to convexity along a short chord."""
        end = 1e-3 * np.random.default_rng(0).normal(size=self.size)
        before, after = self.values(0 * end), self.values(end)
        slack = 1e-12 * (np.abs(before) + np.abs(after))
        least, most = (self.jacobian(at)[0] @ end for at in (0 * end, end))
        wrong = np.flatnonzero(
            ~((least - slack <= after - before) & (after - before <= most + slack))
        )
        if len(wrong):
            raise ValueError(
                f"gradients does not match values in row {wrong[0]}, or the loss is not convex"
            )

    def pieces(self, x: Array) -> Array:
        return self.loss.values(x, self._points)[None]

    def jacobian(self, x: Array) -> Array:
        gradients = self.loss.gradients(x, self._points)
        return _shaped("gradients", gradients, (len(self._points), self.size))[None]

    def hessian(self, x: Array, weights: Array) -> Array:
        return _shaped("hessian", self.loss.hessian(x, self._points, weights), (self.size,) * 2)

    def restricted(self, rows: Index) -> Differentiable:
        return SmoothObjective(self.loss, self._points[rows])

    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        def local(x: Array) -> newton.Local[Array]:
            def expand() -> tuple[Array, Array, Array]:
                gradient = weights @ self.jacobian(x)[0]
                return gradient, newton.matrix_root(self.hessian(x, weights)), gradient

            return newton.Local(float(weights @ self.values(x)), expand)

        with np.errstate(over="ignore", invalid="ignore"):
            found = newton.descend(
                local, np.zeros(self.size) if start is None else start, 1e-14 * self.floor
            )
        losses = self.values(found.x)
        value = float(weights @ losses)
        size = max(float(weights @ np.abs(losses)), self.floor)
        slope = weights @ np.abs(self.jacobian(found.x)[0])
        # A gradient along a direction with no curvature is invisible to the decrement.
        stationary = (np.abs(found.extra) <= 1e-6 * np.maximum(slope, size)).all()
        if not (found.decrement <= 1e-9 * size and stationary):
            return Minimum(found.x, -math.inf, attained=False)
        if self.lower_bound_proved:
            slack = float(found.extra @ found.extra) / (2 * self.loss.strong_convexity)
            return Minimum(found.x, value - slack)
        return Minimum(found.x, value - found.decrement)
