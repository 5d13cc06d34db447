"""One job a seed, and one for the picture of the majorant."""

from kerneldro.runner.planning import Job
from kerneldro.runner.settings import Settings


def picture(settings: Settings) -> Job:
    problem = {name: settings[name] for name in ("instance", "n", "extra_points", "eta")}
    seconds = len(settings["eta"]) * (settings["n"] + settings["extra_points"] + 300) / 400
    return Job(
        "experiments.least_squares.trials.picture",
        {**problem, "seed": settings["seed"][0]},
        seconds,
    )


def job(settings: Settings, seed: str) -> Job:
    one, trials = picture(settings), settings["trials"]
    arguments = one.settings | {"shifts": settings["shift"], "trials": trials, "seed": int(seed)}
    return Job(
        "experiments.least_squares.trials.run", arguments, trials * one.seconds, parallel=True
    )
