"""The two bounds, by weak duality. They hold whatever a solver proposes.

Any feasible θ and any dual give an upper bound. Any move within the ball gives a lower bound: the
least expected loss under it. Both are found for many problems at once, if they have the same loss.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Move, Region
from kerneldro.certificate import minorants
from kerneldro.certificate.balance import balanced_at_once, balanced_value
from kerneldro.certificate.minorants import Proposal
from kerneldro.certificate.parts import Part, Squares
from kerneldro.checks import Array
from kerneldro.losses.base import AffinePieces, Loss, OutsideDomainError
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.objective import FixedTheta
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.rows import LEAST_WIDTH
from kerneldro.numerics.stacks import in_stacks, shape_of, stack
from kerneldro.numerics.tolerances import DEPENDENT_ANGLE


class Upper(NamedTuple):
    """No distribution in the ball gives `fixed` a larger expected loss than `value`."""

    value: float
    #: None if θ breaks a constraint, or is outside the loss's domain.
    fixed: FixedTheta | None
    dual: Any


class Claim(NamedTuple):
    """What a solver offers for an upper bound, besides θ."""

    region: Region
    radius: float
    dual: Any


def upper_bounds(loss: Loss, thetas: Array, claims: Sequence[Claim]) -> list[Upper]:
    """One θ for each claim. Their regions are of one kind, with supports of one shape."""
    is_valid = np.isfinite(thetas).all(axis=1)
    if (feasible := loss.feasible(thetas.shape[1])) is not None:
        is_valid &= feasible.given.holds(thetas)
    uppers = [Upper(math.inf, None, each.dual) for each in claims]
    if not (valid := np.flatnonzero(is_valid).tolist()):
        return uppers
    supports = stack([claims[place].region.support for place in valid])
    try:
        pieces = claims[0].region.pieces_of(loss, thetas[valid], supports)
    except OutsideDomainError:  # Only a `ConvexLoss` raises it, and each is solved alone.
        return uppers
    for place, own in zip(valid, pieces, strict=True):
        uppers[place] = upper_bound_of(FixedTheta(loss, thetas[place], own), claims[place])
    return uppers


def upper_bound_of(fixed: FixedTheta, claim: Claim) -> Upper:
    value = claim.region.upper_bound(fixed, NO_CHOICE, claim.dual, claim.radius)
    return (
        Upper(value, fixed, claim.dual)
        if math.isfinite(value)
        else Upper(math.inf, None, claim.dual)
    )


def reached(fixed: FixedTheta, move: Move) -> float:
    """The expected loss of a θ under the move, which its worst case cannot be below."""
    loss: Any = fixed.loss
    losses, theta = fixed.losses, fixed.theta(NO_CHOICE)
    if move.shifts is not None and isinstance(loss, AffinePieces):
        losses = minorants.moved_pieces(loss, theta, move).max(axis=0).sum(axis=0)
    added = move.added(theta)
    if move.order == 2:
        error = math.sqrt(move.weights @ loss.scores(theta, move.points) ** 2)
        return float((error + added) ** 2 + loss.penalty(theta))
    added += 0.0 if move.rays is None else move.rays.at(theta).sum()
    return float(move.weights @ losses + added)


def has_closed_form(loss: Loss, move: Move) -> bool:
    """True if the lower bound needs neither θ nor multipliers."""
    return isinstance(loss, QuadraticLinear) and move.penalty is None and move.shifts is None


def lower_bounds(loss: Loss, proposals: Sequence[Proposal], angles: Sequence[float]) -> list[float]:
    """`lower_bound` of each. Most take one move of the multipliers, which is made on stacks."""
    bounds, size = [math.nan] * len(proposals), len(proposals[0].theta)
    if size < LEAST_WIDTH and not has_closed_form(loss, proposals[0].move):
        feasible, used = loss.feasible(size), [_on_used_rows(each) for each in proposals]
        free = ~_redundant(loss, feasible, size)
        for places in in_stacks(
            map(shape_of, used), lambda place: 8 * size * len(used[place].move.weights)
        ):
            if parts := _parts(loss, feasible, stack([used[place] for place in places])):
                for place, bound in zip(
                    places, balanced_at_once(parts, free).tolist(), strict=True
                ):
                    bounds[place] = bound
    return [
        max(bound, loss.infimum) if bound < math.inf else lower_bound(loss, at, angle=angle)
        for bound, at, angle in zip(bounds, proposals, angles, strict=True)
    ]


def lower_bound(
    loss: Loss,
    at: Proposal,
    *,
    angle: float = DEPENDENT_ANGLE,
    held: Sequence[int] = (),
    by_curvature: bool = False,
) -> float:
    """No feasible θ has a smaller expected loss under the move.

    Two options make it an estimate. The `held` entries of θ stay as they are. With `by_curvature`,
    a smooth loss is taken to keep half its curvature at θ.
    """
    if has_closed_form(loss, at.move):
        mean = at.move.weights.dot(at.move.points)
        return float(-mean.dot(mean) / 2)
    at, feasible, added = _on_used_rows(at), loss.feasible(len(at.theta)), []
    if not np.isfinite(at.theta).all():
        return loss.infimum
    if by_curvature and isinstance(loss, SmoothLoss):
        root = loss.hessian_root(at.theta, at.move.points, at.move.weights)
        added.append(Squares(root, np.zeros(len(root)), 0.5, at.size))
    if not (parts := _parts(loss, feasible, at, *added)):
        return loss.infimum
    free = ~_redundant(loss, feasible, len(at.theta))
    free[list(held)] = False
    bound = balanced_value(parts, at.theta, free, angle)
    return bound if bound > loss.infimum else loss.infimum


def _parts(loss: Loss, feasible: FeasibleSet | None, at: Proposal, *added: Part) -> list[Part]:
    if not (parts := minorants.loss_parts(loss, at)):
        return []
    parts += [*minorants.ball_parts(at), *added]
    return parts if feasible is None else [*parts, minorants.constraint_part(feasible, parts, at)]


def _on_used_rows(at: Proposal) -> Proposal:
    move, multipliers = at.move, at.multipliers
    if move.weights.all():
        return at
    used = np.flatnonzero(move.weights > 0)

    def kept(values: Array | None, axis: int = 0) -> Any:
        return None if values is None else values.take(used, axis)

    return at.replaced(
        multipliers=multipliers.replaced(
            shares=kept(multipliers.shares, -1), scores=kept(multipliers.scores)
        ),
        move=move.replaced(
            points=kept(move.points), weights=kept(move.weights), shifts=kept(move.shifts)
        ),
    )


def _redundant(loss: Loss, feasible: FeasibleSet | None, size: int) -> Array:
    """A number added to every class changes nothing, so unless something sees it, one stays put."""
    redundant = np.full(size, False)
    if isinstance(loss, Multinomial):
        columns = size // loss.classes
        redundant[columns - 1 if loss.l2 else 0 : columns] = True
        if feasible is not None:
            redundant[:columns] &= ~feasible.given.matrix.reshape(-1, columns).any(axis=0)
    return redundant
