"""Figure 2(b) with the mean of z moved to μ in every coordinate, so the best loss is not zero."""

import pandas as pd

from kerneldro.studies.bundled.quadratic import Quadratic
from kerneldro.studies.loop import run_trials
from kerneldro.targets.figure2.trials import of_quadratic


def run(*, d: int, n: int, mu: float, etas: list[float], seed: int, trials: int) -> pd.DataFrame:
    study, labels = Quadratic(d=d, mean=mu), {"d": d, "n": n, "mu": mu, "seed": seed}
    return run_trials(lambda: of_quadratic(study, n, etas, (seed, 1.0, d, n), trials, labels))
