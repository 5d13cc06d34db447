"""The user's own ball, as CVXPY constraints on the weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import AmbiguitySet, Ball, ConicDual, ConicSet, onto_simplex
from kerneldro.balls.stated_set import CENTRE_IT, StatedSet, centred
from kerneldro.inputs.checks import Array
from kerneldro.losses.constraints import checked_constraints
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.cone_program import ConeProgram, by_clarabel
from kerneldro.numerics.cvxpy_bridge import quiet_sums
from kerneldro.numerics.standard_form import standard_form
from kerneldro.numerics.status import Optimum, SolverStatus
from kerneldro.numerics.tolerances import LEEWAY, TOL
from kerneldro.solution import SolverError


class ConvexBall(Ball):
    """The weights q on the rows that meet your convex constraints.

    Both bounds rest on a cone solver's accuracy, so `Solution.lower_bound_proved` and
    `Solution.upper_bound_proved` are False. At radius 0 it is ERM, and `fn` is not called.

    Parameters
    ----------
    fn
        `fn(q, p, rows, radius)` returns a list of convex CVXPY constraints on the variable q, which
        is already on the simplex. p is the data's weights. It may make variables of its own. Data
        rows of zero weight are left out.
    radius
        At least 0. `solve_path` needs none.
    extra_support
        More rows, which have p = 0.

    Raises
    ------
    ValueError
        When it is solved, if the set is empty or not convex by CVXPY's rules.

    Examples
    --------
    >>> import cvxpy as cp, kerneldro as kd
    >>> ball = ConvexBall(lambda q, p, rows, radius: [cp.norm(rows.T @ (q - p)) <= radius], 0.1)
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [0.0, 1.0], ball).value, 6)
    0.6
    """

    is_nested = False

    def __init__(
        self,
        fn: Callable[[Any, Array, Any, float], list[Any]],
        radius: float | None = None,
        *,
        extra_support: ArrayLike | None = None,
    ) -> None:
        if not callable(fn):
            raise ValueError(f"fn must be a function fn(q, p, rows, radius); got {fn!r}")
        super().__init__(radius, extra_support=extra_support)
        self.fn = fn

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        return ConvexSet(support, centre, self)


class ConvexSet(ConicSet):
    """One radius's set, compiled. `primal` is all its columns, and `dual` its rows' multipliers.

    Both are in the program's units. If the set does not hold p, `centre` is some member of it.
    """

    may_need_cvxpy = is_estimated = True

    @quiet_sums()
    def __init__(self, support: Array, centre: Array, ball: ConvexBall) -> None:
        import cvxpy as cp

        super().__init__(support, centre)
        q = cp.Variable(len(self.centre))
        own = checked_constraints(
            ball.fn(q, self.centre.copy(), self.support.copy(), float(ball.radius or 0)),
            "the set must be convex: a ConvexBall's fn must return",
        )
        form = standard_form([q], [q >= 0, cp.sum(q) == 1, *own])
        if form.is_integer.any():
            raise ValueError("the set must be convex, so a ConvexBall takes no integer variables")
        self.program, self._q = ConeProgram(centred(form)), form.tracked
        self._units, self._from_dual = self.program.units[self._q], form.cones.from_dual()
        self._is_own = ~np.isin(np.arange(form.matrix.shape[1]), self._q)
        self._stated = StatedSet(own, q, form, self.program.units)
        self._member = self._some_member(float(ball.radius or 0))
        self.centre = self._member[self._q]

    def _some_member(self, radius: float) -> Array:
        """Find a point of the set, in the user's units.

        It has the data's weights if the set does.
        """
        nothing = np.zeros(len(self._is_own))
        found: Optimum | SolverStatus = Optimum(nothing.copy(), 0.0)
        if not self._stated.reads_only_weights:
            found = self.program.given(self._q, self.centre).solve(nothing)
        if isinstance(found, Optimum):
            found.columns[self._q] = self.centre
            if self._stated.share_inside(found.columns, found.columns):
                return found.columns
        if (found := self.program.solve(nothing)) is SolverStatus.INFEASIBLE:
            raise ValueError(
                f"the ConvexBall is empty at radius {radius:g}: no weights meet its constraints"
            )
        if not isinstance(found, SolverStatus):
            found.columns[self._q] = onto_simplex(found.columns[self._q])
            if self._stated.share_inside(found.columns, found.columns):
                return found.columns
        raise SolverError(
            f"Clarabel finds no weights in the ConvexBall at radius {radius:g}. {CENTRE_IT}"
        )

    def reach(self) -> Array:
        return np.full(len(self.centre), 1 / len(self.centre))

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any] | None:
        """Solve the compiled set again, with these losses as its costs."""
        costs, program = np.zeros(len(self._is_own)), self.program
        costs[self._q] = (self.centre @ fixed.losses - fixed.losses) * self._units
        unit = float(np.abs(costs).max()) or 1.0
        found = by_clarabel(costs / unit, program.matrix.tocsc(), program.limits, program.cones)
        if isinstance(found, SolverStatus) or found.row_duals is None:
            return None
        return found.columns, unit * found.row_duals

    def feasible(self, primal: Any, radius: float) -> Array:
        program, point = self.program, primal * self.program.units
        point[self._q] = onto_simplex(point[self._q])
        if not program.cones.hold(
            program.limits - program.matrix @ (point / program.units), LEEWAY
        ):
            return self.centre
        # A solver's point may lie just outside the domain of a logarithm.
        step = (1 - TOL / 10) * (point - self._member)
        share = self._stated.share_inside(self._member, self._member + step)
        return self.centre + share * step[self._q]

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses, program = objective.values(x), self.program
        if dual is None or not program.cones.hold(
            self._from_dual @ dual, LEEWAY * np.abs(dual).max()
        ):
            return float(losses.max())
        paid = program.matrix.T @ dual
        # The simplex bounds what is left on q. The other columns are of about their units.
        left = (losses - paid[self._q] / self._units).max() + np.abs(paid[self._is_own]).sum()
        return float(min(program.limits @ dual + left, losses.max()))

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        program, unit = self.program, float(np.median(self._units))
        # The first inequalities are q ≥ 0, which the multipliers of `above` meet by themselves.
        cones, count = program.cones, len(self._q)
        kept = np.delete(np.arange(len(program.limits)), cones.zero + np.arange(count))
        cones = cones._replace(nonneg=cones.nonneg - count)
        multipliers, by_column = cp.Variable(len(kept)), program.matrix[kept].T.tocsr()
        above = losses <= by_column[self._q] * (unit / self._units[:, None]) @ multipliers
        balance = [-by_column[self._is_own] @ multipliers == 0] if self._is_own.any() else []

        def read() -> tuple[Array, Array]:
            columns = np.zeros(len(self._is_own))
            columns[self._q] = above.dual_value / self._units
            columns[self._is_own] = balance[0].dual_value / unit if balance else 0.0
            return columns, np.bincount(kept, scale * unit * multipliers.value, len(program.limits))

        in_cones = cones.constraints(cones.from_dual() @ multipliers)
        return ConicDual(
            unit * program.limits[kept] @ multipliers, [above, *balance, *in_cones], read
        )
