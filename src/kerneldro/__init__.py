"""Distributionally robust optimization with a checked duality gap on every solve."""

import importlib
from pathlib import Path
from typing import Any

from kerneldro import bounds
from kerneldro.balls.chi_square import ChiSquareBall
from kerneldro.balls.kl import KLBall
from kerneldro.balls.mmd import MMDBall
from kerneldro.balls.wasserstein import WassersteinBall
from kerneldro.kernels import GaussianKernel, LaplaceKernel, MaternKernel, mmd
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.logistic import Logistic
from kerneldro.losses.piecewise import AbsoluteError, Hinge, Pinball
from kerneldro.losses.quadratic_linear import QuadraticLinear
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.losses.squared import SquaredError
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.api import solve, solve_path, worst_case

__version__ = "0.1.0"

__all__ = [
    "AbsoluteError",
    "ChiSquareBall",
    "ConvexLoss",
    "GaussianKernel",
    "Hinge",
    "KLBall",
    "LaplaceKernel",
    "Logistic",
    "MMDBall",
    "MaternKernel",
    "Pinball",
    "QuadraticLinear",
    "SmoothLoss",
    "Solution",
    "SolverError",
    "SquaredError",
    "WassersteinBall",
    "bounds",
    "mmd",
    "snakefile",
    "solve",
    "solve_path",
    "worst_case",
]


def snakefile() -> str:
    """The path of the workflow's Snakefile, for Snakemake's `module` or `--snakefile`."""
    package = Path(__file__).parent
    in_wheel = package / "pipeline" / "Snakefile"
    return str(in_wheel if in_wheel.is_file() else package.parents[1] / "Snakefile")


def __getattr__(name: str) -> Any:
    # Every job imports kerneldro, so scikit-learn is loaded only on demand.
    if name in ("DRORegressor", "DROClassifier"):
        return getattr(importlib.import_module("kerneldro.estimators"), name)
    raise AttributeError(f"module 'kerneldro' has no attribute {name!r}")
