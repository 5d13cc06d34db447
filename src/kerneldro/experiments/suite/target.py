"""The target `suite`: one job for each problem, method and seed."""

import math

from kerneldro.catalogue import BALLS
from kerneldro.experiments.suite.problems import PROBLEMS
from kerneldro.runner import methods
from kerneldro.runner.planning import MOST_JOBS, Job, refuse_past
from kerneldro.runner.settings import Settings
from kerneldro.runner.target import Kind, Plot, Rule, Target, cited, pooled, tables

#: Those of any ball that has none in `RADII`, and is given none.
USUAL_RADII = [0.01, 0.03, 0.1, 0.3]
RADII = {
    "chi2": [0.03, 0.1, 0.3, 1.0],
    "pearson": [0.03, 0.1, 0.3, 1.0],
    "cvar": [0.1, 0.3, 1.0, 3.0],
}
FOLDS = 3
# No study has a dot in its name, so these rules leave every name free.
TRIALS = Rule.of_trials("suite.all_trials", "{problem}/{method}_seed{seed}")
SUMMARY = Rule(
    "suite.summary", Kind.SUMMARY, tables("summary", "cases", "trials"), "summary", is_local=True
)
PLOT = Plot(
    "suite/suite",
    "experiments.suite.plots.overview",
    ["cases"],
    "The share of ERM's excess risk that each method removes, its reliability and its time.",
)


def target(suite: Settings, found: Settings) -> Target:
    """`found` is what `variants` gave."""
    trials = [
        TRIALS.step(
            "suite", job, priority=round(job.seconds), problem=problem, method=name, seed=seed
        )
        for (problem, name, seed), job in jobs(suite, found).items()
    ]
    summary = SUMMARY.step("suite", Job("experiments.suite.summary.summarise", {}), pooled(trials))
    return Target(
        "suite",
        {"suite": suite},
        [*trials, summary],
        summaries=["summary"],
        other_tables=["cases", "trials"],
        plots=[PLOT],
        headline="experiments.suite.headline.lines",
        references=cited([each["method"]["name"] for each in found.values()]),
        layout="reporting.display.of_suite",
        inspection=found,
    )


def variants(suite: Settings) -> Settings:
    given = {name: {} for name in BALLS} | suite["balls"]
    balls = {name: {"radius": RADII.get(name, USUAL_RADII)} | keys for name, keys in given.items()}
    study = {"balls": balls, "methods": suite["methods"], "choose": [], "n": [FOLDS]}
    methods.check("suite", study)
    labels = methods.labels(study)
    for name, keys in methods.entries(study).items():
        if "n" in keys:
            raise ValueError(f"suite: {name} takes no `n`, since each problem has its own two.")
    found = methods.variants(study, ())
    for each in found.values():
        name, keywords = each["method"]["name"], each["columns"].items()
        label = labels.get(name, BALLS[name].label if name in BALLS else name)
        each["label"] = ", ".join([label, *(f"{key} = {value}" for key, value in keywords)])
    return found


def jobs(suite: Settings, found: Settings) -> dict[tuple[str, str, str], Job]:
    refuse_past(
        "suite", "jobs", len(suite["problems"]) * len(found) * len(suite["seed"]), MOST_JOBS
    )
    plan = {}
    for problem in suite["problems"]:
        is_slow = PROBLEMS[problem].is_slow
        trials = max(math.ceil(suite["trials"] / 3), 2) if is_slow else suite["trials"]
        for name, each in found.items():
            for seed in suite["seed"]:
                arguments = {"problem": problem, "method": each["method"], "label": each["label"]}
                arguments |= {"folds": FOLDS, "seed": seed, "trials": trials}
                seconds = trials * (2.0 if is_slow else 0.4)
                plan[problem, name, str(seed)] = Job(
                    "experiments.suite.trials.run",
                    arguments,
                    seconds,
                    200,
                    True,
                    each["files"],
                    trials=trials,
                )
    return plan
