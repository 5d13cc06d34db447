"""What a job is, and what it asks of the machine. The Snakefile imports this, so it stays light."""

import math
from pkgutil import resolve_name
from typing import Any, NamedTuple

from kerneldro.pipeline.provenance import code_digest
from kerneldro.pipeline.settings import Settings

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
    #: Other functions of ours, which its settings name.
    uses: tuple[str, ...] = ()
    #: Gives a digest of the data that the user's code makes, wherever that comes from.
    probe: "Job | None" = None
    #: How many trials its table must have, if that is known before it runs.
    trials: int | None = None
    gpus: int = 0

    def call(self) -> Settings:
        """Return the settings, the code and the user's files that its result depends on."""
        modules = (f"kerneldro.{name.rpartition('.')[0]}" for name in (self.function, *self.uses))
        return {
            "function": self.function,
            "settings": self.settings,
            "code": " ".join(map(code_digest, modules)),
            "files": self.files or {},
        }

    def run(self, **more: Any) -> Any:
        return named(self.function)(**self.settings, **more)

    def threads(self) -> int:
        # Starting a worker takes seconds, so short jobs get none.
        return max(1, min(MOST_THREADS, math.ceil(self.seconds / 30))) if self.parallel else 1

    def mem_mb(self, threads: int, attempt: int) -> int:
        processes = threads + (threads > 1)
        return attempt * math.ceil(processes * (BASE_MEGABYTES + self.megabytes))

    def minutes(self, threads: int, attempt: int) -> int:
        return attempt * (5 + math.ceil(2 * self.seconds / threads / 60))


def named(function: str) -> Any:
    """Import one of our functions. That waits until now, so that planning loads no plotting."""
    return resolve_name(f"kerneldro.{function}")


def pooling(function: str, rows: int) -> Job:
    """Return a job that holds tables of this many rows in all."""
    return Job(function, {}, seconds=5e-5 * rows, megabytes=6e-4 * rows)


def refuse_past(target: str, what: str, size: int, most: int) -> None:
    if size > most:
        raise ValueError(
            f"{target} asks for {size:,} {what}, and the limit is {most:,}. "
            "Split the grid over several outdirs."
        )
