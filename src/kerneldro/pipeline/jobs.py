"""What every Snakemake job does around its function: log, read, call, write and record."""

import gc
import logging
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from threadpoolctl import threadpool_limits

from kerneldro.pipeline import records
from kerneldro.pipeline.files import atomic
from kerneldro.pipeline.planning import FAILURE, QUIET
from kerneldro.pipeline.provenance import check_unchanged, file_of, package_versions
from kerneldro.pipeline.tables import read_table, write_table
from kerneldro.pipeline.target import Step
from kerneldro.solution import SolverError
from kerneldro.studies import opened_files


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


def run(snakemake: Any) -> None:
    with _logged(snakemake.log[0]), threadpool_limits(1):
        step, call, outdir = pickle.loads(snakemake.params.step.getvalue())
        (outdir / step.record).unlink(missing_ok=True)
        check_unchanged(call["files"])
        inputs = [str(outdir / path) for paths in step.inputs.values() for path in paths]
        with opened_files.noting([*map(file_of, call["files"]), *inputs]) as opened:
            probe = step.job.probe and step.job.probe.run()
            perform(step, outdir, outdir, snakemake.threads)
        made_by = call | {"opened": opened, "probe": probe, "versions": package_versions()}
        records.write(step, outdir, made_by)
    gc.freeze()  # The process ends here, and need not collect first.


def perform(step: Step, outdir: Path, into: Path, threads: int = 1, **more: Any) -> None:
    """Read the step's inputs under `outdir`, run it, and write its outputs under `into`."""
    inputs = {
        name: _opened([str(outdir / path) for path in paths], name.endswith("_paths"))
        for name, paths in step.inputs.items()
    }
    result = step.job.run(**inputs, **more, **({"threads": threads} if step.job.parallel else {}))
    for name, path in step.outputs.items():
        content = result[name] if isinstance(result, dict) else result
        if isinstance(content, bytes):
            with atomic(into / path) as temporary:
                temporary.write_bytes(content)
        else:
            write_table(content, into / path)


def _opened(paths: list[str], as_paths: bool) -> pd.DataFrame | list[str]:
    """Read an input's CSV files as one table, unless its name asks for paths."""
    if as_paths or not paths[0].endswith(".csv"):
        return paths
    return pd.concat(map(read_table, paths), ignore_index=True)
