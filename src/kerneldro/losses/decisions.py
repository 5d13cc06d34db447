"""Two standard decision problems."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, as_vector, non_negative, positive
from kerneldro.inputs.labels import Labels, in_order, labels_of
from kerneldro.losses.base import Restated
from kerneldro.losses.biaffine import Coefficients
from kerneldro.losses.piecewise import Biaffine
from kerneldro.numerics.feasible import Constraint
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.tolerances import EPS

Sides = tuple[Array | None, Array | None, list[Constraint]]

#: Fewer rows than this may all be gains by chance.
LEAST_PRICES = 3
#: Weights that were rounded may sum to a little more than 1.
MOST_INVESTED = 1.01


class MeanCVaR(Biaffine):
    """A portfolio's mean loss plus `weight` times its conditional value at risk.

    l = −zᵀx + weight·(τ + max(−zᵀx − τ, 0)/alpha), for returns z. θ is the portfolio weights x,
    which sum to 1, then τ. This is section 7 of Mohajerin Esfahani and Kuhn (2018).

    Parameters
    ----------
    alpha
        The share of worst outcomes that the CVaR averages; above 0, and at most 1.
    weight
        The aversion to risk.
    bounds
        (low, high), in place of x ≥ 0; None keeps a side. A number, or a vector as long as x,
        leaves τ free.
    constraints
        A `scipy.optimize.LinearConstraint` on θ or on x alone, or a list of them. The weights still
        sum to 1. Or as in `ConvexLoss`, such as to limit the number of assets.
    previous, cost
        The weights held until now, and the cost of trading a unit. They add cost·‖x − previous‖₁ to
        each row's loss. `previous` sums to 1, or to less if the rest is cash.

    Raises
    ------
    ValueError
        For a parameter out of range; when it is solved, if no weights meet the limits, or if the
        data are prices and not returns.

    Examples
    --------
    >>> MeanCVaR(alpha=0.5, weight=1)([0.5, 0.5, 0.0], [[0.5, 1.5], [-1.0, 0.0]])
    array([-1. ,  1.5])
    """

    previous: Array | None = None
    cost = 0.0

    def __init__(
        self,
        alpha: float = 0.2,
        weight: float = 10.0,
        *,
        bounds: Any = None,
        constraints: Any = None,
        previous: ArrayLike | None = None,
        cost: float = 0.0,
    ) -> None:
        self.alpha, self.weight = positive("alpha", alpha), non_negative("weight", weight)
        if self.alpha > 1:
            raise ValueError(f"alpha is a share of the outcomes, so at most 1; got {alpha!r}")
        self.constrain(bounds, constraints)
        self.previous = None if previous is None else as_vector("previous", previous)
        self.cost = non_negative("cost", cost)
        if self.cost and previous is None:
            raise ValueError("a trading cost needs `previous`, the weights held until now")
        if self.previous is not None and not -1e-9 <= self.previous.sum() <= MOST_INVESTED:
            raise ValueError(
                f"previous must be portfolio weights, but it sums to {self.previous.sum():g}. "
                "Divide each holding by the portfolio's whole value."
            )
        self.note_labels(previous=previous)

    def theta_size(self, columns: int) -> int:
        return columns + 1

    def theta_names(self, columns: Labels) -> Labels:
        return [*columns, "tau"]

    def by_entry(self, what: str, value: Any, columns: Labels | None, last: Any = None) -> Any:
        if what == "theta" and "tau" not in (labels_of(value) or ["tau"]):
            return in_order(what, value, columns)
        return super().by_entry(what, value, columns, last)

    def check(self, name: str, points: Array) -> None:
        if self.previous is not None and len(self.previous) != points.shape[1]:
            raise ValueError(
                f"{name} has {points.shape[1]} columns, but previous has {len(self.previous)}"
            )
        if (
            name == "data"
            and len(points) >= LEAST_PRICES
            and points.min() > 0
            and np.median(points) > 0.5
        ):
            raise ValueError(
                "MeanCVaR takes returns, such as 0.01 for 1%, but the data looks like prices: all "
                "are above 0. Try prices.pct_change().dropna(). If they are payoffs or gross "
                "returns, subtract one number from them all, which leaves the best weights "
                "the same."
            )

    def trading_cost(self, weights: Array) -> Any:
        if self.previous is None:
            return 0.0
        return self.cost * np.abs(weights - self.previous).sum(axis=-1, keepdims=True)

    def values(self, theta: Array, points: Array) -> Array:
        return super().values(theta, points) + self.trading_cost(theta[..., :-1])

    def restated(self, theta: Any, points: Array) -> Restated:
        size = points.shape[1] + 1
        if theta is not None and len(weights := as_vector("theta", theta)) == size - 1:
            in_tau = self.in_last_entry(weights, points)
            in_tau.last_coefficients.offsets[..., -1] += self.trading_cost(weights)
            return Restated(in_tau, None, lambda tau: np.append(weights, tau))
        plain = super().restated(theta, points)
        if not self.cost:
            return plain
        if (given := plain.theta) is not None:
            given = np.append(given, np.abs(given[:-1] - self.previous))
        return Restated(_WithTrades(self), given, self._without_trades)

    def _without_trades(self, theta: Array) -> Array:
        """Drop the trades from θ. A weight that is not traded stays as it was, to the last bit."""
        weights, tau, _ = np.split(theta, [len(theta) // 2, len(theta) // 2 + 1])
        is_kept = np.abs(weights - self.previous) <= 16 * EPS
        return np.append(np.where(is_kept, np.asarray(self.previous), weights), tau)

    def pieces_at(self, theta: Array, points: Array) -> Array:
        cost, tau = np.matvec(points, -theta[..., :-1]), theta[..., -1:]
        pieces = np.empty((*cost.shape[:-1], 2, 1, cost.shape[-1]))
        calm = np.add(cost, self.weight * tau, out=pieces[..., 0, 0, :])
        np.add(calm, self.weight / self.alpha * (cost - tau), out=pieces[..., 1, 0, :])
        return pieces

    def with_best_tau(self, weights: Array, returns: Array) -> Array:
        """Return θ with τ at the value at risk of these weighted rows."""
        costs = -(returns @ weights)
        return np.append(weights, np.quantile(costs, 1 - self.alpha, method="inverted_cdf"))

    def _stated(self, columns: int) -> Coefficients:
        slopes, tail = np.zeros((2, 1, columns + 1, columns + 1)), self.weight / self.alpha
        for piece, extra in zip(slopes[:, 0], (0.0, tail), strict=True):
            np.fill_diagonal(piece, np.append(np.full(columns, -1 - extra), self.weight - extra))
        return Coefficients(slopes, np.zeros(slopes.shape[:3]), Layout(columns + 1))

    def _limits(self, size: int) -> Sides:
        low, high, rows = super()._limits(size)

        def with_tau(side: Array | None, default: float, free: float) -> Array:
            if side is not None and side.ndim and len(side) != size - 1:
                return side
            return np.append(np.full(size - 1, default if side is None else side), free)

        least_share = -np.inf
        if self.has_default_constraints:
            least_share, rows = 0.0, [(np.ones((1, size - 1)), np.ones(1), np.ones(1)), *rows]
        padded = [
            (
                np.hstack([matrix, np.zeros((len(matrix), int(matrix.shape[1] == size - 1)))]),
                least,
                most,
            )
            for matrix, least, most in rows
        ]
        return with_tau(low, least_share, -np.inf), with_tau(high, np.inf, np.inf), padded


class _WithTrades(Biaffine):
    """A portfolio's θ, and then a number that covers each trade. So the rows get no new kinks."""

    def __init__(self, portfolio: MeanCVaR) -> None:
        assert portfolio.previous is not None
        self.portfolio, self.previous = portfolio, portfolio.previous
        self.own = len(portfolio.previous) + 1
        if callable(portfolio.constraints):
            self.constraints = lambda theta: portfolio.constraints(theta[: self.own])

    def theta_size(self, columns: int) -> int:
        return 2 * columns + 1

    def pieces_at(self, theta: Array, points: Array) -> Array:
        paid = self.portfolio.cost * theta[..., self.own :].sum(axis=-1)
        return (
            self.portfolio.pieces_at(theta[..., : self.own], points) + paid[..., None, None, None]
        )

    def _stated(self, columns: int) -> Coefficients:
        slopes, offsets, _ = self.portfolio.coefficients(columns)
        slopes = np.pad(slopes, [(0, 0)] * 3 + [(0, columns)])
        slopes[:, :, -1, self.own :] = self.portfolio.cost
        return Coefficients(slopes, offsets, Layout(2 * columns + 1))

    def _limits(self, size: int) -> Sides:
        (low, high, rows), assets = self.portfolio._limits(self.own), self.own - 1
        weights = np.eye(assets, size)
        trades = np.eye(assets, size, self.own)
        free = np.full(assets, np.inf)
        rows = [(np.pad(matrix, ((0, 0), (0, assets))), *sides) for matrix, *sides in rows]  # type: ignore[misc]
        rows += [(weights - trades, -free, self.previous), (weights + trades, self.previous, free)]
        return np.append(low, -free), np.append(high, free), rows  # type: ignore[arg-type]


