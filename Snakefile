# The targets. Figure 2 of Zeng and Lam (2022) is the default one.

from pathlib import Path

ROOT = Path(workflow.snakefile).parent


configfile: ROOT / "config" / "config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/figure2.smk"
include: "workflow/rules/theory.smk"
include: "workflow/rules/least_squares.smk"
include: "workflow/rules/own_data.smk"
include: "workflow/rules/arks.smk"
include: "workflow/rules/steps.smk"


localrules:
    figure2,
    theory,
    least_squares,
    own_data,
    arks,


rule figure2:
    default_target: True
    input:
        products("figure2"),


rule theory:
    input:
        products("theory"),


rule least_squares:
    input:
        products("least_squares"),


rule own_data:
    input:
        products("own_data"),


rule arks:
    input:
        torch_is_installed,
        products("arks"),
