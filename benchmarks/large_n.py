"""The squared loss at d = 10: MMD at n = 20,000, and the divergence balls to n = 300,000."""

import tracemalloc
from functools import partial

import numpy as np
import peer
from measuring import peak_megabytes, timed, verdict

import kerneldro as kd


def sample(n: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 10))
    y = x @ rng.normal(size=10) + rng.normal(size=n)
    return np.column_stack([x, y / y.std()])


loss, small = kd.SquaredError(), sample(2000)
ours, solution = timed(lambda: kd.solve(loss, sample(20_000), kd.MMDBall(0.05), tol=1e-6))
print(f"MMD, n = 20,000: {ours:.1f} s, relative gap {solution.gap / solution.value:.0e}")
verdict("peak memory in MB", peak_megabytes(), 2000, at_most=True)
theirs, _ = timed(lambda: peer.solve_path(peer.squared_error(small), small, len(small), [0.05]))
print(f"Clarabel, n = 2,000: {theirs:.1f} s")
verdict("our time over Clarabel's", ours / theirs, 1, at_most=True)

for name, ball in [
    ("Neyman", kd.ChiSquareBall(0.05)),
    ("Pearson", kd.ChiSquareBall(0.05, form="pearson")),
    ("KL", kd.KLBall(0.05)),
]:
    for n in (10_000, 100_000, 300_000):
        tracemalloc.start()
        seconds, _ = timed(partial(kd.solve, loss, sample(n), ball, progress=False))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{name}, n = {n:,}: {seconds:.1f} s, {peak / n / 1000:.2f} kB a row")
