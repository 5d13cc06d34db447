"""The loop of the cutting-plane method.

A round solves the master, which raises the lower bound. It then evaluates the master's θ on the
user's own problem, which may lower the upper bound, and adds the cuts that θ breaks. The loop ends
when the bounds meet.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.base import OutsideDomainError
from kerneldro.losses.second_stage import NoSecondStageError
from kerneldro.numerics.progress import OutOfTimeError, report, timing
from kerneldro.numerics.status import SolverStatus
from kerneldro.numerics.tolerances import EPS, LIMIT_SLACK, TOL
from kerneldro.solution import SolverError
from kerneldro.solvers.cuts.linear_master import LinearMaster
from kerneldro.solvers.cuts.master import Master, MasterSolution
from kerneldro.solvers.cuts.risks import Risk, WorstCase

#: Rounds in which neither bound moves, before the search is given up.
PATIENCE = 30
#: A master with no minimum is solved in a box. Past this many tenfold widenings, there is none.
MOST_WIDENINGS = 9
#: The relaxation of integer variables only gathers cuts, and is solved to this relative gap.
ROUGH_GAP = 1e-3


class Evaluated(NamedTuple):
    theta: Array
    #: Each risk's worst case, and the mean size of its losses.
    values: Array
    sizes: Array
    losses: Array
    proposal: MasterSolution


@dataclass
class Bounds:
    lower: float = -math.inf
    #: The best θ that is clearly inside the limits, and the best that is on them to round-off.
    inside: Evaluated | None = None
    on_edge: Evaluated | None = None
    #: Why the master has no minimum, if it has none.
    status: SolverStatus | None = None

    def join(self, other: "Bounds") -> None:
        self.inside = _better(self.inside, other.inside)
        self.on_edge = _better(self.on_edge, other.on_edge)


def _better(*found: Evaluated | None) -> Evaluated | None:
    return min(filter(None, found), key=lambda each: each.values[0], default=None)


class Rounds:
    """One radius of one master."""

    def __init__(
        self,
        master: Master,
        risks: list[Risk],
        radius: float,
        watch: Callable[[Bounds], None],
    ) -> None:
        self.master, self.model, self.risks, self.radius = master, master.model, risks, radius
        self._watch, self._count = watch, 0
        self._limits = np.array([risk.limit for risk in risks[1:]])
        self._is_inexact = np.array([not risk.is_found_exactly for risk in risks[1:]])

    def gap(self, found: Evaluated | None, lower: float) -> float:
        """Return the gap as a share of the value's size. Bounds that cross count as far apart."""
        if found is None:
            return math.inf
        return abs(found.values[0] - lower) / (_scale(found, 0) or 1e-300)

    def is_perfect_fit(self, found: Evaluated, lower: float) -> bool:
        """Return whether the losses and both bounds are 0, up to the rounding of θ."""
        theta, size = found.theta, max(_scale(found, 0), abs(lower))
        rows = self.risks[0].points
        varied = rows[:, np.ptp(rows, axis=0) > 0]
        # An offset in the rows makes θ large too, and that is no scale for the losses.
        share = (np.ptp(varied, axis=0) / np.abs(varied).max(axis=0)).min(initial=1)
        step = share * np.maximum(np.abs(theta), found.proposal.theta_units)
        for moved in (theta + step, theta - step):
            with suppress(OutsideDomainError, SolverError):
                change = np.abs(self.risks[0].rows_at(moved).losses - found.losses).mean()
                if size <= self.master.accuracy * change:
                    return True
        return False

    def close(self, tol: float) -> Bounds:
        master = self.master
        if not (isinstance(master, LinearMaster) and master.needs_search):
            return self._cut(tol, self._watch)
        master.choice = None
        relaxed = self._cut(max(tol, ROUGH_GAP))
        bounds, seen = Bounds(relaxed.lower, status=relaxed.status), set()
        while not bounds.status:
            self._watch(bounds)
            found = self._search(master, tol / 4, bounds)
            if isinstance(found, SolverStatus):
                bounds.status = found
                break
            assert found.choice is not None
            bounds.lower = max(bounds.lower, found.bound)
            if self.gap(bounds.inside, bounds.lower) <= tol or found.choice.tobytes() in seen:
                break
            # With the integer variables held, rounds are cheap, and their cuts hold for every
            # choice.
            master.choice = found.choice
            seen.add(found.choice.tobytes())
            bounds.join(self._cut(tol / 4))
            if self.gap(bounds.inside, bounds.lower) <= tol:
                break
        return bounds

    def _search(
        self, master: LinearMaster, gap: float, bounds: Bounds
    ) -> MasterSolution | SolverStatus:
        try:
            return master.search(
                self._box(), gap, bounds.on_edge and bounds.on_edge.proposal.choice
            )
        except OutOfTimeError:
            with timing(shown=False):
                if isinstance(found := master.incumbent(), MasterSolution):
                    self._evaluate(found, bounds)
                    self._watch(bounds)
            raise

    def _box(self, margins: Array | float = 0.0) -> Array:
        return self.master.box(self._limits - margins)

    def _cut(self, tol: float, watch: Callable[[Bounds], None] | None = None) -> Bounds:
        bounds, last, idle, marks, widenings = Bounds(), np.zeros(0), 0, np.full(3, np.nan), 0
        while idle < PATIENCE:
            found = self.master.solve(self._box())
            if found is SolverStatus.UNBOUNDED and widenings <= MOST_WIDENINGS:
                widenings, status = widenings + 1, self._widened(widenings, bounds)
                if status is None:
                    continue
                found = status
            if isinstance(found, SolverStatus):
                bounds.status = found
                break
            bounds.lower = max(bounds.lower, found.bound)
            if self.gap(bounds.inside, bounds.lower) <= tol:
                break
            evaluated = self._evaluate(found, bounds)
            if evaluated and self.gap(evaluated, bounds.lower) <= tol:
                self._step_inside(evaluated, bounds, tol)
            if watch:
                watch(bounds)
            if self.gap(bounds.inside, bounds.lower) <= tol or np.array_equal(found.point, last):
                break
            excess = self._excess(evaluated).max(initial=0) if evaluated else math.inf
            now = np.array(
                [-bounds.lower, bounds.inside.values[0] if bounds.inside else np.inf, excess]
            )
            steps = [tol / 100 * abs(bounds.lower)] * 2 + [excess / 100]
            idle = idle + 1 if (now >= marks - np.nan_to_num(steps, posinf=0)).all() else 0
            last, marks = found.point, np.fmin(marks, now)
        return bounds

    def _widened(self, count: int, bounds: Bounds) -> SolverStatus | None:
        """Gather cuts in a box around a feasible θ.

        Those so far leave the master unbounded.
        """
        start = self.master.solve(self._box(), has_costs=False)
        if isinstance(start, SolverStatus):
            return start
        box, size, last = self._box(), self.model.theta.size, np.zeros(0)
        theta = start.point[:size]
        reach = 10.0**count * max(np.abs(theta).max(), np.abs(self.risks[0].points).max(), 1.0)
        box[:, :size] = theta - reach, theta + reach
        for _ in range(PATIENCE):
            if isinstance(found := self.master.solve(box), SolverStatus):
                return SolverStatus.UNBOUNDED
            evaluated, bound = self._evaluate(found, bounds), found.bound
            is_met = (
                evaluated and (self._excess(evaluated) <= ROUGH_GAP * self._sizes(evaluated)).all()
            )
            is_stuck = np.array_equal(found.point, last)
            if is_stuck or (is_met and self.gap(evaluated, bound) <= ROUGH_GAP):
                break
            last = found.point
        return None

    def _sizes(self, evaluated: Evaluated) -> Array:
        return np.array([_scale(evaluated, place) for place in range(1, len(self.risks))])

    def _excess(self, evaluated: Evaluated) -> Array:
        """Return the excess over each limit, with the room that lets `worst_case` confirm it."""
        return evaluated.values[1:] - self._limits + TOL * self._is_inexact * self._sizes(evaluated)

    def _step_inside(self, evaluated: Evaluated, bounds: Bounds, tol: float) -> None:
        """Lower a limit slightly, to get a θ inside it, since cuts approach it from outside."""
        excess, sizes = self._excess(evaluated), self._sizes(evaluated)
        if (excess <= 0).all() or (excess > max(tol, 10 * TOL) * sizes).any():
            return
        margins = np.maximum(excess, 0) + 1e-13 * sizes
        for factor in (2, 8, 64):
            found = self.master.solve(self._box(factor * margins))
            stepped = None if isinstance(found, SolverStatus) else self._evaluate(found, bounds)
            if stepped is None or (self._excess(stepped) <= 0).all():
                return

    def _evaluate(self, found: MasterSolution, bounds: Bounds) -> Evaluated | None:
        """Evaluate a master's solution, cut it off, and keep its θ if it is the best."""
        self._count += 1
        report(f"cuts: round {self._count}, gap {self.gap(bounds.inside, bounds.lower):.1e}")
        proposed = found.point[: self.model.theta.size]
        feasible = self.model.feasible_theta(proposed, found.columns)
        theta = proposed if feasible is None else feasible  # Cuts hold at any θ.
        worsts = []
        for place, (risk, places) in enumerate(zip(self.risks, self.model.places, strict=True)):
            threshold = found.point[places.threshold]
            try:
                worsts.append(risk.worst(theta, self.radius, threshold))
            except OutsideDomainError as error:
                if isinstance(error, NoSecondStageError) and self.model.has_tangents[place]:
                    raise
                return None
            self._add_cuts(place, worsts[-1], found.point, theta)
        sizes = [
            risk.ambiguity_set.centre @ np.abs(each.rows.losses)
            for risk, each in zip(self.risks, worsts, strict=True)
        ]
        values = np.array([each.value for each in worsts])
        evaluated = Evaluated(theta, values, np.array(sizes), worsts[0].rows.losses, found)
        meets_limits = (values[1:] - self._limits <= LIMIT_SLACK * self._sizes(evaluated)).all()
        if meets_limits and feasible is not None:
            is_inside = (self._excess(evaluated) <= 0).all()
            bounds.join(Bounds(inside=evaluated if is_inside else None, on_edge=evaluated))
        return evaluated

    def _add_cuts(self, place: int, worst: WorstCase, point: Array, theta: Array) -> None:
        from scipy import sparse

        places, width, (losses, gradients) = self.model.places[place], len(point), worst.rows
        if self.model.has_tangents[place] and gradients is not None:
            rows = np.flatnonzero(losses - point[places.losses] > TOL / 100 * np.abs(losses))
            if len(rows):
                matrix = sparse.csr_array(gradients[rows])
                matrix.resize(len(rows), width)
                own = np.ones(len(rows)), (np.arange(len(rows)), places.losses[rows])
                terms = gradients[rows] * theta[: gradients.shape[1]]
                # A tangent from far away has lost digits, and must still lie below the loss.
                limits = terms.sum(axis=1) - losses[rows] + 4 * EPS * np.abs(terms).sum(axis=1)
                self.master.add_cuts(matrix - sparse.csr_array(own, matrix.shape), limits)
        is_above = worst.value > point[places.level]
        if self.model.by_means and worst.weights is not None:
            in_tail, cut = losses > point[places.threshold], np.zeros((1, width))
            *slopes, constant = self.risks[place].mean_tangent(theta, worst.weights, in_tail)
            cut[0, [*range(len(theta)), places.threshold, places.level]] = *slopes, -1.0
            self.master.add_cuts(sparse.csr_array(cut), np.array([-constant]))
        elif self.model.radius is None and worst.weights is not None and is_above and self.radius:
            cut = np.zeros((1, width))
            cut[0, places.weighed], cut[0, places.level] = worst.weights, -1.0
            self.master.add_cuts(sparse.csr_array(cut), np.zeros(1))


def _scale(evaluated: Evaluated, place: int) -> float:
    """Return the size of a value, which is at least the losses' mean size.

    It may be near 0.
    """
    return float(max(abs(evaluated.values[place]), evaluated.sizes[place]))
