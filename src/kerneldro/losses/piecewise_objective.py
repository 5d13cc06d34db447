"""A piecewise-linear loss on fixed points, in a solver's coordinates."""

from functools import cached_property
from typing import Self

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses import biaffine
from kerneldro.losses.base import AffinePieces, Setting, Slopes
from kerneldro.losses.biaffine import Coefficients
from kerneldro.losses.objective import MOST_MISMATCH, Differentiable, Objective
from kerneldro.losses.pieces import sum_of_maxima
from kerneldro.numerics import accurate
from kerneldro.numerics.design import Dropped, dropped
from kerneldro.numerics.preconditioner import FAR, Preconditioner
from kerneldro.numerics.tolerances import FLOOR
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
    preconditioner = Preconditioner.around(
        start, basis, feasible, np.ones(size), unit, may_mix=is_mixed
    )
    raw = PiecewiseObjective(loss, points, preconditioner)
    raw.coefficients, raw.moves, raw.dropped = (
        coefficients,
        _moves(coefficients, setting.reach),
        lost,
    )
    raw.first_size = accurate.typical(offset) or unit
    return raw.rescaled(np.zeros(raw.size), unit)


def _axes(
    gradients: Array, magnitudes: Array, widths: Array, whitened: bool
) -> tuple[Array, Dropped | None, bool]:
    """Return the axes, any that were dropped, and whether they mix θ's entries.

    `widths` are divided by the losses' unit.
    """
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
    """Return scaled axes, which suffice where each term reads one entry of θ."""
    by_term = (each.swapaxes(0, 1).reshape(each.shape[1], -1).T for each in (gradients, magnitudes))
    spreads = np.zeros(size)
    np.maximum.at(spreads, entries, column_spreads(*by_term))
    return np.diag(1 / len(entries) / np.where(spreads > 0, spreads, 1.0))


def _moves(coefficients: Coefficients, reach: Array | float) -> Slopes:
    """Return what a ball's move in each column can add to each piece."""
    slopes, offsets, layout = coefficients
    reach = np.append(np.full(offsets.shape[2] - 1, reach), 0.0)
    places = np.nonzero((slopes.any(axis=3) | (offsets != 0)) & (reach > 0))
    rows = layout.rows(slopes[places] * reach[places[2], None], places[1])
    return Slopes(rows, offsets[places] * reach[places[2]])


def _products(gradients: Array, basis: Array) -> Array:
    return accurate.affine(gradients, basis, np.zeros(basis.shape[1]))


class PiecewiseObjective(Differentiable):
    coefficients: Coefficients
    moves: Slopes
    #: A typical piece's size at the centre of the feasible set.
    first_size: float

    def rescaled(self, x: Array, unit: float) -> Self:
        preconditioner = self.preconditioner.fitted(x, unit, self.moves.rows.scaled(1 / unit))
        return self.preconditioned(preconditioner, unit=unit)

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
        return self.rescaled(x, self._size_at(x))

    def gap_floor(self, x: Array) -> float:
        size = self._magnitude(x)
        return FLOOR * (min(self.unit, self.first_size) if self._vanishes(x, size) else size)
