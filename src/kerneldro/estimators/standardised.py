"""Prepare features and a target for DRO, so that no column's unit or any row's order matters."""


import numpy as np

from kerneldro.balls.base import Ball
from kerneldro.catalogue import BALLS, named
from kerneldro.checks import Array, non_negative
from kerneldro.kernels import Kernel
from kerneldro.losses.design import spread
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.solution import Solution

MOST_EXTRA_POINTS = 1000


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
        entry, extra, domain = named("ball", name, BALLS), None, "space"
        if "domain" in entry.keywords and np.isinf(self.loss.steepness):
            domain = "support"
        takes_extra = "extra_support" in entry.keywords and (
            "domain" not in entry.keywords or domain == "support"
        )
        if non_negative("jitter", jitter):
            parents = rng.permutation(len(self.data))[:MOST_EXTRA_POINTS]
            noise = rng.normal(size=(len(parents), self.data.shape[1]))
            if takes_extra:
                self._parents, extra = parents, self.data[parents] + jitter * self._varying * noise
        return entry.with_options(radius=radius, kernel=kernel, extra_support=extra, domain=domain)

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
