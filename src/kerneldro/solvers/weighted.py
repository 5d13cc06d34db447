"""Minimise a loss under fixed weights, and find the multipliers of that minimum."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import ClosedForm, Differentiable, Objective
from kerneldro.numerics import newton, quasi_newton
from kerneldro.numerics.cvxpy_bridge import attempts, conic_losses, run
from kerneldro.numerics.rows import Root, joined
from kerneldro.numerics.tolerances import CLARABEL_INACCURATE, SETTLED_GAIN
from kerneldro.solution import SolverError
from kerneldro.solvers.adversary import Adversary
from kerneldro.solvers.barrier.fixed_weights import FixedWeights
from kerneldro.solvers.barrier.smoothing import (
    SoftLosses,
    SoftPenalty,
    Step,
    central_path,
    with_norms,
)
from kerneldro.solvers.linear.pieces_program import PiecesProgram, suits_simplex

#: From here on, the few Hessians of Newton's method cost more than many gradients.
LEAST_QUASI_NEWTON_SIZE = 150


class Minimum(NamedTuple):
    x: Array
    multipliers: Multipliers = Multipliers()
    #: False if the search ran off, as it does where there is no minimum.
    has_settled: bool = True
    #: The method's own value, less what its errors show. It proves nothing.
    estimate: float = -math.inf


def minimise(
    adversary: Adversary, start: Array | None = None, tol: float = 0.0, by_simplex: bool = True
) -> Minimum:
    """Minimise Σ weights·objective + penalty. With many rows, it may stop just within `tol`."""
    objective, weights, penalty = adversary
    if penalty is None and isinstance(objective, ClosedForm):
        return Minimum(objective.minimise(weights))
    if not objective.size:
        return Minimum(NO_CHOICE, estimate=adversary.value(NO_CHOICE))
    if not isinstance(objective, Differentiable):
        return _by_cvxpy(objective, weights, start)
    by_simplex = by_simplex and penalty is None and objective.prefers_vertices
    if by_simplex and suits_simplex(objective, 20_000, 200_000):
        found = PiecesProgram(objective, weights).solve()
        if found is not None:
            inside = objective.frame.polyhedron.pulled_inside(found.x, 0.0)
            return Minimum(inside, found.multipliers)
    return _WeightedNewton(adversary, tol).minimum(start)


class _WeightedNewton:
    def __init__(self, adversary: Adversary, tol: float) -> None:
        whole: Any = adversary.objective
        self.used, used = adversary.weights != 0, np.flatnonzero(adversary.weights)
        self.objective: Differentiable = (
            whole if len(used) == len(adversary.weights) else whole.restricted(used)
        )
        self.weights, self.penalty = adversary.weights[used], adversary.penalty
        self.adversary = Adversary(self.objective, self.weights, self.penalty)
        self.polyhedron, self.tol = self.objective.frame.polyhedron, tol
        # Lighter rows are rounded more, so that every row's barrier has the same weight.
        self.softness = 1 / np.maximum(len(used) * self.weights, 1e-30)
        # Below this, one row's barrier is lost in the sum's round-off, and line searches are blind.
        self.relative_gap = max(1e-11, min(1e-13 * len(used), 0.1 * tol))

    def minimum(self, start: Array | None) -> Minimum:
        objective, x = self.objective, self.polyhedron.inside
        if start is not None and np.isfinite(start).all():
            nearby = self.polyhedron.pulled_inside(start, 0.1)
            x = nearby if self.adversary.value(nearby) < self.adversary.value(x) else x
        has_barrier = len(objective.pieces(x)) > 1 or self.penalty or len(self.polyhedron.limits)
        if has_barrier and not objective.has_guessed_units and (reached := self._primal_dual(x)):
            return reached
        if not has_barrier and objective.smoothed(1.0) is objective:
            unit = objective.unit
            if len(x) >= LEAST_QUASI_NEWTON_SIZE and not objective.has_guessed_units:
                gradient = partial(objective.gradient, weights=self.weights)
                x, is_least = quasi_newton.approach(
                    self.adversary.value, gradient, x, unit, len(x) // 2
                )
                if is_least:
                    return Minimum(x, estimate=self.adversary.value(x))
            found = newton.descend(lambda at: self._local(at, 1.0), x, 1e-24 * unit, 1e-16 * unit)
            return self._reached(found, found.decrement)
        return self._continuation(x)

    def _primal_dual(self, x: Array) -> Minimum | None:
        """Some four times as fast as the continuation, which goes on where this one stalls."""
        aim = max(self.relative_gap, self.tol / 1000)
        found = FixedWeights(self.objective, self.weights, self.penalty, x).minimum(aim)
        least = self.objective.least_gap
        if found is None or not found.error <= max(30 * aim * found.size, least / 10):
            return None
        estimate = self.adversary.value(found.x) - found.error
        return Minimum(found.x, self._on_all_rows(found.multipliers), True, estimate)

    def _on_all_rows(self, multipliers: Multipliers) -> Multipliers:
        assert multipliers.shares is not None
        shares = np.zeros((*multipliers.shares.shape[:2], len(self.used)))
        shares[..., self.used] = multipliers.shares
        return multipliers._replace(shares=shares)

    def _continuation(self, x: Array) -> Minimum:
        objective, found, values = self.objective, None, [self.adversary.value(x)]
        first = max(self._size_at(x), 1e-3 * objective.unit)
        self._root_of_value = math.sqrt(first)
        last = min(1e-16 * objective.unit, max(1e-3 * objective.least_gap, 1e-24 * objective.unit))
        for found in central_path(objective, self._local, x, first, last):
            values.append(self.adversary.value(found.x))
            accuracy = max(self.relative_gap * self._size_at(found.x), 1e-2 * objective.least_gap)
            if found.mu <= accuracy / 2:
                break
        if found is None:
            return Minimum(x, has_settled=objective.infimum > -math.inf)
        return self._reached(found, abs(values[-1] - values[-2]))

    def _size_at(self, x: Array) -> float:
        mean_size = float(self.weights @ np.abs(self.objective.values(x)))
        return max(abs(self.adversary.value(x)), mean_size)

    def _reached(self, found: newton.Centred[Step], last_gain: float) -> Minimum:
        multipliers, objective = self._on_all_rows(found.extra.multipliers), self.objective
        size = max(objective.unit, self._size_at(found.x))
        has_settled = objective.infimum > -math.inf or last_gain <= SETTLED_GAIN * size < math.inf
        estimate = self.adversary.value(found.x) - found.decrement
        return Minimum(found.x, multipliers, bool(has_settled), estimate)

    def _local(self, x: Array, mu: float) -> newton.Local[Step]:
        losses = SoftLosses(self.objective, x, mu, self.softness)
        value, norms, outer_slope = float(self.weights @ losses.values), [], 1.0
        is_squared = self.penalty is not None and self.penalty.power == 2
        if self.penalty is not None:
            width = 0.01 * mu / self._root_of_value if is_squared else mu
            norms = [SoftPenalty(each, x, width) for each in self.penalty.norms]
            total = sum(each.value for each in norms)
            outer_slope = 2 * max(total, 0) if is_squared else 1.0
            value += outer_slope**2 / 4 if is_squared else total

        def expand() -> tuple[Array, Root, Step]:
            gradient, roots = losses.gradient(self.weights), [losses.root(self.weights)]
            multipliers = Multipliers(losses.shares)
            if norms:
                slopes = np.sum([each.gradient() for each in norms], axis=0)
                gradient += outer_slope * slopes
                roots += [each.root().times(outer_slope) for each in norms]
                roots.append(Root(math.sqrt(2 * is_squared) * slopes[None]))
                multipliers = with_norms(
                    multipliers, [(each.mix, each.directions) for each in norms]
                )
            return gradient, joined(len(x), *roots), Step(multipliers)

        return newton.Local(value, expand)


def _by_cvxpy(objective: Objective, weights: Array, start: Array | None) -> Minimum:
    import cvxpy as cp

    x = cp.Variable(objective.size)
    losses, constraints = conic_losses(objective, x)
    # The frame's own polyhedron, which is one of the constraints, is known to have a point.
    may_be_infeasible = len(constraints) > bool(len(objective.frame.polyhedron.limits))
    at_start = np.full(len(weights), math.nan) if start is None else objective.values(start)
    # The solver's tolerances are absolute, so the value should be near 1.
    size = float(weights @ np.abs(at_start)) / objective.unit
    size = min(max(size, 1e-8), 1.0) if math.isfinite(size) else 1.0
    program = cp.Problem(cp.Minimize(weights / size @ losses), constraints)
    scale, best = objective.unit * size, None
    default, *tighter = attempts("clarabel")
    for options in [*tighter, default]:
        status = run(program, "clarabel", options)
        if status == cp.INFEASIBLE and may_be_infeasible:
            raise ValueError("the problem is infeasible: no theta meets the constraints")
        if status == cp.UNBOUNDED and objective.infimum == -math.inf and best is None:
            return Minimum(np.zeros(objective.size), has_settled=False)
        if status not in cp.settings.SOLUTION_PRESENT:
            continue
        found = np.zeros(objective.size) if x.value is None else np.array(x.value)
        value, accuracy = scale * float(program.value), scale * max(1.0, abs(program.value))
        if value > weights @ at_start + 1e-7 * accuracy + objective.least_gap:
            continue  # A minimum cannot be above the value at the start.
        mismatch = abs(float(weights @ objective.values(found)) - value)
        doubt = mismatch if math.isfinite(mismatch) else 0.0
        doubt += 0.0 if status == cp.OPTIMAL else CLARABEL_INACCURATE * accuracy
        best = Minimum(found, estimate=value - doubt)
        if status == cp.OPTIMAL:
            break
    if best is not None:
        return best
    if start is None:
        raise SolverError(f"Clarabel could not minimise the loss for fixed weights: {status}")
    return Minimum(start, has_settled=objective.infimum > -math.inf)
