"""Write a loss under an adversary's move, and the constraints, as the parts of `parts.py`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np
import scipy

from kerneldro.balls.base import Move
from kerneldro.certificate.class_pairs import ClassPairs
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.certificate.parts import Affine, Norms, Part, Ramps, Squares, Tangents
from kerneldro.checks import Array, Index
from kerneldro.losses.base import AffinePieces, Loss
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.piecewise import Biaffine
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.rows import Rows
from kerneldro.numerics.tolerances import EPS

Found = TypeVar("Found")


@dataclass
class Proposal:
    """A solver's θ and multipliers, and the move that they answer. All its weights are positive."""

    theta: Array
    multipliers: Multipliers
    move: Move
    #: About the size of the value. It only says which changes of slope are cheap.
    size: float
    #: Lasts from one radius to the next, if the move's points are the whole support.
    memory: list[Any]

    def on_points(self, find: Callable[[], Found]) -> Found:
        self.memory[:] = self.memory or [find()]
        return self.memory[0]

    def shares(self, pieces: Array) -> Array:
        """The solver's, or where it gave none, all on the largest piece."""
        given = self.multipliers.shares
        shares = np.zeros(pieces.shape) if given is None else np.maximum(given, 0)
        if shares.shape != pieces.shape or not shares.sum(axis=0).all():
            largest = np.arange(len(pieces))[:, None, None] == pieces.argmax(axis=0)
            shares = shares + 1e-300 * largest
        return shares / shares.sum(axis=0)


@singledispatch
def loss_parts(loss: Loss, at: Proposal) -> list[Part]:
    """None for a loss whose tangents are not known."""
    return []


@loss_parts.register
def _linear_model(loss: LinearLoss, at: Proposal) -> list[Part]:
    move, signs, size = at.move, loss.signs(at.move.points), len(at.theta)
    rows, scores = signs[:, None] * _with_ones(move.points), loss.scores(at.theta, move.points)
    near = scores if at.multipliers.scores is None else at.multipliers.scores
    ridge, entries = _ridge(loss.l2, np.arange(size) < size - 1, at), None
    if move.order == 2:
        return _root_mean_square(rows, scores, near, at) + ridge
    if move.shifts is not None:
        # The shifts stay in columns of their own, since a large offset would round them away.
        slopes, shifts = loss.score_slopes(size), signs[:, None] * move.shifts
        near = scores = scores + shifts @ slopes.at(at.theta)
        rows, entries = (
            np.hstack([rows, slopes.rows.total(shifts)]),
            np.tile(np.arange(size), 2),
        )
    shares = at.shares(loss.pieces(near)[:, None])[:, 0]
    tangents = Tangents(loss, rows, move.weights, scores, near, shares, at.size)
    tangents.entries = entries
    return [tangents, *ridge]


def _root_mean_square(rows: Array, scores: Array, near: Array, at: Proposal) -> list[Part]:
    """(a + b)² ≥ 2c·(a + b) − c², where a and b are norms."""
    penalty, roots = at.move.penalty, np.sqrt(at.move.weights)
    assert penalty is not None
    error = float(np.linalg.norm(roots * near))
    total = error + penalty.at(at.theta)
    pattern = at.multipliers.error_share * roots * near / (error or 1.0)
    return [
        Norms(rows, scores, 2 * total * roots, np.ones(1), pattern[None, None]),
        _norms(at, 2 * total),
        _constant(-(total**2)),
    ]


@loss_parts.register
def _multinomial(loss: Multinomial, at: Proposal) -> list[Part]:
    """With m other classes, and caps c_k that sum to 1, the loss of margins s_k is at least

        Σ c_k·(ln(1 + m·exp(s_k)) − ln(m·c_k))

    by Jensen's inequality. The two are equal where c_k is class k's chance plus 1/m of the label's.
    """
    points, weights, others = at.move.points, at.move.weights, loss.classes - 1
    scores, blocks = loss.scores(at.theta, points), np.arange(len(at.theta)).reshape(others + 1, -1)
    near = scores if at.multipliers.scores is None else at.multipliers.scores
    chances, lift = scipy.special.softmax(near, axis=1), math.log(others)
    is_own = points[:, -1:] == np.arange(loss.classes)
    caps = np.maximum(chances + chances[is_own][:, None] / others, 1e-100)[~is_own]
    rows, masses = ClassPairs(_with_ones(points), is_own), np.repeat(weights, others) * caps
    margins = scores[~is_own] + lift, near[~is_own] + lift
    return [
        Tangents(Logistic(), rows, masses, margins[0], margins[1], np.ones((1, 1)), at.size),
        _constant(-masses @ np.log(others * caps)),
        *_ridge(loss.l2, ~np.isin(blocks, blocks[:, -1]).ravel(), at),
    ]


