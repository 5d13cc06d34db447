"""Turn an unpacked bundle of format 1 into what today's check reads.

Its manifest listed each target's steps. They are used only to find what it stored elsewhere or not
at all: the style, what the user's code told of the plan, and jobs that were given other file names.
"""

from pathlib import Path

import yaml

from kerneldro.runner.keywords import slug
from kerneldro.runner.overview import as_yaml
from kerneldro.runner.settings import Settings
from kerneldro.runner.tables import read_table, write_table
from kerneldro.runner.target import Kind, Target
from kerneldro.studies.pooling import Pool

NO_DRIFT = "its trials and backtest.csv, since that release restored the weights daily"


def manifest_fields(steps: dict[str, list[Settings]]) -> Settings:
    targets = {name: _inspection(own) for name, own in steps.items()}
    return {"targets": targets, "environment": {}, "steps": steps}


def _inspection(steps: list[Settings]) -> Settings | None:
    page = steps[-1]["settings"]
    if page["kind"] not in ("study", "suite"):
        return None
    jobs = [step["settings"] for step in steps if step["function"].endswith(".trials.run")]
    variants = {
        ",".join(filter(None, [job["method"]["name"], slug(job["method"]["options"])])): {
            "method": job["method"],
            "columns": job.get("options"),
            "label": job.get("label"),
            "files": dict.fromkeys(page["files"]),
        }
        for job in jobs
    }
    if page["kind"] == "suite":
        return variants
    cells = {repr(job["parameters"]): job for job in jobs}.values()
    return {
        "grid": [job["parameters"] for job in cells],
        "labels": [job["labels"] for job in cells],
        "files": {},
        "variants": variants,
        "split": jobs[0]["split"]["kind"],
        "has_metrics": "metrics" in page["summaries"],
    }


def add_styles(steps: dict[str, list[Settings]], root: Path, top: Path) -> None:
    """To each target's config.yaml, and to the one at the `top`."""
    for name, own in steps.items():
        style = next(step["settings"] for step in own if "style" in step["settings"])
        for path in (root / "results" / name / "config.yaml", top):
            path.write_text(as_yaml(yaml.safe_load(path.read_bytes()) | style, None), "utf-8")


def upgrade(target: Target, steps: list[Settings], root: Path) -> dict[str, str]:
    """Its tables, in place. Returns the steps that this release would not repeat, with why."""
    stored = {repr(step["settings"]): next(iter(step["outputs"].values())) for step in steps}
    files = {path.relative_to(root).as_posix() for path in root.glob(f"{target.folder}/jobs/**/*")}
    trials = [step for step in target.computed if step.rule.kind is Kind.TRIALS]
    for step in trials:
        if step.path not in files and (old := stored.get(repr(step.job.settings))) in files:
            (root / step.path).parent.mkdir(parents=True, exist_ok=True)
            (root / old).rename(root / step.path)
    if study := target.settings.get("studies", {}).get(target.name):
        # ERM's rows were there once for each job.
        path, pooling = root / target.table("trials"), target.computed[len(trials)].job
        write_table(Pool(read_table(path), **pooling.settings).fits(), path)
        if study["study"] == "backtest":
            return dict.fromkeys(
                [*(step.path for step in trials), target.table("backtest")], NO_DRIFT
            )
    return {}
