"""The one trial loop. Its numbers never depend on how the work was divided."""

import struct
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.api import solve_path
from kerneldro.balls.base import Ball
from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.checks import Array, as_points
from kerneldro.losses.base import Loss
from kerneldro.solution import Solution, SolverError
from kerneldro.studies.base import Study

Row = dict[str, Any]
Trial = Callable[[int], Iterable[Row]]


def generator(seed: int, *key: float) -> np.random.Generator:
    """A random stream that depends on `seed` and on these numbers' values, and on nothing else."""
    words = struct.unpack(f"<{2 * len(key)}I", struct.pack(f"<{len(key)}d", *key))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


class Method(NamedTuple):
    """A ball by its name, with its own keywords, along some radii."""

    name: str
    radii: list[float]
    options: Row = {}  # noqa: RUF012
    solver: str = "auto"

    def ball(self, study: Study, extra: Array | None) -> Ball:
        options = dict(self.options)
        if options.get("domain") == "box":
            options["domain"] = study.domain()
            if options["domain"] is None:
                raise ValueError(
                    f"the {self.name} ball has `domain: box`, so domain() must return a kd.Box"
                )
        if "norm" in options:
            options["norm"] = float(options["norm"])
        if "kernel" in BALLS[self.name].keywords:
            options["kernel"] = KERNELS[options.get("kernel", "gaussian")].with_options(**options)
        is_finite = options.get("domain", "support" if self.name == "mmd" else None) == "support"
        return BALLS[self.name].with_options(**options, extra_support=extra if is_finite else None)


class Solved(NamedTuple):
    """One sample, solved by ERM and then at each radius."""

    loss: Loss
    data: Array
    ball: Ball
    path: list[Solution]
    #: For whatever else the trial draws.
    rng: np.random.Generator


def drawn(what: str, rows: Any, n: int | None, columns: int | None = None) -> Array:
    points = as_points(f"what {what} returns", rows, columns)
    if n is not None and len(points) != n:
        raise ValueError(f"{what} must return n rows; for n = {n} it has shape {np.shape(rows)}")
    return points


def draw(study: Study, n: int, method: Method, rng: np.random.Generator) -> tuple[Array, Ball]:
    """The data comes first from the stream, so every method sees the same."""
    data, extra = drawn("sample(rng, n)", study.sample(rng, n), n), study.extra_support(rng, n)
    if extra is None or not np.size(extra):
        return data, method.ball(study, None)
    return data, method.ball(study, drawn("extra_support(rng, n)", extra, None, data.shape[1]))


def run_study(
    study: Study,
    n: int,
    method: Method,
    describe: Callable[[Solved], Iterable[Row]],
    *,
    key: tuple[float, ...],
    labels: Row,
    trials: int,
    threads: int = 1,
) -> pd.DataFrame:
    """Draw and solve each trial, and collect its rows. `key` starts with the seed."""
    # Each worker asks for its own, since the user's loss may not travel between processes.
    losses: list[Loss] = []

    def trial(index: int) -> Iterable[Row]:
        losses[:] = losses or [study.loss()]
        loss, rng = losses[0], generator(int(key[0]), *key[1:], index)
        data, ball = draw(study, n, method, rng)
        path = solve_path(
            loss, data, ball, [0, *method.radii], solver=method.solver, progress=False
        )
        return describe(Solved(loss, data, ball, path, rng))

    return run_trials(trial, trials, labels, threads)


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
            except (SolverError, ValueError) as error:
                where = ", ".join(f"{name}={value}" for name, value in labels.items())
                kind = SolverError if isinstance(error, SolverError) else ValueError
                raise kind(f"trial {index} of {where}: {error}") from error
    return pd.DataFrame(rows)
