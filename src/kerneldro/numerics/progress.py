"""A solve's clock: progress lines on standard error, the time limit, and stopping on Ctrl-C."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from typing import Any, TypeVar

Result = TypeVar("Result")

QUIET_SECONDS = 3.0
#: How often a solve that waits for compiled code looks at its clock.
POLL_SECONDS = 0.1


class OutOfTimeError(Exception):
    """Not a `SolverError`, since nothing else may be tried."""

    def __init__(self, limit: float, incumbent: Callable[[], Any] | None) -> None:
        super().__init__(limit)
        #: Gives the last problem and candidate that a solver reported.
        self.limit, self.incumbent = limit, incumbent


@dataclass
class _Clock:
    started: float
    last_line: float
    limit: float
    incumbent: Callable[[], Any] | None = None


_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)


@contextmanager
def _running(clock: _Clock | None) -> Iterator[None]:
    token = _clock.set(clock)
    try:
        yield
    finally:
        _clock.reset(token)


@contextmanager
def timing(shown: bool, limit: float | None = None) -> Iterator[None]:
    now = time.monotonic()
    with _running(_Clock(now, now if shown else math.inf, limit or math.inf)):
        yield


@contextmanager
def quietly() -> Iterator[None]:
    clock = _clock.get()
    with _running(clock and replace(clock, last_line=math.inf)):
        yield


def report(message: str, incumbent: Callable[[], Any] | None = None) -> None:
    """Stop if the time is up. Print `message` if nothing was printed for `QUIET_SECONDS`."""
    clock, now = _clock.get(), time.monotonic()
    if clock is None:
        return
    clock.incumbent = incumbent or clock.incumbent
    if now - clock.started > clock.limit:
        raise OutOfTimeError(clock.limit, clock.incumbent)
    if now - clock.last_line >= QUIET_SECONDS:
        clock.last_line = now
        print(f"kerneldro [{now - clock.started:4.0f} s] {message}", file=sys.stderr, flush=True)


def attended(name: str, work: Callable[[threading.Event], Result]) -> Result:
    """Run compiled code in a thread, since it would hold Ctrl-C back. The event asks it to stop."""
    result: Future[Result] = Future()
    stop = threading.Event()

    def run() -> None:
        try:
            result.set_result(work(stop))
        except BaseException as error:  # Clarabel's panics are no Exception.
            result.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    try:
        while not wait([result], POLL_SECONDS).done:
            report(f"{name} is running")
    finally:
        stop.set()
        wait([result], 10 * POLL_SECONDS)
    return result.result()
