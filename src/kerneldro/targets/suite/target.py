"""The target `suite`: for each problem and seed, ERM's job and then one for each method."""

import math
from itertools import product

from kerneldro.catalogue import BALLS
from kerneldro.pipeline.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Kind, Plot, Rule, Target, cited, pooled, tables
from kerneldro.targets import methods
from kerneldro.targets.suite import rival
from kerneldro.targets.suite.problems import PROBLEMS

#: Those of any ball that has none in `RADII`, and is given none.
USUAL_RADII = [0.004, 0.016, 0.06, 0.25, 1.0]
RADII = {
    "mmd": [0.004, 0.016, 0.06, 0.3, 1.5],
    "kl": [0.01, 0.04, 0.2, 1.0, 4.5],
    "chi2": [0.02, 0.1, 0.6, 5.0, 60.0],
    "pearson": [0.02, 0.1, 0.6, 5.0, 60.0],
    "cvar": [0.1, 0.3, 1.0, 3.0, 10.0],
    "tv": [0.02, 0.05, 0.14, 0.4, 1.0],
    "group": [0.02, 0.05, 0.14, 0.4, 1.0],
}
#: A problem that needs cuts gets this share of the trials.
SLOW_SHARE = 0.12
# No study has a dot in its name, so these rules leave every name free.
ERM = Rule.of_trials("suite.erm_trials", "{problem}/erm_seed{seed}")
TRIALS = Rule.of_trials("suite.all_trials", "{problem}/{method}_seed{seed}")
SUMMARY = Rule("suite.summary", Kind.SUMMARY, tables("summary", "cases", "trials"), "summary")
PLOTS = [
    Plot(f"suite/{name}", f"targets.suite.plots.{function}", ["cases"], caption)
    for name, function, caption in [
        ("suite", "by_shift", "The share of ERM's excess risk that each method removes."),
        ("reliability", "reliability", "How often each method's value held, and its time."),
    ]
]


def target(suite: Settings, found: Settings) -> Target:
    """Plan the suite. `found` is what `inspected` gave."""
    cells = list(product(suite["problems"], suite["seed"]))
    refuse_past("suite", "jobs", len(cells) * len(found), MOST_JOBS)
    steps = []
    for problem, seed in cells:
        is_slow, where = PROBLEMS[problem].is_slow, {"problem": problem, "seed": seed}
        trials = max(math.ceil(SLOW_SHARE * suite["trials"]), 2) if is_slow else suite["trials"]
        seconds = trials * (1.0 if is_slow else 0.08)
        job = Job(
            "targets.suite.trials.fit_erm",
            where | {"trials": trials},
            seconds / 10,
            200,
            True,
            trials=trials,
        )
        steps.append(erm := ERM.step("suite", job, None, round(seconds) + 1, **where))
        for name, each in found.items():
            own = job._replace(
                function="targets.suite.trials.run",
                settings=job.settings | {"method": each["method"], "label": each["label"]},
                seconds=seconds,
                files=each["files"],
                trials=None,  # A method that does not apply has one.
            )
            steps.append(
                TRIALS.step("suite", own, {"erm": [erm.path]}, round(seconds), method=name, **where)
            )
    compared = [step for step in steps if step.rule is TRIALS]
    summary = pooling("targets.suite.summary.summarise", 24 * suite["trials"] * len(compared))
    return Target(
        "suite",
        {"suite": suite},
        [*steps, SUMMARY.step("suite", summary, pooled(compared))],
        summaries=["summary"],
        other_tables=["cases", "trials"],
        plots=PLOTS,
        headline="targets.suite.headline.lines",
        references=[*cited([each["method"]["name"] for each in found.values()]), "benjamini1995"],
        layout="report.display.of_suite",
        inspection=found,
    )


def inspected(suite: Settings) -> Settings:
    """Return every method's variants: the balls, the rival, and the user's functions."""
    given = {name: {} for name in BALLS} | suite["balls"]
    balls = {name: {"radius": RADII.get(name, USUAL_RADII)} | keys for name, keys in given.items()}
    study = {"balls": balls, "methods": suite["methods"], "choose": [], "n": [1]}
    methods.check("suite", study)
    for name, keys in methods.entries(study).items():
        if "n" in keys:
            raise ValueError(f"suite: {name} takes no `n`, since each problem has its own sizes.")
        if rival.NAME in (name.lower(), keys.get("label", "").lower()):
            raise ValueError(f"suite: {rival.NAME} is the name of its own rival. Choose another.")
    own = {"method": {"name": rival.NAME}, "label": rival.NAME.capitalize(), "files": {}}
    return methods.labelled(study, methods.variants(study, ())) | {rival.NAME: own}
