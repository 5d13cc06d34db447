"""Two standard decision problems."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.checks import Array, as_vector, non_negative, positive
from kerneldro.losses.biaffine import Coefficients
from kerneldro.losses.piecewise import Biaffine
from kerneldro.numerics.feasible import Constraint
from kerneldro.numerics.layout import Layout

Sides = tuple[Array | None, Array | None, list[Constraint]]


class MeanCVaR(Biaffine):
    """A portfolio's mean loss plus `weight` times its conditional value at risk.

    l = −zᵀx + weight·(τ + max(−zᵀx − τ, 0)/alpha), for returns z. θ is the shares x, which sum
    to 1, then τ. This is section 7 of Mohajerin Esfahani and Kuhn (2018).

    Parameters
    ----------
    alpha : the share of worst outcomes that the CVaR averages; above 0, and at most 1.
    weight : the aversion to risk.
    bounds : (low, high), in place of x ≥ 0; None keeps a side. A number, or a vector as long as
        x, leaves τ free.
    constraints : a `scipy.optimize.LinearConstraint` on θ or on x alone, or a list of them. The
        shares still sum to 1.

    Raises
    ------
    ValueError : for a parameter out of range; when it is solved, if no shares meet the limits.

    Examples
    --------
    >>> MeanCVaR(alpha=0.5, weight=1)([0.5, 0.5, 0.0], [[0.5, 1.5], [-1.0, 0.0]])
    array([-1. ,  1.5])
    """

    def __init__(
        self,
        alpha: float = 0.2,
        weight: float = 10.0,
        *,
        bounds: Any = None,
        constraints: Any = None,
    ) -> None:
        self.alpha, self.weight = positive("alpha", alpha), non_negative("weight", weight)
        if self.alpha > 1:
            raise ValueError(f"alpha is a share of the outcomes, so at most 1; got {alpha!r}")
        self.constrain(bounds, constraints)

    def theta_size(self, columns: int) -> int:
        return columns + 1

    def pieces_at(self, theta: Array, points: Array) -> Array:
        cost, tau = -(points @ theta[:-1]), theta[-1]
        calm = cost + self.weight * tau
        return np.array([calm, calm + self.weight / self.alpha * (cost - tau)])[:, None]

    def with_best_tau(self, shares: Array, returns: Array) -> Array:
        """θ, with the τ that suits these shares on these rows: their value at risk."""
        costs = -(returns @ shares)
        return np.append(shares, np.quantile(costs, 1 - self.alpha, method="inverted_cdf"))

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

        budget = np.ones((1, size - 1)), np.ones(1), np.ones(1)
        padded = [
            (
                np.hstack([matrix, np.zeros((len(matrix), int(matrix.shape[1] == size - 1)))]),
                least,
                most,
            )
            for matrix, least, most in [budget, *rows]
        ]
        return with_tau(low, 0.0, -np.inf), with_tau(high, np.inf, np.inf), padded


class Newsvendor(Biaffine):
    """l = Σ_j holding_j·max(θ_j − z_j, 0) + backorder_j·max(z_j − θ_j, 0), for demands z.

    θ is one order for each column.

    Parameters
    ----------
    holding, backorder : the cost of a unit left over, and of a unit short. Each is a number, or
        one for each column.
    bounds : (low, high), in place of θ ≥ 0; None keeps a side.
    constraints : a `scipy.optimize.LinearConstraint` on θ, such as a budget, or a list of them.

    Raises
    ------
    ValueError : for a negative cost; when it is solved, for a vector of the wrong length, or if no
        order meets the limits.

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
    ) -> None:
        self.holding, self.backorder = _costs("holding", holding), _costs("backorder", backorder)
        self.constrain(bounds, constraints)

    def theta_size(self, columns: int) -> int:
        return columns

    def check(self, name: str, points: Array) -> None:
        for what, costs in [("holding", self.holding), ("backorder", self.backorder)]:
            if np.ndim(costs) and len(costs) != points.shape[1]:
                raise ValueError(
                    f"{name} has {points.shape[1]} columns, but {what} has {len(costs)}"
                )

    def pieces_at(self, theta: Array, points: Array) -> Array:
        left_over = theta - points
        return np.array([(self.holding * left_over).T, (-self.backorder * left_over).T])

    def _stated(self, columns: int) -> Coefficients:
        costs = np.array([np.full(columns, self.holding), np.full(columns, -self.backorder)])
        slopes = np.zeros((2, columns, columns + 1, 1))
        slopes[:, :, -1, 0], offsets = costs, -costs[..., None] * np.eye(columns, columns + 1)
        return Coefficients(slopes, offsets, Layout(columns, np.arange(columns)))

    def _limits(self, size: int) -> Sides:
        low, high, rows = super()._limits(size)
        return np.zeros(size) if low is None else low, high, rows


def _costs(name: str, given: ArrayLike) -> Any:
    costs = as_vector(name, given)
    if (costs < 0).any():
        raise ValueError(f"{name} must be at least 0; got {given!r}")
    return costs if np.ndim(given) else float(costs[0])
