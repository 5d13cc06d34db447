"""The mean-CVaR portfolio, rebalanced along a file of returns or prices."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, count, fraction, non_negative, one_of, positive
from kerneldro.losses.base import Loss
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.studies.base import Study


def equal_shares(loss: Loss, data: Array) -> Array:
    return np.full(data.shape[1], 1 / data.shape[1])


def turnover(old: Mapping[str, float], new: Mapping[str, float]) -> float:
    return sum(abs(new.get(asset, 0) - old.get(asset, 0)) for asset in {**new, **old})


class Backtest(Study):
    """An asset is held only if it has a return in every row of the window that is fitted."""

    path: Any = None
    #: Or returns, percent or prices.
    holds = "auto"
    alpha = 0.05
    weight = 1.0
    #: Of trading a unit of wealth, such as 0.001. It is paid once in each window but the first.
    cost = 0.0
    #: Rows in a year, for the Sharpe ratio.
    periods = 252.0
    separator: Any = None
    decimal: Any = None
    encoding = "utf-8"
    skip_rows = 0

    @property
    def _has_state(self) -> bool:
        """Return False with no cost, since the windows are then independent."""
        return bool(self.cost)

    def carry(self, theta: Array, rows: Array) -> tuple[dict[str, float], int]:
        return self._drifted(theta, rows), len(rows)

    def loss(self) -> MeanCVaR:
        positive("periods", self.periods), non_negative("cost", self.cost)
        alpha = fraction("alpha", self.alpha)
        if self.carried is None:
            return MeanCVaR(alpha, self.weight)
        # The loss is that of one row, and a trade serves the whole window.
        held, horizon = self.carried
        previous = [held.get(asset, 0.0) for asset in self.data().columns]
        return MeanCVaR(alpha, self.weight, previous=previous, cost=self.cost / horizon)

    def data(self) -> Any:
        from kerneldro.tabular.returns import HOLDS, read_returns

        if self.path is None:
            raise ValueError("set parameters.path to a file of returns or prices")
        notes: list[tuple[str, str]] = []
        returns = read_returns(
            str(self.path),
            one_of("holds", self.holds, HOLDS),
            self.decimal,
            notes,
            separator=self.separator,
            encoding=self.encoding,
            skip_rows=count("skip_rows", self.skip_rows, least=0),
        )
        for topic, note in notes:
            logging.getLogger(__name__).info(f"{topic}: {note}")
        return returns

    def domain(self) -> Box:
        return Box(-1, np.inf)

    def decision(self, theta: Array) -> dict[str, float]:
        return dict(zip(self.data().columns, theta[:-1].tolist(), strict=True))

    def _read(self, table: Any) -> Array:
        return np.array(table, dtype=float)

    def _usable_columns(self, fitted: Array) -> Array:
        if not (usable := np.isfinite(fitted).all(axis=0)).any():
            raise ValueError(f"no asset has a return in each of the window's {len(fitted)} rows")
        return np.asarray(usable)

    def _outcomes(self, theta: Array, rows: Array) -> dict[str, Array]:
        """Return the portfolio's daily returns. It is bought once, so its weights drift."""
        wealth = np.cumprod(1 + rows, axis=0) @ theta[:-1]
        if self.carried is not None:
            wealth *= 1 - self.cost * turnover(self.carried[0], self.decision(theta))
        before = np.append(1.0, wealth[:-1])
        return {"return": np.divide(wealth, before, np.ones(len(rows)), where=before != 0) - 1}

    def _drifted(self, theta: Array, rows: Array) -> dict[str, float]:
        holdings = theta[:-1] * np.prod(1 + rows, axis=0)
        return self.decision(np.append(holdings / (holdings.sum() or 1.0), theta[-1]))
