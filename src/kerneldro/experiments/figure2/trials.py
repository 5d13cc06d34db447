"""Draw the samples of one job, and solve ERM and MMD-DRO on each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import kerneldro as kd
from kerneldro.checks import Array
from kerneldro.studies.loop import Row, generator, run_trials


def draw(seed: int, bound: float, d: int, n: int, index: int) -> tuple[Array, Array]:
    """A trial's n data points and n constraint points, all uniform on [−B, B]^d."""
    data, extra = generator(seed, bound, d, n, index).uniform(-bound, bound, (2, n, d))
    return data, extra


def solve_sample(
    data: Array, extra: Array, etas: list[float], solver: str = "auto", mean: float = 0.0
) -> Iterator[Row]:
    """ERM, then MMD-DRO at each radius, with the centred points moved by `mean`."""
    # The loss and the excess risk depend on θ − v alone, so the paper's known v cancels. Taking
    # v = 0 keeps a tiny θ − v from being rounded to a false zero.
    loss, ball = kd.QuadraticLinear(np.zeros(data.shape[1])), kd.MMDBall(extra_support=extra + mean)
    path = kd.solve_path(loss, data + mean, ball, [0, *etas], solver=solver, progress=False)
    for index, solution in enumerate(path):
        error = solution.theta + mean
        yield {
            "method": "mmd_dro" if index else "erm",
            "eta": solution.radius,
            "excess_risk": error.dot(error) / 2,
            "gap": solution.gap,
            "solver": solution.solver,
        }


def run(
    *,
    bound: float,
    d: int,
    n: int,
    etas: list[float],
    seed: int,
    trials: int,
    solver: str,
    threads: int,
) -> pd.DataFrame:
    return run_trials(
        lambda index: solve_sample(*draw(seed, bound, d, n, index), etas, solver),
        trials,
        {"B": bound, "d": d, "n": n, "seed": seed},
        threads,
    )
