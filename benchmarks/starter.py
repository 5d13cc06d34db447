"""`kd.run_study` on the starter study, against `kerneldro run` in a release.

Run it as `python benchmarks/starter.py ITS_FOLDER`, where `git worktree add` gave that folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import yaml
from measuring import verdict

from kerneldro import run_study
from kerneldro.targets.starter import write_study

release = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    write_study("fund")
    keys = yaml.safe_load(Path("config.yaml").read_text("utf-8"))["studies"]["fund"]
    study, seconds = keys.pop("study"), {}
    for jobs in (1, 2):
        start = time.perf_counter()
        run_study(study, **keys, jobs=jobs, progress=False)
        seconds[jobs] = time.perf_counter() - start

    command = [sys.executable, "-c", "from kerneldro.cli import main; main()"]
    start = time.perf_counter()
    subprocess.run(
        [*command, "run", "fund", "--cores", "2"],
        env=os.environ | {"PYTHONPATH": str(release / "src")},
        capture_output=True,
        check=True,
    )
    theirs = time.perf_counter() - start
    for jobs, ours in seconds.items():
        verdict(f"jobs={jobs}, {ours:.1f} s against {theirs:.1f} s", theirs / ours, 10)