@loss_parts.register
def _piecewise(loss: Biaffine, at: Proposal) -> list[Part]:
    """Each term is its leading piece, plus a ramp for each other piece that can take its mass."""
    move = at.move
    pieces = moved_pieces(loss, at.theta, move)
    coefficients = loss.last_coefficients
    layout = coefficients.layout
    gradients, sizes, point_sizes = at.on_points(
        lambda: (coefficients.gradients(move.points), coefficients.absolute(), np.abs(move.points))
    )
    if move.shifts is not None:
        gradients = gradients + coefficients.gains(move.shifts)
    masses = at.shares(pieces) * move.weights
    # The user's function works in doubles.
    terms = sizes.at(np.abs(at.theta), point_sizes)
    round_off, points = EPS * np.vdot(masses, terms), len(move.points)
    # From here on a maximum is one term of one row, and pieces have flat indices.
    count, maxima, totals = len(pieces), pieces[0].size, masses.sum(axis=0).ravel()
    leads = (
        masses[1] > masses[0] if count == 2 else masses.argmax(axis=0)
    ).ravel() * maxima + np.arange(maxima)
    pieces, masses, gradients = pieces.ravel(), masses.ravel(), gradients.reshape(pieces.size, -1)
    rows = layout.rows(gradients.take(leads, axis=0), np.arange(maxima) // points)
    leaders = Affine(rows, totals, totals @ pieces[leads] - round_off)
    if count == 1:
        return [leaders]
    caps = (masses.reshape(count, -1) + masses[leads] / (count - 1)).ravel()
    caps[leads] = math.inf
    others = np.flatnonzero(masses > EPS**2 * caps)
    leads = leads[others % maxima]
    rows = layout.rows(gradients[others] - gradients[leads], others % maxima // points)
    scores = pieces[others] - pieces[leads]
    return [leaders, Ramps(rows, scores, masses[others], caps[others])]


@loss_parts.register
def _quadratic(loss: QuadraticLinear, at: Proposal) -> list[Part]:
    offset, move = at.theta - loss.v, at.move
    points = move.points if move.shifts is None else move.points + move.shifts
    linear = Affine(points, move.weights, float(move.weights @ (points @ offset)))
    return [linear, Squares(_entries(np.arange(len(offset)), len(offset)), offset, 1.0, at.size)]


@loss_parts.register
def _smooth(loss: SmoothLoss, at: Proposal) -> list[Part]:
    points, weights, size = at.move.points, at.move.weights, len(at.theta)
    value = float(weights @ loss.values(at.theta, points))
    tangents = Affine(np.asarray(loss.gradients(at.theta, points), dtype=float), weights, value)
    if not loss.strong_convexity:
        return [tangents]
    return [tangents, Squares(np.eye(size), np.zeros(size), loss.strong_convexity, at.size)]


def moved_pieces(loss: AffinePieces, theta: Array, move: Move) -> Array:
    """The pieces at the move's points plus its shifts."""
    pieces = loss.pieces_at(theta, move.points)
    if move.shifts is None:
        return pieces
    slopes, signs, owners = loss.piece_slopes(move.points)
    by_term = slopes.at(theta)[:, None] * (np.arange(pieces.shape[1])[:, None] == owners)
    return pieces + signs * (by_term @ move.shifts.T)


def ball_parts(at: Proposal) -> list[Part]:
    """What the move adds to the expected loss."""
    move = at.move
    if move.rays is not None:
        gain = float(move.rays.at(at.theta).sum())
        return [Affine(move.rays.rows, np.ones(len(move.rays.rows)), gain)]
    if move.penalty is not None and move.order == 1:
        return [_norms(at, 1.0)]
    return []


def _norms(at: Proposal, scale: float) -> Norms:
    assert at.move.penalty is not None
    slopes, mix, directions = at.move.penalty.slopes, at.multipliers.mix, at.multipliers.directions
    return Norms(
        slopes.rows,
        slopes.at(at.theta).ravel(),
        scale,
        np.full(len(slopes.offset), 1 / len(slopes.offset)) if mix is None else mix,
        np.zeros(slopes.offset.shape) if directions is None else directions,
    )


def constraint_part(feasible: FeasibleSet, others: list[Part], at: Proposal) -> Part:
    """Any multipliers of at least 0 will do. Those of equalities are fitted to the other parts."""
    matrix, slopes = feasible.given.matrix, np.zeros(len(feasible.kept))
    excess = feasible.given.rows @ at.theta - feasible.given.ceilings
    if at.multipliers.constraints is not None:
        slopes[feasible.kept] = at.multipliers.constraints
    ramps = Ramps(feasible.given.rows, excess, slopes, math.inf)
    if feasible.flat.any():
        slopes[feasible.flat] = _fitted(matrix[feasible.flat], [ramps, *others])
        ramps.set_slopes(slopes)
        # They need little room, and much would spoil the equations' condition.
        ramps.offered = np.where(feasible.flat, 1e-3, 1.0)
    return ramps


def _fitted(rows: Array, parts: list[Part]) -> Array:
    """Multipliers that cancel the parts' gradient. Opposite rows cancel, so each can have room."""
    gradient, terms = np.zeros((2, rows.shape[1]))
    for part in parts:
        part.add_to(gradient, part.rows.total(part.slopes))
        part.add_to(terms, part.rows.absolute().total(np.abs(part.slopes)))
    terms = np.where(terms > 0, terms, terms[terms > 0].min(initial=1.0))
    lengths = np.abs(rows / terms).max(axis=1)
    scaled = rows / terms / lengths[:, None]
    wanted = -gradient / terms - scaled.sum(axis=0)
    if len(rows) == 2:  # One equality, as in a portfolio.
        return (1 + np.maximum(scaled @ wanted / scaled[0].dot(scaled[0]), 0)) / lengths
    from scipy.optimize import nnls

    return (1 + nnls(scaled.T, wanted)[0]) / lengths


def _ridge(l2: float, penalised: Array, at: Proposal) -> list[Part]:
    rows = _entries(np.flatnonzero(penalised), len(penalised))
    return [Squares(rows, at.theta[penalised], l2, at.size)] if l2 and len(rows) else []


def _entries(chosen: Index, size: int) -> Rows:
    return Rows.of_singles(np.ones(len(chosen)), chosen, size)


def _constant(value: float) -> Part:
    constant = Affine(np.zeros((1, 1)), np.zeros(1), float(value))
    constant.entries = np.zeros(1, dtype=np.intp)
    return constant


def _with_ones(points: Array) -> Array:
    """A linear model's features, and 1 for its intercept."""
    return np.column_stack([points[:, :-1], np.ones(len(points))])
