# The targets. Figure 2 of Zeng and Lam (2022) is the default one.

from pathlib import Path

ROOT = Path(workflow.snakefile).parent


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/steps.smk"


for target in SCHEDULE.targets.values():

    rule:
        name:
            target.name
        default_target: target.name == "figure2"
        input:
            list(map(SCHEDULE.path, target.products)),
        localrule: True


onstart:
    if SETTINGS["progress"]:
        terminal.show_progress(workflow, logger)


onsuccess:
    terminal.show_results(workflow, logger, SCHEDULE)


onerror:
    terminal.show_failure(logger, log)
