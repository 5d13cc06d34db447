"""What a job is, and what it asks of the machine. The Snakefile imports this, so it stays light."""

import json
import math
from typing import NamedTuple

from kerneldro.runner.provenance import code_digest
from kerneldro.runner.settings import Settings

MOST_JOBS = 50_000
MOST_THREADS = 8
#: Python with NumPy, SciPy, pandas and CVXPY loaded, and Snakemake's own process on a cluster.
BASE_MEGABYTES = 350
#: Set while a progress bar shows. It finds the cause of a failure in the log, after this prefix.
QUIET, FAILURE = "KERNELDRO_QUIET", "kerneldro: "


class Job(NamedTuple):
    """A call of `function`, named within kerneldro, with generous costs on one core."""

    function: str
    settings: Settings
    seconds: float = 1.0
    #: Beyond the base, for each worker.
    megabytes: float = 0.0
    #: The function takes `threads`, and divides its trials among them.
    parallel: bool = False
    #: The user's files that it runs or reads, with their digests.
    files: Settings | None = None

    def call(self) -> Settings:
        """All that the result depends on. Snakemake runs the job again when any of it changes."""
        function = f"kerneldro.{self.function}"
        return {
            "function": function,
            "settings": _as_text(self.settings),
            "parallel": self.parallel,
            "code": code_digest(function.rpartition(".")[0]),
            "files": _as_text(self.files or {}),
        }

    def threads(self) -> int:
        # Starting a worker takes seconds, so short jobs get none.
        return max(1, min(MOST_THREADS, math.ceil(self.seconds / 30))) if self.parallel else 1

    def mem_mb(self, threads: int, attempt: int) -> int:
        processes = threads + (threads > 1)
        return attempt * math.ceil(processes * (BASE_MEGABYTES + self.megabytes))

    def minutes(self, threads: int, attempt: int) -> int:
        return attempt * (5 + math.ceil(2 * self.seconds / threads / 60))


def _as_text(settings: Settings) -> str:
    # Snakemake's report puts a job's params into a script block as they are.
    return json.dumps(settings).replace("<", r"\u003c")


def pooling(function: str, rows: int) -> Job:
    """A job that holds tables of this many rows in all."""
    return Job(function, {}, seconds=5e-5 * rows, megabytes=6e-4 * rows)


def refuse_past(target: str, what: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(
            f"{target} asks for {size:,} {what}, and the limit is {most:,}. "
            "Split the grid over several outdirs."
        )
