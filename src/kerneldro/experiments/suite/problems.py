"""The suite's problems: each a bundled study, and the same after a shift of its law."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kerneldro.api import solve
from kerneldro.checks import Array
from kerneldro.studies.base import Study
from kerneldro.studies.logistic import LogisticModel
from kerneldro.studies.lot_sizing import LotSizing
from kerneldro.studies.newsvendor import ExponentialNewsvendor
from kerneldro.studies.portfolio import Portfolio
from kerneldro.studies.quadratic import Quadratic
from kerneldro.studies.service_level import ServiceLevel


class WeakerPortfolio(Portfolio):
    """Each asset's mean return is halved."""

    def _moments(self) -> tuple[Array, Array]:
        means, deviations = super()._moments()
        return means / 2, deviations


class ScoredLotSizing(LotSizing):
    """The true law is one sample of 500 rows, so ERM on them gives the least risk."""

    sites = 4
    growth = 1.0

    def sample(self, rng: np.random.Generator, n: int) -> Array:
        return self._rows[rng.integers(len(self._rows), size=n)]

    @cached_property
    def _rows(self) -> Array:
        return self.growth * super().sample(np.random.default_rng(0), 500)

    @cached_property
    def _losses(self) -> Callable[[Array], Array]:
        return self.loss().on(self._rows)

    def risk(self, theta: Array) -> float:
        return float(self._losses(theta).mean())

    def best_risk(self) -> float:
        return solve(self.loss(), self._rows, progress=False).lower_bound


class ScoredServiceLevel(ServiceLevel):
    """The cheapest stock breaks the limit, so the risk here is by how much a stock does."""

    @cached_property
    def _rows(self) -> Array:
        return self.sample(np.random.default_rng(0), 20_000)

    def risk(self, theta: Array) -> float:
        (limit,) = self.subject_to()
        measure = limit.measure(self._rows.shape[1])
        return measure.excess(measure.losses(theta, self._rows))

    def best_risk(self) -> float:
        return 0.0


class Problem(NamedTuple):
    label: str
    kind: type[Study]
    parameters: dict[str, float]
    shifted: Callable[[], Study]
    sizes: tuple[int, int]
    #: About a column's deviation, which a Wasserstein radius is a multiple of.
    length: float
    #: Its solves go through CVXPY, so it gets fewer trials.
    is_slow: bool = False


PROBLEMS = {
    "quadratic": Problem(
        "Quadratic", Quadratic, {"mean": 0.3}, lambda: Quadratic(mean=0.15), (10, 100), 0.5
    ),
    "newsvendor": Problem(
        "Newsvendor",
        ExponentialNewsvendor,
        {},
        lambda: ExponentialNewsvendor(scale=1.5),
        (10, 100),
        1.0,
    ),
    "portfolio": Problem("Portfolio", Portfolio, {}, WeakerPortfolio, (30, 150), 0.15),
    "logistic": Problem(
        "Logistic", LogisticModel, {}, lambda: LogisticModel(signal=3.0), (30, 100), 1.0
    ),
    "lot_sizing": Problem(
        "Lot-sizing", ScoredLotSizing, {}, lambda: ScoredLotSizing(growth=1.2), (10, 40), 5.0, True
    ),
    "service_level": Problem(
        "Service level",
        ScoredServiceLevel,
        {},
        lambda: ScoredServiceLevel(scale=12.0),
        (30, 150),
        5.0,
        True,
    ),
}
