"""The one trial loop. Its numbers never depend on how the work was divided."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.batches import Queue, can_wait
from kerneldro.checks import Array, as_points
from kerneldro.labels import Labels, columns_of, rows_in_order
from kerneldro.losses.base import Loss
from kerneldro.solution import SolverError
from kerneldro.studies.base import Study
from kerneldro.studies.methods import Method
from kerneldro.studies.task import Task

Row = dict[str, Any]
#: It may ask for its solves when it is called, and read them only as it gives its rows.
Trial = Callable[[int], Iterable[Row]]

#: The share of a job's trials that may fail.
MOST_FAILED = 0.05
#: At most this many trials are begun together, and their tables have at most this many entries.
MOST_BEGUN, MOST_ENTRIES = 100, 1_000_000


_pick: ContextVar[Callable[[int], list[int]] | None] = ContextVar("pick", default=None)


@contextmanager
def only_some(pick: Callable[[int], list[int]]) -> Iterator[None]:
    """A job then runs just the trials that `pick` gives for their number."""
    token = _pick.set(pick)
    try:
        yield
    finally:
        _pick.reset(token)


def generator(seed: int, *key: float) -> np.random.Generator:
    """A random stream that depends on `seed` and on these numbers' values, and on nothing else."""
    words = struct.unpack(f"<{2 * len(key)}I", struct.pack(f"<{len(key)}d", *key))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


class Solved(NamedTuple):
    """One sample, solved by ERM and then at each radius."""

    loss: Loss
    data: Array
    path: Any


def drawn(what: str, rows: Any, n: int | None, columns: int | None = None) -> Array:
    points = as_points(f"what {what} returns", rows, columns)
    if n is not None and len(points) != n:
        raise ValueError(f"{what} must return n rows; for n = {n} it has shape {np.shape(rows)}")
    return points


def extra_support(
    study: Study, rng: np.random.Generator, data: Array, columns: Labels | None
) -> Array | None:
    extra = study.extra_support(rng, len(data))
    if extra is None or not np.size(extra):
        return None
    extra = rows_in_order("what extra_support(rng, n) returns", extra, columns)
    return drawn("extra_support(rng, n)", extra, None, data.shape[1])


def draw(study: Study, n: int, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """The data comes first from the stream, so every method sees the same."""
    data = drawn("sample(rng, n)", given := study.sample(rng, n), n)
    return data, extra_support(study, rng, data, columns_of(given))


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
    losses, queue, radii = list[Loss](), Queue(), [0.0, *method.radii]

    def trial(index: int) -> Iterable[Row]:
        losses[:] = losses or [study.loss()]
        data, extra = draw(study, n, generator(int(key[0]), *key[1:], index))
        given = study, Task(losses[0]), data, extra, radii
        read: Callable[[], Any] = partial(method.decide, *given)
        if method.is_built_in and can_wait(losses[0], ()):
            read = queue.add(partial(method.path, *given))
        return later(lambda: describe(Solved(losses[0], data, read())))

    return run_trials(trial, trials, labels, threads, entries=n * n)


def later(rows: Callable[[], Iterable[Row]]) -> Iterator[Row]:
    yield from rows()


def run_trials(
    trial: Trial,
    count: int,
    labels: Row,
    threads: int = 1,
    in_turn: bool = False,
    entries: int = MOST_ENTRIES,
) -> pd.DataFrame:
    """Collect the rows of `trial(0)`, …, `trial(count − 1)`, each under `labels` and its index.

    The run stops at an error, or if too many trials give rows with a `failure_reason`. With
    `in_turn`, each trial rests on the one before. `entries` is the size of a trial's tables, which
    decides how many trials are begun before any is read.
    """
    run = partial(_run_batch, trial, count, labels, min(MOST_ENTRIES // entries or 1, MOST_BEGUN))
    if (pick := _pick.get()) is not None:
        some = pick(count)
        return run(range(len(some)) if in_turn else some)
    workers = 1 if in_turn else min(threads, count)
    if workers == 1:
        return run(range(count))
    from joblib import Parallel, delayed

    batches = np.array_split(np.arange(count), min(count, 4 * workers))
    jobs = (delayed(run)(batch.tolist()) for batch in batches)
    table = pd.concat(Parallel(workers)(jobs), ignore_index=True)
    if "failure_reason" in table:
        failed = table.dropna(subset="failure_reason")
        _limit_failures(
            dict(zip(failed["trial"], failed["failure_reason"], strict=True)), count, labels
        )
    return table


def _run_batch(
    trial: Trial, count: int, labels: Row, together: int, indices: Sequence[int]
) -> pd.DataFrame:
    rows, failures = [], {}
    with threadpool_limits(1):  # As in the job itself: a worker does not inherit the limit.
        for first in range(0, len(indices), together):
            begun = {}
            for index in indices[first : first + together]:
                with _naming(index, labels):
                    begun[index] = trial(index)
            for index, pending in begun.items():
                with _naming(index, labels):
                    rows += (own := [{**labels, "trial": index, **row} for row in pending])
                if reasons := [row["failure_reason"] for row in own if row.get("failure_reason")]:
                    failures[index] = reasons[0]
                _limit_failures(failures, count, labels)
    return pd.DataFrame(rows)


@contextmanager
def _naming(index: int, labels: Row) -> Iterator[None]:
    try:
        yield
    except (SolverError, ValueError) as error:
        kind = SolverError if isinstance(error, SolverError) else ValueError
        raise kind(f"{_named(index, labels)}: {error}") from error


def _named(index: int, labels: Row) -> str:
    return f"trial {index} of {', '.join(f'{name}={value}' for name, value in labels.items())}"


def _limit_failures(failures: dict[int, str], count: int, labels: Row) -> None:
    if len(failures) > MOST_FAILED * count:
        index, reason = list(failures.items())[-1]
        raise SolverError(
            f"{len(failures)} of {count} trials have failed, which is over {MOST_FAILED:.0%}. The "
            f"last was {_named(index, labels)}: {reason}"
        )
