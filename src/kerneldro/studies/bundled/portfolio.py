"""The mean-CVaR portfolio of Mohajerin Esfahani and Kuhn (2018), section 7.2."""

import math
from statistics import NormalDist

import numpy as np

from kerneldro.inputs.checks import Array, count, fraction
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.studies.base import Study

SHARED_DEVIATION = 0.02


class Portfolio(Study):
    """Asset i returns N(0.03·i, (0.025·i)²), plus one N(0, 0.02²) that all share."""

    assets = 10
    alpha = 0.2
    weight = 10.0

    def _moments(self) -> tuple[Array, Array]:
        steps = np.arange(1, count("assets", self.assets) + 1)
        return 0.03 * steps, 0.025 * steps

    def loss(self) -> MeanCVaR:
        return MeanCVaR(fraction("alpha", self.alpha), self.weight)

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.normal(0, SHARED_DEVIATION, (n, 1)) + rng.normal(
            *self._moments(), (n, self.assets)
        )

    def risk(self, theta: Array) -> float:
        """Return the mean loss plus `weight` times the CVaR. As in the paper, τ is the best one."""
        weights, (means, deviations), normal = theta[:-1], self._moments(), NormalDist()
        spread = math.hypot(SHARED_DEVIATION * weights.sum(), *(deviations * weights))
        tail = normal.pdf(normal.inv_cdf(1 - self.alpha)) / self.alpha
        return float(-(1 + self.weight) * means @ weights + self.weight * tail * spread)

    def best_risk(self) -> float:
        from scipy.optimize import minimize

        found = minimize(
            lambda weights: self.risk(np.append(weights, 0)),
            np.full(self.assets, 1 / self.assets),
            method="SLSQP",
            bounds=[(0, 1)] * self.assets,
            constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
            options={"ftol": 1e-13, "maxiter": 1000},
        )
        return float(found.fun)

    def decision(self, theta: Array) -> dict[str, float]:
        return {f"asset {place}": float(share) for place, share in enumerate(theta[:-1], start=1)}
