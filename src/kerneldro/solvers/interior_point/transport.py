"""The Wasserstein ball on a finite support.

The method sees one point for each move from a source to a target. Past a few thousand pairs it sees
only the moves that have been a source's best, and is run again until no better one is left out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneldro.balls.finite_transport import FiniteSupport, Plan
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.programs import AIM, Iterate, Statement, candidates, stated
from kerneldro.solvers.problem import Candidate, Problem

MOST_PAIRS_AT_ONCE = 2000
MOST_ROUNDS = 40
#: Rounds stop at this share of what the last one left out, so that the first are cheap.
ROUGH_SHARE = 0.01


def propose(problems: Sequence[Problem]) -> list[Candidate]:
    whole = [each for each in problems if _pairs(each.region) <= MOST_PAIRS_AT_ONCE]
    moves = (np.flatnonzero(np.isfinite(each.region.costs)) for each in whole)  # type: ignore[attr-defined]
    found = iter(candidates(list(map(_on_moves, whole, moves))))
    return [
        next(found) if _pairs(each.region) <= MOST_PAIRS_AT_ONCE else _by_rounds(each)
        for each in problems
    ]


def _pairs(region: Any) -> int:
    return len(region.sources) * len(region.support)


def _on_moves(problem: Problem, moves: Index) -> Statement:
    """A move is its source's number times the number of points, plus its target. They must rise."""
    region, objective = problem.region, problem.objective
    assert isinstance(region, FiniteSupport)
    sources, targets = np.divmod(moves, len(region.support))
    unit = objective.unit / problem.radius**region.order

    def read(found: Iterate) -> Candidate:
        plan, multipliers = (
            Plan(sources, targets, found.weights),
            found.gathered(targets, len(region.support)),
        )
        return Candidate(
            found.x, plan, unit * found.prices[0], multipliers.replaced(mix=None, directions=None)
        )

    ball = balls.Transport(
        region.p, balls.Segments(sources), unit * region.costs_of(sources, targets)
    )
    at_least_zero = Slopes(np.zeros((1, 1, 1, objective.size)), np.zeros((1, 1, 1)))
    return stated(problem, ball, read, objective.form.restricted(targets), [at_least_zero])  # type: ignore[attr-defined]


def _by_rounds(problem: Problem) -> Candidate:
    region, objective, tol = problem.region, problem.objective, 1.0
    assert isinstance(region, FiniteSupport)
    firsts = np.arange(len(region.sources)) * len(region.support)
    moves, price = firsts + region.sources, None
    for _ in range(MOST_ROUNDS):
        statement = _on_moves(problem, moves)
        statement.program.aim = AIM * tol
        (found,) = candidates([statement])
        losses, plan = objective.values(found.x), found.primal
        if not np.isfinite(losses).all():
            break
        best, gains = region.best_moves(losses, found.dual)
        listed = losses[plan.targets] - found.dual * region.costs_of(plan.sources, plan.targets)
        listed = np.maximum.reduceat(listed, moves.searchsorted(firsts))
        scale = problem.scale(found.dual * problem.radius**region.order + region.p @ listed, losses)
        missed = region.p @ (gains - listed) / (scale or 1.0)
        if missed <= AIM * problem.tol and tol <= problem.tol:
            break
        added = [best]
        if missed > 0.01 or price is None:
            added += _near_budget(problem, losses, price and found.dual)
        moves, price = np.union1d(moves, firsts + np.array(added)), found.dual
        tol = max(min(tol, ROUGH_SHARE * missed) if missed > 1e-3 else 0.0, problem.tol)
    return found


def _near_budget(problem: Problem, losses: Array, guess: float | None) -> list[Index]:
    """Each source's best target at a few prices, around the one that spends the radius."""
    region: Any = problem.region
    price, stride = guess or float(np.ptp(losses)) / region.usual_cost, 2.0 if guess else 4.0
    every, found, was_over = np.arange(len(region.p)), [], None
    for _ in range(20):
        found.append(region.best_moves(losses, price)[0])
        is_over = region.p @ region.costs_of(every, found[-1]) > problem.radius**region.order
        if was_over is not None and is_over != was_over and (stride := math.sqrt(stride)) < 1.2:
            break
        price, was_over = price * stride if is_over else price / stride, is_over
    return found[-3:]
