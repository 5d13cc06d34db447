"""What every Snakemake job does around its step: log, read, call, write."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO

import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.runner.tables import atomic, read_table, write_table
from kerneldro.solution import SolverError


class _Tee:
    def __init__(self, *streams: TextIO) -> None:
        self.streams = streams

    def write(self, text: str) -> int:
        for stream in self.streams:
            stream.write(text)
        self.flush()
        return len(text)

    def flush(self) -> None:
        for stream in self.streams:
            stream.flush()


@contextmanager
def _logged(path: str) -> Iterator[None]:
    """Copy standard error to the log. For a fault that is not a bug, show the message alone."""
    with open(path, "w", encoding="utf-8") as log, redirect_stderr(_Tee(sys.stderr, log)):
        try:
            yield
        except Exception as error:
            traceback.print_exc(file=log)
            if isinstance(error, ValueError | SolverError | OSError):
                sys.exit(f"kerneldro: {error}")
            raise


def run_step(snakemake: Any) -> None:
    """Call the step's function with the job's inputs and settings, and write what it returns.

    A named input's CSV files arrive as one table. Any other input arrives as paths.
    """
    step, inputs = snakemake.params.step, snakemake.input
    with _logged(snakemake.log[0]):
        module, _, name = step["function"].rpartition(".")
        function = getattr(importlib.import_module(module), name)
        named = {key: _opened(paths) for key, paths in inputs.items()}
        threads = {"threads": snakemake.threads} if step["parallel"] else {}
        # More BLAS threads would sum in another order, and change the last bits.
        with threadpool_limits(1):
            result = function(*([] if named else inputs), **named, **step["settings"], **threads)
        _write(result, snakemake.output)


def _opened(paths: str | list[str]) -> pd.DataFrame | list[str]:
    listed = [str(paths)] if isinstance(paths, str) else list(map(str, paths))
    if not listed[0].endswith(".csv"):
        return listed
    return pd.concat(map(read_table, listed), ignore_index=True)


def _write(result: Any, outputs: Any) -> None:
    """Write a table to the only output, or a mapping of tables and bytes to the named outputs."""
    if isinstance(result, pd.DataFrame):
        write_table(result, outputs[0])
        return
    for name, path in outputs.items():
        if isinstance(result[name], bytes):
            with atomic(path) as temporary:
                temporary.write_bytes(result[name])
        else:
            write_table(result[name], path)
