"""The user's own loss, as a CVXPY expression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, count
from kerneldro.losses.base import Conic, Loss, Objective, OutsideDomainError
from kerneldro.losses.cvxpy_constraints import CvxpyConstraints, slopes_of
from kerneldro.losses.probed import Probed
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.rescaling import Rescaler, affine_parts
from kerneldro.numerics.tolerances import LEAST_EXPRESSION_ANGLE


class ConvexLoss(Loss):
    """l(θ, z_j) = fn(θ, points)[j], for any convex CVXPY expression.

    CVXPY does the solving, so the lower bound is only as good as its minimum, and
    `Solution.lower_bound_proved` is False.

    Parameters
    ----------
    fn : `fn(theta, points)` gets a CVXPY variable and an (n, d) array, and returns a convex
        expression with one entry a row.
    size : the length of θ.
    constraints : `constraints(theta)` returns a list of convex CVXPY constraints.
    convex_in_z : True if the loss is convex in z too, for a proof with an MMD ball on a box.

    Raises
    ------
    ValueError : when it is solved, if either is not convex by CVXPY's rules.

    Examples
    --------
    >>> import cvxpy as cp
    >>> ConvexLoss(lambda theta, z: cp.abs(z[:, 0] - theta[0]), 1)([1.0], [[4.0]])
    array([3.])
    """

    _feasible: FeasibleSet | None = None

    def __init__(
        self,
        fn: Callable[[Any, Array], Any],
        size: int,
        constraints: Callable[[Any], list[Any]] | None = None,
        *,
        convex_in_z: bool = False,
    ) -> None:
        self.convex_in_z = bool(convex_in_z)
        if not callable(fn) or not (constraints is None or callable(constraints)):
            raise ValueError("fn(theta, points) and constraints(theta) must be functions")
        self.fn, self.size, self.constraints = fn, count("size", size), constraints

    def theta_size(self, columns: int) -> int:
        return self.size

    def values(self, theta: Array, points: Array) -> Array:
        losses = ConvexObjective(self, points).losses_at(theta)
        if not np.isfinite(losses).all():
            raise OutsideDomainError(
                f"the loss of theta is not finite in row {np.isfinite(losses).argmin()}"
            )
        return losses

    def feasible(self, size: int) -> FeasibleSet | None:
        """As `bind` last read them, since that takes linear programs."""
        return self._feasible

    def why_unattained(self) -> str:
        return (
            f"{super().why_unattained()}. If that cannot be so, round-off hides the minimum from "
            "CVXPY: centre or rescale the columns, and replace any code for a missing value"
        )

    def bind(self, points: Array) -> Objective:
        return ConvexObjective(self, points).confined().first_fitted()


class ConvexObjective(Probed, Conic):
    loss: ConvexLoss
    least_angle = LEAST_EXPRESSION_ANGLE

    @quiet_sums()
    def __init__(self, loss: ConvexLoss, points: Array) -> None:
        import cvxpy as cp

        self.loss, self.frame = loss, Frame(np.zeros(loss.size), np.eye(loss.size))
        self._theta, self.points, rows = cp.Variable(loss.size), points, len(points)
        losses = loss.fn(self._theta, points)
        if not isinstance(losses, cp.Expression) or losses.shape not in [(rows,), (rows, 1)]:
            raise ValueError(
                f"fn must return a CVXPY expression of shape ({rows},), one loss for each point; "
                f"got {type(losses).__name__} of shape {np.shape(losses)}"
            )
        if not losses.is_convex():
            raise ValueError("fn must be convex in theta by CVXPY's (DCP) rules")
        if any(variable.id != self._theta.id for variable in losses.variables()):
            raise ValueError("fn must use no variable but theta; make any other a part of theta")
        self._losses = cp.vec(losses, order="C")
        given = [] if loss.constraints is None else loss.constraints(self._theta)
        self._constraints = CvxpyConstraints(given, self._theta)
        self.sees_nothing_else = not given

    def confined(self) -> Self:
        """In coordinates that keep the linear constraints."""
        identity = self.frame.basis
        self.loss._feasible = self._constraints.linear_set()
        self.frame = Frame.around(self.frame.origin, identity, self.loss._feasible)
        return self

    @property
    def infimum(self) -> float:
        return 0.0 if self._losses.is_nonneg() else -np.inf

    @property
    def has_constraints(self) -> bool:
        return not self.sees_nothing_else

    def admits(self, x: Array) -> bool:
        return self._constraints.curved_hold(self.theta(x), self.theta(x + 1))

    def losses_at(self, theta: Array) -> Array:
        self._theta.save_value(theta)
        return np.array(self._losses.value, dtype=float, ndmin=1)

    def sensitivities(self) -> Array:
        return slopes_of(affine_parts(self._losses), self._theta) @ self.frame.basis

    @quiet_sums()
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        from scipy.sparse import csr_array

        step = np.sin(np.arange(self.size) ** 2 + 1.0) / np.sqrt(self.size)
        # Not clipped to the bounds, which would undo the cancellation that an axis relies on.
        samples = [self.frame.origin, self.frame.origin + self.frame.basis @ step]
        substitute = csr_array(self.frame.basis) @ x + self.frame.origin
        rescaler = Rescaler(self._theta, substitute, samples)
        losses = rescaler.expression(self._losses) / self.unit
        return losses, [rescaler.constraint(each) for each in self._constraints.others]
