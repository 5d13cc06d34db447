"""The Wasserstein ball on a finite support.

The method sees one point for each move from a source to a target. Past a few thousand pairs it sees
only the moves that have been a source's best, and is run again until no better one is left out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneldro.balls.finite_transport import FiniteSupport, Plan
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.programs import AIM, Iterate, Statement, candidates, stated
from kerneldro.solvers.problem import Candidate, Problem

MOST_PAIRS_AT_ONCE = 2000
MOST_ROUNDS = 40
#: Rounds stop at this share of what the last one left out, so that the first are cheap.
ROUGH_SHARE = 0.01


def propose(problems: Sequence[Problem]) -> list[Candidate]:
    whole = [each for each in problems if _pairs(each.ambiguity_set) <= MOST_PAIRS_AT_ONCE]
    moves = (np.flatnonzero(np.isfinite(each.ambiguity_set.costs)) for each in whole)  # type: ignore[attr-defined]
    found = iter(candidates(list(map(_on_moves, whole, moves))))
    return [
        next(found) if _pairs(each.ambiguity_set) <= MOST_PAIRS_AT_ONCE else _by_rounds(each)
        for each in problems
    ]


def _pairs(ambiguity_set: Any) -> int:
    return len(ambiguity_set.sources) * len(ambiguity_set.support)


def _on_moves(problem: Problem, moves: Index) -> Statement:
    """State the problem on some moves.

    A move is its source's number times the number of points, plus its target. They must rise.
    """
    ambiguity_set, objective = problem.ambiguity_set, problem.objective
    assert isinstance(ambiguity_set, FiniteSupport)
    sources, targets = np.divmod(moves, len(ambiguity_set.support))
    unit = objective.unit / problem.radius**ambiguity_set.order

    def read(found: Iterate) -> Candidate:
        plan, multipliers = (
            Plan(sources, targets, found.weights),
            found.gathered(targets, len(ambiguity_set.support)),
        )
        return Candidate(
            found.x, plan, unit * found.prices[0], multipliers.replaced(mix=None, directions=None)
        )

    ball = balls.Transport(
        ambiguity_set.p, balls.Segments(sources), unit * ambiguity_set.costs_of(sources, targets)
    )
    at_least_zero = Slopes(np.zeros((1, 1, 1, objective.size)), np.zeros((1, 1, 1)))
    return stated(problem, ball, read, objective.form.restricted(targets), [at_least_zero])  # type: ignore[attr-defined]


def _by_rounds(problem: Problem) -> Candidate:
    ambiguity_set, objective, tol = problem.ambiguity_set, problem.objective, 1.0
    assert isinstance(ambiguity_set, FiniteSupport)
    firsts = np.arange(len(ambiguity_set.sources)) * len(ambiguity_set.support)
    moves, price = firsts + ambiguity_set.sources, None
    for _ in range(MOST_ROUNDS):
        statement = _on_moves(problem, moves)
        statement.program.aim = AIM * tol
        (found,) = candidates([statement])
        losses, plan = objective.values(found.x), found.primal
        if not np.isfinite(losses).all():
            break
        best, gains = ambiguity_set.best_moves(losses, found.dual)
        listed = losses[plan.targets] - found.dual * ambiguity_set.costs_of(
            plan.sources, plan.targets
        )
        listed = np.maximum.reduceat(listed, moves.searchsorted(firsts))
        scale = problem.scale(
            found.dual * problem.radius**ambiguity_set.order + ambiguity_set.p @ listed, losses
        )
        missed = ambiguity_set.p @ (gains - listed) / (scale or 1.0)
        if missed <= AIM * problem.tol and tol <= problem.tol:
            break
        added = [best]
        if missed > 0.01 or price is None:
            added += _near_budget(problem, losses, price and found.dual)
        moves, price = np.union1d(moves, firsts + np.array(added)), found.dual
        tol = max(min(tol, ROUGH_SHARE * missed) if missed > 1e-3 else 0.0, problem.tol)
    return found


def _near_budget(problem: Problem, losses: Array, guess: float | None) -> list[Index]:
    """Return each source's best target at a few prices, around the one that spends the radius."""
    ambiguity_set: Any = problem.ambiguity_set
    price, stride = guess or float(np.ptp(losses)) / ambiguity_set.usual_cost, 2.0 if guess else 4.0
    every, found, was_over = np.arange(len(ambiguity_set.p)), [], None
    for _ in range(20):
        found.append(ambiguity_set.best_moves(losses, price)[0])
        is_over = (
            ambiguity_set.p @ ambiguity_set.costs_of(every, found[-1])
            > problem.radius**ambiguity_set.order
        )
        if was_over is not None and is_over != was_over and (stride := math.sqrt(stride)) < 1.2:
            break
        price, was_over = price * stride if is_over else price / stride, is_over
    return found[-3:]
