"""The Wasserstein ball on a finite support, by column generation.

The method sees one point for each move from a source to a target, but only for a few moves of each
source. It is run again with more, until no better move is left out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneldro.balls.finite_transport import FiniteSupport, Plan
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import Slopes
from kerneldro.solvers.interior_point import balls
from kerneldro.solvers.interior_point.statements import (
    AIM,
    Iterate,
    Rounds,
    Statement,
    in_step,
    stated,
)
from kerneldro.solvers.problem import Candidate, Problem

MOST_ROUNDS = 40
#: The first moves are the best ones at these multiples of a rough price.
FIRST_PRICES = 1.2, 0.7


def propose(problems: Sequence[Problem]) -> list[Candidate | None]:
    return list(map(in_step({each: _rounds(each) for each in problems}).get, problems))


def _on_moves(problem: Any, moves: Index) -> Statement:
    """State the problem on some moves. Each column of `moves` has one source's targets."""
    ambiguity_set, objective = problem.ambiguity_set, problem.objective
    sources, targets = np.arange(moves.size) % moves.shape[1], moves.ravel()
    unit = objective.unit / problem.radius**ambiguity_set.order

    def read(found: Iterate) -> Candidate:
        multipliers = found.gathered(targets, len(ambiguity_set.support))
        plan, price = Plan(sources, targets, found.weights), unit * found.prices[0]
        return Candidate(found.x, plan, price, multipliers.replaced(mix=None, directions=None))

    fees = unit * ambiguity_set.costs_of(sources, targets)
    ball = balls.Transport(ambiguity_set.p, fees.reshape(moves.shape))
    at_least_zero = Slopes(np.zeros((1, 1, 1, objective.size)), np.zeros((1, 1, 1)))
    return stated(problem, ball, read, objective.form.restricted(targets), [at_least_zero])


def _rounds(problem: Problem) -> Rounds:
    """Every source gets as many moves, so that problems can be stacked. Spare ones stay put."""
    ambiguity_set, objective = problem.ambiguity_set, problem.objective
    assert isinstance(ambiguity_set, FiniteSupport)
    statement = _on_moves(problem, moves := ambiguity_set.sources[None])
    statement.program.aim = AIM
    found = statement.read((yield statement))
    losses = objective.values(found.x)
    prices = np.multiply(FIRST_PRICES, _price(problem, losses))
    for _ in range(MOST_ROUNDS):
        for price in prices:
            moves = np.vstack([moves, ambiguity_set.best_moves(losses, price, moves.T)[0]])
        statement = _on_moves(problem, moves)
        statement.start_near(found.x)
        found = statement.read((yield statement))
        losses, plan, prices = objective.values(found.x), found.primal, np.full(2, found.dual)
        costs = ambiguity_set.costs_of(plan.sources, plan.targets)
        gains = losses[plan.targets] - found.dual * costs
        on_moves = found.dual * problem.radius**ambiguity_set.order
        on_moves += ambiguity_set.p @ gains.reshape(moves.shape).max(axis=0)
        missed = (
            ambiguity_set.upper_bound(objective, found.x, found.dual, problem.radius) - on_moves
        )
        if not missed > AIM * problem.tol * problem.scale(on_moves, losses):
            break
    return found


def _price(problem: Any, losses: Array) -> float:
    """Return about the price of transport at which the best moves spend the radius."""
    ambiguity_set = problem.ambiguity_set
    price, stride, was_over = float(np.ptp(losses)) / ambiguity_set.usual_cost, 4.0, None
    for _ in range(20):
        best = ambiguity_set.best_moves(losses, price)[0]
        spent = ambiguity_set.p @ ambiguity_set.costs_of(np.arange(len(best)), best)
        is_over = spent > problem.radius**ambiguity_set.order
        if was_over is not None and is_over != was_over and (stride := math.sqrt(stride)) < 1.2:
            break
        price, was_over = price * stride if is_over else price / stride, is_over
    return price
