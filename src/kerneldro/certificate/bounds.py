"""Bound the optimum of min over θ, max over Q in the ball, of E_Q l(θ, z), from both sides.

Any feasible θ, with any solution of the ball's dual, gives an upper bound. Any distribution Q in
the ball gives a lower bound, which is the least E_Q l(θ, z) over θ. Both follow from weak duality
(Boyd and Vandenberghe, "Convex Optimization", chapter 5), so they hold whatever a solver proposes.
They are found for many problems at once, if those have the same loss.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE, AmbiguitySet, Distribution
from kerneldro.certificate import linearisation
from kerneldro.certificate.dual_feasibility import feasible_dual_value, feasible_dual_values
from kerneldro.certificate.linearisation import Linearisation, Minorant, Squares
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import AffinePieces, Loss, OutsideDomainError
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.objective import FixedTheta
from kerneldro.losses.pieces import sum_of_maxima
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.rows import LEAST_WIDTH
from kerneldro.numerics.stacks import in_stacks, shape_of, stack
from kerneldro.numerics.tolerances import DEPENDENT_ANGLE

#: The most zeros that a problem in a stack may have to fill in.
MOST_FILLED = 30_000


class Upper(NamedTuple):
    """No distribution in the ball gives `fixed` a larger expected loss than `value`."""

    value: float
    #: None if θ breaks a constraint, or is outside the loss's domain.
    fixed: FixedTheta | None
    dual: Any


class Claim(NamedTuple):
    """What a solver offers for an upper bound, besides θ."""

    ambiguity_set: AmbiguitySet
    radius: float
    dual: Any


def upper_bounds(loss: Loss, thetas: Array, claims: Sequence[Claim]) -> list[Upper]:
    """Bound each claim's worst case at its θ. The ambiguity sets are of one kind and shape."""
    is_valid = np.isfinite(thetas).all(axis=1)
    if (feasible := loss.feasible(thetas.shape[1])) is not None:
        is_valid &= feasible.given.holds(thetas)
    uppers = [Upper(math.inf, None, each.dual) for each in claims]
    if not (valid := np.flatnonzero(is_valid).tolist()):
        return uppers
    supports = stack([claims[place].ambiguity_set.support for place in valid])
    try:
        pieces = claims[0].ambiguity_set.pieces_of(loss, thetas[valid], supports)
    except OutsideDomainError:  # Only a `ConvexLoss` raises it, and each is solved alone.
        return uppers
    for place, own in zip(valid, pieces, strict=True):
        uppers[place] = upper_bound_of(FixedTheta(loss, thetas[place], own), claims[place])
    return uppers


def upper_bound_of(fixed: FixedTheta, claim: Claim) -> Upper:
    value = claim.ambiguity_set.upper_bound(fixed, NO_CHOICE, claim.dual, claim.radius)
    return (
        Upper(value, fixed, claim.dual)
        if math.isfinite(value)
        else Upper(math.inf, None, claim.dual)
    )


def reached(fixed: FixedTheta, distribution: Distribution) -> float:
    """Return a θ's expected loss under the distribution, which its worst case cannot be below."""
    loss: Any = fixed.loss
    losses, theta = fixed.losses, fixed.theta(NO_CHOICE)
    if distribution.shifts is not None and isinstance(loss, AffinePieces):
        losses = sum_of_maxima(linearisation.moved_pieces(loss, theta, distribution))
    added = distribution.added(theta)
    if distribution.order == 2:
        error = math.sqrt(distribution.weights @ loss.scores(theta, distribution.points) ** 2)
        return float((error + added) ** 2 + loss.penalty(theta))
    added += 0.0 if distribution.rays is None else distribution.rays.at(theta).sum()
    return float(distribution.weights @ losses + added)


def has_closed_form(loss: Loss, distribution: Distribution) -> bool:
    """Return True if the lower bound needs neither θ nor multipliers."""
    return (
        isinstance(loss, QuadraticLinear)
        and distribution.penalty is None
        and distribution.shifts is None
    )


