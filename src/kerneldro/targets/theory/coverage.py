"""How far a sample really lies from its distribution, in MMD."""

import pandas as pd

from kerneldro.studies.loop import Trials, run_trials
from kerneldro.targets.theory.uniform_box import UniformBox


def run(*, d: int, bandwidth: float, n: int, seed: int, trials: int) -> pd.DataFrame:
    distribution = UniformBox(d, bandwidth)
    return run_trials(
        lambda: Trials(
            lambda index: [{"mmd": distribution.distance(distribution.sample(seed, n, index))}],
            trials,
            {"n": n, "seed": seed},
        )
    )
