# The targets. Figure 2 of Zeng and Lam (2022) is the default one.

from pathlib import Path

ROOT = Path(workflow.snakefile).parent


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/figure2.smk"
include: "workflow/rules/studies.smk"
include: "workflow/rules/theory.smk"
include: "workflow/rules/least_squares.smk"
include: "workflow/rules/own_data.smk"
include: "workflow/rules/arks.smk"
include: "workflow/rules/suite.smk"
include: "workflow/rules/reports.smk"


rule figure2:
    default_target: True
    input:
        products("figure2"),
    localrule: True


rule theory:
    input:
        products("theory"),
    localrule: True


rule least_squares:
    input:
        products("least_squares"),
    localrule: True


rule own_data:
    input:
        products("own_data"),
    localrule: True


rule arks:
    input:
        torch_is_installed,
        products("arks"),
    localrule: True


for study in SETTINGS["studies"]:

    rule:
        name:
            study
        input:
            rehearsal(study),
            products(study),
        localrule: True


share_overrides(workflow)


onstart:
    if SETTINGS["progress"]:
        terminal.show_progress(workflow, logger)


onsuccess:
    terminal.show_results(workflow, logger)


onerror:
    terminal.show_failure(logger, log)
