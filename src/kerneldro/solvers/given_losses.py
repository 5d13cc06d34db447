"""The worst case of losses that are given as numbers."""

from dataclasses import replace
from typing import Any

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Ball
from kerneldro.balls.convex import ConvexBall
from kerneldro.inputs.checks import Array, as_points, fraction
from kerneldro.inputs.labels import index_of, order
from kerneldro.losses.base import NO_BALL, Loss, Setting
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.tolerances import TOL
from kerneldro.solution import Solution
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.request import Request
from kerneldro.solvers.solving import solve_all


class GivenLosses(Loss):
    """It has no θ, and is known on the support only."""

    def __init__(self, has_labels: bool) -> None:
        self.has_labels = has_labels

    def theta_size(self, columns: int) -> int:
        return 0

    def values(self, theta: Array, points: Array) -> Array:
        raise TypeError("given losses are not known at other points")

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        raise TypeError("given losses leave nothing to decide")


def solve(
    given: Any, ball: Ball, radius: float, points: Any, weights: Any, tol: float | None
) -> Solution:
    losses = as_points("losses", given, columns=1)[:, 0]
    index = index_of(given)
    if getattr(ball, "domain", "support") != "support":
        raise ValueError(
            "given losses say nothing of other points, so the ball needs domain='support'. To move "
            "a network's inputs, see kerneldro.arks."
        )
    rows, loss = points, GivenLosses(getattr(ball, "label_cost", None) is not None)
    if points is None:
        ball, rows = _without_rows(ball), np.zeros(len(losses))
    request = Request.of(loss, rows, ball, weights, (), index and index[: len(rows)])
    count, extra = len(request.rows), len(request.extra)
    if len(losses) != count + extra:
        raise ValueError(
            f"there are {len(losses):,} losses, but {count + extra:,} points"
            + ", with the ball's extra_support" * bool(extra)
        )
    own = losses[:count][order("losses", index and index[:count], index_of(points))]
    losses = np.append(own[request.used], losses[count:] if radius else [])
    tol = TOL if tol is None else fraction("tol", tol)
    ambiguity_set = request.ambiguity_set(radius)
    ambiguity_set.aim_for(tol, radius)
    fixed = FixedTheta(loss, NO_CHOICE, losses[None, None])
    (found,) = solve_all([Problem(fixed, ambiguity_set, radius, tol)])
    found = request.on_all_rows(found)
    return replace(found, support=None) if points is None else found


def _without_rows(ball: Ball) -> Ball:
    """Prepare a ball that has no rows. A `ConvexBall` gets an error only if it reads them."""
    if not isinstance(ball, ConvexBall) or ball.extra_support is not None:
        if ball.reads_rows:
            raise ValueError(f"this {type(ball).__name__} reads the rows, so give `points`")
        return ball

    def fn(q: Any, p: Array, rows: Array, radius: float) -> list[Any]:
        try:
            return ball.fn(q, p, None, radius)
        except Exception as error:
            raise ValueError(f"fn failed with no rows, so it may need `points`: {error}") from error

    return ConvexBall(fn, ball.radius)
