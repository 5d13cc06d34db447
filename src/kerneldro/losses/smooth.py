"""The user's own smooth loss, given with its derivatives."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array, Index, count, non_negative
from kerneldro.losses.base import NO_BALL, Constrained, Setting
from kerneldro.losses.black_box import BlackBoxObjective
from kerneldro.losses.objective import Differentiable, Objective
from kerneldro.losses.pieces import Pieces
from kerneldro.numerics.accurate import matrix_root
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.stacks import for_each
from kerneldro.numerics.tolerances import EPS, LEAST_HESSIAN_ANGLE


class SmoothLoss(Constrained):
    """A twice differentiable convex loss, for the fast solvers.

    The lower bound is proved if `strong_convexity` is positive, and usually if `bounds` and
    `constraints` confine θ. `Solution.lower_bound_proved` is False where it is an estimate.

    Parameters
    ----------
    values
        `values(theta, points)`, of shape (n,) for n points.
    gradients
        `gradients(theta, points)`, of shape (n, size).
    hessian
        `hessian(theta, points, weights)`, the (size, size) Hessian of Σ weights·values.
    size
        The length of θ.
    strong_convexity
        An m for which every row's Hessian is at least m·I.
    bounds
        (low, high), each a number for all of θ, or one for each entry.
    constraints
        A `scipy.optimize.LinearConstraint` on θ, or a list of them.
    convex_in_z
        True if the loss is convex in z too, for a proof with an MMD ball on a box.

    Raises
    ------
    ValueError
        When it is solved, if a shape is wrong or the gradients do not match the values.

    Examples
    --------
    >>> loss = SmoothLoss(
    ...     lambda t, z: (z[:, 0] - t[0]) ** 2,
    ...     lambda t, z: 2 * (t - z),
    ...     lambda t, z, w: 2 * w.sum() * np.eye(1),
    ...     size=1,
    ... )
    >>> loss([1.0], [[4.0]])
    array([9.])
    """

    def __init__(
        self,
        values: Callable[[Array, Array], Array],
        gradients: Callable[[Array, Array], Array],
        hessian: Callable[[Array, Array, Array], Array],
        size: int,
        *,
        strong_convexity: float = 0.0,
        bounds: Any = None,
        constraints: Any = None,
        convex_in_z: bool = False,
    ) -> None:
        self.convex_in_z = bool(convex_in_z)
        self._given_values, self.gradients, self.hessian = values, gradients, hessian
        self.size = count("size", size)
        self.strong_convexity = non_negative("strong_convexity", strong_convexity)
        self.constrain(bounds, constraints)

    def theta_size(self, columns: int) -> int:
        return self.size

    def values(self, theta: Array, points: Array) -> Array:
        def of_one(theta: Array, points: Array) -> Array:
            return _shaped("values", self._given_values(theta, points), (len(points),))

        return for_each(of_one, theta, points)

    def jacobian(self, theta: Array, points: Array) -> Array:
        def of_one(theta: Array, points: Array) -> Array:
            return _shaped("gradients", self.gradients(theta, points), (len(points), self.size))

        return for_each(of_one, theta, points)

    def hessian_root(self, theta: Array, points: Array, weights: Array) -> Array:
        """Return an R with RᵀR the Hessian, which stays positive in any coordinates."""

        def of_one(*given: Array) -> Array:
            return matrix_root(_shaped("hessian", self.hessian(*given), (self.size, self.size)))

        return for_each(of_one, theta, points, weights)

    def round_off(self, theta: Array, points: Array) -> Array:
        return 8 * EPS * np.abs(self.gradients(theta, points)) @ np.abs(theta)

    def why_unattained(self) -> str:
        return (
            "Newton's method found no minimum. Either the loss is unbounded or only approaches its "
            "infimum, as with separable classes and no penalty; or round-off hides its slope, as "
            "with a large offset, nearly collinear columns or huge rows: centre, difference or "
            "remove them"
        )

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> "SmoothPieces":
        return SmoothPieces(self, points, preconditioner)

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        objective = SmoothObjective(self, points).first_fitted()
        objective.check_gradients()
        return objective


def _shaped(name: str, result: Array, shape: tuple[int, ...]) -> Array:
    if np.shape(result) != shape:
        raise ValueError(f"{name} must return an array of shape {shape}; got {np.shape(result)}")
    return np.asarray(result, dtype=float)


class SmoothPieces(Pieces):
    """The user's functions as one piece, at θ = origin + basis·x."""

    has_cvxpy_form = False

    def __init__(self, loss: SmoothLoss, points: Array, preconditioner: Preconditioner) -> None:
        self.loss, self.points, self.layout = loss, points, Layout(preconditioner.size)
        self.origin, self.basis = preconditioner.origin, preconditioner.basis
        self.feasible = preconditioner.feasible

    def theta(self, x: Array) -> Array:
        theta = self.origin + np.matvec(self.basis, x)
        return theta if self.feasible is None else theta.clip(self.feasible.low, self.feasible.high)

    def values(self, x: Array) -> Array:
        return self.loss.values(self.theta(x), self.points)[..., None, None, :]

    def jacobian(self, x: Array) -> Array:
        return (self.loss.jacobian(self.theta(x), self.points) @ self.basis)[..., None, None, :, :]

    def root(self, x: Array, weights: Array) -> Array:
        return self.loss.hessian_root(self.theta(x), self.points, weights) @ self.basis

    def hessian(self, x: Array, weights: Array) -> Array:
        root = self.root(x, weights)
        return root.mT @ root

    def restricted(self, points: Index) -> Self:
        return self.replaced(points=self.points[points])


