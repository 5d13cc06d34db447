"""Settings, clocks and peak memory, shared by the benchmarks."""

import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import scipy.linalg  # noqa: F401  A limit on threads holds only for libraries that are loaded.
from threadpoolctl import threadpool_limits

import kerneldro as kd
from kerneldro.pipeline.settings import Settings, load_schema, resolve

Result = TypeVar("Result")


def settings(target: str, **given: object) -> Settings:
    schema = load_schema(Path(kd.snakefile()).parent)
    return resolve({target: given}, schema)[target]


def timed(work: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The median time on one BLAS thread, and the last result."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2], result


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def verdict(name: str, value: float, target: float, *, at_most: bool = False) -> None:
    met = value <= target if at_most else value >= target
    side = "at most" if at_most else "at least"
    print(
        f"{name}: {value:.4g} (target {side} {target:g}: {'met' if met else 'MISSED'})", flush=True
    )
