"""Affine minorants: functions of θ that lie below one convex term of the objective.

A minorant stands for value() + Σ slopes·(rows·(θ − θ̂)), where θ̂ is the solver's θ. By Fenchel's
inequality it lies below its term as long as the slopes are in the domain of the term's conjugate,
which `shift_slopes` ensures. The arrays may have a leading axis of problems.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.numerics.rows import RowMatrix, row_lengths
from kerneldro.numerics.stacks import scattered
from kerneldro.numerics.tolerances import EPS, MULTIPLIER_SLACK

#: How often the search for a steeper tangent goes four times as far.
MOST_EXPANSIONS = 6
#: A change of slope costs nothing at a kink, and something on a curve. So a curve's room is what
#: would cost this share of the value, and kinks go first.
CURVE_COST = 1e-5
#: A slope on its domain's edge can still go one way. It is given this share of itself as room, or
#: more if that costs under `EDGE_COST` of the value. If it goes the other way, its room shrinks.
EDGE_ROOM, EDGE_COST, EDGE_SHRINK, LEAST_EDGE_ROOM = 1e-6, 1e-10, 1e-4, 1e-11


class Minorant(ABC):
    slopes: Array
    #: The entry of θ that each column of `rows` multiplies, if not each in turn.
    entries: Index | None = None
    #: Rows that were set to a slope of 0 for good.
    released: Array | bool = False
    edge_room: Array | float = EDGE_ROOM

    def __init__(self, rows: Array | RowMatrix) -> None:
        self.rows = rows if isinstance(rows, RowMatrix) else RowMatrix(rows)

    @abstractmethod
    def value(self) -> Any: ...

    @abstractmethod
    def room(self) -> Array:
        """Return how far each slope can go, before it leaves its domain or costs much."""

    @abstractmethod
    def set_slopes(self, wanted: Array) -> None:
        """Take the nearest slopes that the domain allows."""

    def add_to(self, by_entry: Array, by_column: Array) -> None:
        """Add a vector over the columns of `rows` to one over θ's entries."""
        size = by_entry.shape[-1]
        by_entry += by_column if self.entries is None else scattered(by_column, self.entries, size)

    def levers(self) -> Array:
        """Return `room`, with a little added where it is 0, so the equations have full rank."""
        levers = np.maximum(self.room(), self.edge_room * np.abs(self.slopes))
        return levers if self.released is False else levers * ~self.released

    def respond(self, changes: Array) -> Array:
        """Return the changes in the slopes for these changes in rows·θ, one in each column."""
        return self.levers()[..., None] ** 2 * changes

    def gram(self, rows: RowMatrix) -> Array:
        """Return rowsᵀ times the response to `rows`, which are columns of the minorant."""
        return rows.gram(self.levers() ** 2)

    def shift_slopes(self, changes: Array) -> Any:
        """Change the slopes for these changes in rows·θ, and say if the domain allowed it."""
        wanted = self.slopes + self.respond(changes[..., None])[..., 0]
        # A slope that must vanish, as in a category with one label, would else shrink for ever.
        is_cancelled = np.abs(wanted) <= MULTIPLIER_SLACK * np.abs(self.slopes)
        self.set_slopes(np.where(is_cancelled, 0.0, wanted))
        fits = np.abs(self.slopes - wanted) <= MULTIPLIER_SLACK * np.abs(wanted)
        return self._allowed(fits).all(axis=-1)

    def _allowed(self, fits: Array) -> Array:
        shrunk = np.maximum(EDGE_SHRINK * self.edge_room, LEAST_EDGE_ROOM)
        self.edge_room = np.where(fits, self.edge_room, shrunk)
        return fits

    def release_negligible(self) -> None:
        """Drop the rows that are lost in the last bit of this part's sum, in every column."""
        terms = np.maximum(np.abs(self.slopes), self.room())[:, None] * np.abs(self.rows.array())
        self.released = (terms <= EPS / 4 * terms.sum(axis=0)).all(axis=1)
        self.set_slopes(np.where(self.released, 0.0, self.slopes))


class Affine(Minorant):
    """Σ weights·(an affine function), which has no slopes to choose."""

    def __init__(self, rows: Array | RowMatrix, weights: Array, value: Any) -> None:
        super().__init__(rows)
        self.slopes, self._value = weights, value

    def value(self) -> Any:
        return self._value

    def room(self) -> Array:
        return np.zeros(self.slopes.shape)

    def set_slopes(self, wanted: Array) -> None:
        self.slopes = np.where(self.released, 0.0, self.slopes)


