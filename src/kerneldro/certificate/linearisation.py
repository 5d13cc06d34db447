"""Bound E_Q l(θ, z) from below by affine functions of θ, near a solver's θ.

Each family of losses is written as a sum of the minorants in `minorants.py`, and so are the ball's
penalty and the constraints with their multipliers. That sum is the Lagrangian of min over θ of E_Q
l(θ, z), with each convex term replaced by a tangent. The arrays may have a leading axis of
problems.
"""

import math
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np
import scipy

from kerneldro.balls.base import Distribution
from kerneldro.certificate.class_pairs import ClassPairs
from kerneldro.certificate.minorants import Affine, Minorant, Norms, Ramps, Squares, Tangents
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import AffinePieces, Loss
from kerneldro.losses.linear_model import LinearLoss, by_piece
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.piecewise import Biaffine
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.rows import RowMatrix, row_lengths
from kerneldro.numerics.stacks import Stackable, for_each
from kerneldro.numerics.tolerances import EPS


@dataclass
class Linearisation(Stackable):
    """A solver's θ and multipliers, with the points of positive weight that they are for."""

    theta: Array
    multipliers: Multipliers
    distribution: Distribution
    #: About the size of the value. It only says which changes of slope are cheap.
    size: Array

    def shares(self, pieces: Array) -> Array:
        """Return each piece's share of its term: the solver's, or else all on the largest piece."""
        given = self.multipliers.shares
        shares = np.zeros(pieces.shape) if given is None else np.maximum(given, 0)
        if not (totals := shares.sum(axis=-3, keepdims=True)).all():
            largest = np.arange(pieces.shape[-3])[:, None, None] == pieces.argmax(-3, keepdims=True)
            return np.where(totals, shares / totals, largest)
        return shares / totals


@singledispatch
def loss_minorants(loss: Loss, at: Linearisation) -> list[Minorant]:
    """Return the loss's minorants. There are none for a loss whose tangents are not known."""
    return []


@loss_minorants.register
def _linear_model(loss: LinearLoss, at: Linearisation) -> list[Minorant]:
    distribution = at.distribution
    signs = loss.signs(at.distribution.points)[..., None]
    size = at.theta.shape[-1]
    rows = signs * _with_ones(distribution.points)
    scores = loss.scores(at.theta, distribution.points)
    near = scores if at.multipliers.scores is None else at.multipliers.scores
    ridge, entries = _ridge(loss.l2, np.arange(size - 1), at), None
    if distribution.order == 2:
        return _root_mean_square(rows, scores, near, at) + ridge
    if distribution.shifts is not None:
        # The shifts stay in columns of their own, since a large offset would round them away.
        slopes, shifts = loss.score_slopes(size), signs * distribution.shifts
        near = scores = scores + np.matvec(shifts, slopes.rows.times(at.theta) + slopes.offset)
        rows = np.concatenate([rows, slopes.rows.total(shifts)], axis=-1)
        entries = np.tile(np.arange(size), 2)
    shares = at.shares(by_piece(loss.pieces, near))[..., 0, :].swapaxes(0, -2)
    tangents = Tangents(loss, rows, distribution.weights, scores, near, shares, at.size)
    tangents.entries = entries
    return [tangents, *ridge]


def _root_mean_square(rows: Array, scores: Array, near: Array, at: Linearisation) -> list[Minorant]:
    """Bound a squared sum of norms a and b from below, by (a + b)² ≥ 2c·(a + b) − c²."""
    roots = np.sqrt(at.distribution.weights)
    error = row_lengths(roots * near)
    total = error + at.distribution.added(at.theta)
    pattern = (at.multipliers.error_share / np.where(error, error, 1.0))[..., None] * roots * near
    scales, mix = 2 * total[..., None] * roots, np.ones((*error.shape, 1))
    return [
        Norms(rows, scores, scales[..., None, None, :], mix, pattern[..., None, None, :]),
        _norms(at, 2 * total),
        _constant(-(total**2), at),
    ]


