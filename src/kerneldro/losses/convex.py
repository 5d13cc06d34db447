"""The user's own loss, as a CVXPY expression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array, count
from kerneldro.losses.base import NO_BALL, Loss, OutsideDomainError, Setting
from kerneldro.losses.black_box import BlackBoxObjective
from kerneldro.losses.constraints import checked_constraints
from kerneldro.losses.cvxpy_constraints import CvxpyConstraints, slopes_of
from kerneldro.losses.objective import Objective
from kerneldro.losses.second_stage import SecondStage, in_parts
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.rescaling import Rescaler, affine_parts
from kerneldro.numerics.stacks import for_each
from kerneldro.numerics.tolerances import LEAST_EXPRESSION_ANGLE


class ConvexLoss(Loss):
    """l(θ, z_j) = fn(θ, points)[j], for any convex CVXPY expression.

    CVXPY does the solving, so the lower bound is only as good as its minimum, and
    `Solution.lower_bound_proved` is False.

    Parameters
    ----------
    fn
        `fn(theta, points)` gets a CVXPY vector and an (n, d) array, and returns a convex expression
        with one entry a row. For a second stage, it makes variables for each row, and returns that
        expression and a list of constraints. A row's loss is the least they allow.
    size
        The length of θ.
    constraints
        `constraints(theta)` returns a list of convex CVXPY constraints. They may have variables of
        their own, boolean and integer ones too.
    integrality
        1 for each entry of θ that is a whole number, and 0 for the others.
    convex_in_z
        True if the loss is convex in z too, for a proof with an MMD ball on a box.

    Raises
    ------
    ValueError
        When it is solved, if either is not convex by CVXPY's rules, if rows share a variable, or if
        a row has no feasible second stage.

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
        integrality: Any = None,
    ) -> None:
        self.convex_in_z = bool(convex_in_z)
        if not callable(fn) or not (constraints is None or callable(constraints)):
            raise ValueError("fn(theta, points) and constraints(theta) must be functions")
        self.fn, self.size, self.constraints = fn, count("size", size), constraints
        self.integrality = integrality
        self.integer_entries(self.size)

    def theta_size(self, columns: int) -> int:
        return self.size

    @quiet_sums()
    def stated(self, theta: Any, points: Array) -> tuple[Any, list[Any]]:
        """Return the rows' losses, and the constraints of their second stages."""
        import cvxpy as cp

        losses, own, rows = self.fn(theta, points), [], len(points)
        if (
            isinstance(losses, tuple | list)
            and len(losses) == 2
            and not isinstance(losses[1], cp.Expression)
        ):
            losses, own = (
                losses[0],
                checked_constraints(losses[1], "after its losses, fn must return"),
            )
        if not isinstance(losses, cp.Expression) or losses.shape not in [(rows,), (rows, 1)]:
            shape = losses.shape if hasattr(losses, "shape") else ()
            raise ValueError(
                f"fn must return a CVXPY expression of shape ({rows},), one loss for each point; "
                f"got {type(losses).__name__} of shape {shape}"
            )
        if not losses.is_convex():
            raise ValueError("fn must be convex in theta by CVXPY's (DCP) rules")
        return cp.vec(losses, order="C"), own

    def _has_second_stage(self, points: Array) -> bool:
        import cvxpy as cp

        theta = cp.Variable(self.size)
        losses, own = self.stated(theta, points)
        variables = {v.id for each in (losses, *own) for v in each.variables()} - {theta.id}
        if variables & {v.id for each in self.stated_constraints(theta) for v in each.variables()}:
            raise ValueError(
                "fn and constraints share a variable. fn's own belong to one row each, so make "
                "this one a part of theta."
            )
        return bool(own or variables)

    def second_stage(self, points: Array) -> SecondStage | None:
        return (
            SecondStage(self.stated, self.size, points) if self._has_second_stage(points) else None
        )

    def needs_cuts(self, points: Array) -> bool:
        import cvxpy as cp

        given = self.stated_constraints(cp.Variable(self.size))
        return bool(
            self.integer_entries(self.size).any()
            or cp.Problem(cp.Minimize(0), given).is_mixed_integer()
            or any(type(each).__name__ == "FiniteSet" for each in given)
            or self._has_second_stage(points)
        )

    def values(self, theta: Array, points: Array) -> Array:
        return for_each(lambda one, rows: self.on(rows)(one), theta, points)

    def on(self, points: Array) -> Callable[[Array], Array]:
        if self._has_second_stage(points):
            return in_parts(self.stated, self.size, points)
        objective = ConvexObjective(self, points)

        def values(theta: Array) -> Array:
            if not (is_finite := np.isfinite(losses := objective.losses_at(theta))).all():
                row = int(is_finite.argmin())
                raise OutsideDomainError("the loss of theta is not finite in {row}", row)
            return losses

        return values

    def feasible(self, size: int) -> FeasibleSet | None:
        """Return the feasible set as `bind` last read it.

        Reading it takes linear programs.
        """
        return self._feasible

    def why_unattained(self) -> str:
        return (
            f"{super().why_unattained()}. If that cannot be so, round-off hides the minimum from "
            "CVXPY: centre or rescale the columns, and replace any code for a missing value"
        )

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        return ConvexObjective(self, points).confined().first_fitted()


class ConvexObjective(BlackBoxObjective):
    loss: ConvexLoss
    least_angle = LEAST_EXPRESSION_ANGLE

    @quiet_sums()
    def __init__(self, loss: ConvexLoss, points: Array) -> None:
        import cvxpy as cp

        self.loss = loss
        self.preconditioner = Preconditioner(np.zeros(loss.size), np.eye(loss.size))
        self._theta, self.points = cp.Variable(loss.size), points
        self._losses = loss.stated(self._theta, points)[0]
        given = loss.stated_constraints(self._theta)
        self._constraints = CvxpyConstraints(given, self._theta)
        self.sees_nothing_else = not given

    def confined(self) -> Self:
        """Return the objective in coordinates that keep the linear constraints."""
        identity = self.preconditioner.basis
        self.loss._feasible = self._constraints.linear_set()
        self.preconditioner = Preconditioner.around(
            self.preconditioner.origin, identity, self.loss._feasible
        )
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
        return slopes_of(affine_parts(self._losses), self._theta) @ self.preconditioner.basis

    @quiet_sums()
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        from scipy.sparse import csr_array

        step = np.sin(np.arange(self.size) ** 2 + 1.0) / np.sqrt(self.size)
        # Not clipped to the bounds, which would undo the cancellation that an axis relies on.
        samples = [
            self.preconditioner.origin,
            self.preconditioner.origin + self.preconditioner.basis @ step,
        ]
        substitute = csr_array(self.preconditioner.basis) @ x + self.preconditioner.origin
        rescaler = Rescaler(self._theta, substitute, samples)
        losses = rescaler.expression(self._losses) / self.unit
        return losses, [rescaler.constraint(each) for each in self._constraints.others]
