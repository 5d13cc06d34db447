"""The suite's problems. Each is a bundled study, with six distributions to test on."""

from collections.abc import Callable
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import scipy

from kerneldro.api import solve
from kerneldro.inputs.checks import Array
from kerneldro.losses.kinked import Pinball
from kerneldro.studies.base import Study
from kerneldro.studies.bundled.contextual import Contextual
from kerneldro.studies.bundled.logistic import LogisticModel
from kerneldro.studies.bundled.lot_sizing import LotSizing
from kerneldro.studies.bundled.newsvendor import ExponentialNewsvendor
from kerneldro.studies.bundled.portfolio import Portfolio
from kerneldro.studies.bundled.quadratic import Quadratic
from kerneldro.studies.bundled.service_level import ServiceLevel
from kerneldro.studies.loop import generator

#: The last has the mean of the training distribution, and a larger spread.
SHIFTS = ("much easier", "easier", "none", "harder", "much harder", "wider")
#: The size of the test sample of a problem with no formula for its risk.
TEST_SIZE = 4000


class GammaNewsvendor(ExponentialNewsvendor):
    """A `shape` of 1 is the exponential demand."""

    shape = 1.0

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.gamma(self.shape, self.scale / self.shape, (n, 1))

    def risk(self, theta: Array) -> float:
        above = scipy.special.gammaincc(
            [self.shape + 1, self.shape], max(theta[0], 0) * self.shape / self.scale
        )
        shortage = self.scale * above[0] - theta[0] * above[1]
        return float(
            self.holding * (theta[0] - self.scale) + (self.holding + self.backorder) * shortage
        )

    def best_risk(self) -> float:
        order = scipy.special.gammaincinv(
            self.shape, self.backorder / (self.holding + self.backorder)
        )
        return self.risk(np.array([order * self.scale / self.shape]))


class ScaledPortfolio(Portfolio):
    growth = 1.0
    spread = 1.0

    def _moments(self) -> tuple[Array, Array]:
        means, deviations = super()._moments()
        return self.growth * means, self.spread * deviations


class SpreadLogistic(LogisticModel):
    spread = 1.0

    @property
    def _spread(self) -> float:  # type: ignore[override]
        return self.spread


class LinearRule(Contextual):
    """The order is linear in the features. The pinball loss is the newsvendor's cost over 5."""

    def loss(self) -> Pinball:
        return Pinball(self.backorder / (self.holding + self.backorder))

    def covariates(self) -> list[int]:
        return []

    def best_risk(self) -> float:
        """Return the least risk of a linear rule, on the test sample."""
        rows = self.sample(generator(0, -1), TEST_SIZE)
        return solve(self.loss(), rows, progress=False).lower_bound


class ScoredLotSizing(LotSizing):
    """The true distribution is one sample of 100 rows, so ERM on them gives the least risk."""

    sites = 3
    growth = 1.0
    #: Demands follow a symmetric beta distribution of this shape, so 1 is uniform.
    shape = 1.0

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return self._rows[rng.integers(len(self._rows), size=n)]

    @cached_property
    def _rows(self) -> Array:
        quantiles = scipy.special.betaincinv(self.shape, self.shape, (np.arange(100) + 0.5) / 100)
        by_site = np.random.default_rng(0).permuted(np.tile(quantiles, (self.sites, 1)), axis=1)
        return self.growth * self.capacity * by_site.T

    @cached_property
    def _losses(self) -> Callable[[Array], Array]:
        return self.loss().on(self._rows)

    def risk(self, theta: Array) -> float:
        return float(self._losses(theta).mean())

    def best_risk(self) -> float:
        return solve(self.loss(), self._rows, progress=False).lower_bound


