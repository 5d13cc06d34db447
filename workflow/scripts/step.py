"""Every rule's script: call the step that the rule names, and write what it returns."""

import sys
from pathlib import Path

# A conda environment has the dependencies only. It runs the library that came with this workflow:
# a clone's src/, or the installed one, which Snakemake has put on the path already.
sys.path.append(str(Path(snakemake.scriptdir).parents[1] / "src"))

from kerneldro.runner.jobs import run_step

run_step(snakemake)