class Ramps(Minorant):
    """Σ caps·max(scores, 0). With no cap, that is the constraint scores ≤ 0."""

    #: The share of its room that each slope offers.
    offered: Array | float = 1.0

    def __init__(self, rows: RowMatrix, scores: Array, slopes: Array, caps: Array | float) -> None:
        super().__init__(rows)
        self._scores, self._caps = scores, caps
        self.set_slopes(slopes)

    def value(self) -> Any:
        return np.vecdot(self.slopes, np.where(self.slopes, self._scores, 0.0))

    def room(self) -> Array:
        return self.offered * np.minimum(self.slopes, self._caps - self.slopes)

    def set_slopes(self, wanted: Array) -> None:
        self.slopes = np.minimum(np.maximum(wanted, 0), self._caps)


class Squares(Minorant):
    """(curvature/2)·‖scores‖². `size` is about the objective's."""

    def __init__(
        self, rows: Array | RowMatrix, scores: Array, curvature: float, size: Array
    ) -> None:
        super().__init__(rows)
        self._scores, self._curvature = scores, curvature
        self.slopes, self._room = curvature * scores, np.sqrt(curvature * CURVE_COST * size)

    def value(self) -> Any:
        return np.vecdot(self.slopes, self._scores - self.slopes / (2 * self._curvature))

    def room(self) -> Array:
        return np.full(self.slopes.shape, self._room[..., None])

    def set_slopes(self, wanted: Array) -> None:
        self.slopes = wanted


class Tangents(Minorant):
    """Σ weights·φ(scores), for a linear model's φ ≥ 0.

    Each row's line mixes the tangents at `near` with one farther on, so φ needs no conjugate.
    """

    def __init__(
        self,
        loss: LinearLoss,
        rows: Array | RowMatrix,
        weights: Array,
        scores: Array,
        near: Array,
        shares: Array,
        size: Array,
    ) -> None:
        """Take the tangents.

        `shares` has the pieces on its first axis, and all rows are in one vector.
        """
        super().__init__(rows)
        self._loss, self._weights = loss, weights
        self._scores, self._near = scores.ravel(), near.ravel()
        self._curvature, shares = loss.curvature(self._near), shares.reshape(len(shares), -1)
        self._first = slopes, heights = self._tangents(self._near, self._scores)
        self._slope, self._height = (shares * slopes).sum(axis=0), (shares * heights).sum(axis=0)
        at_kink = (shares * np.abs(slopes - self._slope)).sum(axis=0).reshape(weights.shape)
        by_row = size[..., None] / weights.shape[-1]
        on_curve = np.sqrt(weights * self._curvature.reshape(weights.shape) * (CURVE_COST * by_row))
        self._room = weights * at_kink + on_curve
        self._start = self.slopes = weights * self._slope.reshape(weights.shape)
        self._heights = self._height.reshape(weights.shape)
        cheap = EDGE_COST * by_row / np.abs(weights * self._heights)
        self.edge_room = np.where(self.room() > 0, EDGE_ROOM, cheap.clip(EDGE_ROOM, 1))

    def _tangents(self, at: Array, scores: Array) -> tuple[Array, Array]:
        """Return each piece's slope there, and its tangent's height at the true score."""
        slopes = self._loss.slopes(at)
        return slopes, self._loss.pieces(at) + slopes * (scores - at)

    def value(self) -> Any:
        return np.vecdot(self._weights, self._heights)

    def room(self) -> Array:
        low, high = (self._weights * side for side in self._loss.slope_range)
        return np.minimum(self.slopes - low, high - self.slopes).clip(0, self._room)

    def set_slopes(self, wanted: Array) -> None:
        wanted = np.clip(wanted, *(self._weights * side for side in self._loss.slope_range))
        # The line 0 lies below φ too.
        self.slopes = np.where(wanted == 0, 0.0, self._start)
        is_dropped = (wanted == 0) & (self._start != 0)
        self._heights = np.where(is_dropped, 0.0, self._height.reshape(wanted.shape))
        rows = np.flatnonzero(np.abs(wanted - self.slopes) > MULTIPLIER_SLACK / 2 * np.abs(wanted))
        for reach in 2 * 4.0 ** np.arange(MOST_EXPANSIONS):
            if not len(rows):
                break
            change = (wanted.take(rows) - self._start.take(rows)) / self._weights.take(rows)
            cost = self._cost_of(change, rows, reach)
            found = np.isfinite(cost)
            self.slopes.flat[rows[found]] = wanted.take(rows[found])
            self._heights.flat[rows[found]] -= cost[found]
            rows = rows[~found]

    def _cost_of(self, change: Array, rows: Index, reach: float) -> Array:
        """Return how much lower the best line with this change of slope is.

        Infinite if none is known.
        """
        curvature = self._curvature[rows]
        near = self._near[rows]
        ahead = near + np.where(curvature > 0, reach * change / curvature, 0.0)
        # Where φ is straight, or nearly, its next bend is toward a score of 0, or past it.
        tangents = [
            self._tangents(at, self._scores[rows]) for at in (ahead, near * (1 - reach / 2))
        ]
        slopes, heights = (
            np.vstack([first[:, rows], *others])
            for first, *others in zip(self._first, *tangents, strict=True)
        )
        share = change / (slopes - self._slope[rows])
        costs = share * (self._height[rows] - heights)
        overshoot = np.abs(change) * (1 - 1 / share)
        is_reached = (share > 0) & (overshoot <= 4 * EPS * np.abs(slopes)) & np.isfinite(costs)
        return np.where(is_reached, costs, np.inf).min(axis=0)


