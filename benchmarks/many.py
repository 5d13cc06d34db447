"""Many small solves, against a release: `python benchmarks/many.py ITS_SRC_FOLDER [WORD ...]`.

`git worktree add` gives such a folder, here for 0c5c73c, which calls `solve_path` for each data
set. Words choose the pairs of loss and ball whose names contain them all.
"""

import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
from measuring import server, verdict

import kerneldro as kd

RADII = np.array([0.01, 0.03, 0.1, 0.3])
LOSSES = {
    "newsvendor": kd.Newsvendor(1, 4),
    "portfolio": kd.MeanCVaR(0.2, 10),
    "squared": kd.SquaredError(),
    "absolute": kd.AbsoluteError(),
    "logistic": kd.Logistic(l2=0.01),
    "hinge": kd.Hinge(l2=0.01),
}
BALLS = ["cvar", "tv", "kl", "neyman", "pearson", "mmd", "wasserstein", "support"]
#: Data sets, rows, and the target for the median pair.
WORK = [(100, 30, 10), (100, 150, 3), (1, 30, 2)]
#: The release takes the same time for each data set, so it is timed on this many.
TIMED_IN_RELEASE = 5


def data_set(loss: str, rng: np.random.Generator, n: int) -> np.ndarray:
    if loss == "newsvendor":
        return rng.exponential(1, (n, 1))
    if loss == "portfolio":
        steps = np.arange(1, 11)
        return rng.normal(0, 0.02, (n, 1)) + rng.normal(0.03 * steps, 0.025 * steps, (n, 10))
    x = rng.normal(size=(n, 5))
    y = x.sum(axis=1) + rng.normal(size=n)
    return np.column_stack([x, np.sign(y) if LOSSES[loss].has_labels else y])


def make_ball(loss: str, ball: str) -> Any:
    norm, order = 1 if loss == "portfolio" else 2, 2 if loss == "squared" else 1
    return {
        "cvar": kd.CVaRBall(),
        "tv": kd.TVBall(),
        "kl": kd.KLBall(),
        "neyman": kd.ChiSquareBall(),
        "pearson": kd.ChiSquareBall(form="pearson"),
        "mmd": kd.MMDBall(),
        "wasserstein": kd.WassersteinBall(norm=norm, order=order),
        "support": kd.WassersteinBall(domain="support"),
    }[ball]


def work(loss: str, ball: str, count: int, n: int) -> tuple[Callable[[], Any], int]:
    """A call, and the number of data sets that it solves."""
    rng, given = np.random.default_rng(0), (LOSSES[loss], make_ball(loss, ball))
    tables = [data_set(loss, rng, n) for _ in range(max(count, TIMED_IN_RELEASE))]
    if count > 1 and hasattr(kd, "solve_many"):
        return lambda: kd.solve_many(given[0], tables, given[1], RADII, progress=False), count
    tables = tables[:TIMED_IN_RELEASE]
    return lambda: [kd.solve_path(given[0], t, given[1], RADII) for t in tables], len(tables)


def serve() -> None:
    """Answer each line with the processor seconds that one data set takes."""
    for line in sys.stdin:
        loss, ball, count, n = json.loads(line)
        work(loss, ball, 1, 10)[0]()
        (run, solved), start = work(loss, ball, count, n), time.process_time()
        run()
        print((time.process_time() - start) / solved, flush=True)


def working_memory(count: int) -> float:
    """Megabytes at the peak, less those of the solutions that are returned."""
    run = work("portfolio", "mmd", count, 30)[0]
    tracemalloc.start()
    kept = run()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - held) / 1e6 if kept else np.nan


def compare(source: str, *words: str) -> None:
    ours, theirs = server(__file__, None), server(__file__, source)
    pairs = [(a, b) for a in LOSSES for b in BALLS if all(w in f"{a} {b}" for w in words)]
    for count, n, target in WORK:
        ratios = []
        for pair in pairs:
            new, old = (each(*pair, count, n) / len(RADII) for each in (ours, theirs))
            ratios.append(old / new)
            print(f"  {', '.join(pair)}: {1e3 * new:.2f} ms a solve against {1e3 * old:.2f} ms")
        name = f"{count} × {n} rows, from {min(ratios):.1f} to {max(ratios):.1f}, median"
        verdict(name, float(np.median(ratios)), target)
    few, many = working_memory(200), working_memory(1000)
    verdict(f"memory for 1,000 data sets over {few:.0f} MB for 200", many / few, 1.2, at_most=True)


if __name__ == "__main__":
    compare(*sys.argv[1:]) if sys.argv[1:] else serve()
