"""MMD-DRO on the full, standardised diabetes and breast-cancer data."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import peer
from measuring import timed, verdict
from scipy.stats import zscore
from sklearn.datasets import load_breast_cancer, load_diabetes

import kerneldro as kd


def compare(name: str, loss: Any, losses: Callable, data: np.ndarray, radius: float) -> None:
    ours, solution = timed(lambda: kd.solve(loss, data, kd.MMDBall(radius)), 5)
    theirs, (value,) = timed(lambda: peer.solve_path(losses, data, len(data), [radius]), 3)
    print(
        f"{name}, radius {radius}: kerneldro {ours:.3f} s (value {solution.value:.8f}, gap "
        f"{solution.gap:.0e}), Clarabel {theirs:.2f} s (value {value:.8f})"
    )
    verdict("  speed-up", theirs / ours, 8)


diabetes = zscore(np.column_stack(load_diabetes(return_X_y=True)))
features, labels = load_breast_cancer(return_X_y=True)
cancer = np.column_stack([zscore(features), 2.0 * labels - 1])


def logistic(theta: Any) -> tuple[Any, Any]:
    margins = cp.multiply(cancer[:, -1], cancer[:, :-1] @ theta[:-1] + theta[-1])
    return cp.logistic(-margins), 0.005 * cp.sum_squares(theta[:-1])


for radius in (0.01, 0.05, 0.1):
    compare("diabetes", kd.SquaredError(), peer.squared_error(diabetes), diabetes, radius)
    compare("breast cancer", kd.Logistic(l2=0.01), logistic, cancer, radius)
