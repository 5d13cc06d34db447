"""Minimise a loss under fixed weights, with a value that no θ can go below."""

import math
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Adversary
from kerneldro.checks import Array
from kerneldro.losses.base import ClosedForm, Differentiable, Objective
from kerneldro.numerics import newton
from kerneldro.numerics.cvxpy_bridge import attempts, conic_losses, run
from kerneldro.solution import SolverError
from kerneldro.solvers import lagrangian
from kerneldro.solvers.barrier.smoothing import (
    SoftLosses,
    SoftPenalty,
    Step,
    central_path,
)
from kerneldro.solvers.linear.pieces_program import PiecesProgram, suits_simplex
from kerneldro.solvers.multipliers import Multipliers

#: The gap that Clarabel allows in an answer that it calls inaccurate.
INACCURATE = 5e-5


class Minimum(NamedTuple):
    x: Array
    #: −∞ if there is no minimum, or no proof of one.
    lower_bound: float
    multipliers: Multipliers | None = None


def minimise(adversary: Adversary, start: Array | None = None, tol: float = 0.0) -> Minimum:
    """Minimise Σ weights·objective + penalty. With many rows, it may stop just within `tol`."""
    objective, weights, penalty = adversary[:3]
    if penalty is None and isinstance(objective, ClosedForm):
        return Minimum(*objective.minimise(weights))
    if not objective.size:
        return Minimum(NO_CHOICE, _value(adversary, NO_CHOICE))
    if not isinstance(objective, Differentiable):
        return _by_cvxpy(objective, weights, start)
    if penalty is None and objective.prefers_vertices and suits_simplex(objective, 20_000):
        found = PiecesProgram(objective, weights).solve()
        if found is not None:
            bound = proved_bound(adversary, found.x, found.multipliers)
            if _value(adversary, found.x) - bound <= 1e-11 * max(abs(bound), objective.unit):
                return Minimum(found.x, bound, found.multipliers)
    return _WeightedNewton(adversary, tol).minimum(start)


def proved_bound(adversary: Adversary, x: Array, multipliers: Multipliers) -> float:
    """A lower bound from multipliers that are nearly right, with no search."""
    objective: Any = adversary.objective
    if adversary.shares is not None:
        multipliers = multipliers._replace(shares=adversary.shares)
    bound = lagrangian.lower_bound(
        objective, adversary.weights, adversary.penalty, x, multipliers, objective.least_gap
    )
    return bound if bound > objective.infimum else objective.infimum


def _value(adversary: Adversary, x: Array) -> float:
    objective, weights, penalty = adversary[:3]
    return float(weights @ objective.values(x)) + (0.0 if penalty is None else penalty.at(x))


