"""Refuse a problem that has no minimum, because its loss falls for ever or only fades."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kerneldro.balls.base import Move
from kerneldro.certificate.balance import independent_columns
from kerneldro.checks import Array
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
from kerneldro.solvers.certifying import Certificate
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.weighted import minimise, minimise_all


def require_finite_fits(problems: Sequence[Problem]) -> None:
    """Separable classes would be certified, with a θ that only the tolerance keeps finite."""
    # If the smallest ball has a solution, so do the others.
    smallest = {id(each.memory): each for each in reversed(problems)}.values()
    doubted = [
        each
        for each in smallest
        if isinstance(each.loss, Logistic | Multinomial) and each.objective.size
    ]
    doubted = _unattained(
        doubted, [Move(each.region.support, each.region.centre) for each in doubted]
    )
    for problem in _unattained(doubted, list(map(_on_every_point, doubted))):
        raise ValueError(problem.loss.why_unattained())


def require_bounded(problem: Problem, certificate: Callable[[Problem], Certificate]) -> None:
    """For a problem that was not solved."""
    objective, region, loss = problem.objective, problem.region, problem.loss
    if objective.infimum > -math.inf or not objective.size:
        return
    with np.errstate(all="ignore"):
        if minimise(problem, Move(region.support, region.centre), TOL).has_settled:
            return
        if isinstance(loss, Biaffine):
            # The same ball decides whether the worst case falls for ever along some direction.
            far, is_bounded = region.bind(loss.recession(region.support), problem.radius), True
            with suppress(SolverError):
                found = certificate(Problem(far, region, problem.radius, TOL))
                is_bounded = found.upper.value > -LEAST_SLOPE * max(found.scale, far.unit)
        else:
            is_bounded = minimise(problem, _on_every_point(problem), TOL).has_settled
    if not is_bounded:
        doubt = objective.caveat_at(objective.frame.polyhedron.inside, region.centre)
        raise ValueError(
            loss.why_unattained() + (f". Or it only seems so. {doubt}" if doubt else "")
        )


def _on_every_point(problem: Problem) -> Move:
    move = problem.region.move(problem.loss, None, problem.radius)
    return move.replaced(weights=problem.region.reach())


def _unattained(problems: list[Problem], moves: list[Move]) -> list[Problem]:
    pairs = [pair for pair in zip(problems, moves, strict=True) if not _is_held_by_penalty(*pair)]
    minima = minimise_all([each for each, _ in pairs], [move for _, move in pairs], TOL / 100)
    return [
        each
        for (each, move), fit in zip(pairs, minima, strict=True)
        if _can_fade(each, move, fit.x)
    ]


def _is_held_by_penalty(problem: Problem, move: Move) -> bool:
    """Only intercepts are then free, and each class's rows hold its own."""
    loss: Any = problem.loss
    present = set(move.points[move.weights > 0, -1].tolist())
    return bool(move.penalty is not None or loss.l2) and len(present) == len(loss.labels)


def _can_fade(problem: Problem, move: Move, x: Array) -> bool:
    """Whether some margins can fall while no other rises.

    The fit x has followed any such direction until those margins' losses vanished.
    """
    objective: Any = problem.objective
    used = np.flatnonzero(move.weights)
    margins, chances = objective.loss.tails(objective.form.restricted(used), x)
    margins, faded = (
        margins.reshape(-1, len(x)),
        (move.weights[used, None] * chances).ravel() < FADED_LOSS,
    )
    if not faded.any():
        return False
    held = [margins[~faded], objective.ridge.matrix]
    if move.penalty is not None:
        held.append(move.penalty.in_frame(objective.frame).rows.array())
    _, singular, axes = np.linalg.svd(triangle(_unit_rows(np.vstack(held))))
    free = axes[np.sum(singular > FREE_ANGLE) :].T
    if not free.size:
        return False
    falling = _unit_rows(margins[faded]) @ free
    rows = np.vstack([falling, objective.frame.polyhedron.matrix @ free])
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
