"""Whole runs through Snakemake: the default, ten times its trials, and a cluster-size dry run.

With a release's folder as its argument, it times Figure 2, `portfolio` and `backtest` against that
instead. That needs `pip install skfolio`, for its prices.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from measuring import verdict

import kerneldro as kd

SUMMARY = "results/figure2/summary.csv"
ROOT = Path(kd.snakefile()).parent
BACKTEST = ["backtest", "--config", "studies={backtest: {parameters: {path: prices.csv}}}"]


def run(folder: str, *arguments: str, root: Path = ROOT) -> tuple[float, float]:
    """Seconds, and the peak megabytes of any one process below Snakemake."""
    command = [
        sys.executable,
        "-m",
        "snakemake",
        *arguments,
        "-s",
        str(root / "Snakefile"),
        "--cores",
        "2",
    ]
    # As in an installed package, the modules are compiled once.
    environment = os.environ | {"PYTHONPATH": str(root / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    start, peak = time.perf_counter(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, cwd=folder, env=environment, **quiet)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for child in process.children(recursive=True):
                status = Path(f"/proc/{child.pid}/status").read_text()
                peak = max(peak, int(status.split("VmHWM:")[1].split()[0]) / 1024)
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, peak


def aggregate(folder: str, *arguments: str) -> float:
    seconds, peak = run(folder, SUMMARY, "--forcerun", "figure2_summary", *arguments)
    print(f"  aggregation alone: {seconds:.1f} s, {peak:.0f} MB")
    return peak


def against(release: Path) -> None:
    from skfolio.datasets import load_sp500_dataset

    runs = [("Figure 2", [], 1), ("portfolio", ["portfolio"], 3), ("backtest", BACKTEST, 3)]
    for name, arguments, target in runs:
        times = []
        for root in (ROOT, release):
            with tempfile.TemporaryDirectory() as folder:
                load_sp500_dataset().iloc[-2771:].to_csv(Path(folder) / "prices.csv")
                times.append([run(folder, *arguments, root=root)[0] for _ in range(2)])
        (ours, idle), (theirs, their_idle) = times
        verdict(f"{name}, {ours:.1f} s against {theirs:.1f} s", theirs / ours, target)
        print(f"  with nothing to do: {idle:.2f} s against {their_idle:.2f} s")


if sys.argv[1:]:
    sys.exit(against(Path(sys.argv[1]).resolve()))

with tempfile.TemporaryDirectory() as folder:
    seconds, peak = run(folder)
    print(f"default run on 2 cores: {seconds:.0f} s")
    verdict("  largest job in MB", peak, 500, at_most=True)
    once = aggregate(folder)
    tenfold = ["--config", "figure2={seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}"]
    print(f"ten times the trials: {run(folder, *tenfold)[0]:.0f} s more")
    verdict("  memory over the default's", aggregate(folder, *tenfold) / once, 10, at_most=True)
    preset = str(ROOT / "config" / "cluster.yaml")
    print(f"dry run of the cluster preset: {run(folder, '-n', '--configfile', preset)[0]:.1f} s")
