"""A hypothesis class that grows around one best loss.

l(θ, z) = g(z) + ½‖θ‖² + Σ_j θ_j·(k(c_j, z) − E k(c_j, ·)), for j ≤ m. The best θ is 0, the best
loss is g, and the excess risk is ½‖θ‖². Each loss is in the RKHS up to a constant, so DRO is solved
as the paper's equation (13): ERM plus η times the loss's norm. That allows signed measures.
"""

import math

import numpy as np
from scipy.optimize import brentq

from kerneldro.inputs.checks import Array
from kerneldro.solution import SolverError
from kerneldro.studies.loop import Row, generator
from kerneldro.targets.theory.uniform_box import UniformBox

BEST_LOSS_CENTRES = 10
TOLERANCE = 1e-8


class KernelClass:
    def __init__(self, distribution: UniformBox, m: int, norm: float) -> None:
        self.distribution, self.norm, kernel = distribution, norm, distribution.kernel
        # One stream for every m and seed, so that the classes are nested and g never changes.
        rng = generator(0, distribution.d)
        self.anchors = rng.uniform(-1, 1, (BEST_LOSS_CENTRES, distribution.d))
        weights = rng.normal(size=BEST_LOSS_CENTRES)
        self.g = weights * norm / math.sqrt(weights @ kernel(self.anchors, self.anchors) @ weights)
        self.centres = rng.uniform(-1, 1, (m, distribution.d))
        self.gram = kernel(self.centres, self.centres)
        self.g_at_centres = kernel(self.centres, self.anchors) @ self.g
        spectrum, self._axes = np.linalg.eigh(self.gram)
        self._spectrum, self._g_on_axes = np.maximum(spectrum, 0), self.g_at_centres @ self._axes

    def errors(self, sample: Array, centres: Array | None = None) -> Array:
        """Return the sample's mean of k(c, ·) less its true mean, for each centre c."""
        points = self.centres if centres is None else centres
        of_sample = self.distribution.kernel(points, sample).mean(axis=1)
        return of_sample - self.distribution.embedding(points)

    def best_loss_error(self, sample: Array) -> float:
        return float(self.errors(sample, self.anchors) @ self.g)

    def solve(self, errors: Array, radius: float) -> Row:
        """Minimise ½‖θ‖² + θᵀ·errors + radius·‖f‖, where f = g + Σ θ_j·k(c_j, ·)."""
        theta, price = self.minimiser(errors, radius)
        # Weak duality, from the Gram matrix itself: ‖f‖ ≥ ⟨f, u⟩ for any u in the unit ball.
        f_at_centres = self.g_at_centres + self.gram @ theta
        f_dot_g = self.norm**2 + theta @ self.g_at_centres
        length = math.sqrt(max(f_dot_g + theta @ f_at_centres, 0))
        price = min(price, radius / length) if length else price
        upper = theta @ theta / 2 + theta @ errors + radius * length
        gap = abs(upper - price * f_dot_g + np.sum((errors + price * f_at_centres) ** 2) / 2)
        if not gap <= TOLERANCE * max(errors @ errors / 2, self.norm):
            raise SolverError(f"equation (13) ended with a gap of {gap:.1e} at radius {radius:g}")
        return {"excess_risk": theta @ theta / 2, "gap": gap, "solver": "equation_13"}

    def minimiser(self, errors: Array, radius: float) -> tuple[Array, float]:
        """Return θ = −(I + λK)⁻¹(errors + λ·g(c)), and the λ at which λ‖f‖ = radius."""
        if not radius:
            return -errors, 0.0
        on_axes = errors @ self._axes

        def theta(price: float) -> Array:
            return -(on_axes + price * self._g_on_axes) / (1 + price * self._spectrum)

        def surplus(log_price: float) -> float:
            at = theta(math.exp(log_price))
            square = self.norm**2 + at @ (2 * self._g_on_axes + self._spectrum * at)
            return math.exp(2 * log_price) * square - radius**2

        high = -40.0
        while surplus(high) < 0 and high < 20:
            high += 4
        price = math.exp(brentq(surplus, high - 4, high) if surplus(high) >= 0 else high)
        return self._axes @ theta(price), price
