"""Each ball at its theorem's radius, against n, on the cube."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

import kerneldro as kd
from kerneldro.inputs.checks import Array
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.targets.theory import cube

#: Below this χ² radius, the excess risk is under the solver's tolerance.
CLOSED_FORM_RADIUS = 1e-7


def chi_square_theta(centre: Array, radius: float) -> Array:
    """Return the DRO solution as the radius goes to 0.

    Its excess risk is right to a relative O(√η).
    """
    mean = centre @ cube.CORNERS
    pull = np.cov(cube.CORNERS.T, aweights=centre, ddof=0) @ mean
    return pull * math.sqrt(radius / (mean @ pull)) - mean


def run(*, ball: str, sizes: list[int], delta: float, seed: int, trials: int) -> pd.DataFrame:
    c2 = cube.calibrated_c2(delta) if ball == "wasserstein" else math.nan
    guarantees = {n: cube.guarantee(ball, n, delta, c2) for n in sizes}

    def trial(index: int) -> Iterator[Row]:
        for n, guarantee in guarantees.items():
            centre, eta = cube.sample(seed, n, index), guarantee["eta"]
            erm, dro = cube.solve(ball, centre, [0, eta])
            outcome = cube.outcome(dro.theta, dro.gap, dro.solver)
            if ball == "chi2" and eta < CLOSED_FORM_RADIUS:
                theta = chi_square_theta(centre, eta)
                worst = kd.worst_case(
                    cube.LOSS, theta, cube.CORNERS, kd.ChiSquareBall(eta), sample_weight=centre
                )
                outcome = cube.outcome(theta, abs(worst.value - dro.lower_bound), "closed_form")
            shared = {
                "n": n,
                **guarantee,
                "covered": cube.distance(ball, cube.distribution(), centre) <= eta,
            }
            yield {**shared, "method": "dro", **outcome}
            yield {**shared, "method": "erm", **cube.outcome(erm.theta, erm.gap, erm.solver)}

    return run_trials(lambda: Trials(trial, trials, {"ball": ball, "delta": delta, "seed": seed}))
