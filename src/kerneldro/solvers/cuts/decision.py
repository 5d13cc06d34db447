"""Solve a problem by cutting planes: choose a master, and close the gap at each radius.

The package's docstring states the problem. If the gap cannot be closed, this module finds out
whether the constraints, a risk limit or a second stage makes it infeasible.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from kerneldro.balls.base import AmbiguitySet, Centre, ConicSet
from kerneldro.balls.capped import CappedSet
from kerneldro.balls.divergence import DivergenceSet
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.whole_space import Moving
from kerneldro.certificate.precision import hard_columns
from kerneldro.inputs.checks import Array, RowError
from kerneldro.losses.base import Loss
from kerneldro.losses.objective import FixedTheta
from kerneldro.losses.piecewise import Biaffine, PiecewiseLinear
from kerneldro.losses.risk_limits import ImpossibleLimitError, RiskLimit, RiskMeasure
from kerneldro.losses.second_stage import NoSecondStageError, first_failure, named_row
from kerneldro.numerics.cvxpy_bridge import SEARCH_GAPS, quiet_sums
from kerneldro.numerics.feasible import INFEASIBLE
from kerneldro.numerics.status import SolverStatus
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE, INTEGER_TOL, TOL
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.cuts.linear_master import LinearMaster
from kerneldro.solvers.cuts.master import ConicMaster, Master, MasterSolution
from kerneldro.solvers.cuts.model import MasterModel
from kerneldro.solvers.cuts.risks import INNER_TOL, Risk
from kerneldro.solvers.cuts.rounds import Bounds, Evaluated, Rounds
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.result import tol_advice
from kerneldro.solvers.solving import log, solve_all
from kerneldro.solvers.timeout import Incumbent

#: With so many rows, a master with no variable for each is the faster, for all its extra rounds.
ROWS_PER_SQUARED_ENTRY = 20


def solve_by_cuts(
    loss: Loss,
    incumbent: Incumbent,
    ambiguity_set: AmbiguitySet,
    limits: list[RiskLimit],
    radii: Sequence[float],
    backend: str,
    tol: float | None,
) -> Iterator[Solution]:
    incumbent.note(-math.inf, None)
    risks = [RiskMeasure(loss), *(each.measure(ambiguity_set.support.shape[1]) for each in limits)]
    owners = [loss, *(each.g.without_default_constraints() for each in limits)]
    return CutProblem(risks, owners, ambiguity_set, backend).solutions(radii, tol, incumbent)


class CutProblem:
    """Minimise the first risk, within the others' limits and the constraints of the `owners`."""

    def __init__(
        self,
        risks: list[RiskMeasure],
        owners: list[Loss],
        ambiguity_set: AmbiguitySet,
        backend: str,
    ) -> None:
        self._given, self.owners, self.ambiguity_set = risks, owners, ambiguity_set
        self.backend = backend
        self.risks = [Risk(each, ambiguity_set) for each in risks]
        self.size = owners[0].theta_size(ambiguity_set.support.shape[1])
        #: The last master, if it serves a larger radius too.
        self._warm: Master | None = None

    @cached_property
    def _plain(self) -> MasterModel:
        """Return the model with nothing of the ball in it."""
        return MasterModel(self.risks, self.owners, self.size)

    @property
    def has_integers(self) -> bool:
        return bool(self._plain.form.is_integer.any())

    @property
    def _is_linear(self) -> bool:
        return self.backend in ("auto", "highs") and self._plain.form.cones.are_linear

    def _masters(self, radius: float) -> Iterator[Master]:
        """Yield masters, the fastest first. Each is for problems that those before cannot solve."""
        ambiguity_set, is_integer = self.ambiguity_set, self.has_integers
        if self._warm is not None:
            yield self._warm
        # Each search starts afresh, so a linear dual is better there than any number of cuts.
        has_dual = isinstance(ambiguity_set, Moving) or (
            is_integer and isinstance(ambiguity_set, CappedSet | Mixtures)
        )
        if self._is_linear and not has_dual:
            if self._warm is None and self._suits_means():
                yield LinearMaster(MasterModel(self.risks, self.owners, self.size, by_means=True))
            if self._warm is None and (model := self._by_tangents()) is not None:
                yield LinearMaster(model)
            yield LinearMaster(self._plain)
            return
        if isinstance(ambiguity_set, ConicSet) and ambiguity_set.conic_obstacle() is None:
            model = MasterModel(self.risks, self.owners, self.size, radius)
            if self._is_linear and (is_integer or model.form.cones.are_linear):
                yield LinearMaster(model)
            else:
                yield ConicMaster(model, self._conic_backend)
        if not isinstance(ambiguity_set, Moving | Centre):
            yield self._plain_master()

    def _suits_means(self) -> bool:
        """Return whether to cut by means, so that a round takes linear time.

        Polyhedral balls keep their rows, for an exact vertex.
        """
        is_plain = all(isinstance(each.loss, Biaffine) for each in self.risks)
        is_tall = len(self.ambiguity_set.support) >= ROWS_PER_SQUARED_ENTRY * self.size**2
        is_curved = isinstance(self.ambiguity_set, DivergenceSet)
        return is_plain and is_tall and is_curved and not self.has_integers

    def _plain_master(self) -> Master:
        if self._is_linear:
            return LinearMaster(self._plain)
        return ConicMaster(self._plain, self._conic_backend)

    @property
    def _conic_backend(self) -> str:
        if self.has_integers and self.backend not in SEARCH_GAPS:
            raise ValueError(
                "HiGHS takes integer variables only where the losses and the constraints are "
                "piecewise "
                f"linear. Name a CVXPY solver that takes more: {', '.join(SEARCH_GAPS)}, as in "
                "solver='scip' after `pip install pyscipopt`."
                if self.backend in ("auto", "highs")
                else f"solver {self.backend!r} takes no integers here; use 'auto' or one of "
                f"{', '.join(SEARCH_GAPS)}"
            )
        if self.backend == "highs" and not self._is_linear:
            raise ValueError("solver 'highs' takes only a piecewise-linear model; use 'auto'")
        return "clarabel" if self.backend in ("auto", "highs") else self.backend

    def _by_tangents(self) -> MasterModel | None:
        """Return the model with tangents for each second stage, from a fit to a few rows."""
        if not any(risk.second_stage and risk.second_stage.has_tangents for risk in self.risks):
            return None
        few = self._on_rows(
            self.ambiguity_set.support[:: math.ceil(len(self.ambiguity_set.support) / 20)]
        )
        master = few._plain_master()
        found = master.solve(master.box())
        found = found if isinstance(found, MasterSolution) else master.solve(master.box(), False)
        if isinstance(found, SolverStatus):
            return None
        try:
            return MasterModel(
                self.risks, self.owners, self.size, by_tangents=found.point[: self.size]
            )
        except NoSecondStageError:
            return None

    def _on_rows(self, points: Array) -> "CutProblem":
        centre = Centre(points, np.full(len(points), 1 / len(points)))
        return CutProblem(self._given, self.owners, centre, self.backend)

    @quiet_sums()
    def bounds(
        self, radius: float, tol: float | None, incumbent: Incumbent | None = None
    ) -> tuple[Evaluated, float, str]:
        """Return a θ, a lower bound and the solver's name."""
        is_integer = self.has_integers
        tol = tol or (INTEGER_TOL if is_integer else TOL)
        allowed, closest = max(tol, min(CONIC_ALLOWANCE * tol, CONIC_ALLOWANCE * TOL)), math.inf

        def watch(bounds: Bounds) -> None:
            if incumbent is not None:
                incumbent.note(
                    bounds.lower, bounds.inside and (bounds.inside.values[0], bounds.inside.theta)
                )

        for master in self._masters(radius):
            rounds = Rounds(master, self.risks, radius, watch)
            is_sharp = isinstance(master, LinearMaster) and len(self.risks) == 1 and not is_integer
            try:
                found = rounds.close(tol if is_sharp else allowed / (1 if is_integer else 4))
            except NoSecondStageError:
                log.debug(
                    "cuts at radius %g: a second stage is infeasible, so all go in whole", radius
                )
                continue
            for best in filter(None, (found.inside, found.on_edge)):
                is_closed = rounds.gap(best, found.lower) <= allowed
                if is_closed or rounds.is_perfect_fit(best, found.lower):
                    self._warm = master if master.model.radius is None else None
                    return best, float(min(found.lower, best.values[0])), master.name
            closest = min(closest, rounds.gap(found.on_edge, found.lower))
            log.debug(
                "cuts at radius %g, %s: %s, with a gap of %.1e",
                radius,
                master.name,
                found.status,
                closest,
            )
            if found.status is SolverStatus.UNBOUNDED:
                raise ValueError(self.owners[0].why_unattained())
            # A solver often fails just where there is nothing to find.
            if found.status is not None and found.on_edge is None:
                self._explain_infeasible(radius, tol)
        advice = f" The closest was {closest:.1e}.{tol_advice(closest)}" if closest < 0.03 else ""
        raise SolverError(
            f"cuts could not reach a relative gap of {allowed:g} at radius {radius:g}."
            f"{hard_columns(self.ambiguity_set.support)}{advice}"
        )

    def _is_feasible(self) -> bool:
        """Return False only if a solver shows the problem infeasible without its limits."""
        master = self._plain_master()
        if isinstance(master, LinearMaster) and master.needs_search:
            return master.search(master.box(), 1.0, has_costs=False) is not SolverStatus.INFEASIBLE
        return master.solve(master.box(), has_costs=False) is not SolverStatus.INFEASIBLE

    def _explain_infeasible(self, radius: float, tol: float) -> None:
        """Raise ValueError with the cause, if one can be confirmed."""
        if not self._is_feasible():
            raise self._why_no_theta()
        for place, limit in enumerate(self._given[1:], start=1):
            nearest = CutProblem(
                [limit, *self._given[1:place]], self.owners, self.ambiguity_set, self.backend
            )
            try:
                best, lower, _ = nearest.bounds(radius, tol)
            except ValueError:  # It can fall for ever, so it is not the cause.
                continue
            if lower > limit.limit:
                others = ", with the limits before it," if place > 1 else ""
                error = ImpossibleLimitError(
                    f"the problem is infeasible: no theta meets limit {place - 1} of subject_to "
                    f"(counting from 0) at radius {radius:g}. The limit is {limit.limit:g}, and"
                    f"{others} the nearest that its worst case can get is {best.values[0]:.7g}."
                )
                error.radius = radius
                raise error

    def _why_no_theta(self) -> ValueError:
        points = self.ambiguity_set.support
        if not any(risk.second_stage for risk in self.risks) or not self._has_theta():
            return ValueError(INFEASIBLE)
        row = first_failure(len(points), lambda end: self._on_rows(points[:end])._is_feasible())
        is_alone = not self._on_rows(points[row : row + 1])._is_feasible()
        return RowError(
            f"the problem is infeasible: {named_row(points[row])} has no feasible second stage at "
            f"any theta{'' if is_alone else ' that suits those before'}",
            row,
        )

    def _has_theta(self) -> bool:
        nothing = RiskMeasure(PiecewiseLinear(lambda theta, z: [0.0], self.size))
        return CutProblem(
            [nothing],
            self.owners,
            self._on_rows(self.ambiguity_set.support[:1]).ambiguity_set,
            self.backend,
        )._is_feasible()

    def solutions(
        self, radii: Sequence[float], tol: float | None, incumbent: Incumbent
    ) -> Iterator[Solution]:
        """Yield a solution for each of the radii, which must rise."""
        first, *limits = self.risks
        for radius in radii:
            incumbent.note(-math.inf, None)
            best, lower, name = self.bounds(radius, tol, incumbent)
            fixed = (
                first.ambiguity_set.fix(first.loss, best.theta)
                if isinstance(first.ambiguity_set, Moving)
                else FixedTheta(first.loss, best.theta, best.losses[None, None])
            )
            (worst,) = solve_all([Problem(fixed, first.ambiguity_set, radius, INNER_TOL)])
            reached = [risk.worst(best.theta, radius).value for risk in limits]
            yield replace(
                worst,
                lower_bound=min(lower, worst.value),
                lower_bound_proved=False,
                solver=name,
                limits=tuple(np.minimum(reached, best.values[1:]).tolist()),
            )
