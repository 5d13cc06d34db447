"""Prepare features and a target for DRO, so that no column's unit or any row's order matters."""

from collections.abc import Callable

import numpy as np

from kerneldro.balls.base import Ball
from kerneldro.balls.chi_square import ChiSquareBall
from kerneldro.balls.kl import KLBall
from kerneldro.balls.mmd import MMDBall
from kerneldro.balls.wasserstein import WassersteinBall
from kerneldro.checks import Array, non_negative, one_of
from kerneldro.kernels import Kernel
from kerneldro.losses.design import spread
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.piecewise import AbsoluteError, Hinge, Pinball
from kerneldro.losses.squared import SquaredError
from kerneldro.solution import Solution

BALLS = ("mmd", "wasserstein", "chi2", "pearson", "kl")
REGRESSION_LOSSES = ("squared", "absolute", "pinball")
CLASSIFICATION_LOSSES = ("logistic", "hinge")
MOST_EXTRA_POINTS = 1000


def named_loss(name: str, options: tuple[str, ...], l2: float, quantile: float = 0.5) -> LinearLoss:
    kinds: dict[str, Callable[..., LinearLoss]] = {
        "squared": SquaredError,
        "absolute": AbsoluteError,
        "logistic": Logistic,
        "hinge": Hinge,
    }
    chosen = one_of("loss", name, options)
    return Pinball(quantile, l2=l2) if chosen == "pinball" else kinds[chosen](l2=l2)


class Standardised:
    """Distinct rows (x, y) in sorted order, each column at mean 0 and spread 1. Labels stay ±1.

    Merging repeats into weights makes a weight of 2 and a repeated row the same fit.
    """

    def __init__(self, rows: Array, weights: Array, loss: LinearLoss) -> None:
        self.loss, self._given = loss, weights
        self._used = np.flatnonzero(weights)
        distinct, self._merged_into = np.unique(rows[self._used], axis=0, return_inverse=True)
        self.weights = np.bincount(self._merged_into, weights[self._used])
        self.middle = np.average(distinct, axis=0, weights=self.weights)
        spreads = spread(distinct - self.middle, self.middle, self.weights)
        self._varying = spreads > 0
        self.scale = np.where(self._varying, spreads, 1.0)
        self.data = (distinct - self.middle) / self.scale * self._varying
        if loss.margin is not None:
            self.middle[-1], self.scale[-1], self._varying[-1] = 0.0, 1.0, False
            self.data[:, -1] = distinct[:, -1]
        self._parents = np.zeros(0, dtype=np.intp)

    def ball(
        self,
        name: str,
        radius: float | None,
        rng: np.random.Generator,
        jitter: float = 0.2,
        kernel: Kernel | None = None,
    ) -> Ball:
        """The named ball. Extra support is data rows plus noise of `jitter` standard deviations."""
        chosen, extra = one_of("ball", name, BALLS), None
        if non_negative("jitter", jitter):
            self._parents = rng.permutation(len(self.data))[:MOST_EXTRA_POINTS]
            noise = rng.normal(size=(len(self._parents), self.data.shape[1]))
            extra = self.data[self._parents] + jitter * self._varying * noise
        if chosen == "mmd":
            return MMDBall(radius, kernel=kernel, extra_support=extra)
        if chosen == "wasserstein" and np.isinf(self.loss.steepness):
            return WassersteinBall(radius, domain="support", extra_support=extra)
        self._parents = self._parents[:0]
        if chosen == "wasserstein":
            return WassersteinBall(radius)
        if chosen == "kl":
            return KLBall(radius)
        return ChiSquareBall(radius, form="neyman" if chosen == "chi2" else "pearson")

    def original(self, theta: Array) -> Array:
        """The same model's coefficients and intercept, in the data's own units."""
        slopes = theta[:-1] * self.scale[-1] / self.scale[:-1]
        intercept = self.middle[-1] + self.scale[-1] * theta[-1] - self.middle[:-1] @ slopes
        return np.append(slopes, intercept)

    def row_weights(self, solution: Solution) -> Array | None:
        """The worst case's weight on each given row, counting its jittered copy as the row itself.

        None where the worst case moves rows and does not reweight them.
        """
        size, weights = len(self.data), solution.weights
        if weights is None or solution.solver == "lipschitz":
            return None
        merged = weights[:size] + np.bincount(self._parents, weights[size:], size)
        result = np.zeros(len(self._given))
        result[self._used] = (merged / self.weights)[self._merged_into] * self._given[self._used]
        return result
