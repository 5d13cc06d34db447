"""The studies that come with kerneldro, and the settings that each runs with unless told."""

from typing import Any, NamedTuple

from kerneldro.studies.base import Study
from kerneldro.studies.bundled.backtest import Backtest, equal_shares
from kerneldro.studies.bundled.contextual import Contextual, boosted_quantiles, linear_rule
from kerneldro.studies.bundled.logistic import LogisticModel
from kerneldro.studies.bundled.lot_sizing import LotSizing
from kerneldro.studies.bundled.newsvendor import ExponentialNewsvendor
from kerneldro.studies.bundled.portfolio import Portfolio
from kerneldro.studies.bundled.quadratic import Quadratic
from kerneldro.studies.bundled.service_level import ServiceLevel


class Bundled(NamedTuple):
    kind: type[Study]
    settings: dict[str, Any]
    references: tuple[str, ...] = ()
    #: A function that compares its tables with a paper's claims.
    claims: str | None = None
    #: Methods that it runs beside any of the user's.
    baselines: dict[str, Any] = {}  # noqa: RUF012
    #: The parameter that names its file of data.
    path: str | None = None
    #: Whether its windows' returns make up a backtest.
    has_returns: bool = False


_SMALL = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
#: The paper's grid, with one more decade below it, and 1.
_PAPERS = [float(f"{digit}e{power}") for power in range(-4, 0) for digit in range(1, 10)] + [1.0]
_NEIGHBOURS = [5, 10, 20, 40]

BUNDLED = {
    "quadratic": Bundled(
        Quadratic, {"n": [10, 50, 200], "balls": {"mmd": {"radius": _SMALL}}}, ("zeng2022",)
    ),
    "newsvendor": Bundled(
        ExponentialNewsvendor,
        {"balls": {"wasserstein": {"radius": _SMALL, "norm": 1}, "kl": {"radius": _SMALL}}},
    ),
    "portfolio": Bundled(
        Portfolio,
        {
            "n": [30, 300, 3000],
            "choose": ["holdout"],
            "balls": {
                "wasserstein": {"radius": _PAPERS, "norm": 1},
                "mmd": {"radius": _SMALL[:-1], "n": [30, 300]},
                "kl": {"radius": _SMALL, "n": [30, 300]},
            },
        },
        ("esfahani2018", "rockafellar2000"),
        "targets.study.portfolio_claims.compare",
    ),
    "logistic": Bundled(
        LogisticModel,
        {
            "n": [30, 100],
            "trials": 50,
            "choose": ["holdout"],
            "balls": {
                "wasserstein": {"radius": _SMALL[:5], "label_cost": [1.0, "inf"]},
                "kl": {"radius": _SMALL[2:]},
                "mmd": {"radius": _SMALL[1:-1]},
            },
        },
        ("shafieezadeh2015",),
    ),
    "lot_sizing": Bundled(
        LotSizing,
        {
            "n": [10, 40],
            "trials": 20,
            "test_size": 1000,
            "balls": {
                "kl": {"radius": [0.01, 0.03, 0.1, 0.3, 1.0]},
                "cvar": {"radius": [0.1, 0.3, 1.0, 3.0]},
                "mmd": {"radius": [0.01, 0.03, 0.1, 0.3]},
            },
        },
    ),
    "service_level": Bundled(
        ServiceLevel,
        {
            "n": [30, 300],
            "trials": 25,
            "test_size": 20_000,
            "choose": ["cv"],
            "balls": {
                "wasserstein": {"radius": [0.03, 0.1, 0.3, 1.0], "norm": 1},
                "kl": {"radius": [0.003, 0.01, 0.03, 0.1]},
            },
        },
        ("rockafellar2000",),
    ),
    "contextual": Bundled(
        Contextual,
        {
            "n": [50, 200],
            "trials": 20,
            "test_size": 300,
            "choose": ["cv"],
            "folds": 3,
            "test_parameters": {"growth": [0.8, 1.0, 1.2, 1.5]},
            "balls": {
                "kl": {
                    "radius": [0.01, 0.05, 0.25],
                    "neighbours": _NEIGHBOURS,
                    "tune": ["radius", "neighbours"],
                    "label": "Neighbours with KL",
                }
            },
            "methods": {
                "nearest": {
                    "method": "erm",
                    "neighbours": _NEIGHBOURS,
                    "tune": ["neighbours"],
                    "label": "Neighbours",
                },
                "linear": {"method": "linear_rule", "label": "Linear rule"},
                "boosting": {
                    "method": "boosted_quantiles",
                    "depth": [1, 3],
                    "trees": [25, 75],
                    "tune": ["depth", "trees"],
                    "label": "Boosted quantiles",
                },
            },
        },
    ),
    "backtest": Bundled(
        Backtest,
        {
            "split": "forward",
            "n": [250],
            "horizon": 21,
            "choose": ["cv"],
            "balls": {
                "wasserstein": {"radius": [1e-5, 1e-4, 3e-4, 1e-3, 1e-2], "norm": 1},
                "kl": {"radius": _SMALL[1:-1]},
                "cvar": {"radius": [0.03, 0.1, 0.3, 1.0, 3.0]},
            },
        },
        ("rockafellar2000",),
        baselines={"equal": {"method": "equal_shares", "label": "Equal weights"}},
        path="path",
        has_returns=True,
    ),
}
#: What `method` may name in place of a function of the user's.
METHODS: dict[str, Any] = {
    each.__name__: each for each in (equal_shares, linear_rule, boosted_quantiles)
}
