"""Put a piecewise-linear decision exactly on its kinks and bounds, and break its ties.

An interior-point method ends just beside a vertex, and in the middle of any tie. An order of
3.999999999 is one too few once it is cut to a whole number. All of this works on stacks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.piecewise import Biaffine
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.stacks import Cholesky, diagonal
from kerneldro.numerics.tolerances import NEAR_VERTEX
from kerneldro.numerics.vertices import ROUND_OFF, shortened

#: A tie is looked for this share of the way to the next kink.
PROBE = 1e-3
MOST_SECANTS = 12


class Vertices(NamedTuple):
    loss: Biaffine
    points: Array
    #: About how much a unit of the solver's coordinates changes each entry of θ, and the losses.
    units: Array
    loss_units: Array
    #: The ball's penalty, if it is the largest of some sums of |coefficients·(θ, 1)|.
    penalty: Array

    def part(self, chosen: Index) -> "Vertices":
        return Vertices(self.loss, *(each[chosen] for each in self[1:]))

    def _leads(self, thetas: Array) -> tuple[Array, Array]:
        """Return each piece less another of its term, and the gradient of that difference.

        That other piece is the first of two, and otherwise the largest.
        """
        pieces, coefficients = self.loss.pieces_at(thetas, self.points), self.loss.last_coefficients
        if pieces.shape[1] == 2:
            kink = coefficients._replace(slopes=np.diff(coefficients.slopes, axis=0))
            return np.diff(pieces, axis=1), kink.gradients(self.points)
        gradients = coefficients.gradients(self.points)
        largest = np.take_along_axis(gradients, pieces.argmax(axis=1, keepdims=True)[..., None], 1)
        return pieces - pieces.max(axis=1, keepdims=True), gradients - largest

    def nearest(self, thetas: Array) -> tuple[Array, Array]:
        """Meet the bounds, constraints and kinks that each θ all but meets, up to round-off.

        Also return the entries that none of them holds.
        """
        count, size = thetas.shape
        feasible = self.loss.feasible(size)
        reach = NEAR_VERTEX * self.units
        is_free = np.full(thetas.shape, True)
        equations: list[tuple[RowMatrix, Array, Array]] = []
        if feasible is not None:
            for side in (feasible.low, feasible.high):
                is_near = np.abs(thetas - side) <= reach
                thetas, is_free = np.where(is_near, side, thetas), is_free & ~is_near
            excess = feasible.given.rows.times(thetas) - feasible.given.right_sides
            equations.append(
                (feasible.given.rows, excess, -excess <= feasible.given.sizes.times(reach))
            )
        leads, turns = self._leads(thetas)
        most, leads = NEAR_VERTEX * self.loss_units / leads.shape[2], leads.reshape(count, -1)
        equations.append(
            (
                self.loss.last_coefficients.layout.all_rows(turns),
                leads,
                np.abs(leads) <= most[:, None],
            )
        )
        if self.penalty.size:
            equations += self._penalty_kinks(thetas, reach)
        units = self.units * is_free
        gram = np.zeros((count, size, size))
        pull = np.zeros(thetas.shape)
        for rows, excess, is_near in equations:
            lengths = rows.absolute().times(units)
            weights = np.where(is_near & (lengths > 0), 1 / lengths**2, 0.0)
            gram += rows.gram(weights)
            pull += rows.total(np.where(weights, weights * excess, 0.0))
        gram *= units[:, None] * units[..., None]
        is_loose, is_coupled = is_free & (diagonal(gram) == 0), np.count_nonzero(gram, axis=2) > 1
        diagonal(gram)[:] += 1e-12 * diagonal(gram).max(axis=1, keepdims=True, initial=1.0)
        steps = Cholesky(gram).solve(units * pull)
        ends = thetas - units * steps
        # The step's round-off in place of 0 would break a row that has no other term.
        is_cancelled = (steps != 0) & (np.abs(ends) <= ROUND_OFF * units)
        # An entry that is solved for with others keeps their round-off.
        return np.where(is_cancelled, 0.0, np.where(is_coupled, shortened(ends), ends)), is_loose

    def _penalty_kinks(self, thetas: Array, reach: Array) -> list[tuple[RowMatrix, Array, Array]]:
        """Return the penalty's kinks: where a term of a largest sum is 0, or two sums tie."""
        slopes, count = self.penalty[..., :-1], len(thetas)
        terms = np.matvec(slopes, thetas[:, None]) + self.penalty[..., -1]
        margins, sums = np.matvec(np.abs(slopes), reach[:, None]), np.abs(terms).sum(axis=2)
        leads, turns = sums - sums.max(axis=1, keepdims=True), np.vecmat(np.sign(terms), slopes)
        turns -= turns[np.arange(count), sums.argmax(axis=1), None]
        is_largest = -leads <= margins.sum(axis=2)
        is_zero = (np.abs(terms) <= margins) & is_largest[..., None]
        flat = RowMatrix(slopes.reshape(count, -1, thetas.shape[1]))
        return [
            (RowMatrix(turns), leads, is_largest),
            (flat, terms.reshape(count, -1), is_zero.reshape(count, -1)),
        ]

    def room_below(self, thetas: Array, weights: Array) -> Array:
        """Return how far each entry can fall before a bound, or a weighted point's kink."""
        (leads, turns), layout = self._leads(thetas), self.loss.last_coefficients.layout
        is_ahead = np.where(leads > 0, -1, 1)[..., None] * turns < 0
        is_met = is_ahead & (weights > 0)[:, None, None, :, None]
        rooms = np.where(is_met, leads[..., None] / turns, np.inf).min(axis=(1, 3))
        if layout.entries is None:
            rooms = rooms.min(axis=1)
        else:
            by_term, rooms = rooms[..., 0], np.full(thetas.shape, np.inf)
            np.minimum.at(rooms.T, layout.entries, by_term.T)
        if (feasible := self.loss.feasible(thetas.shape[1])) is not None:
            rooms = np.minimum(rooms, thetas - feasible.low)
        return np.where(np.isfinite(rooms), rooms, 0.0)


def flat_shares(rise: Callable[[Index, Array], Array], count: int) -> Array:
    """Return how far on [0, 1] each of some convex functions stays at its first value, 0.

    `rise` evaluates some of them, and gives 0 for round-off. Secants from the right close in on the
    end of a flat part, and reach it if the function is piecewise linear.
    """
    shares, open_places = np.zeros(count), np.arange(count)
    open_places = open_places[rise(open_places, np.full(count, PROBE)) <= 0]
    now = np.ones(len(open_places))
    before = last = now
    for step in range(MOST_SECANTS):
        if not len(open_places):
            break
        rises = rise(open_places, now)
        shares[open_places[rises <= 0]] = now[rises <= 0]
        ahead = now - rises * (before - now) / (last - rises) if step else now * (1 - 1e-6)
        is_open = (rises > 0) & (ahead > 0) & (ahead < now)
        open_places, before, last, now = (
            open_places[is_open],
            *np.array([now, rises, ahead])[:, is_open],
        )
    return shares
