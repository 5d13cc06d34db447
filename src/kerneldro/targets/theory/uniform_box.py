"""The uniform distribution on [−1, 1]^d, and its Gaussian mean embedding in closed form."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erf

from kerneldro.inputs.checks import Array
from kerneldro.kernels import GaussianKernel, kernel_sum
from kerneldro.studies.loop import generator


@dataclass
class UniformBox:
    d: int
    bandwidth: float

    @property
    def kernel(self) -> GaussianKernel:
        return GaussianKernel(self.bandwidth)

    def sample(self, seed: int, n: int, index: int) -> Array:
        return generator(seed, self.d, n, index).uniform(-1, 1, (n, self.d))

    def embedding(self, points: Array) -> Array:
        """Return E k(point, z) at each point."""
        s = self.bandwidth
        sides = erf((1 - points) / s) + erf((1 + points) / s)
        return np.prod(s * math.sqrt(math.pi) / 4 * sides, axis=1)

    def variance(self, points: Array) -> Array:
        """Return Var k(point, z). The kernel's square is a narrower Gaussian kernel."""
        squared = UniformBox(self.d, self.bandwidth / math.sqrt(2))
        return squared.embedding(points) - self.embedding(points) ** 2

    def distance(self, sample: Array) -> float:
        """Return the exact MMD from the sample to the distribution."""
        s, weights = self.bandwidth, np.full(len(sample), 1 / len(sample))
        side = s * math.sqrt(math.pi) / 2 * math.erf(2 / s) + s**2 / 4 * math.expm1(-4 / s**2)
        within = kernel_sum(self.kernel, sample, sample, weights)
        return math.sqrt(weights @ (within - 2 * self.embedding(sample)) + side**self.d)
