"""The user's own loss, as a CVXPY expression."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kerneldro.checks import Array, count
from kerneldro.losses.base import Conic, Loss, Minimum, Objective
from kerneldro.solution import SolverError
from kerneldro.solvers.cvxpy_bridge import attempts, quiet_sums, run


class ConvexLoss(Loss):
    """l(θ, z_j) = fn(θ, points)[j], for θ of length `size` that meets `constraints(θ)`.

    `fn` gets a CVXPY variable and an (n, d) array, and returns a convex expression with one entry
    a row. `constraints` returns a list. CVXPY does the solving, so the lower bound is only as
    good as its minimum: `Solution.lower_bound_proved` is False.

    >>> import cvxpy as cp
    >>> ConvexLoss(lambda theta, z: cp.abs(z[:, 0] - theta[0]), 1)([1.0], [[4.0]])
    array([3.])
    """

    def __init__(
        self,
        fn: Callable[[Any, Array], Any],
        size: int,
        constraints: Callable[[Any], list[Any]] | None = None,
    ) -> None:
        if not callable(fn) or not (constraints is None or callable(constraints)):
            raise ValueError("fn(theta, points) and constraints(theta) must be functions")
        self.fn, self.size, self.constraints = fn, count("size", size), constraints

    def theta_size(self, columns: int) -> int:
        return self.size

    def values(self, theta: Array, points: Array) -> Array:
        losses = self.bind(points).values(theta)
        if not np.isfinite(losses).all():
            raise ValueError(
                f"the loss of theta is not finite in row {np.isfinite(losses).argmin()}"
            )
        return losses

    def bind(self, points: Array) -> Objective:
        return ConvexObjective(self, points)


class ConvexObjective(Conic):
    loss: ConvexLoss
    lower_bound_proved = False

    def __init__(self, loss: ConvexLoss, points: Array) -> None:
        import cvxpy as cp

        self.loss, self.size, self._points = loss, loss.size, points
        self._theta = cp.Variable(loss.size)
        self._losses, self._constraints = self.conic(self._theta)
        with np.errstate(all="ignore"):
            at_zero = np.abs(self.values(np.zeros(loss.size)))
        self._unit = float(at_zero[np.isfinite(at_zero)].sum() / len(points)) or 1.0
        self.floor = 1e-4 * self._unit

    @quiet_sums()
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        losses, rows = self.loss.fn(x, self._points), len(self._points)
        if not isinstance(losses, cp.Expression) or losses.shape not in [(rows,), (rows, 1)]:
            raise ValueError(
                f"fn must return a CVXPY expression of shape ({rows},), one loss for each point; "
                f"got {type(losses).__name__} of shape {np.shape(losses)}"
            )
        if not losses.is_convex():
            raise ValueError("fn must be convex in theta by CVXPY's (DCP) rules")
        if any(variable.id != x.id for variable in losses.variables()):
            raise ValueError("fn must use no variable but theta; make any other a part of theta")
        constraints = [] if self.loss.constraints is None else self.loss.constraints(x)
        if not isinstance(constraints, list | tuple) or not all(
            isinstance(each, cp.Constraint) and each.is_dcp() for each in constraints
        ):
            raise ValueError("constraints must return a list of convex CVXPY constraints")
        return cp.vec(losses, order="C"), list(constraints)

    def values(self, x: Array) -> Array:
        self._theta.value = x
        return np.array(self._losses.value, dtype=float, ndmin=1)

    def minimise(self, weights: Array, start: Array | None = None) -> Minimum:
        import cvxpy as cp

        if start is None:
            # A first pass finds the losses' size, which the solver's tolerances must be fitted to.
            first = self.minimise(weights, np.zeros(self.size))
            return self.minimise(weights, first.x) if first.attained else first
        with np.errstate(all="ignore"):
            size = float(weights @ np.abs(self.values(start)))
        size = max(size, self.floor) if math.isfinite(size) else self._unit
        program = cp.Problem(cp.Minimize((weights / size) @ self._losses), self._constraints)
        default, *tighter = attempts("clarabel")
        for options in [*tighter, default]:
            status = run(program, "clarabel", options)
            if status == cp.OPTIMAL:
                break
            if status == cp.INFEASIBLE:
                raise ValueError("no theta meets the constraints")
            if status == cp.UNBOUNDED:
                return Minimum(start, -math.inf, attained=False)
        if status not in cp.settings.SOLUTION_PRESENT:
            raise SolverError(f"Clarabel could not minimise the loss for fixed weights: {status}")
        return Minimum(np.array(self._theta.value), size * float(program.value))
