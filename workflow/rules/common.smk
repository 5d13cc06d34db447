# The checked settings, and the helpers that every experiment's rules share.

from functools import cache

from snakemake.settings.types import DeploymentMethod

from kerneldro.assembly.configuration import configuration_errors, configured
from kerneldro.assembly.targets import targets
from kerneldro.experiments.arks import plan as arks_plan
from kerneldro.experiments.figure2 import plan as figure2_plan
from kerneldro.experiments.least_squares import plan as least_squares_plan
from kerneldro.experiments.own_data import plan as own_data_plan
from kerneldro.experiments.suite import plan as suite_plan
from kerneldro.experiments.theory import plan as theory_plan
from kerneldro.extras import require_torch
from kerneldro.runner import terminal
from kerneldro.runner import studies
from kerneldro.runner.interpreter import make_shell_safe
from kerneldro.runner.overrides import share_overrides
from kerneldro.runner.planning import Job
from kerneldro.runner.submission import as_submitted
from kerneldro.runner.files import check_figures

with configuration_errors():
    SETTINGS = as_submitted(workflow, lambda: configured(config, ROOT))

make_shell_safe()

if SETTINGS["progress"]:
    terminal.hide_banner(workflow, logger)

TARGETS = targets(SETTINGS)
PLOTS = {path: (name, plot) for name in TARGETS for path, plot in TARGETS[name].plots.items()}
OUTDIR = Path(SETTINGS["outdir"]).expanduser()
RESULTS = str(OUTDIR / "results")
FIGURES = str(OUTDIR / "figures")
ENVIRONMENT = str(ROOT / "envs" / "kerneldro.yaml")
TORCH_ENVIRONMENT = str(ROOT / "envs" / "arks.yaml")

if workflow.is_main_process:
    with configuration_errors():
        check_figures(Path(FIGURES), PLOTS)


wildcard_constraints:
    seed=r"\d+",
    n=r"\d+",


def table(target, name):
    return f"{RESULTS}/{target}/{name}.csv"


def log_file(target, name):
    return f"{RESULTS}/{target}/logs/{name}.log"


def job_logs(target, name):
    """A job's messages, and the versions that it ran with."""
    return [log_file(target, name), f"{RESULTS}/{target}/logs/{name}.versions.json"]


def timing(target, name):
    return f"{RESULTS}/{target}/benchmarks/{name}.tsv"


def requests(job):
    """A rule's resources, from the function that gives its Job for some wildcards."""
    return {
        "mem_mb": lambda wildcards, threads, attempt: job(wildcards).mem_mb(threads, attempt),
        "runtime": lambda wildcards, threads, attempt: job(wildcards).minutes(threads, attempt),
        "seconds": lambda wildcards: round(job(wildcards).seconds),
    }


def products(name):
    target = TARGETS[name]
    return [
        *expand(f"{FIGURES}/{{figure}}.{{kind}}", figure=target.plots, kind=["pdf", "png", "txt"]),
        *expand(table(name, "{table}"), table=target.tables),
        *expand(f"{RESULTS}/{name}/{{table}}.tex", table=target.latex),
        *expand(f"{RESULTS}/{name}/{{file}}", file=["config.yaml", "references.bib"]),
    ]


def torch_is_installed(wildcards):
    """An input of no files, so that it is asked only when ARKS is."""
    if DeploymentMethod.CONDA not in workflow.deployment_settings.deployment_method:
        with configuration_errors():
            require_torch()
    return []


def rehearsal(study):
    """An input of no files, so that a study is tried out only when it is asked for."""

    @cache
    def rehearse():
        with configuration_errors():
            studies.rehearse(SETTINGS["studies"][study], SETTINGS["inspected"][study])
        return []

    return lambda wildcards: rehearse()


def figure2_job(wildcards):
    return figure2_plan.job(SETTINGS["figure2"], **wildcards)


def study_job(w):
    return STUDY_JOBS[w.study][w.parameters, w.n, w.ball, w.seed]


def study_job_tables(w):
    return [
        table(w.study, f"jobs/{STUDY_JOB}".format(parameters=parameters, n=n, ball=ball, seed=seed))
        for parameters, n, ball, seed in STUDY_JOBS[w.study]
    ]


def study_summary_job(w, *function):
    return studies.summary(
        SETTINGS["studies"][w.study], SETTINGS["inspected"][w.study], STUDY_JOBS[w.study], *function
    )


def study_pooling_call(function):
    return lambda w: study_summary_job(w, function).call()


def theory_job(w):
    return THEORY_JOBS[w.experiment, w.setting, w.seed]


def least_squares_job(wildcards):
    return least_squares_plan.job(SETTINGS["least_squares"], **wildcards)


def own_data_job(wildcards):
    return own_data_plan.job(SETTINGS["own_data"], **wildcards)


def arks_training_job(w):
    return TRAINING[f"{w.model}_seed{w.seed}"]


def arks_attack_job(w):
    return EVALUATION[f"{w.model}_seed{w.seed}"]


def plot_job(w):
    return Job(
        PLOTS[w.figure][1].function, {"style": SETTINGS["style"]}, files=SETTINGS["style_files"]
    )


def latex_call(kind):
    return lambda wildcards: Job("reporting.latex.tabulars", {"kind": kind}).call()


def record_job(w):
    return TARGETS[w.target].record(w.target, SETTINGS["style"]["caption"])


def suite_job(w):
    return SUITE_JOBS[w.problem, w.method, w.seed]
