"""The two bounds, by weak duality. They hold whatever a solver proposes.

Any feasible θ and any dual give an upper bound. Any move within the ball gives a lower bound: the
least expected loss under it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Move, Region
from kerneldro.certificate import minorants
from kerneldro.certificate.balance import balanced_value
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.certificate.parts import Squares
from kerneldro.checks import Array
from kerneldro.losses.base import AffinePieces, FixedTheta, Loss, OutsideDomainError, matrix_root
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.tolerances import DEPENDENT_ANGLE


class Upper(NamedTuple):
    """No distribution in the ball gives `fixed` a larger expected loss than `value`."""

    value: float
    #: None if θ breaks a constraint, or is outside the loss's domain.
    fixed: FixedTheta | None
    dual: Any


class Task(NamedTuple):
    """The user's own problem, at any radius."""

    loss: Loss
    feasible: FeasibleSet | None
    region: Region
    memory: list[Any]

    @classmethod
    def of(cls, loss: Loss, region: Region) -> "Task":
        return cls(loss, loss.feasible(loss.theta_size(region.support.shape[1])), region, [])


def upper_bound(task: Task, radius: float, theta: Array, dual: Any) -> Upper:
    loss, feasible, region, _ = task
    if not np.isfinite(theta).all() or not (feasible is None or feasible.given.holds(theta)):
        return Upper(math.inf, None, dual)
    try:
        return upper_bound_of(region.fix(loss, theta), region, radius, dual)
    except OutsideDomainError:
        return Upper(math.inf, None, dual)


def upper_bound_of(fixed: FixedTheta, region: Region, radius: float, dual: Any) -> Upper:
    value = region.upper_bound(fixed, NO_CHOICE, dual, radius)
    return Upper(value, fixed, dual) if math.isfinite(value) else Upper(math.inf, None, dual)


def reached(fixed: FixedTheta, move: Move) -> float:
    """The expected loss of a θ under the move, which its worst case cannot be below."""
    loss: Any = fixed.loss
    losses, theta = fixed.values(NO_CHOICE), fixed.theta(NO_CHOICE)
    if move.shifts is not None and isinstance(loss, AffinePieces):
        losses = minorants.moved_pieces(loss, theta, move).max(axis=0).sum(axis=0)
    added = 0.0 if move.penalty is None else move.penalty.at(theta)
    if move.order == 2:
        error = math.sqrt(move.weights @ fixed.loss.scores(theta, move.points) ** 2)  # type: ignore[attr-defined]
        return (error + added) ** 2 + float(fixed.loss.penalty(theta))  # type: ignore[attr-defined]
    added += 0.0 if move.rays is None else float(move.rays.at(theta).sum())
    return float(move.weights @ losses) + added


def has_closed_form(loss: Loss, move: Move) -> bool:
    """True if `lower_bound` needs neither θ nor multipliers."""
    return isinstance(loss, QuadraticLinear) and move.penalty is None and move.shifts is None


def lower_bound(
    task: Task,
    move: Move,
    theta: Array,
    multipliers: Multipliers,
    size: float,
    *,
    angle: float = DEPENDENT_ANGLE,
    held: Sequence[int] = (),
    by_curvature: bool = False,
) -> float:
    """No feasible θ has a smaller expected loss under the move. `size` is about the value's.

    Two options make it an estimate. The `held` entries of θ stay as they are. With `by_curvature`,
    a smooth loss is taken to keep half its curvature at θ.
    """
    loss, feasible, region, memory = task
    if has_closed_form(loss, move):
        mean = move.weights.dot(move.points)
        return float(-mean.dot(mean) / 2)
    is_whole = move.points is region.support and move.weights.all()
    at = minorants.Proposal(
        theta, *_on_used_rows(multipliers, move), size, memory if is_whole else []
    )
    if not np.isfinite(theta).all() or not (parts := minorants.loss_parts(loss, at)):
        return loss.infimum
    parts += minorants.ball_parts(at)
    if by_curvature and isinstance(loss, SmoothLoss):
        root = matrix_root(np.asarray(loss.hessian(theta, at.move.points, at.move.weights), float))
        parts.append(Squares(root, np.zeros(len(root)), 0.5, size))
    if feasible is not None:
        parts.append(minorants.constraint_part(feasible, parts, at))
    free = ~_redundant(loss, feasible, len(theta))
    free[list(held)] = False
    bound = balanced_value(parts, theta, free, angle)
    return bound if bound > loss.infimum else loss.infimum


def _on_used_rows(multipliers: Multipliers, move: Move) -> tuple[Multipliers, Move]:
    used = slice(None) if move.weights.all() else move.weights > 0
    shares, scores = multipliers.shares, multipliers.scores
    multipliers = multipliers._replace(
        shares=None if shares is None or move.order == 2 else shares[..., used],
        scores=None if scores is None or move.shifts is not None else scores[used],
    )
    shifts = None if move.shifts is None else move.shifts[used]
    move = move._replace(points=move.points[used], weights=move.weights[used], shifts=shifts)
    return multipliers, move


def _redundant(loss: Loss, feasible: FeasibleSet | None, size: int) -> Array:
    """A number added to every class changes nothing, so unless something sees it, one stays put."""
    redundant = np.full(size, False)
    if isinstance(loss, Multinomial):
        columns = size // loss.classes
        redundant[columns - 1 if loss.l2 else 0 : columns] = True
        if feasible is not None:
            redundant[:columns] &= ~feasible.given.matrix.reshape(-1, columns).any(axis=0)
    return redundant