class _WeightedNewton:
    def __init__(self, adversary: Adversary, tol: float) -> None:
        whole: Any = adversary.objective
        used = np.flatnonzero(adversary.weights)
        self.objective: Differentiable = (
            whole if len(used) == len(adversary.weights) else whole.restricted(used)
        )
        self.weights, self.penalty = adversary.weights[used], adversary.penalty
        self.adversary = Adversary(self.objective, self.weights, self.penalty)
        self.polyhedron = self.objective.frame.polyhedron
        # Lighter rows are rounded more, so that every row's barrier has the same weight.
        self.softness = 1 / np.maximum(len(used) * self.weights, 1e-30)
        # Below this, one row's barrier is lost in the sum's round-off, and line searches are blind.
        self.relative_gap = max(1e-11, min(1e-13 * len(used), 0.1 * tol))

    def minimum(self, start: Array | None) -> Minimum:
        objective, x = self.objective, self.polyhedron.inside
        if start is not None and np.isfinite(start).all():
            nearby = self.polyhedron.pulled_inside(start, 0.1)
            x = nearby if _value(self.adversary, nearby) < _value(self.adversary, x) else x
        has_kinks = len(objective.pieces(x)) > 1 or objective.smoothed(1.0) is not objective
        if not (has_kinks or self.penalty or len(self.polyhedron.limits)):
            unit = objective.unit
            found = newton.descend(lambda at: self._local(at, 1.0), x, 1e-24 * unit, 1e-16 * unit)
            multipliers = found.extra.multipliers
            return Minimum(found.x, proved_bound(self.adversary, found.x, multipliers), multipliers)
        return self._continuation(x)

    def _continuation(self, x: Array) -> Minimum:
        objective, value = self.objective, _value(self.adversary, x)
        first = max(
            abs(value), float(self.weights @ np.abs(objective.values(x))), 1e-3 * objective.unit
        )
        self._root_of_value = math.sqrt(first)
        lower, multipliers = objective.infimum, None
        last = min(1e-16 * objective.unit, max(1e-3 * objective.least_gap, 1e-24 * objective.unit))
        for found in central_path(objective, self._local, x, first, last):
            if (reached := _value(self.adversary, found.x)) <= value:
                x, value = found.x, reached
            size = max(abs(value), float(self.weights @ np.abs(objective.values(x))))
            accuracy = max(self.relative_gap * size, 1e-2 * objective.least_gap)
            if found.mu <= 100 * accuracy:
                bound = proved_bound(self.adversary, found.x, found.extra.multipliers)
                if bound >= lower:
                    lower, multipliers = bound, found.extra.multipliers
            if value - lower <= accuracy or found.mu < 1e-4 * accuracy:
                break
        return Minimum(x, lower, multipliers)

    def _local(self, x: Array, mu: float) -> newton.Local[Step]:
        norms, outer_slope = None, 1.0
        losses = SoftLosses(self.objective, x, mu, self.softness)
        value = float(self.weights @ losses.values)
        if self.penalty is not None and self.penalty.power == 1:
            norms = SoftPenalty(self.penalty, x, mu)
            value += norms.value
        elif self.penalty is not None:
            norms = SoftPenalty(self.penalty, x, 0.01 * mu / self._root_of_value)
            outer_slope = 2 * max(norms.value, 0)
            value += outer_slope**2 / 4

        def expand() -> tuple[Array, Array, Step]:
            gradient = self.weights @ losses.jacobian
            roots = [losses.root(self.weights)]
            multipliers = Multipliers(losses.shares)
            if norms is not None and self.penalty is not None:
                gradient += outer_slope * norms.gradient()
                roots.append(math.sqrt(outer_slope) * norms.root())
                roots.append(math.sqrt(2 * (self.penalty.power - 1)) * norms.gradient()[None])
                multipliers = multipliers._replace(mix=norms.mix, directions=norms.directions)
            return gradient, np.vstack(roots), Step(multipliers)

        return newton.Local(value, expand)


def _by_cvxpy(objective: Objective, weights: Array, start: Array | None) -> Minimum:
    """Clarabel's minimum, less what its own errors show. It is an estimate, not a proof."""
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
            return Minimum(np.zeros(objective.size), -math.inf)
        if status not in cp.settings.SOLUTION_PRESENT:
            continue
        found = np.zeros(objective.size) if x.value is None else np.array(x.value)
        value, accuracy = scale * float(program.value), scale * max(1.0, abs(program.value))
        if value > weights @ at_start + 1e-7 * accuracy + objective.least_gap:
            continue  # A minimum cannot be above the value at the start.
        mismatch = abs(float(weights @ objective.values(found)) - value)
        doubt = mismatch if math.isfinite(mismatch) else 0.0
        doubt += 0.0 if status == cp.OPTIMAL else INACCURATE * accuracy
        best = Minimum(found, max(value - doubt, objective.infimum))
        if status == cp.OPTIMAL:
            break
    if best is not None:
        return best
    if start is None:
        raise SolverError(f"Clarabel could not minimise the loss for fixed weights: {status}")
    return Minimum(start, objective.infimum)  # That is enough at a perfect fit.
