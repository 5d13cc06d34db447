"""A newsvendor whose demand is a nonlinear function of features, and two rivals for it."""

from typing import Any

import numpy as np

from kerneldro.api import solve
from kerneldro.inputs.checks import Array, positive
from kerneldro.losses.decisions import Newsvendor
from kerneldro.losses.kinked import Pinball
from kerneldro.studies.base import Study


class Contextual(Study):
    """Three features are uniform on [0, 1]. The mean demand is 20 + 60·sin(π·x₁)·x₂.

    The demand is `growth` times that mean, times a gamma variable of this `shape` and mean 1.
    """

    holding = 1.0
    backorder = 4.0
    growth = 1.0
    shape = 8.0

    def loss(self) -> Any:
        return Newsvendor(positive("holding", self.holding), self.backorder)

    def covariates(self) -> list[int]:
        return [0, 1, 2]

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        features, shape = rng.uniform(size=(n, 3)), positive("shape", self.shape)
        means = 20 + 60 * np.sin(np.pi * features[:, 0]) * features[:, 1]
        noise = rng.gamma(shape, 1 / shape, n)
        return np.column_stack([features, positive("growth", self.growth) * means * noise])

    def decision(self, theta: Array) -> dict[str, float]:
        return {"order": float(theta[0])}


def _critical_ratio(loss: Any, data: Array) -> float:
    if not isinstance(loss, Newsvendor) or data.shape[1] != 1:
        raise ValueError("this method is for a kd.Newsvendor loss with one item")
    return float(np.ravel(loss.backorder / (loss.holding + loss.backorder))[0])


def linear_rule(loss: Any, data: Array, covariates: Array) -> Any:
    """Fit an order that is linear in the covariates, and at least 0."""
    rows = np.column_stack([covariates, data])
    theta = solve(Pinball(_critical_ratio(loss, data)), rows, progress=False).theta
    return lambda new: np.maximum(new @ theta[:-1] + theta[-1], 0)


def boosted_quantiles(
    loss: Any, data: Array, covariates: Array, depth: int = 2, trees: int = 100
) -> Any:
    """Fit gradient-boosted trees to the demand's quantile at the critical ratio."""
    from sklearn.ensemble import GradientBoostingRegressor

    options = {"alpha": _critical_ratio(loss, data), "max_depth": depth, "n_estimators": trees}
    model = GradientBoostingRegressor(loss="quantile", min_samples_leaf=5, **options)
    model.fit(covariates, data[:, 0])
    return lambda new: np.maximum(model.predict(new), 0)