@loss_minorants.register
def _multinomial(loss: Multinomial, at: Linearisation) -> list[Minorant]:
    """Bound the multinomial loss from below by logistic losses of its margins s_k.

    With m other classes, and caps c_k that sum to 1, Jensen's inequality puts the loss above Σ
    c_k·(ln(1 + m·exp(s_k)) − ln(m·c_k)). The two are equal where c_k is class k's chance plus 1/m
    of the label's.
    """
    points, weights, others = at.distribution.points, at.distribution.weights, loss.classes - 1
    scores, is_own = loss.scores(at.theta, points), points[..., -1:] == loss.labels
    near = scores if at.multipliers.scores is None else at.multipliers.scores
    chances, lift = scipy.special.softmax(near, axis=-1), math.log(others)

    def of_others(by_class: Array) -> Array:
        return by_class[~is_own].reshape(*weights.shape[:-1], -1)

    caps = np.maximum(
        of_others(chances + (chances * is_own).sum(-1, keepdims=True) / others), 1e-100
    )
    masses, features = weights.repeat(others, axis=-1) * caps, _with_ones(points)
    rows: Any = (
        ClassPairs(features, is_own)
        if points.ndim == 2
        else np.array([ClassPairs(*each).array() for each in zip(features, is_own, strict=True)])
    )
    margins = (of_others(scores) + lift, of_others(near) + lift)
    blocks = np.arange(at.theta.shape[-1])
    return [
        Tangents(Logistic(), rows, masses, margins[0], margins[1], np.ones((1, 1)), at.size),
        _constant(-np.vecdot(masses, np.log(others * caps)), at),
        *_ridge(loss.l2, blocks.reshape(loss.classes, -1)[:, :-1].ravel(), at),
    ]


@loss_minorants.register
def _piecewise(loss: Biaffine, at: Linearisation) -> list[Minorant]:
    """Write each term as its leading piece, plus a ramp for each piece that can take its mass."""
    distribution, coefficients = at.distribution, loss.last_coefficients
    stacked = at.theta.shape[:-1]
    pieces = moved_pieces(loss, at.theta, distribution)
    gradients = coefficients.gradients(distribution.points)
    if distribution.shifts is not None:
        gradients = gradients + coefficients.gains(distribution.shifts)
    masses = at.shares(pieces) * distribution.weights[..., None, None, :]
    count, *maxima = pieces.shape[-3:]
    # The user's function works in doubles.
    terms = coefficients.absolute().at(np.abs(at.theta), np.abs(distribution.points))
    round_off = EPS * (masses * terms).reshape(*stacked, -1).sum(axis=-1)
    # From here on the leading piece comes first.
    order = (masses.argmax(axis=-3, keepdims=True) + np.arange(count)[:, None, None]) % count
    places = np.arange(pieces.size).reshape(pieces.shape)[..., :1, :, :] + order * math.prod(maxima)
    pieces, masses = pieces.take(places), masses.take(places)
    gradients = gradients.reshape(pieces.size, -1).take(places, axis=0)
    (top, others), (most, rest) = (np.split(each, [1], axis=-3) for each in (pieces, masses))
    leading, following = np.split(gradients, [1], axis=-4)
    totals = masses.sum(axis=-3).reshape(*stacked, -1)
    value = np.vecdot(totals, top.reshape(totals.shape)) - round_off
    leaders = Affine(coefficients.layout.all_rows(leading), totals, value)
    if count == 1:
        return [leaders]
    caps = rest + most / (count - 1)
    flat = (
        each.reshape(*stacked, -1) for each in (others - top, rest * (rest > EPS**2 * caps), caps)
    )
    return [leaders, Ramps(coefficients.layout.all_rows(following - leading), *flat)]


@loss_minorants.register
def _quadratic(loss: QuadraticLinear, at: Linearisation) -> list[Minorant]:
    offset, distribution, size = at.theta - loss.v, at.distribution, len(loss.v)
    points = (
        distribution.points
        if distribution.shifts is None
        else distribution.points + distribution.shifts
    )
    linear = Affine(
        points, distribution.weights, np.vecdot(distribution.weights, np.matvec(points, offset))
    )
    return [linear, Squares(_entries(np.arange(size), size), offset, 1.0, at.size)]


@loss_minorants.register
def _smooth(loss: SmoothLoss, at: Linearisation) -> list[Minorant]:
    points, weights = at.distribution.points, at.distribution.weights
    value = np.vecdot(weights, loss.values(at.theta, points))
    tangents = Affine(loss.jacobian(at.theta, points), weights, value)
    if not loss.strong_convexity:
        return [tangents]
    return [tangents, Squares(np.eye(loss.size), 0 * at.theta, loss.strong_convexity, at.size)]


