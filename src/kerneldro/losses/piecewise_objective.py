"""A piecewise-linear loss on fixed points, in a solver's coordinates."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, Index
from kerneldro.losses import biaffine
from kerneldro.losses.base import (
    MOST_MISMATCH,
    AffinePieces,
    Conic,
    Objective,
    Polyhedral,
    Setting,
    Slopes,
)
from kerneldro.losses.biaffine import Coefficients
from kerneldro.numerics import accurate
from kerneldro.numerics.design import Dropped, dropped
from kerneldro.numerics.frame import FAR, Frame
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.rows import Root
from kerneldro.numerics.tolerances import EPS, FLOOR, NEAR_VERTEX
from kerneldro.numerics.vertices import corrected, shortened
from kerneldro.numerics.whitening import VERY_FAR, aligned, column_spreads, whiten


def bound(
    loss: AffinePieces, coefficients: Coefficients, points: Array, setting: Setting
) -> Objective:
    layout, size = coefficients.layout, coefficients.layout.size
    feasible, gradients = loss.feasible(size), coefficients.gradients(points)
    start = np.zeros(size) if feasible is None else feasible.inside
    offset = loss.pieces_at(start, points)
    unit = float(np.abs(offset).mean()) * offset.shape[1] or 1.0
    widths = np.full(size, np.inf) if feasible is None else feasible.widths
    magnitudes = coefficients.absolute().gradients(np.abs(points))
    if layout.entries is None:
        gradients, magnitudes = gradients.reshape(-1, size), magnitudes.reshape(-1, size)
        basis, lost, is_mixed = _axes(gradients, magnitudes, widths / unit, setting.whitened)
    else:
        basis, lost, is_mixed = _own_axes(gradients, magnitudes, layout.entries, size), None, False
    biaffine.verify(loss.pieces_at, coefficients, start + basis.sum(axis=1), points)
    frame = Frame.around(start, basis, feasible, np.ones(size), unit, may_mix=is_mixed)
    moves, first_size = _moves(coefficients, setting.reach), accurate.typical(offset) or unit
    raw = PiecewiseObjective(
        loss, coefficients, points, frame, gradients, offset, layout, moves, lost, first_size
    )
    return raw.rescaled(np.zeros(raw.size), unit)


def _axes(
    gradients: Array, magnitudes: Array, widths: Array, whitened: bool
) -> tuple[Array, Dropped | None, bool]:
    """Also whether they mix θ's entries. `widths` are over the losses' unit."""
    held = widths < FAR / np.maximum(magnitudes.max(axis=0), 1e-300)
    found = whiten(gradients, magnitudes, centred=False, always=whitened, held=held)
    basis, has_far_rows = found.seen, found.row_weights.min() < VERY_FAR
    if has_far_rows:
        basis = aligned(basis, _products(gradients, basis), rescale=False)
    # Within bounds, no coefficient can grow large enough to use a doubtful direction.
    is_harmless = np.isfinite(widths[found.doubtful_columns or found.explained]).all()
    lost = None if is_harmless else dropped("theta's coordinate", found)
    return (
        np.column_stack([basis, found.null, found.doubtful]),
        lost,
        found.is_mixed or has_far_rows,
    )


def _own_axes(gradients: Array, magnitudes: Array, entries: Index, size: int) -> Array:
    """Where each term reads one entry, the entries are independent, and need only a scale."""
    by_term = (each.swapaxes(0, 1).reshape(each.shape[1], -1).T for each in (gradients, magnitudes))
    spreads = np.zeros(size)
    np.maximum.at(spreads, entries, column_spreads(*by_term))
    return np.diag(1 / len(entries) / np.where(spreads > 0, spreads, 1.0))


def _moves(coefficients: Coefficients, reach: Array | float) -> Slopes:
    """What a ball's move in each column can add to each piece."""
    slopes, offsets, layout = coefficients
    reach = np.append(np.full(offsets.shape[2] - 1, reach), 0.0)
    places = np.nonzero((slopes.any(axis=3) | (offsets != 0)) & (reach > 0))
    rows = layout.rows(slopes[places] * reach[places[2], None], places[1])
    return Slopes(rows, offsets[places] * reach[places[2]])


def _products(gradients: Array, basis: Array) -> Array:
    return accurate.affine(gradients, basis, np.zeros(basis.shape[1]))


