"""What every Snakemake job does around its function: log, read, call, write."""

import gc
import importlib
import json
import logging
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.runner import recipes
from kerneldro.runner.files import atomic
from kerneldro.runner.planning import FAILURE, QUIET
from kerneldro.runner.provenance import check_unchanged, package_versions
from kerneldro.runner.tables import read_table, write_table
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
    """Send standard error to the log, which ends with the cause of any failure."""
    Path(path).write_bytes(b"")
    with open(path, "a", encoding="utf-8") as log:
        shown = [] if os.environ.get(QUIET) else [sys.stderr]
        # What the user's code prints goes there too, from the workers as well.
        os.dup2(log.fileno(), sys.stdout.fileno())
        with redirect_stderr(_Tee(log, *shown)):
            handler, logger = logging.StreamHandler(), logging.getLogger("kerneldro")
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
            try:
                yield
            except KeyboardInterrupt:
                log.write("Interrupted.\n")
                sys.exit(130)
            except Exception as error:
                sys.stdout.flush()
                traceback.print_exc(file=log)
                is_expected = isinstance(error, ValueError | SolverError | OSError)
                logger.error("%s%s", FAILURE, error if is_expected else traceback.format_exc())
                sys.exit(1)


@contextmanager
def running(snakemake: Any) -> Iterator[Callable[..., Any]]:
    """Give the rule's function with its settings applied, and log what happens meanwhile."""
    call = snakemake.params.call
    with _logged(snakemake.log[0]):
        module, _, name = call["function"].rpartition(".")
        function, settings = (
            getattr(importlib.import_module(module), name),
            json.loads(call["settings"]),
        )
        check_unchanged(json.loads(call.get("files", "{}")))
        if call["parallel"]:
            settings["threads"] = snakemake.threads
        with threadpool_limits(1):
            yield partial(function, **settings)
        recipes.write(snakemake)
        if len(snakemake.log) > 1:
            Path(snakemake.log[1]).write_text(json.dumps(package_versions()), encoding="utf-8")
    gc.freeze()  # The process ends here, and need not collect first.


def read_inputs(inputs: Any) -> dict[str, pd.DataFrame | list[str]]:
    """A named input's CSV files arrive as one table, unless its name asks for paths."""
    return {key: _opened(paths, key.endswith("_paths")) for key, paths in inputs.items()}


def _opened(paths: str | list[str], as_paths: bool) -> pd.DataFrame | list[str]:
    listed = [str(paths)] if isinstance(paths, str) else list(map(str, paths))
    if as_paths or not listed[0].endswith(".csv"):
        return listed
    return pd.concat(map(read_table, listed), ignore_index=True)


def write_outputs(result: Any, outputs: Any) -> None:
    """Write a table or bytes to the only output, or a mapping of them to the named outputs."""
    pairs = (
        [(result[name], path) for name, path in outputs.items()]
        if isinstance(result, dict)
        else [(result, outputs[0])]
    )
    for content, path in pairs:
        if isinstance(content, bytes):
            with atomic(path) as temporary:
                temporary.write_bytes(content)
        else:
            write_table(content, path)
