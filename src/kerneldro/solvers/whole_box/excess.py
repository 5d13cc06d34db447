"""The excess l(θ, z) − f(z) of the loss over a kernel expansion, as a function of z on a box.

Its maximum, plus E_P f + η‖f‖, is an upper bound on the worst case of θ.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.kernels import Kernel, kernel_sum
from kerneldro.losses.base import Loss


@dataclass
class Domain:
    """A finite box. With `labels`, a last column takes each of them."""

    low: Array
    high: Array
    labels: Array | None

    @cached_property
    def moving(self) -> Index:
        return np.flatnonzero(self.high > self.low)

    def corners(self) -> Array:
        sides = [np.unique(pair) for pair in zip(self.low, self.high, strict=True)]
        return np.array(list(product(*sides, *([] if self.labels is None else [self.labels]))))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Draw points of the box, pulled toward its faces, where peaks often lie."""
        spread = (
            rng.uniform(-1, 1, (count, len(self.low))) / rng.uniform(0.05, 1, (count, 1)) ** 0.7
        )
        points = (self.low + (self.high - self.low) * (1 + spread) / 2).clip(self.low, self.high)
        if self.labels is None:
            return points
        return np.column_stack([points, self.labels[np.arange(count) % len(self.labels)]])


@dataclass
class Excess:
    """l(θ, z) − Σ alpha·k(centres, z)."""

    loss: Loss
    theta: Array
    kernel: Kernel
    centres: Array
    alpha: Array
    domain: Domain

    def losses(self, points: Array) -> Array:
        values = self.loss.values(self.theta, points)
        if not np.isfinite(values).all():
            where = points[np.isfinite(values).argmin()].tolist()
            raise ValueError(f"the loss must be finite on the whole box, and is not at {where}")
        return values

    @property
    def bandwidths(self) -> Array:
        """Return the kernel's bandwidth for each column."""
        return np.full(
            self.centres.shape[1], getattr(self.kernel, "bandwidth", np.inf), dtype=float
        )

    def __call__(self, points: Array) -> Array:
        return self.losses(points) - kernel_sum(self.kernel, points, self.centres, self.alpha)