class ScoredServiceLevel(ServiceLevel):
    """The risk is the stock's cost, plus twice the cost of the stock that would mend a breach.

    So a unit too few of each item costs as much as a unit too many.
    """

    shape = 4.0

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return rng.gamma(self.shape, self.scale / self.shape, (n, self.d))

    @cached_property
    def _rows(self) -> Array:
        """Draw test rows with every rotation of the items, so that each has the same best stock."""
        rows = self.sample(np.random.default_rng(0), 10_000)
        return np.hstack([np.roll(rows.T, turn, axis=0) for turn in range(self.d)])

    def breach(self, theta: Array) -> float:
        """Return the limit's measure: the mean of the largest shortages."""
        shortages = (self._rows - theta[:, None]).max(axis=0)
        count = round(self.chance * len(shortages))
        return float(np.partition(shortages, -count)[-count:].mean())

    def risk(self, theta: Array) -> float:
        return float(theta.sum()) + 2 * self.d * max(self.breach(theta), 0)

    def best_risk(self) -> float:
        return self.d * self.breach(np.zeros(self.d))


def _zero(theta: Array, data: Array) -> Array:
    return 0 * theta


def _equal_entries(theta: Array, data: Array) -> Array:
    return np.full(len(theta), theta.mean())


def _equal_weights(theta: Array, data: Array) -> Array:
    return np.append(_equal_entries(theta[:-1], data), theta[-1])


def _normal_order(theta: Array, data: Array) -> Array:
    """Return the textbook's order for a normal demand, at the critical ratio 0.8."""
    return np.asarray(data.mean(axis=0) + NormalDist().inv_cdf(0.8) * data.std(axis=0, ddof=1))


class SuiteProblem(NamedTuple):
    label: str
    kind: type[Study]
    #: The parameter that the first five shifts change, and its values.
    shifted: tuple[str, list[float]]
    #: The parameters of the last shift.
    wider: dict[str, float]
    sizes: tuple[int, ...]
    #: The largest Wasserstein radius, which is in the units of the data.
    length: float
    #: The decision that the rival shrinks toward, from ERM's and the rows. None stands for ridge.
    default: Callable[[Array, Array], Array] | None
    #: Its solves need cuts, so it gets fewer trials and one size.
    is_slow: bool = False

    def studies(self) -> dict[str, Any]:
        """Return a study for each shift. The one for "none" gives the training rows."""
        name, values = self.shifted
        settings = [*({name: each} for each in values), {name: values[2]} | self.wider]
        return {shift: self.kind(**each) for shift, each in zip(SHIFTS, settings, strict=True)}


_GROWTH = [0.7, 0.85, 1.0, 1.15, 1.3]
PROBLEMS = {
    "quadratic": SuiteProblem(
        "Quadratic",
        Quadratic,
        ("mean", [0.6, 0.45, 0.3, 0.15, 0.0]),
        {"B": 1.5},
        (10, 60),
        2.0,
        _zero,
    ),
    "newsvendor": SuiteProblem(
        "Newsvendor",
        GammaNewsvendor,
        ("scale", _GROWTH),
        {"shape": 0.5},
        (10, 60),
        1.0,
        _normal_order,
    ),
    "portfolio": SuiteProblem(
        "Portfolio",
        ScaledPortfolio,
        ("growth", [1.5, 1.25, 1.0, 0.75, 0.5]),
        {"spread": 1.5},
        (30, 90),
        0.6,
        _equal_weights,
    ),
    "logistic": SuiteProblem(
        "Logistic",
        SpreadLogistic,
        ("signal", [30.0, 15.0, 10.0, 6.0, 3.0]),
        {"spread": 1.5},
        (30, 90),
        1.0,
        None,
    ),
    "contextual": SuiteProblem(
        "Contextual", LinearRule, ("growth", _GROWTH), {"shape": 4.0}, (20, 60), 0.3, None
    ),
    "lot_sizing": SuiteProblem(
        "Lot-sizing",
        ScoredLotSizing,
        ("growth", _GROWTH),
        {"shape": 0.5},
        (10,),
        5.0,
        _equal_entries,
        True,
    ),
    "service_level": SuiteProblem(
        "Service level",
        ScoredServiceLevel,
        ("scale", [10 * each for each in _GROWTH]),
        {"shape": 2.0},
        (30,),
        5.0,
        _equal_entries,
        True,
    ),
}
