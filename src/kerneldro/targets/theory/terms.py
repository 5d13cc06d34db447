"""Theorem 3.1's two terms, and the probability that they bound, as the radius grows."""

from collections.abc import Iterator

import pandas as pd

from kerneldro import bounds
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.targets.theory.kernel_class import KernelClass
from kerneldro.targets.theory.uniform_box import UniformBox

#: Of Theorem 4.1's radius.
MULTIPLES = [
    0.01,
    0.02,
    0.04,
    0.07,
    0.1,
    0.14,
    0.17,
    0.2,
    0.25,
    0.3,
    0.5,
    1,
    1.7,
    1.9,
    2,
    2.1,
    2.3,
    3,
]


def run(
    *, d: int, bandwidth: float, n: int, m: int, delta: float, norm: float, seed: int, trials: int
) -> pd.DataFrame:
    distribution = UniformBox(d, bandwidth)
    problem, radius = KernelClass(distribution, m, norm), bounds.mmd_radius(n, delta)

    def trial(index: int) -> Iterator[Row]:
        sample = distribution.sample(seed, n, index)
        errors, distance = problem.errors(sample), distribution.distance(sample)
        error = problem.best_loss_error(sample)
        for eta in (multiple * radius for multiple in MULTIPLES):
            # The best loss's worst case in equation (13), less its true mean.
            row = {"eta": eta, "mmd": distance, "overestimate": error + eta * norm}
            yield row | problem.solve(errors, eta)

    epsilon = bounds.mmd_bound(n, delta, norm=norm)
    labels = {"n": n, "m": m, "theorem_eta": radius, "epsilon": epsilon, "seed": seed}
    return run_trials(lambda: Trials(trial, trials, labels))
