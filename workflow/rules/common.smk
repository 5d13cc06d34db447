# The checked settings, and the helpers that every experiment's rules share.

import math
import sys
from contextlib import contextmanager

from kerneldro.experiments.config import load_schema, resolve
from kerneldro.experiments.provenance import code_digest


@contextmanager
def configuration_errors():
    """Stop with the message alone, before any job starts."""
    try:
        yield
    except ValueError as error:
        print(f"kerneldro cannot run this configuration:\n{error}", file=sys.stderr)
        sys.exit(1)


with configuration_errors():
    SETTINGS = resolve(config, load_schema(ROOT / "workflow" / "schemas"))

OUTDIR = Path(SETTINGS["outdir"]).expanduser()
RESULTS = str(OUTDIR / "results")
FIGURES = str(OUTDIR / "figures")
ENVIRONMENT = str(ROOT / "envs" / "kerneldro.yaml")


def step(function, **settings):
    """Name a function of kerneldro.experiments. Its job reruns if it or a setting changes."""
    function = f"kerneldro.experiments.{function}"
    code = code_digest(function.rpartition(".")[0])
    return {"function": function, "settings": settings, "code": code}


def records(target):
    return expand(f"{RESULTS}/{target}/{{name}}.yaml", name=["config", "versions"])


wildcard_constraints:
    job="[^/]+",
    target="[a-z_0-9]+",


rule record:
    input:
        f"{RESULTS}/{{target}}/summary.csv",
    output:
        config=f"{RESULTS}/{{target}}/config.yaml",
        versions=f"{RESULTS}/{{target}}/versions.yaml",
    log:
        f"{RESULTS}/{{target}}/logs/record.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=lambda wildcards: {wildcards.target: SETTINGS[wildcards.target]},
    script:
        "../scripts/record.py"
