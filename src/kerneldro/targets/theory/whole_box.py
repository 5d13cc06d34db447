"""Theorem 4.1 under its own hypotheses, beside the program on sampled points.

The last column is regressed on the others, all uniform and independent, so the risk is exact.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from kerneldro import bounds
from kerneldro.api import solve_path
from kerneldro.balls.box import Box
from kerneldro.balls.mmd import MMDBall
from kerneldro.losses.squared import SquaredError
from kerneldro.studies.loop import Row, Trials, generator, run_trials
from kerneldro.targets.theory.uniform_box import UniformBox


def run(
    *, d: int, bandwidth: float, n: int, extra: list[int], delta: float, seed: int, trials: int
) -> pd.DataFrame:
    distribution, loss = UniformBox(d, bandwidth), SquaredError()

    def trial(index: int) -> Iterator[Row]:
        data, rng = distribution.sample(seed, n, index), generator(seed, d, n, index, 1)
        radii = {
            "theorem": bounds.mmd_radius(n, delta),
            "bootstrap": bounds.bootstrap_mmd_radius(
                data, delta, kernel=distribution.kernel, random_state=rng
            ),
        }
        points = rng.uniform(-1, 1, (max(extra), d))
        balls = {np.inf: MMDBall(kernel=distribution.kernel, domain=Box(-1, 1))}
        balls |= {
            count: MMDBall(kernel=distribution.kernel, extra_support=points[:count])
            for count in extra
        }
        paths = {
            count: solve_path(loss, data, ball, list(radii.values()), tol=1e-4, progress=False)
            for count, ball in balls.items()
        }
        for count, path in paths.items():
            for rule, solution, on_box in zip(radii, path, paths[np.inf], strict=True):
                slopes, intercept = solution.theta[:-1], solution.theta[-1]
                yield {
                    "rule": rule,
                    "extra_points": count,
                    "eta": solution.radius,
                    "covered": distribution.distance(data) <= solution.radius,
                    "value": solution.value,
                    "share_of_box_value": solution.value / on_box.value,
                    "risk": (1 + slopes @ slopes) / 3 + intercept**2,
                    "proved": solution.upper_bound_proved,
                    "gap": solution.gap,
                }

    return run_trials(lambda: Trials(trial, trials, {"d": d, "n": n, "seed": seed}))
