"""MMD on the whole box at n = 100, beside Clarabel on 1,000 sampled points."""

from functools import partial

import numpy as np
import peer
from measuring import peak_megabytes, timed, verdict

import kerneldro as kd


def sample(columns: int) -> np.ndarray:
    rows = np.random.default_rng(0).uniform(-1, 1, (100, columns))
    rows[:, -1] = rows.mean(axis=1)
    return rows


ball, found = kd.MMDBall(0.1, domain=kd.Box(-1, 1)), {}
for columns in (3, 4, 5, 10):
    for loss in (kd.SquaredError(), kd.AbsoluteError()):
        seconds, solution = timed(partial(kd.solve, loss, sample(columns), ball, progress=False))
        found.setdefault(columns, (seconds, solution))
        kind = "proved" if solution.upper_bound_proved else "an estimate"
        print(
            f"{loss}, {columns} columns: {seconds:.1f} s, {solution.value:.5f}, {kind}", flush=True
        )
verdict("peak memory in MB", peak_megabytes(), 1000, at_most=True)

support = np.vstack([sample(3), np.random.default_rng(1).uniform(-1, 1, (1000, 3))])
theirs, (value,) = timed(lambda: peer.solve_path(peer.squared_error(support), support, 100, [0.1]))
print(f"Clarabel on the sampled program, 3 columns: {theirs:.1f} s, {value:.5f}")
verdict("speed-up", theirs / found[3][0], 4)
verdict("our value less the sampled one", found[3][1].value - value, 0)
