"""The problem of Zeng and Lam's Figure 2, with a choice of distribution."""

import numpy as np

from kerneldro.balls.box import Box
from kerneldro.inputs.checks import Array, count, one_of, positive
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.studies.base import Study

STUDENT_FREEDOM = 5


class Quadratic(Study):
    """l = ½‖θ‖² + zᵀθ. Each entry of z is `mean` plus B times a standard draw.

    That draw is uniform on [−1, 1], Gaussian, or Student's with 5 degrees of freedom.
    """

    B = 1.0
    d = 5
    mean = 0.0
    distribution = "uniform"

    def loss(self) -> QuadraticLinear:
        # The loss and the excess risk depend on θ − v alone, so the paper's known v cancels. Taking
        # v = 0 keeps a tiny θ − v from being rounded to a false zero.
        return QuadraticLinear(np.zeros(count("d", self.d)))

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        distribution = one_of("distribution", self.distribution, ("uniform", "gaussian", "student"))
        shape = (n, self.d)
        if distribution == "uniform":
            return rng.uniform(-positive("B", self.B), self.B, shape) + self.mean
        draws = (
            rng.normal(size=shape)
            if distribution == "gaussian"
            else rng.standard_t(STUDENT_FREEDOM, shape)
        )
        return positive("B", self.B) * draws + self.mean

    def extra_support(self, rng: np.random.Generator, n: int) -> Array:
        return self.sample(rng, n)

    def excess_risk(self, theta: Array) -> float:
        error = theta + self.mean
        return float(error.dot(error) / 2)

    def risk(self, theta: Array) -> float:
        return float(theta.dot(theta) / 2 + self.mean * theta.sum())

    def best_risk(self) -> float:
        return 0.0 - self.d * self.mean**2 / 2

    def domain(self) -> Box | None:
        return (
            Box(self.mean - self.B, self.mean + self.B)
            if self.distribution.lower() == "uniform"
            else None
        )
