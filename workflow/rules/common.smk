# The checked settings, the targets' steps, and the helpers that turn those into rules.

from kerneldro.targets.configuration import configured
from kerneldro.targets.registry import targets
from kerneldro.pipeline import terminal
from kerneldro.pipeline.interpreter import make_shell_safe
from kerneldro.pipeline.scheduling import Schedule
from kerneldro.pipeline.settings import configuration_errors
from kerneldro.pipeline.submission import as_submitted
from kerneldro.pipeline.target import PAGE, PLOT

with configuration_errors():
    SETTINGS = as_submitted(workflow, lambda: configured(config, ROOT))
    SCHEDULE = Schedule(targets(SETTINGS), SETTINGS["outdir"], workflow)

CAPTIONS = {plot.name: plot.caption for each in SCHEDULE.targets.values() for plot in each.plots}

make_shell_safe()

if SETTINGS["progress"]:
    terminal.hide_banner(workflow, logger)


def of_step(described, value):
    """A function of a job's wildcards, from a function of its step."""
    return lambda wildcards: value(SCHEDULE.step(described, wildcards))


def requests(described):
    """A rule's resources."""
    job = of_step(described, lambda step: step.job)
    gpus = {"gpu": lambda wildcards: job(wildcards).gpus} if described.needs_torch else {}
    return gpus | {
        "mem_mb": lambda wildcards, threads, attempt: job(wildcards).mem_mb(threads, attempt),
        "runtime": lambda wildcards, threads, attempt: job(wildcards).minutes(threads, attempt),
        "seconds": lambda wildcards: round(job(wildcards).seconds),
    }


def outputs(described):
    """A rule's outputs, with the figures and the pages marked for Snakemake's report."""
    paths = {name: SCHEDULE.path(path) for name, path in described.outputs.items()}
    if described is PLOT:
        paths["png"] = report(
            paths["png"],
            caption="../report/figure.rst",
            category=of_step(PLOT, lambda step: step.wildcards["target"]),
            labels=lambda wildcards: {"result": wildcards.figure.split("/")[-1]},
        )
    if described is PAGE:
        paths["overview"] = report(
            paths["overview"],
            caption="../report/overview.rst",
            category="{target}",
            labels={"result": "the page"},
        )
    return paths
