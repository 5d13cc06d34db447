"""One job a seed, and one for the picture of the majorant."""

from kerneldro.runner.planning import Job
from kerneldro.runner.settings import Settings


def jobs(settings: Settings) -> dict[str, Job]:
    problem = {name: settings[name] for name in ("instance", "n", "extra_points", "eta")}
    seconds = len(settings["eta"]) * (settings["n"] + settings["extra_points"] + 40) / 400
    trials, seeds = settings["trials"], settings["seed"]
    plan = {
        "picture": Job(
            "experiments.least_squares.trials.picture", {**problem, "seed": seeds[0]}, seconds
        )
    }
    for seed in seeds:
        job = {**problem, "shifts": settings["shift"], "trials": trials, "seed": seed}
        plan[f"seed{seed}"] = Job(
            "experiments.least_squares.trials.run", job, trials * seconds, parallel=True
        )
    return plan
