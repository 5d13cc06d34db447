"""The one trial loop. Its numbers never depend on how the work was divided."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.solution import SolverError

Row = dict[str, Any]

#: The share of a job's trials that may fail.
MOST_FAILED = 0.05
#: At most this many trials are begun together, and their tables have at most this many entries.
MOST_BEGUN, MOST_ENTRIES = 100, 1_000_000


class Trials(NamedTuple):
    #: Takes a trial's index. It may ask for its solves at once, and read them as it gives its rows.
    begin: Callable[[int], Iterable[Row]]
    count: int  # type: ignore[assignment]
    #: The first columns of every row.
    labels: Row
    #: The size of a trial's tables, which decides how many trials are begun before any is read.
    entries: int = MOST_ENTRIES
    #: Whether each trial rests on the one before.
    in_turn: bool = False
    #: Wraps each step of a trial, to name the place of an error.
    guard: Callable[[], AbstractContextManager[None]] = nullcontext


_pick: ContextVar[Callable[[int], list[int]] | None] = ContextVar("pick", default=None)
#: It is told each share of a job's trials that has just been done.
on_progress: ContextVar[Callable[[float], Any]] = ContextVar("progress", default=lambda _: None)


@contextmanager
def only_some(pick: Callable[[int], list[int]]) -> Iterator[None]:
    """Make a job run just the trials that `pick` gives for their number."""
    token = _pick.set(pick)
    try:
        yield
    finally:
        _pick.reset(token)


def generator(seed: int, *key: float) -> np.random.Generator:
    """Return a random stream that depends only on `seed` and on these numbers' values."""
    words = struct.unpack(f"<{2 * len(key)}I", struct.pack(f"<{len(key)}d", *key))
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=words))


def run_trials(prepare: Callable[[], Trials], threads: int = 1) -> pd.DataFrame:
    """Collect the rows of every trial. Each worker calls `prepare`, since a loss may not pickle.

    The run stops at an error, or if too many trials give rows with a `failure_reason`.
    """
    trials, pick = prepare(), _pick.get()
    if pick is not None:
        some = pick(trials.count)
        return _run(trials, range(len(some)) if trials.in_turn else some)
    workers = 1 if trials.in_turn else min(threads, trials.count)
    if workers == 1:
        return _run(trials, range(trials.count))
    from joblib import Parallel, delayed

    # Many batches share the work evenly, but small ones make small stacks.
    rounds = min(math.ceil(trials.count / workers / MOST_BEGUN), 4)
    batches = np.array_split(np.arange(trials.count), workers * rounds)
    jobs = (delayed(_run_in_worker)(prepare, Path.cwd(), each.tolist()) for each in batches)
    tables = []
    for batch, table in zip(batches, Parallel(workers, return_as="generator")(jobs), strict=True):
        tables.append(table)
        on_progress.get()(len(batch) / trials.count)
    table = pd.concat(tables, ignore_index=True)
    if "failure_reason" in table:
        failed = table.dropna(subset="failure_reason")
        _limit_failures(dict(zip(failed["trial"], failed["failure_reason"], strict=True)), trials)
    return table


def _run_in_worker(prepare: Callable[[], Trials], folder: Path, indices: list[int]) -> pd.DataFrame:
    with chdir(folder):  # The worker may have been started in another.
        return _run(prepare(), indices)


def _run(trials: Trials, indices: Sequence[int]) -> pd.DataFrame:
    rows, failures, labels = [], {}, trials.labels
    together = min(MOST_ENTRIES // trials.entries or 1, MOST_BEGUN)
    with threadpool_limits(1):
        for first in range(0, len(indices), together):
            begun = {}
            for index in indices[first : first + together]:
                with _naming(index, labels), trials.guard():
                    begun[index] = trials.begin(index)
            for index in list(begun):
                with _naming(index, labels), trials.guard():
                    rows += (own := [{**labels, "trial": index, **r} for r in begun.pop(index)])
                if reasons := [row["failure_reason"] for row in own if row.get("failure_reason")]:
                    failures[index] = reasons[0]
                _limit_failures(failures, trials)
                on_progress.get()(1 / trials.count)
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


def _limit_failures(failures: dict[int, str], trials: Trials) -> None:
    if len(failures) > MOST_FAILED * trials.count:
        index, reason = list(failures.items())[-1]
        raise SolverError(
            f"{len(failures)} of {trials.count} trials have failed, which is over "
            f"{MOST_FAILED:.0%}. The last was {_named(index, trials.labels)}: {reason}"
        )