class Newsvendor(Biaffine):
    """l = Σ_j holding_j·max(θ_j − z_j, 0) + backorder_j·max(z_j − θ_j, 0), for demands z.

    θ is one order for each column.

    Parameters
    ----------
    holding, backorder
        The cost of a unit left over, and of a unit short. Each is a number, or one for each column.
    bounds
        (low, high), in place of θ ≥ 0; None keeps a side.
    constraints
        A `scipy.optimize.LinearConstraint` on θ, such as a budget, or a list of them; or as in
        `ConvexLoss`.
    integrality
        1 for each order that is a whole number, and 0 for the others; or 1 for all.

    Raises
    ------
    ValueError
        For a negative cost; when it is solved, for a vector of the wrong length, or if no order
        meets the limits.

    Examples
    --------
    >>> Newsvendor(holding=1, backorder=4)([2.0], [[1.0], [3.0]])
    array([1., 4.])
    """

    infimum = 0.0

    def __init__(
        self,
        holding: ArrayLike = 1.0,
        backorder: ArrayLike = 1.0,
        *,
        bounds: Any = None,
        constraints: Any = None,
        integrality: Any = None,
    ) -> None:
        self.holding, self.backorder = _costs("holding", holding), _costs("backorder", backorder)
        self.constrain(bounds, constraints, integrality)
        self.note_labels(holding=holding, backorder=backorder)

    def theta_names(self, columns: Labels) -> Labels:
        return columns

    def theta_size(self, columns: int) -> int:
        return columns

    def check(self, name: str, points: Array) -> None:
        for what, costs in [("holding", self.holding), ("backorder", self.backorder)]:
            if np.ndim(costs) and len(costs) != points.shape[1]:
                raise ValueError(
                    f"{name} has {points.shape[1]} columns, but {what} has {len(costs)}"
                )

    def pieces_at(self, theta: Array, points: Array) -> Array:
        left_over = theta[..., None, :] - points
        pieces = [(self.holding * left_over).mT, (-self.backorder * left_over).mT]
        return np.ascontiguousarray(np.stack(pieces, -3))

    def _stated(self, columns: int) -> Coefficients:
        costs = np.array([np.full(columns, self.holding), np.full(columns, -self.backorder)])
        slopes = np.zeros((2, columns, columns + 1, 1))
        slopes[:, :, -1, 0], offsets = costs, -costs[..., None] * np.eye(columns, columns + 1)
        return Coefficients(slopes, offsets, Layout(columns, np.arange(columns)))

    def _limits(self, size: int) -> Sides:
        low, high, rows = super()._limits(size)
        return np.zeros(size) if low is None and self.has_default_constraints else low, high, rows


def _costs(name: str, given: ArrayLike) -> Any:
    costs = as_vector(name, given)
    if (costs < 0).any():
        raise ValueError(f"{name} must be at least 0; got {given!r}")
    return costs if np.ndim(given) or labels_of(given) else float(costs[0])
