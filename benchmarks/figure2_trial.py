"""One trial of Figure 2 at n = 200, d = 5: 13 radii, Gram matrix and certificates included."""

import cvxpy as cp
import numpy as np
import peer
from measuring import timed, verdict

import kerneldro as kd

RADII = [0.01, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
TRIALS = 10


def compare(index: int) -> tuple[float, float, float]:
    data, extra = np.random.default_rng(index).uniform(-1, 1, (2, 200, 5))
    support, loss = np.vstack([data, extra]), kd.QuadraticLinear(np.zeros(5))
    ours, path = timed(lambda: kd.solve_path(loss, data, kd.MMDBall(extra_support=extra), RADII), 9)
    theirs, values = timed(
        lambda: peer.solve_path(lambda t: (support @ t, cp.sum_squares(t) / 2), support, 200, RADII)
    )
    return ours, theirs, np.abs(np.subtract(values, [s.value for s in path])).max()


ours, theirs, difference = np.transpose([compare(index) for index in range(TRIALS)])
print(f"kerneldro {1e3 * ours.mean():.1f} ms, Clarabel {theirs.mean():.2f} s, mean of {TRIALS}")
print(f"largest difference in value {difference.max():.1e}")
verdict("speed-up", theirs.sum() / ours.sum(), 150)
