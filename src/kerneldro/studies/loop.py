"""Run independent trials so that the numbers never depend on how the work was divided."""

import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.solution import SolverError

Row = dict[str, Any]
Trial = Callable[[int], Iterable[Row]]


def generator(seed: int, *key: float) -> np.random.Generator:
    """A random stream that depends on `seed` and on these numbers' values, and on nothing else."""
    words = struct.unpack(f"<{2 * len(key)}I", struct.pack(f"<{len(key)}d", *key))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


def run_trials(trial: Trial, count: int, labels: Row, threads: int = 1) -> pd.DataFrame:
    """Collect the rows of `trial(0)`, …, `trial(count − 1)`, each under `labels` and its index."""
    workers = min(threads, count)
    if workers == 1:
        return _run_batch(trial, range(count), labels)
    from joblib import Parallel, delayed

    batches = np.array_split(np.arange(count), min(count, 4 * workers))
    tables = Parallel(workers)(delayed(_run_batch)(trial, b.tolist(), labels) for b in batches)
    return pd.concat(tables, ignore_index=True)


def _run_batch(trial: Trial, indices: Iterable[int], labels: Row) -> pd.DataFrame:
    rows = []
    with threadpool_limits(1):  # As in the job itself: a worker does not inherit the limit.
        for index in indices:
            try:
                rows += [{**labels, "trial": index, **row} for row in trial(index)]
            except SolverError as error:
                where = ", ".join(f"{name}={value}" for name, value in labels.items())
                raise SolverError(f"trial {index} of {where}: {error}") from error
    return pd.DataFrame(rows)
