"""ERM and MMD-DRO as the hypothesis class grows around a fixed best loss."""

from collections.abc import Iterator

import pandas as pd

from kerneldro import bounds
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.targets.theory.kernel_class import KernelClass
from kerneldro.targets.theory.uniform_box import UniformBox


def run(
    *, d: int, bandwidth: float, n: int, m: int, delta: float, norm: float, seed: int, trials: int
) -> pd.DataFrame:
    distribution = UniformBox(d, bandwidth)
    problem = KernelClass(distribution, m, norm)

    def trial(index: int) -> Iterator[Row]:
        errors = problem.errors(distribution.sample(seed, n, index))
        for method, eta in [("erm", 0.0), ("mmd_dro", bounds.mmd_radius(n, delta))]:
            yield {"method": method, "eta": eta, **problem.solve(errors, eta)}

    labels = {
        "n": n,
        "m": m,
        "delta": delta,
        "bound": bounds.mmd_bound(n, delta, norm=norm),
        "erm_expected": distribution.variance(problem.centres).sum() / (2 * n),
        "seed": seed,
    }
    return run_trials(lambda: Trials(trial, trials, labels))
