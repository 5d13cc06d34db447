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


ball = kd.MMDBall(0.1, domain=kd.Box(-1, 1))
support = np.random.default_rng(1).uniform(-1, 1, (1100, 3))
support[:100] = sample(3)
ours, solution = timed(partial(kd.solve, kd.SquaredError(), sample(3), ball), 3)
theirs, (value,) = timed(lambda: peer.solve_path(peer.squared_error(support), support, 100, [0.1]))
print(f"3 columns: {ours:.2f} s, and Clarabel on the sampled program {theirs:.1f} s")
verdict("speed-up", theirs / ours, 4)
verdict("our value less the sampled one", solution.value - value, 0)

for columns in (4, 5, 10):
    for loss in (kd.SquaredError(), kd.AbsoluteError()):
        seconds, solution = timed(partial(kd.solve, loss, sample(columns), ball, progress=False))
        kind = "proved" if solution.upper_bound_proved else "an estimate"
        print(f"{loss}, {columns} columns: {seconds:.1f} s, {kind}", flush=True)
verdict("peak memory in MB", peak_megabytes(), 1000, at_most=True)
