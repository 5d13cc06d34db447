"""Logistic regression, as in Shafieezadeh-Abadeh, Mohajerin Esfahani and Kuhn (2015)."""

import math

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, count, positive
from kerneldro.losses.logistic import Logistic
from kerneldro.studies.base import Study

#: Of the trapezoid rule for a standard Gaussian, which resolves the loss's bend at any usual slope.
NODES = np.linspace(-8, 8, 401)
MASSES = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


class LogisticModel(Study):
    """d standard Gaussian features. The label's log-odds are `signal` times the first."""

    d = 10
    signal = 10.0
    #: Small samples are separable, and ERM has no fit without it.
    l2 = 0.001
    #: The deviation of the other features.
    _spread = 1.0

    def loss(self) -> Logistic:
        return Logistic(l2=positive("l2", self.l2))

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        features = rng.normal(size=(n, count("d", self.d)))
        features[:, 1:] *= self._spread
        chances = scipy.special.expit(self.signal * features[:, 0])
        return np.column_stack([features, np.where(rng.random(n) < chances, 1.0, -1.0)])

    def risk(self, theta: Array) -> float:
        """Return the risk with its penalty. The score is Gaussian, so one integral is enough."""
        deviation = math.hypot(theta[0], *(self._spread * theta[1:-1]))
        chances = scipy.special.expit(self.signal * NODES)
        scores = theta[0] * NODES + theta[-1]
        losses = np.logaddexp(0, deviation * NODES + theta[-1]) - chances * scores
        return float(MASSES @ losses) + self.l2 * float(theta[:-1] @ theta[:-1]) / 2

    def best_risk(self) -> float:
        first, reach = np.eye(self.d + 1)[0], abs(self.signal) + 1
        found = scipy.optimize.minimize_scalar(
            lambda slope: self.risk(slope * first), bounds=(-reach, reach), options={"xatol": 1e-9}
        )
        return float(found.fun)

    def decision(self, theta: Array) -> dict[str, float]:
        return {"first coefficient": theta[0], "length of the others": math.hypot(*theta[1:-1])}
