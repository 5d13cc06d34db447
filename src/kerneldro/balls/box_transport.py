"""The Wasserstein ball of order 1 on a box, for a loss that is piecewise affine in z.

Its dual is min over λ ≥ 0 of λ·radius + Σ_i p_i·Σ_t max_k (piece + gain), where a piece with
slope a gains at most sup over moves Δ within the box of aᵀΔ − λ‖Δ‖.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NO_CHOICE, ConicDual, Distribution, IsWorst, SupportAndWeights
from kerneldro.balls.box import Box
from kerneldro.balls.whole_space import Moving, moved_by
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.base import AffinePieces, Lipschitz, Loss, Setting, Slopes
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.losses.pieces import sum_of_maxima


class Flows(NamedTuple):
    #: The share of each row's mass that lands on each piece: (pieces, terms, rows).
    shares: Array
    #: Mass times displacement, times the row's sign: (pieces, rows, columns).
    flows: Array
    #: This part of every row does not move, and keeps the shares as they are.
    staying: float = 0.0


class BoxTransport(Moving):
    """`primal` is Flows, and `dual` is the multiplier λ. No two terms read the same column."""

    may_need_cvxpy = True

    def __init__(
        self, support: Array, centre: Array, norm: float, rates: Array | None, box: Box
    ) -> None:
        super().__init__(support, centre, norm, rates)
        self.box = box
        self._separated: dict[Loss, AffinePieces] = {}

    def separable(self, loss: Loss) -> AffinePieces:
        if not isinstance(loss, AffinePieces):
            if loss.takes_order_2:
                advice = "order=2 with no domain is the ball that suits it"
            elif isinstance(loss, Lipschitz):
                advice = "with no domain the ball holds this one, so it bounds its value"
            else:
                advice = (
                    "if it is one, write it as a PiecewiseLinear. Otherwise domain='support' "
                    "solves a smaller ball, on the data and any extra_support from the box"
                )
            raise ValueError(
                "a Wasserstein ball on a box needs a loss that is a maximum of pieces affine in z, "
                f"which {type(loss).__name__} is not known to be; {advice}"
            )
        if loss not in self._separated:
            self._separated[loss] = separable = loss.separable(self.support, self.norm)
            self._separated[separable] = separable
            self._measure_room(separable)
        return self._separated[loss]

    def _measure_room(self, loss: AffinePieces) -> None:
        """Measure the cost of moving each row up and down to the box's sides, in each column."""
        _, self.signs, self.owners = loss.piece_slopes(self.support)
        low, high = self.box.sides(self.support, loss.has_labels)
        room = np.zeros((2, *self.support.shape))
        movable = self.support[:, : len(low)]
        room[..., : len(low)] = high - movable, movable - low
        if self.rates is not None:
            room = np.divide(room, self.rates, out=np.zeros(room.shape), where=self.rates > 0)
        self.up, self.down = np.where(self.signs[:, None] > 0, room, room[::-1])

    def loss_slopes(self, loss: Any) -> Slopes:
        """Return each column's slope in its own term, with the shape (pieces, columns)."""
        return self.separable(loss).piece_slopes(self.support).slopes.by_column(self.rates)

    def bind(self, loss: Loss, radius: float | None = None, whitened: bool = False) -> Objective:
        separable, radius = self.separable(loss), radius or self.usual_radius()
        reach = np.minimum(np.minimum(self.up, radius), np.minimum(self.down, radius)).mean(axis=0)
        return separable.bind(
            self.support, Setting(self.in_data_units(reach), in_full=True, whitened=whitened)
        )

    def pieces_of(self, loss: Any, theta: Array, points: Array) -> Array:
        return loss.pieces_at(theta, points)

    def fix(self, loss: Loss, theta: Array) -> FixedTheta:
        return super().fix(self.separable(loss), theta)

    def by_term(self, terms: int) -> Array:
        return 1.0 * (self.owners[:, None] == np.arange(terms))

    def upper_bound(self, objective: Any, x: Array, dual: Any, radius: float) -> float:
        pieces, slopes = objective.pieces(x), self.slopes_at(objective, x)
        unlimited = np.linalg.norm(slopes, self.dual_norm, axis=1).max()
        bound = self.centre @ sum_of_maxima(pieces) + radius * unlimited
        if dual is None or not dual < unlimited:
            return float(bound)
        rooms = np.where(slopes[:, None] > 0, self.up, self.down)
        rates, is_open = np.broadcast_to(np.abs(slopes[:, None]), rooms.shape), np.isinf(rooms)
        lam = max(dual, 0.0, np.linalg.norm(rates * is_open, self.dual_norm, axis=2).max())
        paid = _paid_rates(rates, rooms, lam, self.norm)
        # Any paid rates give a bound, with a λ that covers their norm to its last bits.
        lam = max(lam, np.linalg.norm(paid, self.dual_norm, axis=2).max()) * (1 + 4e-15)
        gains = ((rates - paid) * np.where(is_open, 0.0, rooms)) @ self.by_term(pieces.shape[1])
        worst = sum_of_maxima(pieces + gains.swapaxes(1, 2))
        return float(min(bound, lam * radius + self.centre @ worst))

    def spread_over_rows(self, shares: Array, totals: Array) -> Flows:
        """Divide each piece's total flow among its rows, by their room, at no further cost.

        In the 1-norm each column is divided by itself. In the others, all rows must go one way.
        """
        masses = self._masses(shares)
        rooms = np.where(totals[:, None] > 0, self.up, self.down)
        if self.norm != 1:
            rates = np.abs(totals[:, None])
            times = np.divide(rooms, rates, out=np.full(rooms.shape, np.inf), where=rates > 0)
            rooms = times.min(axis=2, keepdims=True)
        is_open = np.isinf(rooms)
        open_masses = np.where(is_open, masses + 1e-300, 0.0)
        parts = np.where(
            is_open.any(axis=1, keepdims=True), open_masses, masses * np.where(is_open, 0.0, rooms)
        )
        return Flows(
            shares, totals[:, None] * (parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300))
        )

    def has_room_for(self, found: Flows, totals: Array, radius: float) -> bool:
        """Return whether the sides let these flows add up to `totals`, but for round-off."""
        room = (1 - found.staying) * self._masses(found.shares)
        room *= np.where(found.flows > 0, self.up, self.down)
        stopped = np.abs(totals) - np.fmin(np.abs(found.flows), room).sum(axis=1)
        return bool(stopped.max() <= 1e-6 * radius)

    def _masses(self, shares: Array) -> Array:
        return (shares[:, self.owners] * self.centre).swapaxes(1, 2)

    def distribution(self, loss: Loss, primal: Any, radius: float) -> Distribution:
        if primal is None:
            return Distribution(self.support, self.centre)
        shares = np.where(primal.shares > 1e-15, primal.shares, 0.0)
        rows, weights, chosen = _coupled(shares)
        weights = (1 - primal.staying) * weights
        # Count the shares again from the parts, since a tiny one may have lost digits.
        shares = np.zeros(shares.shape)
        np.add.at(shares, (chosen, np.arange(len(chosen))[:, None], rows), weights)
        masses = self._masses(shares)
        with np.errstate(invalid="ignore"):
            limits = (
                np.where(np.isinf(room), room, masses * room) for room in (-self.down, self.up)
            )
            flows = np.clip(primal.flows, *limits)
        cost = np.linalg.norm(flows, self.norm, axis=2).sum()
        flows *= min(1.0, radius / cost) if cost else 1.0
        columns = np.arange(flows.shape[2])
        place = chosen[self.owners].T, rows[:, None], columns
        # A flow with no mass is the limit of ever less mass going ever farther.
        rays, slopes = (flows * (masses == 0)).sum(axis=1), self.slopes_in_theta(loss)
        shifts = self.in_data_units(self.signs[rows, None] * flows[place] / masses[place])
        still = np.arange(len(self.centre) if primal.staying else 0)
        rows, on_pieces = np.append(rows, still), np.arange(len(shares))[:, None, None] == chosen
        return Distribution(
            self.support[rows],
            self.centre[rows] * np.append(weights, np.full(len(still), primal.staying)),
            rows=rows,
            shifts=np.pad(shifts, ((0, len(still)), (0, 0))),
            shares=np.concatenate([on_pieces, primal.shares[..., still]], axis=2),
            rays=Slopes(
                (rays[..., None] * slopes.matrix).reshape(rays.size, -1),
                (rays * slopes.offset).ravel(),
            ),
        )

    def worst_distribution(
        self, fixed: FixedTheta, distribution: Distribution, radius: float, is_worst: IsWorst
    ) -> SupportAndWeights:
        rows = np.arange(len(self.centre)) if distribution.rows is None else distribution.rows
        points = (
            distribution.points.copy()
            if distribution.shifts is None
            else moved_by(distribution.points, distribution.shifts)
        )
        low, high = self.box.sides(self.support, fixed.loss.has_labels)
        points[:, : len(low)] = points[:, : len(low)].clip(low, high)
        if not is_worst(
            distribution.weights.dot(fixed.loss.values(fixed.theta(NO_CHOICE), points))
        ):
            return None, None
        moved = (points != self.support[rows]).any(axis=1)
        kept = np.bincount(rows, distribution.weights * ~moved, len(self.centre))
        return self.with_moves(kept, points[moved], distribution.weights[moved])

    def conic(self, objective: Any, x: Any, losses: Any, radius: float, scale: float) -> ConicDual:
        import cvxpy as cp

        (count, columns), by_row = self.support.shape, self.norm != 1
        pieces, slopes = objective.conic_pieces(x), self.slopes(objective)
        length = max(radius, 10 * self.usual_radius())
        lam, levels = cp.Variable(nonneg=True), cp.Variable((len(pieces[0]), count))
        shape, above, balances, constraints = (count if by_row else 1, columns), [], [], []
        for terms, matrix, offset in zip(
            pieces, slopes.matrix * length / scale, slopes.offset * length / scale, strict=True
        ):
            paid, parts, gains = cp.Variable(shape), [], [0.0] * len(terms)
            for sign, room in [(1, self.up), (-1, self.down)]:
                is_open, unpaid = np.isinf(room), cp.Variable(shape, nonneg=True)
                parts.append(
                    sign * cp.multiply(~is_open if by_row else ~is_open.any(axis=0)[None], unpaid)
                )
                finite = np.where(is_open, 0.0, room / length)
                for t, own in enumerate(self.by_term(len(terms)).T):
                    gains[t] += (
                        cp.sum(cp.multiply(finite, unpaid), axis=1)
                        if by_row
                        else (finite * own) @ unpaid[0]
                    )
            slope = matrix @ x + offset if objective.size else offset
            balances.append(
                np.ones((shape[0], 1)) @ cp.reshape(slope, (1, columns), order="C")
                - sum(parts)
                - paid
                == 0
            )
            largest = {
                1: cp.sum(cp.abs(paid), axis=1),
                2: cp.norm(paid, 2, axis=1),
                math.inf: cp.abs(paid),
            }
            constraints.append(largest[self.dual_norm] <= lam)
            above += [
                piece * (objective.unit / scale) + gains[t] <= levels[t]
                for t, piece in enumerate(terms)
            ]

        def read() -> tuple[Flows, float]:
            masses = np.maximum([each.dual_value for each in above], 1e-300)
            masses = masses.reshape(len(pieces), -1, count)
            shares = masses / masses.sum(axis=0)
            flows = length * np.array([each.dual_value for each in balances])
            moves = Flows(shares, flows) if by_row else self.spread_over_rows(shares, flows[:, 0])
            return moves, float(lam.value) * scale / length

        value = lam * (radius / length) + cp.sum(levels @ self.centre)
        return ConicDual(value, [*above, *balances, *constraints], read)


