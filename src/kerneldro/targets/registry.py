"""The list of targets."""

from dataclasses import replace

from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Target
from kerneldro.targets.arks import target as arks
from kerneldro.targets.figure2 import target as figure2
from kerneldro.targets.least_squares import target as least_squares
from kerneldro.targets.own_data import target as own_data
from kerneldro.targets.study import target as study_target
from kerneldro.targets.suite import target as suite
from kerneldro.targets.theory import target as theory

EXPERIMENTS = {
    "figure2": figure2.target,
    "theory": theory.target,
    "least_squares": least_squares.target,
    "arks": arks.target,
}
PLOTS = {
    "figure2": figure2.PLOTS,
    "theory": theory.PLOTS,
    "least_squares": least_squares.PLOTS,
    "own_data": [own_data.PLOT],
    "arks": arks.PLOTS,
    "suite": suite.PLOTS,
}


def target(name: str, settings: Settings, inspection: Settings | None) -> Target:
    """Plan one target. A study named `suite` takes the suite's place."""
    if name in EXPERIMENTS:
        found = EXPERIMENTS[name](settings[name])
    elif name == "own_data":
        found = own_data.target(settings[name], inspection or {})
    elif inspection is None:
        raise ValueError(f"there is no target {name!r}")
    elif name in settings["studies"]:
        found = study_target.target(name, settings["studies"][name], inspection)
    else:
        found = suite.target(settings["suite"], inspection)
    return replace(found, style=settings["style"], style_files=settings["style_files"])


def targets(settings: Settings) -> dict[str, Target]:
    """Plan every target, from what `configured` gave."""
    inspections = dict.fromkeys(EXPERIMENTS) | settings["inspected"]
    found = {name: target(name, settings, each) for name, each in inspections.items()}
    require_free_names({name: each["study"] for name, each in settings["studies"].items()}, found)
    return found


def require_free_names(sources: dict[str, str], known: dict[str, Target]) -> None:
    """Refuse a study's name that is taken, since it names a rule and two folders."""
    steps = (step for each in known.values() for step in each.steps)
    figures = (plot.name for each in known.values() for plot in each.plots)
    taken = {
        *EXPERIMENTS,
        "own_data",
        *(step.rule.name for step in steps),
        *figures,
        "all",
        "logs",
    }
    for name, source in sources.items():
        if name.lower() in taken or name == "portfolio" != source:
            raise ValueError(
                f"{source}: {name!r} is already the name of a target or a rule. Give the study "
                "another."
            )
