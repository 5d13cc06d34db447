"""Progress lines on standard error, for solves that turn out to be long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

QUIET_SECONDS = 3.0


@dataclass
class _Clock:
    started: float
    last_line: float


_clock: ContextVar[_Clock | None] = ContextVar("clock", default=None)


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    now = time.monotonic()
    token = _clock.set(_Clock(now, now) if enabled else None)
    try:
        yield
    finally:
        _clock.reset(token)


def report(message: str) -> None:
    """Print `message` if nothing was printed for `QUIET_SECONDS`."""
    clock, now = _clock.get(), time.monotonic()
    if clock is not None and now - clock.last_line >= QUIET_SECONDS:
        clock.last_line = now
        print(f"kerneldro [{now - clock.started:4.0f} s] {message}", file=sys.stderr, flush=True)
