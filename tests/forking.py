"""Start Snakemake as a fork of a process that has imported it, which saves a second of each run.

Its jobs are ordinary processes. This file imports no kerneldro, so each run loads its own.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["snakemake.cli", "snakemake.workflow"])


def run_snakemake(arguments, folder, environment):
    """Its exit status, and all that it printed."""
    with tempfile.NamedTemporaryFile() as log:
        process = FORKS.Process(target=_main, args=(arguments, folder, environment, log.name))
        process.start()
        process.join(900)
        process.kill()
        process.join()
        return process.exitcode, Path(log.name).read_text("utf-8")


def _main(arguments, folder, environment, log):
    from snakemake.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv = ["snakemake", *arguments]
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(output, stream)
    main()