class SmoothObjective(BlackBoxObjective, Differentiable):
    loss: SmoothLoss
    form: SmoothPieces
    least_angle = LEAST_HESSIAN_ANGLE

    def __init__(self, loss: SmoothLoss, points: Array) -> None:
        self.loss, self.points, feasible = loss, points, loss.feasible(loss.size)
        self.preconditioner = Preconditioner.around(
            np.zeros(loss.size), np.eye(loss.size), feasible
        )
        finite = np.isfinite(self.values(np.zeros(self.size)))
        if not finite.all():
            where = (
                "theta = 0"
                if feasible is None
                else f"the feasible theta = {self.preconditioner.origin}"
            )
            raise ValueError(f"values is not finite at {where} in row {finite.argmin()}")

    @property
    def is_estimate(self) -> bool:
        return not self.loss.strong_convexity

    def check_gradients(self) -> None:
        """Check the gradients by convexity on a short chord, as the lower bound trusts them."""
        polyhedron = self.preconditioner.polyhedron
        start = polyhedron.inside
        end = polyhedron.pulled_inside(
            start + 1e-3 * np.random.default_rng(0).normal(size=self.size), 0.5
        )
        before, after = self.values(start), self.values(end)
        round_off = self.loss.round_off(self.theta(end), self.points)
        slack = 1e-12 * (np.abs(before) + np.abs(after)) + round_off
        least, most = (self.form.jacobian(at)[0, 0] @ (end - start) for at in (start, end))
        wrong = np.flatnonzero(
            ~((least - slack <= after - before) & (after - before <= most + slack))
        )
        if len(wrong):
            raise ValueError(
                f"gradients does not match values in row {wrong[0]}, or the loss is not convex"
            )

    def losses_at(self, theta: Array) -> Array:
        return self.loss.values(theta, self.points)

    def sensitivities(self) -> Array:
        x = np.zeros(self.size)
        size = math.sqrt(float(np.abs(self.values(x)).mean())) or 1.0
        root = self.form.root(x, np.ones(len(self.points)))
        return np.vstack([self.form.jacobian(x)[0, 0] / size, root])
