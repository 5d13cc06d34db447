"""The two χ² balls."""

import math
from typing import Any

import numpy as np

from kerneldro.balls.base import AmbiguitySet, Ball
from kerneldro.balls.divergence import DivergenceBall, Tilt
from kerneldro.inputs.checks import Array, one_of


class ChiSquareBall(Ball):
    """The weights q on the data with Σ (q − p)²/q ≤ radius, where p is the data's weights.

    Parameters
    ----------
    radius
        At least 0. `solve_path` needs none.
    form
        "neyman", as above and in Definition D.5 of Zeng and Lam (2022), or "pearson", which divides
        by p, as most libraries do. In both, a row of zero weight keeps none.

    Raises
    ------
    ValueError
        For a radius that is negative or not finite, or an unknown form.

    Examples
    --------
    >>> import kerneldro as kd
    >>> ball = ChiSquareBall(0.04, form="pearson")  # The mean, plus √radius standard deviations.
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [0.0, 1.0], ball).value, 6)
    0.6
    """

    reads_rows = False

    def __init__(self, radius: float | None = None, *, form: str = "neyman") -> None:
        super().__init__(radius)
        self.form = one_of("form", form, ("neyman", "pearson"))

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        return FORMS[self.form].bind(support, centre)


class Neyman(DivergenceBall):
    def phi(self, ratios: Array) -> Array:
        with np.errstate(divide="ignore"):
            return (ratios - 1) ** 2 / ratios

    def slope(self, ratios: Array) -> Array:
        return 1 - 1 / ratios**2

    def curvature(self, ratios: Array) -> Array:
        return 2 / ratios**3

    def ratio(self, slopes: Array) -> Array:
        return 1 / np.sqrt(1 - slopes)

    def conjugate(self, slopes: Array) -> Array:
        # 2 − 2·sqrt(1 − s). A tilt's multipliers keep s ≤ 1, up to round-off.
        return 2 * slopes / (1 + np.sqrt(np.maximum(1 - slopes, 0)))

    def tilt(self, p: Array, shortfall: Array, temperature: float) -> Tilt:
        weights = p / np.sqrt(temperature + shortfall)
        root = 1 / float(weights.sum())
        weights *= root
        return Tilt(weights, self.divergence(weights, p), root**2, temperature - root**2)

    def conic_value(self, p: Array, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        ceiling, multiplier, roots = cp.Variable(), cp.Variable(), cp.Variable(bounds.size)
        room = ceiling - bounds
        below_geometric_mean = cp.SOC(room + multiplier, cp.vstack([2 * roots, room - multiplier]))
        return ceiling + multiplier * (1 + radius) - 2 * p @ roots, [below_geometric_mean]


class Pearson(DivergenceBall):
    def phi(self, ratios: Array) -> Array:
        return (ratios - 1) ** 2

    def slope(self, ratios: Array) -> Array:
        return 2 * (ratios - 1)

    def curvature(self, ratios: Array) -> Array:
        return np.full(len(ratios), 2.0)

    def ratio(self, slopes: Array) -> Array:
        return np.maximum(1 + slopes / 2, 0)

    def conjugate(self, slopes: Array) -> Array:
        return np.where(slopes >= -2, slopes + slopes**2 / 4, -1.0)

    def tilt(self, p: Array, shortfall: Array, temperature: float) -> Tilt:
        weights = p * np.maximum(temperature - shortfall, 0)
        total = float(weights.sum())
        weights /= total
        return Tilt(weights, self.divergence(weights, p), total / 2, total - temperature)

    def conic_value(self, p: Array, bounds: Any, radius: float) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        level = cp.Variable()
        excess = cp.multiply(np.sqrt(p), bounds - level)
        # `bounds` may rise freely, so the positive part comes by itself.
        return level + math.sqrt(1 + radius) * cp.norm(excess), []


FORMS = {"neyman": Neyman(), "pearson": Pearson()}
