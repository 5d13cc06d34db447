"""Find the library that came with this workflow, and give the scripts what they use of it."""

import sys
from pathlib import Path

# A conda environment has the dependencies only. The library is a clone's src/, or the installed
# one, which Snakemake has put on the path already.
sys.path.append(str(Path(__file__).parents[2] / "src"))

from kerneldro.runner.jobs import read_inputs, running, write_outputs

__all__ = ["read_inputs", "running", "write_outputs"]
