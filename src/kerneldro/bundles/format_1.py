"""Turn an unpacked bundle of format 1 into what today's check reads.

Its manifest listed each target's steps. They are used only to find what it stored elsewhere or not
at all: the style, what the user's code told of the plan, and jobs that were given other file names.
"""

import re
from dataclasses import replace
from pathlib import Path

import yaml

from kerneldro.pipeline.overview import as_yaml
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.tables import read_table, write_table
from kerneldro.pipeline.target import PLOT, Target
from kerneldro.targets.keywords import slug
from kerneldro.targets.own_data import target as own_data
from kerneldro.targets.study import target as study_target
from kerneldro.targets.study.pooling import Pool

NO_DRIFT = "its trials and backtest.csv, since that release restored the weights daily"
OTHER_SUITE = "anything but its checksums, since that release's suite had other problems"
#: The columns that later releases added to a study's jobs and to chosen.csv.
LATER_COLUMNS = re.compile(r"row se: .*|chosen_radius")


def manifest_fields(steps: dict[str, list[Settings]]) -> Settings:
    targets = {name: _inspection(own) for name, own in steps.items()}
    return {"targets": targets, "environment": {}, "steps": steps}


def _inspection(steps: list[Settings]) -> Settings | None:
    page = steps[-1]["settings"]
    if page["kind"] != "study":
        return None
    jobs = [step["settings"] for step in steps if step["function"].endswith(".trials.run")]
    variants = {
        ",".join(filter(None, [job["method"]["name"], slug(job["method"]["options"])])): {
            "method": job["method"],
            "columns": job.get("options"),
            "files": dict.fromkeys(page["files"]),
        }
        for job in jobs
    }
    cells = {repr(job["parameters"]): job for job in jobs}.values()
    return {
        "grid": [job["parameters"] for job in cells],
        "labels": [job["labels"] for job in cells],
        "shifts": [],
        "files": {},
        "variants": variants,
        "split": jobs[0]["split"]["kind"],
        "has_metrics": "metrics" in page["summaries"],
        "has_test_data": False,
    }


def suite_files(steps: dict[str, list[Settings]]) -> list[str]:
    """List the files of the bundle's suite, if it has one. No later release can make them again."""
    own = steps.get("suite", [])
    if not own or own[-1]["settings"]["kind"] != "suite":
        return []
    return [path for step in own for path in step["outputs"].values()] + own[-1]["settings"][
        "files"
    ]


def add_settings(steps: dict[str, list[Settings]], root: Path, top: Path) -> None:
    """Give each target's config.yaml, and the one at the `top`, the keys that they lacked."""
    for name, own in steps.items():
        style = next(step["settings"] for step in own if "style" in step["settings"])
        for path in (root / "results" / name / "config.yaml", top):
            config = yaml.safe_load(path.read_bytes()) | style
            if "own_data" in config:
                config["own_data"]["methods"] = {}
            path.write_text(as_yaml(config, None), "utf-8")


def upgrade(target: Target, steps: list[Settings], root: Path) -> tuple[Target, dict[str, str]]:
    """Change its files in place. Gives the target as it ran, and why a step cannot be repeated."""
    # Each job fitted ERM itself.
    own = (step for step in target.computed if step.rule not in (study_target.ERM, own_data.ERM))
    target = replace(target, computed=[step.without("erm") for step in own])
    if not (study := target.settings.get("studies", {}).get(target.name)):
        return target, {}
    stored = {_key(step["settings"]): next(iter(step["outputs"].values())) for step in steps}
    files = {path.relative_to(root).as_posix() for path in root.glob(f"{target.folder}/**/*")}
    # A test loss included the penalty.
    trials = [
        step._replace(job=step.job._replace(settings=step.job.settings | {"scores_penalty": True}))
        for step in target.computed
        if step.rule is study_target.TRIALS
    ]
    for step in trials:
        if step.path not in files and (old := stored.get(_key(step.job.settings))) in files:
            (root / step.path).parent.mkdir(parents=True, exist_ok=True)
            (root / old).rename(root / step.path)
    derived = [step for step in target.computed if step.rule.kind.is_derived]
    # ERM's rows were there once for each job.
    path = root / target.table("trials")
    write_table(Pool(read_table(path), **derived[0].job.settings).fits(), path)
    # A figure was drawn even with one point on its axis.
    dropped = {f"{target.name}/{name}" for name in study_target.FIGURES} - {
        p.name for p in target.plots
    }
    for name in (
        pattern.format(figure=each) for each in dropped for pattern in PLOT.outputs.values()
    ):
        (root / name).unlink(missing_ok=True)
    changed = [*(step.path for step in trials), target.table("backtest")]
    superseded = dict.fromkeys(changed, NO_DRIFT) if study["study"] == "backtest" else {}
    return replace(target, computed=[*trials, *derived]), superseded


def _key(settings: Settings) -> str:
    """Return what tells one of a study's jobs from the others."""
    method = settings.get("method", {})
    own = [settings.get(name) for name in ("parameters", "n", "seed", "options")]
    return repr([method.get("name"), *own])
