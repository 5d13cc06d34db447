"""Appendix E on the cube: the test mean moves, and the radius widens by the distance."""

from collections.abc import Iterator

import pandas as pd

from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.targets.theory import cube


def run(*, n: int, shifts: list[float], delta: float, seed: int, trials: int) -> pd.DataFrame:
    c2 = cube.calibrated_c2(delta)
    guarantees = {
        ball: [cube.guarantee(ball, n, delta, c2, shift) for shift in shifts]
        for ball in ("mmd", "wasserstein")
    }

    def trial(index: int) -> Iterator[Row]:
        centre = cube.sample(seed, n, index)
        for ball, listed in guarantees.items():
            erm, *path = cube.solve(ball, centre, [0, *(each["eta"] for each in listed)])
            for shift, guarantee, dro in zip(shifts, listed, path, strict=True):
                for method, s in [("erm", erm), ("dro", dro)]:
                    outcome = cube.outcome(s.theta, s.gap, s.solver, shift)
                    yield {"ball": ball, "shift": shift, **guarantee, "method": method, **outcome}

    return run_trials(lambda: Trials(trial, trials, {"n": n, "delta": delta, "seed": seed}))
