"""Settings, clocks and peak memory, shared by the benchmarks."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  A limit on threads holds only for libraries that are loaded.
from threadpoolctl import threadpool_limits

import kerneldro as kd

Result = TypeVar("Result")


def settings(target: str, **given: object) -> dict:
    # A release that is timed beside us imports this file too, and has another layout.
    from kerneldro.pipeline.settings import load_schema, resolve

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


def server(script: str, source: str | None, *arguments: str) -> Callable[..., float]:
    """Start a script on one thread, on our code or a release's, and return a function to ask it.

    The script answers each line of JSON with a number.
    """
    settings = {"OPENBLAS_NUM_THREADS": "1"} | ({"PYTHONPATH": source} if source else {})
    pipes: Any = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    child = subprocess.Popen(
        [sys.executable, script, *arguments], env=os.environ | settings, **pipes
    )

    def ask(*question: Any) -> float:
        child.stdin.write(json.dumps(question).encode() + b"\n")
        child.stdin.flush()
        return float(child.stdout.readline())

    return ask


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def verdict(name: str, value: float, target: float, *, at_most: bool = False) -> None:
    met = value <= target if at_most else value >= target
    side = "at most" if at_most else "at least"
    print(
        f"{name}: {value:.4g} (target {side} {target:g}: {'met' if met else 'MISSED'})", flush=True
    )
