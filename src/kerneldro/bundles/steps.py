"""Run a bundle's steps again. Only the functions that are listed here can be named in one."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from pkgutil import resolve_name

import yaml
from threadpoolctl import threadpool_limits

from kerneldro.runner.jobs import read_inputs, write_outputs
from kerneldro.runner.recipes import Step
from kerneldro.runner.settings import Settings


def _ours(*names: str) -> set[str]:
    return {f"kerneldro.{name}" for name in names}


# Stored bundles have these names, so a function that moves must leave its old name behind.
RECORD = "kerneldro.runner.overview.record"
#: They make text from tables.
TEXTS = {RECORD, "kerneldro.reporting.latex.tabulars"}
#: They make tables from tables, and run none of the bundle's code.
SUMMARIES = _ours(
    *(
        f"experiments.{name}.summary.summarise"
        for name in ("figure2", "own_data", "suite", "theory", "least_squares", "arks")
    ),
    "experiments.portfolio_claims.compare",
    "studies.summary.summarise",
    "studies.summary.metrics",
    "studies.outcomes.outcomes",
    "studies.outcomes.backtest",
)
#: Any of their trials can run alone.
TRIALS = _ours(
    "studies.trials.run",
    *(f"experiments.{name}.trials.run" for name in ("figure2", "own_data", "suite")),
)
READING, FINAL_FIT = (
    f"kerneldro.experiments.own_data.{name}" for name in ("dataset.prepare", "trials.final_fit")
)
#: The targets whose trials are not repeated.
UNREPEATED = ("theory", "least_squares", "arks")


def is_figure(step: Step) -> bool:
    return all(path.startswith("figures/") for path in step.outputs.values())


def stored_versions(step: Step, root: Path) -> Settings:
    """The packages of the run itself, for a page that is made again."""
    versions = yaml.safe_load((root / step.outputs["versions"]).read_bytes())
    return {name: each for name, each in versions.items() if name != "files"}


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder), threadpool_limits(1):
        yield


def perform(step: Step, root: Path, into: Path) -> None:
    """From the inputs under `root`, write the outputs under `into`."""
    inputs = read_inputs(
        {name: [str(root / p) for p in paths] for name, paths in step.inputs.items()}
    )
    more: Settings = {"threads": 1} if step.is_parallel else {}
    if step.function == RECORD:
        more["versions"] = stored_versions(step, root)
    result = resolve_name(step.function)(**inputs, **step.settings, **more)
    outputs = {name: into / path for name, path in step.outputs.items()}
    write_outputs(result if isinstance(result, dict) else {"": result}, outputs)
