"""Distributionally robust optimization with a checked duality gap on every solve."""

import importlib
from pathlib import Path
from typing import Any

from kerneldro import bounds
from kerneldro.api import solve, solve_many, solve_path, worst_case, worst_weights
from kerneldro.balls.box import Box
from kerneldro.balls.capped import CVaRBall, TVBall
from kerneldro.balls.chi_square import ChiSquareBall
from kerneldro.balls.convex import ConvexBall
from kerneldro.balls.divergence import DivergenceBall
from kerneldro.balls.group import GroupBall
from kerneldro.balls.kl import KLBall
from kerneldro.balls.mmd import MMDBall
from kerneldro.balls.wasserstein import WassersteinBall
from kerneldro.kernels import GaussianKernel, LaplaceKernel, MaternKernel, mmd
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.decisions import MeanCVaR, Newsvendor
from kerneldro.losses.huber import Huber
from kerneldro.losses.kinked import AbsoluteError, Hinge, Pinball
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.piecewise import PiecewiseLinear
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.risk_limits import RiskLimit
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.losses.squared import SquaredError
from kerneldro.selection.radius import RadiusChoice, choose_radius
from kerneldro.solution import PrecisionWarning, Solution, SolverError, TimeLimitError
from kerneldro.studies.base import Study

__version__ = "0.2.0"

__all__ = [
    "AbsoluteError",
    "Box",
    "CVaRBall",
    "ChiSquareBall",
    "ConvexBall",
    "ConvexLoss",
    "DivergenceBall",
    "GaussianKernel",
    "GroupBall",
    "Hinge",
    "Huber",
    "KLBall",
    "LaplaceKernel",
    "LinearLoss",
    "Logistic",
    "MMDBall",
    "MaternKernel",
    "MeanCVaR",
    "Multinomial",
    "Newsvendor",
    "PiecewiseLinear",
    "Pinball",
    "PrecisionWarning",
    "QuadraticLinear",
    "RadiusChoice",
    "RiskLimit",
    "SmoothLoss",
    "Solution",
    "SolverError",
    "SquaredError",
    "Study",
    "TVBall",
    "TimeLimitError",
    "WassersteinBall",
    "bounds",
    "choose_radius",
    "load_results",
    "mmd",
    "run_study",
    "snakefile",
    "solve",
    "solve_many",
    "solve_path",
    "worst_case",
    "worst_weights",
]


def snakefile() -> str:
    """Return the path of the workflow's Snakefile, for Snakemake's `module` or `--snakefile`.

    Returns
    -------
    str
        An absolute path, in the clone or in the installed package.

    Examples
    --------
    >>> snakefile().endswith("Snakefile")
    True
    """
    package = Path(__file__).parent
    in_wheel = package / "_workflow" / "Snakefile"
    return str(in_wheel if in_wheel.is_file() else package.parents[1] / "Snakefile")


#: Every job imports kerneldro, so scikit-learn, pandas and Matplotlib are loaded only on demand.
_LATER = {
    "DRORegressor": "estimators",
    "DROClassifier": "estimators",
    "load_results": "results",
    "run_study": "running",
}


def __getattr__(name: str) -> Any:
    if name in _LATER:
        return getattr(importlib.import_module(f"kerneldro.{_LATER[name]}"), name)
    raise AttributeError(f"module 'kerneldro' has no attribute {name!r}")
