# Figure 2 of Zeng and Lam (2022) is the default target. See README.md for the others.

from pathlib import Path

ROOT = Path(workflow.snakefile).parent


configfile: ROOT / "config" / "config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/figure2.smk"


rule figure2:
    default_target: True
    input:
        FIGURE2_OUTPUTS,
