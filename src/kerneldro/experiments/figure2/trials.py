"""Figure 2's jobs: the `quadratic` study, with the paper's names for its columns."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from kerneldro.studies.loop import Row, Solved, run_study
from kerneldro.studies.methods import Method
from kerneldro.studies.quadratic import Quadratic


def excess_risks(study: Quadratic, solved: Solved) -> Iterator[Row]:
    for place, solution in enumerate(solved.path):
        yield {
            "method": "mmd_dro" if place else "erm",
            "eta": solution.radius,
            "excess_risk": study.excess_risk(solution.theta),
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
    study, labels = Quadratic(B=bound, d=d), {"B": bound, "d": d, "n": n, "seed": seed}
    method, describe = Method("mmd", etas, solver=solver), partial(excess_risks, study)
    return run_study(
        study,
        n,
        method,
        describe,
        key=(seed, bound, d, n),
        labels=labels,
        trials=trials,
        threads=threads,
    )