@dataclass
class PiecewiseObjective(Polyhedral, Conic):
    """The pieces are matrix·x + offset."""

    loss: AffinePieces
    coefficients: Coefficients
    points: Array
    frame: Frame
    matrix: Array
    offset: Array
    _layout: Layout
    moves: Slopes
    dropped: Dropped | None
    #: A typical piece's size at the centre of the feasible set.
    first_size: float = math.inf
    unit: float = 1.0
    prefers_vertices = True

    def rescaled(self, x: Array, unit: float) -> Self:
        frame = self.frame.fitted(x, unit, self.moves.rows.scaled(1 / unit))
        return replace(self, unit=unit).in_frame(frame)

    def in_frame(self, frame: Frame) -> Self:
        gradients, layout = self.coefficients.gradients(self.points), Layout(frame.size)
        offset, entries = (
            self.loss.pieces_at(frame.origin, self.points),
            self.coefficients.layout.entries,
        )
        if entries is None:
            rows = _products(gradients.reshape(offset.size, -1), frame.basis)
            matrix = rows.reshape(*offset.shape, frame.size)
        elif frame.size and (np.count_nonzero(axes := frame.basis[entries], axis=1) <= 1).all():
            matrix = gradients * axes.sum(axis=1)[:, None, None]
            layout = Layout(frame.size, np.abs(axes).argmax(axis=1))
        else:
            biaffine.check_size(offset.size * frame.size)
            matrix = gradients * frame.basis[entries, None]
        return replace(self, frame=frame, matrix=matrix, offset=offset, _layout=layout)

    @property
    def layout(self) -> Layout:
        return self._layout

    def theta(self, x: Array) -> Array:
        """An entry that is at its bound but for the frame's round-off is put exactly on it."""
        frame = self.frame
        if frame.feasible is not None:
            theta, noise = (
                frame.theta(x),
                64 * EPS * (np.abs(frame.origin) + frame.axis_sizes @ np.abs(x)),
            )
            for side in (frame.feasible.low, frame.feasible.high):
                np.copyto(theta, side, where=np.abs(theta - side) <= noise)
            if frame.feasible.given.holds(theta):
                return theta
        return frame.feasible_theta(x)

    def nearest_vertex(self, theta: Array) -> Array:
        """The bounds, constraints and kinks that θ all but meets, met as exactly as doubles can."""
        feasible, layout, is_free = (
            self.frame.feasible,
            self.coefficients.layout,
            np.full(len(theta), True),
        )
        rows, excess, reach = [], [], self.frame.axis_sizes @ np.full(self.size, NEAR_VERTEX)
        if feasible is not None:
            for side in (feasible.low, feasible.high):
                is_near = np.abs(theta - side) <= reach
                theta, is_free = np.where(is_near, side, theta), is_free & ~is_near
            given = feasible.given
            slacks = given.ceilings - given.rows @ theta
            is_near = (slacks <= given.sizes @ reach) & (given.sizes @ is_free > 0)
            rows, excess = [given.matrix[is_near]], [-slacks[is_near]]
        pieces = self.loss.pieces_at(theta, self.points)
        leads, tops = pieces.argmax(axis=0), pieces.max(axis=0)
        is_near = tops - pieces <= NEAR_VERTEX * self.unit / len(tops)
        piece, term, point = (is_near & (np.arange(len(pieces))[:, None, None] != leads)).nonzero()
        if len(point):
            used, places = np.unique(point, return_inverse=True)
            slopes = self.coefficients.gradients(self.points[used])
            gradients = slopes[piece, term, places] - slopes[leads[term, point], term, places]
            rows.append(layout.rows(gradients, term).array())
            excess.append(pieces[piece, term, point] - tops[term, point])
        if not rows:
            return theta
        theta = corrected(theta, matrix := np.vstack(rows), np.concatenate(excess), is_free)
        # An entry that is solved for with others keeps their round-off.
        is_tied = matrix[np.count_nonzero(matrix, axis=1) > 1].any(axis=0) & is_free
        theta[is_tied] = shortened(theta[is_tied])
        return theta

    def _magnitude(self, x: Array) -> float:
        """A typical row's terms. Each row is judged alone for whether they are only round-off."""
        sizes, most = (self._terms(at) for at in (self.theta(x), self.frame.span(x)))
        return accurate.typical(sizes * (sizes > FLOOR * most))

    def _terms(self, theta: Array) -> Array:
        sizes, points = self._absolute
        return sizes.at(np.abs(theta), points).max(axis=0).sum(axis=0)

    @cached_property
    def _absolute(self) -> tuple[Coefficients, Array]:
        return self.coefficients.absolute(), np.abs(self.points)

    def typical_loss(self, x: Array) -> float:
        losses = self.values(x)
        return accurate.typical(losses * (np.abs(losses) > self.gap_floor(x)))

    def _size_at(self, x: Array) -> float:
        exposure = np.abs(self.moves.at(self.theta(x))).max(initial=0)
        size = max(
            float(np.abs(self.values(x)).mean()),
            1e-6 * self._magnitude(x),
            min(exposure, self.unit),
        )
        return self.unit if self._vanishes(x, size) else size

    def _vanishes(self, x: Array, size: float) -> bool:
        """Losses that vanish with the entries of θ that they see have no size of their own."""
        if not 0 < size < 1e-12 * self.unit:
            return not size
        theta = self.theta(x)
        left = theta * (np.abs(theta) > 1e-9 * self.frame.span(x))
        return not left.any() or not self._terms(left).any()

    def suits(self, x: Array) -> bool:
        return 1 / MOST_MISMATCH < self._size_at(x) / self.unit < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        return self.rescaled(x, self._size_at(x))

    def gap_floor(self, x: Array) -> float:
        size = self._magnitude(x)
        return FLOOR * (min(self.unit, self.first_size) if self._vanishes(x, size) else size)

    def pieces(self, x: Array) -> Array:
        return self._layout.times(self.matrix, x) + self.offset

    def jacobian(self, x: Array) -> Array:
        return self.matrix

    def affine_pieces(self) -> tuple[Array, Array]:
        return self.matrix, self.offset

    def hessian_root(self, x: Array, weights: Array) -> Root:
        return Root(np.zeros((0, self.size)))

    def restricted(self, rows: Index) -> Self:
        return replace(
            self,
            points=self.points[rows],
            matrix=self.matrix[:, :, rows],
            offset=self.offset[..., rows],
        )

    def conic_pieces(self, x: Any) -> list[list[Any]]:
        matrices, offsets = self.matrix / self.unit, self.offset / self.unit
        entries = self._layout.entries
        own = [x] * offsets.shape[1] if entries is None else [x[j : j + 1] for j in entries]
        return [
            [matrix @ part + offset for matrix, offset, part in zip(*piece, own, strict=True)]
            for piece in zip(matrices, offsets, strict=True)
        ]

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        terms = zip(*self.conic_pieces(x), strict=True)
        return sum(cp.maximum(*term) if len(term) > 1 else term[0] for term in terms), []
