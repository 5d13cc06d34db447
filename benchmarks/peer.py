"""The peer: MMD-DRO's dual in CVXPY with Clarabel, in its better formulation.

The variable is w = Lᵀα with K = LLᵀ, terms that all rows share are taken out of the constraints,
and the radius is a parameter, so that a path is compiled once.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist, pdist


def solve_path(
    losses: Callable[[Any], tuple[Any, Any]], support: np.ndarray, n: int, radii: list[float]
) -> list[float]:
    """`losses(theta)` gives each row's loss and a shared term. A failed solve gives NaN."""
    gram = np.exp(-cdist(support, support, "sqeuclidean") / np.median(pdist(support[:n])) ** 2)
    factor = np.linalg.cholesky(gram + 1e-12 * np.eye(len(gram)))
    w, offset, radius = cp.Variable(len(gram)), cp.Variable(), cp.Parameter(nonneg=True)
    rows, shared = losses(cp.Variable(support.shape[1]))
    value = shared + offset + factor[:n].mean(axis=0) @ w + radius * cp.norm(w)
    program, values = cp.Problem(cp.Minimize(value), [rows <= offset + factor @ w]), []
    for radius.value in radii:
        try:
            values.append(program.solve(solver="CLARABEL", max_threads=1))
        except cp.SolverError:
            values.append(np.nan)
    return values


def squared_error(data: np.ndarray) -> Callable[[Any], tuple[Any, Any]]:
    return lambda theta: (cp.square(data[:, :-1] @ theta[:-1] + theta[-1] - data[:, -1]), 0)
