"""Figure 2's jobs: the `quadratic` study, with the paper's names for its columns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.studies.bundled.quadratic import Quadratic
from kerneldro.studies.fitting import Comparison, Fitted
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.studies.methods import Robust
from kerneldro.studies.samples import Simulation


def of_quadratic(
    study: Quadratic,
    n: int,
    etas: list[float],
    key: tuple[float, ...],
    trials: int,
    labels: Row,
    solver: str = "auto",
) -> Trials:
    def describe(fitted: Fitted) -> Iterator[Row]:
        for place, fit in enumerate([*fitted.erm().fits, *fitted.fits().fits]):
            decision = fit.on(fitted.trial.sample.rows)
            yield {
                "method": "mmd_dro" if place else "erm",
                "eta": etas[place - 1] if place else 0.0,
                "excess_risk": study.excess_risk(np.asarray(decision.theta)),
                "gap": decision.gap,
                "solver": decision.solver,
            }

    samples = Simulation(study, n, key, shifts=[], trials=trials)
    method, erm = Robust("mmd", etas, solver=solver), Robust("erm", solver=solver)
    return Comparison(samples, method, describe, erm=erm).trials(labels)._replace(entries=n * n)


def run(*, bound: float, d: int, n: int, seed: int, threads: int, **keys: Any) -> pd.DataFrame:
    study, labels = Quadratic(B=bound, d=d), {"B": bound, "d": d, "n": n, "seed": seed}
    prepare = partial(of_quadratic, study, n, key=(seed, bound, d, n), labels=labels, **keys)
    return run_trials(prepare, threads)
