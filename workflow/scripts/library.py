"""Find the library that came with this workflow, for the script of its jobs."""

import gc
import os
import sys
from pathlib import Path

# A conda environment has the dependencies only. The library is a clone's src/, or the installed
# one, which Snakemake has put on the path already.
sys.path.append(str(Path(__file__).parents[2] / "src"))

# More BLAS threads would sum in another order, and change the last bits.
os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
# Imports make many objects and no garbage, so frequent collections only delay a short job.
gc.set_threshold(100_000)

from kerneldro.pipeline.jobs import run  # noqa: E402

__all__ = ["run"]
