"""Figure 2(b) with the mean of z moved to μ in every coordinate, so the best loss is not zero."""

from functools import partial

import pandas as pd

from kerneldro.experiments.figure2.trials import excess_risks
from kerneldro.studies.loop import run_study
from kerneldro.studies.methods import Method
from kerneldro.studies.quadratic import Quadratic


def run(*, d: int, n: int, mu: float, etas: list[float], seed: int, trials: int) -> pd.DataFrame:
    study, labels = Quadratic(d=d, mean=mu), {"d": d, "n": n, "mu": mu, "seed": seed}
    describe = partial(excess_risks, study)
    return run_study(
        study, n, Method("mmd", etas), describe, key=(seed, 1.0, d, n), labels=labels, trials=trials
    )