def lower_bounds(
    loss: Loss, proposals: Sequence[Linearisation], angles: Sequence[float]
) -> list[float]:
    """Return each `lower_bound`.

    Most need one step of the multipliers, which is taken on stacks.
    """
    bounds, size = [math.nan] * len(proposals), len(proposals[0].theta)
    if _suits_stacks(proposals[0]) and not has_closed_form(loss, proposals[0].distribution):
        feasible, used = loss.feasible(size), [_on_used_rows(each) for each in proposals]
        free = ~_redundant(loss, feasible, size)
        for places in in_stacks(
            map(shape_of, used), lambda place: 8 * size * len(used[place].distribution.weights)
        ):
            if minorants := _minorants(loss, feasible, stack([used[place] for place in places])):
                for place, bound in zip(
                    places, feasible_dual_values(minorants, free).tolist(), strict=True
                ):
                    bounds[place] = bound
    return [
        max(bound, loss.infimum) if bound < math.inf else lower_bound(loss, at, angle=angle)
        for bound, at, angle in zip(bounds, proposals, angles, strict=True)
    ]


def _suits_stacks(at: Linearisation) -> bool:
    """Return False if the rows are mostly zeros, which a stack would have to fill in."""
    size, shares = len(at.theta), at.multipliers.shares
    terms, points = (1, 0) if shares is None else shares.shape[1:]
    return size < LEAST_WIDTH and (terms - 1) * points * size < MOST_FILLED


def lower_bound(
    loss: Loss,
    at: Linearisation,
    *,
    angle: float = DEPENDENT_ANGLE,
    held: Sequence[int] = (),
    by_curvature: bool = False,
) -> float:
    """Return a value that no feasible θ's expected loss under the distribution is below.

    Two options make it an estimate. The `held` entries of θ stay as they are. With `by_curvature`,
    a smooth loss is taken to keep half its curvature at θ.
    """
    if has_closed_form(loss, at.distribution):
        mean = at.distribution.weights.dot(at.distribution.points)
        return float(-mean.dot(mean) / 2)
    at, feasible, added = _on_used_rows(at), loss.feasible(len(at.theta)), []
    if not np.isfinite(at.theta).all():
        return loss.infimum
    if by_curvature and isinstance(loss, SmoothLoss):
        root = loss.hessian_root(at.theta, at.distribution.points, at.distribution.weights)
        added.append(Squares(root, np.zeros(len(root)), 0.5, at.size))
    if not (minorants := _minorants(loss, feasible, at, *added)):
        return loss.infimum
    free = ~_redundant(loss, feasible, len(at.theta))
    free[list(held)] = False
    bound = feasible_dual_value(minorants, at.theta, free, angle)
    return bound if bound > loss.infimum else loss.infimum


def _minorants(
    loss: Loss, feasible: FeasibleSet | None, at: Linearisation, *added: Minorant
) -> list[Minorant]:
    if not (minorants := linearisation.loss_minorants(loss, at)):
        return []
    minorants += [*linearisation.ball_minorants(at), *added]
    return (
        minorants
        if feasible is None
        else [*minorants, linearisation.constraint_minorant(feasible, minorants, at)]
    )


def _on_used_rows(at: Linearisation) -> Linearisation:
    distribution, multipliers = at.distribution, at.multipliers
    if distribution.weights.all():
        return at
    used = np.flatnonzero(distribution.weights > 0)

    def kept(values: Array | None, axis: int = 0) -> Any:
        return None if values is None else values.take(used, axis)

    return at.replaced(
        multipliers=multipliers.replaced(
            shares=kept(multipliers.shares, -1), scores=kept(multipliers.scores)
        ),
        distribution=distribution.replaced(
            points=kept(distribution.points),
            weights=kept(distribution.weights),
            shifts=kept(distribution.shifts),
        ),
    )


def _redundant(loss: Loss, feasible: FeasibleSet | None, size: int) -> Array:
    """Mark the entries of θ to hold fixed.

    Adding one number to every class changes nothing.
    """
    redundant = np.full(size, False)
    if isinstance(loss, Multinomial):
        columns = size // loss.classes
        redundant[columns - 1 if loss.l2 else 0 : columns] = True
        if feasible is not None:
            redundant[:columns] &= ~feasible.given.matrix.reshape(-1, columns).any(axis=0)
    return redundant
