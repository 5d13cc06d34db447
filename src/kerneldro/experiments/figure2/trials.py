"""Draw the samples of one job, and solve ERM and MMD-DRO on each."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import kerneldro as kd
from kerneldro.checks import Array
from kerneldro.experiments.trials import Row, generator, run_trials


def draw(seed: int, bound: float, d: int, n: int, index: int) -> tuple[Array, Array]:
    """A trial's n data points and n constraint points, all uniform on [−B, B]^d."""
    data, extra = generator(seed, bound, d, n, index).uniform(-bound, bound, (2, n, d))
    return data, extra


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
    # The loss and the excess risk depend on θ − v alone, so the paper's known v cancels. Taking
    # v = 0 keeps a tiny θ − v from being rounded to a false zero.
    loss = kd.QuadraticLinear(np.zeros(d))
    methods = ["erm", *["mmd_dro"] * len(etas)]

    def trial(index: int) -> Iterator[Row]:
        data, extra = draw(seed, bound, d, n, index)
        ball = kd.MMDBall(extra_support=extra)
        path = kd.solve_path(loss, data, ball, [0, *etas], solver=solver, progress=False)
        for method, solution in zip(methods, path, strict=True):
            yield {
                "method": method,
                "eta": solution.radius,
                "excess_risk": solution.theta.dot(solution.theta) / 2,
                "gap": solution.gap,
                "solver": solution.solver,
            }

    return run_trials(trial, trials, {"B": bound, "d": d, "n": n, "seed": seed}, threads)