class Norms(Minorant):
    """The largest over m of Σ_g ‖scales·scores[m, g]‖₂.

    The slopes are scales·mix·directions, with `mix` on the simplex and directions no longer than 1.
    """

    def __init__(
        self,
        rows: Array | RowMatrix,
        scores: Array,
        scales: Array | float,
        mix: Array,
        directions: Array,
    ) -> None:
        super().__init__(rows)
        self._scores = scores
        self._scales = np.full(directions.shape, scales)
        mix = mix / mix.sum(axis=-1, keepdims=True)
        self._settle(mix, mix[..., None, None] * directions)

    def _settle(self, mix: Array, flows: Array) -> None:
        self._mix = np.where(mix > EPS, mix, 0.0)
        self._mix /= self._mix.sum(axis=-1, keepdims=True)
        lengths = row_lengths(flows)[..., None]
        mix = self._mix[..., None, None]
        self._directions = np.where(mix, flows / np.maximum(lengths, mix), 0.0)
        self.slopes = (self._scales * mix * self._directions).reshape(self._scores.shape)

    def value(self) -> Any:
        return np.vecdot(self.slopes, self._scores)

    def room(self) -> Array:
        return (self._scales * self._mix[..., None, None]).reshape(self._scores.shape)

    def set_slopes(self, wanted: Array) -> None:
        self._settle(self._mix, wanted.reshape(self._scales.shape) / self._scales)

    def levers(self) -> Array:
        return self.room()

    def release_negligible(self) -> None:
        """Do nothing, since `_settle` has released them already."""

    def _response(self, changes: Array) -> tuple[Array, Array]:
        """Return the changes in `mix` and in mix·directions.

        A direction of full length can only turn.
        """
        by_norm = (*changes.shape[:-2], *self._scales.shape[-3:], -1)
        changes = self._scales[..., None] * changes.reshape(by_norm)
        directions, squares = self._directions[..., None], self._mix[..., None] ** 2
        lengths = row_lengths(self._directions)[..., None, None]
        on_axis = (1 - lengths) ** 2 + np.square(self.edge_room)[..., None, None]
        if changes.shape[-2] == 1:
            turns = on_axis * changes
        else:
            axes = np.where(lengths, directions / lengths, 0.0)
            along = axes * (axes * changes).sum(axis=-2, keepdims=True)
            turns = (1 - lengths + CURVE_COST) * (changes - along) + on_axis * along
        if squares.shape[-2] == 1:
            return np.zeros((*squares.shape[:-1], changes.shape[-1])), turns
        rises = (directions * changes).sum(axis=(-3, -2))
        rises = rises - np.take_along_axis(rises, squares.argmax(axis=-2, keepdims=True), axis=-2)
        in_mix = squares * (rises - squares.mT @ rises / squares.sum(axis=-2, keepdims=True))
        return in_mix, squares[..., None, None] * turns + directions * in_mix[..., None, None, :]

    def respond(self, changes: Array) -> Array:
        response = self._scales[..., None] * self._response(changes)[1]
        return response.reshape(*self._scores.shape, -1)

    def gram(self, rows: RowMatrix) -> Array:
        return self.respond(rows.array()).T @ rows

    def shift_slopes(self, changes: Array) -> Any:
        in_mix, in_flows = (each[..., 0] for each in self._response(changes[..., None]))
        wanted = self._mix[..., None, None] * self._directions + in_flows
        self._settle(self._mix + in_mix, wanted)
        missed = self._mix[..., None, None] * self._directions - wanted
        fits = row_lengths(missed) <= MULTIPLIER_SLACK * row_lengths(wanted)
        return self._allowed(fits).all(axis=(-2, -1))
