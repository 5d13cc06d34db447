"""How far a sample really lies from its law, in MMD."""

import pandas as pd

from kerneldro.experiments.theory.uniform_box import UniformBox
from kerneldro.studies.loop import Trials, run_trials


def run(*, d: int, bandwidth: float, n: int, seed: int, trials: int) -> pd.DataFrame:
    law = UniformBox(d, bandwidth)
    return run_trials(
        lambda: Trials(
            lambda index: [{"mmd": law.distance(law.sample(seed, n, index))}],
            trials,
            {"n": n, "seed": seed},
        )
    )
