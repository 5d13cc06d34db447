"""Refuse a problem that has no minimum.

Either the worst-case loss falls for ever along some direction of θ, or it only tends to its
infimum, as the logistic loss does on separable classes.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.certificate.dual_feasibility import independent_columns
from kerneldro.inputs.checks import Array
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.piecewise import Biaffine
from kerneldro.numerics.accurate import triangle
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.tolerances import (
    FADED_LOSS,
    FREE_ANGLE,
    LEAST_FALL,
    LEAST_SLOPE,
    ROUNDED_ANGLE,
    TOL,
)
from kerneldro.solution import SolverError
from kerneldro.solvers.certifying import DualityCertificate
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.weighted import minimise, minimise_all


def require_finite_fits(problems: Sequence[Problem]) -> None:
    """Refuse separable classes, whose θ only the tolerance would keep finite."""
    # If the smallest ball has a solution, so do the others.
    smallest = {id(each.memory): each for each in reversed(problems)}.values()
    doubted = [
        each
        for each in smallest
        if isinstance(each.loss, Logistic | Multinomial) and each.objective.size
    ]
    for problem in _unattained(_unattained(doubted, _on_the_data), _on_every_point):
        raise ValueError(problem.loss.why_unattained())


def require_bounded(problem: Problem, certificate: Callable[[Problem], DualityCertificate]) -> None:
    """Raise ValueError if a problem was not solved because it is unbounded."""
    objective, ambiguity_set, loss = problem.objective, problem.ambiguity_set, problem.loss
    if objective.infimum > -math.inf or not objective.size:
        return
    with np.errstate(all="ignore"):
        if minimise(problem, _on_the_data(problem), TOL).has_settled:
            return
        if isinstance(loss, Biaffine):
            # The same ball decides whether the worst case falls for ever along some direction.
            far = ambiguity_set.bind(loss.recession(ambiguity_set.support), problem.radius)
            is_bounded = True
            with suppress(SolverError):
                found = certificate(Problem(far, ambiguity_set, problem.radius, TOL))
                is_bounded = found.upper.value > -LEAST_SLOPE * max(found.scale, far.unit)
        else:
            is_bounded = minimise(problem, _on_every_point(problem), TOL).has_settled
    if not is_bounded:
        inside = objective.preconditioner.polyhedron.inside
        doubt = objective.caveat_at(inside, ambiguity_set.centre)
        raise ValueError(
            loss.why_unattained() + (f". Or it only seems so. {doubt}" if doubt else "")
        )


def _on_the_data(problem: Problem) -> Distribution:
    return Distribution(problem.ambiguity_set.support, problem.ambiguity_set.centre)


def _on_every_point(problem: Problem) -> Distribution:
    distribution = problem.ambiguity_set.distribution(problem.loss, None, problem.radius)
    return distribution.replaced(weights=problem.ambiguity_set.reach())


def _unattained(problems: list[Problem], under: Callable[[Problem], Distribution]) -> list[Problem]:
    """Return the problems that have no minimum under these distributions."""
    free = {each: q for each in problems if not _is_held_by_penalty(each, q := under(each))}
    minima = zip(free, minimise_all([*free], [*free.values()], TOL / 100), strict=True)
    return [each for each, fit in minima if _can_fade(each, free[each], fit.x)]


def _is_held_by_penalty(problem: Problem, distribution: Distribution) -> bool:
    """Return whether a penalty leaves only intercepts free, which each class's rows then hold."""
    loss: Any = problem.loss
    present = set(distribution.points[distribution.weights > 0, -1].tolist())
    return bool(distribution.penalty is not None or loss.l2) and len(present) == len(loss.labels)


def _can_fade(problem: Problem, distribution: Distribution, x: Array) -> bool:
    """Return whether some margins can fall while no other rises.

    The fit x has followed any such direction until those margins' losses vanished.
    """
    objective: Any = problem.objective
    used = np.flatnonzero(distribution.weights)
    margins, chances = objective.loss.tails(objective.form.restricted(used), x)
    margins = margins.reshape(-1, len(x))
    faded = (distribution.weights[used, None] * chances).ravel() < FADED_LOSS
    if not faded.any():
        return False
    held = [margins[~faded], objective.ridge.matrix]
    if distribution.penalty is not None:
        held.append(distribution.penalty.preconditioned(objective.preconditioner).rows.array())
    _, singular, axes = np.linalg.svd(triangle(_unit_rows(np.vstack(held))))
    free = axes[np.sum(singular > FREE_ANGLE) :].T
    if not free.size:
        return False
    falling = _unit_rows(margins[faded]) @ free
    rows = np.vstack([falling, objective.preconditioner.polyhedron.matrix @ free])
    vertex = LinearProgram(falling.sum(axis=0), rows, (-np.inf, 0.0), (-1.0, 1.0)).solve()
    if vertex is None or (falling @ vertex.columns).min() > -LEAST_FALL:
        return False
    # Coordinates that suit huge rows can hide what the others see, so ask the rows themselves.
    rows = objective.loss.margin_rows(objective.points[used])
    ranks = [len(independent_columns(each, ROUNDED_ANGLE)[0]) for each in (rows[~faded], rows)]
    return ranks[0] != ranks[1]


def _unit_rows(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=1)
    return matrix[lengths > 0] / lengths[lengths > 0, None]