def _paid_rates(rates: Array, rooms: Array, lam: float, norm: float) -> Array:
    """Return the part v ≤ rates, of dual norm at most `lam`, with the least Σ (rates − v)·rooms."""
    if norm == 1:
        return np.minimum(rates, lam)
    with np.errstate(divide="ignore", invalid="ignore"):
        turns = -rooms if norm == math.inf else np.nan_to_num(rates / rooms)
    # Open columns are paid in full, so they go first, even before those of no rate.
    order = np.where(np.isinf(rooms), -np.inf, turns).argsort(axis=2)
    rate, room = (np.take_along_axis(each, order, axis=2) for each in (rates, rooms))
    if norm == math.inf:
        paid = np.clip(lam - _sums_before(rate), 0, rate)
    else:
        # v = min(rates, c·rooms). Whichever entries are taken as the first kind, c comes out no
        # larger than it should, so the largest c is right.
        finite = np.where(np.isinf(room), 0.0, room)
        left = np.maximum(lam**2 - _sums_before(rate**2), 0)
        tails = (finite[..., ::-1] ** 2).cumsum(axis=2)[..., ::-1]
        factors = np.sqrt(left / np.where((tails > 0) & np.isfinite(room), tails, np.inf))
        paid = np.where(
            np.isinf(room), rate, np.minimum(rate, factors.max(axis=2, keepdims=True) * finite)
        )
    result = np.empty(rates.shape)
    np.put_along_axis(result, order, paid, axis=2)
    return result


def _sums_before(values: Array) -> Array:
    return np.concatenate([0 * values[..., :1], values[..., :-1].cumsum(axis=2)], axis=2)


def _coupled(shares: Array) -> tuple[Index, Array, Index]:
    """Split each row into parts that lie on one piece of each term: row, share and pieces."""
    ends = shares.cumsum(axis=0)
    ends /= ends[-1]
    cuts = np.sort(np.vstack([np.zeros(shares.shape[2]), *ends]), axis=0)
    lengths = np.diff(cuts, axis=0)
    places, rows = lengths.nonzero()
    return rows, lengths[places, rows], (ends[:, :, rows] <= cuts[places, rows]).sum(axis=0)
