"""A piecewise-linear loss on fixed points, in a solver's coordinates."""

from functools import cached_property

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses import biaffine
from kerneldro.losses.base import AffinePieces, Setting, Slopes
from kerneldro.losses.biaffine import Coefficients
from kerneldro.losses.objective import MOST_MISMATCH, Differentiable, Objective
from kerneldro.losses.pieces import sum_of_maxima
from kerneldro.numerics import accurate
from kerneldro.numerics.design import Dropped, dropped
from kerneldro.numerics.feasible import FeasibleSet
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.tolerances import FLOOR
from kerneldro.numerics.whitening import VERY_FAR, aligned, column_spreads, whiten


def bound(
    loss: AffinePieces, coefficients: Coefficients, points: Array, setting: Setting
) -> Objective:
    """Scale θ's entries. They are mixed only if `setting` asks, once a solve has failed."""
    layout, size = coefficients.layout, coefficients.layout.size
    feasible, gradients = loss.feasible(size), coefficients.gradients(points)
    magnitudes = coefficients.absolute().gradients(np.abs(points))
    start = np.zeros(size) if feasible is None else feasible.inside
    offset, moves, lost = loss.pieces_at(start, points), _moves(coefficients, setting.reach), None
    unit = float(np.abs(offset).mean()) * offset.shape[1] or 1.0
    penalties = moves.rows.scaled(1 / unit)
    if setting.whitened and layout.entries is None:
        basis, lost = _whitened(gradients.reshape(-1, size), magnitudes.reshape(-1, size), feasible)
        preconditioner = Preconditioner.around(start, basis, feasible, np.ones(size), unit)
        preconditioner = preconditioner.fitted(np.zeros(preconditioner.size), unit, penalties)
    else:
        spreads = _spreads(gradients, magnitudes, layout)
        preconditioner = Preconditioner.scaling(start, spreads, unit, penalties, feasible)
    biaffine.verify(loss.pieces_at, coefficients, start + preconditioner.entry_units / unit, points)
    objective = PiecewiseObjective(loss, points, preconditioner, unit)
    objective.coefficients, objective.moves, objective.dropped = coefficients, moves, lost
    objective.first_size = accurate.typical(offset) or unit
    return objective


def _spreads(gradients: Array, magnitudes: Array, layout: Layout) -> Array:
    """Return about how much each entry of θ changes a row's loss."""
    if layout.entries is None:
        spreads = column_spreads(
            *(each.reshape(-1, layout.size) for each in (gradients, magnitudes))
        )
    else:
        spreads, terms = np.zeros(layout.size), len(layout.entries)
        by_term = (each.swapaxes(0, 1).reshape(terms, -1).T for each in (gradients, magnitudes))
        np.maximum.at(spreads, layout.entries, terms * column_spreads(*by_term))
    return np.where(spreads > 0, spreads, accurate.typical(spreads) or 1.0)


def _whitened(
    gradients: Array, magnitudes: Array, feasible: FeasibleSet | None
) -> tuple[Array, Dropped | None]:
    """Return axes in which the gradients' columns are orthonormal, and any that they do not see."""
    found = whiten(gradients, magnitudes, centred=False)
    basis = found.seen
    if found.row_weights.min() < VERY_FAR:
        images = accurate.affine(gradients, basis, np.zeros(basis.shape[1]))
        basis = aligned(basis, images, rescale=False)
    # Within bounds, no coefficient can grow large enough to use a doubtful direction.
    doubted = found.doubtful_columns or found.explained
    is_harmless = feasible is not None and np.isfinite(feasible.widths[doubted]).all()
    lost = None if is_harmless else dropped("theta's coordinate", found)
    return np.column_stack([basis, found.null, found.doubtful]), lost


def _moves(coefficients: Coefficients, reach: Array | float) -> Slopes:
    """Return what a ball's move in each column can add to each piece."""
    slopes, offsets, layout = coefficients
    reach = np.append(np.full(offsets.shape[2] - 1, reach), 0.0)
    places = np.nonzero((slopes.any(axis=3) | (offsets != 0)) & (reach > 0))
    rows = layout.rows(slopes[places] * reach[places[2], None], places[1])
    return Slopes(rows, offsets[places] * reach[places[2]])


class PiecewiseObjective(Differentiable):
    coefficients: Coefficients
    moves: Slopes
    #: A typical piece's size at the centre of the feasible set.
    first_size: float

    def _magnitude(self, x: Array) -> float:
        """Return a typical row's terms.

        Each row is judged alone for whether they are only round-off.
        """
        sizes, most = (self._terms(at) for at in (self.theta(x), self.preconditioner.span(x)))
        return accurate.typical(sizes * (sizes > FLOOR * most))

    def _terms(self, theta: Array) -> Array:
        sizes, points = self._absolute
        return sum_of_maxima(sizes.at(np.abs(theta), points))

    @cached_property
    def _absolute(self) -> tuple[Coefficients, Array]:
        return self.coefficients.absolute(), np.abs(self.points)

    def _size_at(self, x: Array) -> float:
        exposure = np.abs(self.moves.at(self.theta(x))).max(initial=0)
        size = max(
            float(np.abs(self.values(x)).mean()),
            1e-6 * self._magnitude(x),
            min(exposure, self.unit),
        )
        return self.unit if self._vanishes(x, size) else size

    def _vanishes(self, x: Array, size: float) -> bool:
        """Return whether the losses are 0 wherever their entries of θ are, so have no scale."""
        if not 0 < size < 1e-12 * self.unit:
            return not size
        theta = self.theta(x)
        left = theta * (np.abs(theta) > 1e-9 * self.preconditioner.span(x))
        return not left.any() or not self._terms(left).any()

    def suits(self, x: Array) -> bool:
        return 1 / MOST_MISMATCH < self._size_at(x) / self.unit < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        unit = self._size_at(x)
        preconditioner = self.preconditioner.fitted(x, unit, self.moves.rows.scaled(1 / unit))
        return self.preconditioned(preconditioner, unit=unit)

    def gap_floor(self, x: Array) -> float:
        size = self._magnitude(x)
        return FLOOR * (min(self.unit, self.first_size) if self._vanishes(x, size) else size)
