# The checked settings, and the helpers that every experiment's rules share.

import sys
from contextlib import contextmanager

from snakemake.settings.types import DeploymentMethod

from kerneldro.runner.settings import load_schema, resolve
from kerneldro.runner.interpreter import make_shell_safe
from kerneldro.runner.planning import Job, Plot
from kerneldro.runner.provenance import code_digest
from kerneldro.extras import require_torch


@contextmanager
def configuration_errors():
    """Stop with the message alone, before any job starts."""
    try:
        yield
    except (ValueError, ImportError) as error:
        print(f"kerneldro cannot run this configuration:\n{error}", file=sys.stderr)
        sys.exit(1)


with configuration_errors():
    SETTINGS = resolve(config, load_schema(ROOT / "workflow" / "schemas"))

make_shell_safe()

OUTDIR = Path(SETTINGS["outdir"]).expanduser()
RESULTS = str(OUTDIR / "results")
FIGURES = str(OUTDIR / "figures")
ENVIRONMENT = str(ROOT / "envs" / "kerneldro.yaml")
TORCH_ENVIRONMENT = str(ROOT / "envs" / "arks.yaml")

# Each experiment enters itself here, and the rules in steps.smk do the rest.
JOBS = {}  # target -> job name -> Job
JOB_INPUTS = {}  # target -> the named files that each of its jobs reads
TABLES = {}  # target -> the names of its final tables
PLOTS = {}  # path under figures/, less the suffix -> Plot


def table(target, name):
    return f"{RESULTS}/{target}/{name}.csv"


def log_file(target, name):
    return f"{RESULTS}/{target}/logs/{name}.log"


def job_tables(target, names):
    return [table(target, f"jobs/{name}") for name in names]


def step(job):
    """What a job's result depends on. Snakemake reruns the job when any of it changes."""
    function = f"kerneldro.{job.function}"
    code = code_digest(function.rpartition(".")[0])
    return {"function": function, "settings": job.settings, "parallel": job.parallel, "code": code}


def job_of(wildcards):
    return JOBS[wildcards.target][wildcards.job]


def memory(find_job):
    return lambda wildcards, threads, attempt: find_job(wildcards).mem_mb(threads, attempt)


def minutes(find_job):
    return lambda wildcards, threads, attempt: find_job(wildcards).minutes(threads, attempt)


def final_tables(target):
    return [table(target, name) for name in TABLES[target]]


def products(target):
    figures = [f"{FIGURES}/{name}" for name, plot in PLOTS.items() if plot.target == target]
    pictures = [f"{figure}.{kind}" for figure in figures for kind in ("pdf", "png")]
    return [*pictures, *final_tables(target), f"{RESULTS}/{target}/config.yaml"]


def torch_is_installed(wildcards):
    """An input of no files, so that it is asked only when ARKS is."""
    if DeploymentMethod.CONDA not in workflow.deployment_settings.deployment_method:
        with configuration_errors():
            require_torch()
    return []
