"""What every Snakemake job does around its step: log, read, call, write."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from kerneldro.experiments.tables import atomic, read_table, write_table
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
def logged(path: str) -> Iterator[None]:
    """Copy standard error to the log. For a fault that is not a bug, show the message alone."""
    with open(path, "w", encoding="utf-8") as log, redirect_stderr(_Tee(sys.stderr, log)):
        try:
            yield
        except Exception as error:
            traceback.print_exc(file=log)
            if isinstance(error, ValueError | SolverError | OSError):
                sys.exit(f"kerneldro: {error}")
            raise


def call_step(step: dict[str, Any], inputs: Any, **options: Any) -> Any:
    """Call the step's function with its settings, and with each named input as one table.

    An input called `files` is there to trigger reruns, and the step opens it by itself.
    """
    module, _, name = step["function"].rpartition(".")
    tables = {
        key: pd.concat(map(read_table, [paths] if isinstance(paths, str) else paths))
        for key, paths in inputs.items()
        if key != "files"
    }
    tables = {key: table.reset_index(drop=True) for key, table in tables.items()}
    return getattr(importlib.import_module(module), name)(**tables, **step["settings"], **options)


def write_tables(result: pd.DataFrame | dict[str, pd.DataFrame], outputs: Any) -> None:
    """Write one table to the only output, or a mapping of tables to the outputs of those names."""
    if isinstance(result, pd.DataFrame):
        write_table(result, outputs[0])
    else:
        for name, path in outputs.items():
            write_table(result[name], path)


def write_yaml(content: dict[str, Any], path: str | Path) -> None:
    import yaml

    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
