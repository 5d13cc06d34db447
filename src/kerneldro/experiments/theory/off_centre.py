"""Figure 2(b) with the mean of z moved to μ in every coordinate, so the best loss is not zero."""

import pandas as pd

from kerneldro.experiments.figure2.trials import draw, solve_sample
from kerneldro.studies.loop import run_trials


def run(*, d: int, n: int, mu: float, etas: list[float], seed: int, trials: int) -> pd.DataFrame:
    return run_trials(
        lambda index: solve_sample(*draw(seed, 1.0, d, n, index), etas, mean=mu),
        trials,
        {"d": d, "n": n, "mu": mu, "seed": seed},
    )