def moved_pieces(loss: AffinePieces, theta: Array, distribution: Distribution) -> Array:
    """Return the pieces at the distribution's points plus its shifts."""
    pieces = loss.pieces_at(theta, distribution.points)
    if distribution.shifts is None:
        return pieces

    def gains(theta: Array, points: Array, shifts: Array) -> Array:
        slopes, signs, owners = loss.piece_slopes(points)
        by_term = slopes.at(theta)[:, None] * (np.arange(pieces.shape[-2])[:, None] == owners)
        return signs * (by_term @ shifts.T)

    return pieces + for_each(gains, theta, distribution.points, distribution.shifts)


def ball_minorants(at: Linearisation) -> list[Minorant]:
    """Return the minorants of what the ball adds to the expected loss."""
    distribution = at.distribution
    if distribution.rays is not None:
        gains = distribution.rays.at(at.theta)
        return [Affine(distribution.rays.rows, np.ones(gains.shape), gains.sum(axis=-1))]
    if distribution.penalty is not None and distribution.order == 1:
        return [_norms(at, 1.0)]
    return []


def _norms(at: Linearisation, scale: Array | float) -> Norms:
    slopes, mix, directions = at.distribution.penalty, at.multipliers.mix, at.multipliers.directions
    assert slopes is not None
    return Norms(
        slopes.rows,
        slopes.at(at.theta).reshape(*at.theta.shape[:-1], -1),
        np.multiply(scale, at.distribution.radius)[..., None, None, None],
        np.ones(slopes.offset.shape[:-2]) if mix is None else mix,
        np.zeros(slopes.offset.shape) if directions is None else directions,
    )


def constraint_minorant(
    feasible: FeasibleSet, others: list[Minorant], at: Linearisation
) -> Minorant:
    """Return the constraints' minorant, for which any multipliers of at least 0 will do.

    Those of equalities are fitted to the other minorants.
    """
    given = feasible.given
    excess = given.rows.times(at.theta) - given.right_sides
    slopes = np.zeros(excess.shape)
    if at.multipliers.constraints is not None:
        slopes[..., feasible.kept] = at.multipliers.constraints
    ramps = Ramps(given.rows, excess, slopes, math.inf)
    if feasible.flat.any():
        gradient, terms = np.zeros((2, *at.theta.shape))
        for part in (ramps, *others):
            part.add_to(gradient, part.rows.total(part.slopes))
            part.add_to(terms, part.rows.absolute().total(np.abs(part.slopes)))
        slopes[..., feasible.flat] = _fitted(given.matrix[feasible.flat], gradient, terms)
        ramps.set_slopes(slopes)
        # They need little room, and much would spoil the equations' condition.
        ramps.offered = np.where(feasible.flat, 1e-3, 1.0)
    return ramps


def _fitted(rows: Array, gradient: Array, terms: Array) -> Array:
    """Return multipliers that cancel the gradient. Opposite rows cancel, so each can have room."""
    least = terms.min(axis=-1, keepdims=True, where=terms > 0, initial=1.0)
    terms = np.where(terms > 0, terms, least)
    lengths = np.abs(scaled := rows / terms[..., None, :]).max(axis=-1)
    scaled /= lengths[..., None]
    wanted = -gradient / terms - scaled.sum(axis=-2)
    if len(rows) == 2:  # One equality, as in a portfolio.
        return (1 + np.maximum(np.matvec(scaled, wanted) / np.vecdot(scaled, scaled), 0)) / lengths
    from scipy.optimize import nnls

    fitted = for_each(lambda b, a: nnls(a.T, b)[0], *map(np.nan_to_num, (wanted, scaled)))
    return (1 + fitted) / lengths


def _ridge(l2: float, penalised: Index, at: Linearisation) -> list[Minorant]:
    if not (l2 and len(penalised)):
        return []
    rows = _entries(penalised, at.theta.shape[-1])
    return [Squares(rows, at.theta.take(penalised, -1), l2, at.size)]


def _entries(chosen: Index, size: int) -> RowMatrix:
    return RowMatrix.of_singles(np.ones(len(chosen)), chosen, size)


def _constant(value: Array, at: Linearisation) -> Minorant:
    return Affine(np.zeros((0, at.theta.shape[-1])), at.theta[..., :0], value)


def _with_ones(points: Array) -> Array:
    """Return a linear model's features, and 1 for its intercept."""
    features = points.copy()
    features[..., -1] = 1
    return features
