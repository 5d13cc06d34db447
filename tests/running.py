"""Run the real Snakemake in a scratch folder."""

import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import yaml
from forking import run_snakemake

from kerneldro.pipeline.settings import load_schema, resolve
from kerneldro.pipeline.tables import read_table
from kerneldro.targets.configuration import configured
from kerneldro.targets.figure2 import target as figure2
from kerneldro.targets.registry import targets

ROOT = Path(__file__).parent.parent
SMOKE = ROOT / "config" / "smoke.yaml"
SCHEMA = load_schema(ROOT)
TINY = {"B": 1, "d": 5, "n": [10, 30], "eta": [0.05, 0.5], "trials": 6}
#: A user's ball and function, beside a built-in ball.
RIVALS = {
    "study": "rivals.py",
    "n": 15,
    "trials": 4,
    "test_size": 1000,
    "choose": "cv",
    "balls": {
        "mmd": {"radius": [0.01, 0.1]},
        "hellinger": {"ball": "rivals.py:Hellinger", "radius": [0.01, 0.1]},
    },
    "methods": {"shrunk": {"method": "rivals.py:shrunk", "radius": [0, 0.5], "label": "50% & co"}},
}


def write_rivals(folder, more=""):
    (folder / "rivals.py").write_text((ROOT / "tests" / "data" / "rivals.py").read_text() + more)


def settings(section, **given):
    return resolve({section: given}, SCHEMA)[section]


def figure2_jobs(**given):
    return figure2.jobs(settings("figure2", **given))


def run_jobs(jobs, threads=1, **inputs):
    """The tables of these jobs as one, without Snakemake."""
    tables = [job.run(**inputs, **({"threads": threads} if job.parallel else {})) for job in jobs]
    return pd.concat(tables, ignore_index=True)


def performed(steps, threads=1):
    """The tables of these steps by their paths, without Snakemake."""
    found = {}
    for step in steps:
        inputs = {
            name: pd.concat([found[path] for path in paths], ignore_index=True)
            for name, paths in step.inputs.items()
        }
        result = step.job.run(**inputs, **({"threads": threads} if step.job.parallel else {}))
        for name, path in step.outputs.items():
            found[path] = result[name] if isinstance(result, dict) else result
    return found


def study_tables(name, threads=1, **study):
    """A study's tables without Snakemake. Under `jobs` are its methods' own, as one."""
    target = targets(configured({"studies": {name: study}}, ROOT))[name]
    target.preflight()
    found = performed(target.computed, threads)
    pooled = next(step.inputs["jobs"] for step in target.computed if "jobs" in step.inputs)
    jobs = pd.concat(map(found.get, pooled), ignore_index=True)
    return {Path(path).stem: table for path, table in found.items()} | {"jobs": jobs}


def require(found, what):
    """Skip for want of a system package, but never in CI."""
    if not found:
        (pytest.fail if os.environ.get("KERNELDRO_TEST_ALL") else pytest.skip)(f"needs {what}")


class Workflow:
    def __init__(self, folder):
        self.folder, self.root, self.environment = Path(folder), ROOT, dict(os.environ)
        self.folder.mkdir(exist_ok=True)

    def use_private_copy(self):
        """Copy the code, for a test that edits it."""
        self.root = self.folder / "copy"
        for name in ("src", "workflow", "config", "envs", "profiles"):
            shutil.copytree(ROOT / name, self.root / name)
        shutil.copy(ROOT / "Snakefile", self.root)
        self.environment["PYTHONPATH"] = str(self.root / "src")

    def arguments(self, *arguments, cores=2, **config):
        line = [*arguments, "--snakefile", self.root / "Snakefile", "--cores", cores]
        if config:
            (self.folder / "settings.yaml").write_text(yaml.safe_dump(config))
            line += ["--configfile", "settings.yaml"]
        return list(map(str, line))

    def command(self, *arguments, **options):
        """For a test that starts the process itself."""
        return [sys.executable, "-m", "snakemake", *self.arguments(*arguments, **options)]

    def run(self, *arguments, ok=True, **options):
        line = self.arguments(*arguments, **options)
        status, output = run_snakemake(line, self.folder, self.environment)
        assert (status == 0) == ok, output
        return output

    def planned(self, *arguments, **options):
        """How many jobs of each rule a run would start."""
        output = self.run(*arguments, "--dry-run", **options)
        return Counter(re.findall(r"^(?:local)?rule ([\w.]+):", output, re.MULTILINE))

    def table(self, path):
        return read_table(self.folder / path)


def undocumented_columns(folder):
    """Return the columns of a target's tables that the manual does not name."""
    named = set(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / "results.md").read_text("utf-8")))
    found = {name for path in folder.glob("*.csv") for name in pd.read_csv(path, nrows=0)}
    general = {re.sub(r"^table_(?!rows|size)|(_row)?_se$", "", name) for name in found - named}
    return {
        re.sub(r": .*", ": NAME", re.sub(r"(?<=^x)\d+$|(?<=^pixel)\d+$", "0", name))
        for name in general
    } - named
