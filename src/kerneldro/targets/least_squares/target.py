"""The target `least_squares`: one job a seed, and one for the picture of the majorant."""

from kerneldro.pipeline.planning import Job
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Kind, Plot, Rule, Target, pooled, tables

NAME = "least_squares"
TRIALS = Rule.of_trials("least_squares_trials", "seed{seed}")
PICTURE = Rule("least_squares_picture", Kind.FIT, tables(picture="jobs/picture"), "picture")
SUMMARY = Rule(
    "least_squares_summary",
    Kind.SUMMARY,
    tables("summary", "trials", "picture"),
    "summary",
    is_local=True,
)
PLOTS = [
    Plot(
        "least_squares/shift",
        "targets.least_squares.plots.against_shift",
        ["summary"],
        "Uncertain least squares: the test loss of ERM, Kernel DRO and the worst case.",
    ),
    Plot(
        "least_squares/majorant",
        "targets.least_squares.plots.majorant",
        ["picture"],
        "The loss at one Kernel DRO solution, its majorant, and the worst-case weights.",
    ),
]


def target(settings: Settings) -> Target:
    trials = [TRIALS.step(NAME, job(settings, seed), seed=seed) for seed in settings["seed"]]
    drawn = PICTURE.step(NAME, picture(settings))
    inputs = {**pooled(trials), **drawn.passing("picture")}
    summary = Job("targets.least_squares.summary.summarise", {})
    return Target(
        NAME,
        {NAME: settings},
        [*trials, drawn, SUMMARY.step(NAME, summary, inputs)],
        summaries=["summary"],
        other_tables=["trials", "picture"],
        plots=PLOTS,
        headline="targets.least_squares.headline.lines",
        references=["zhu2021"],
    )


def picture(settings: Settings) -> Job:
    problem = {name: settings[name] for name in ("instance", "n", "extra_points", "eta")}
    seconds = len(settings["eta"]) * (settings["n"] + settings["extra_points"] + 300) / 400
    return Job(
        "targets.least_squares.trials.picture",
        {**problem, "seed": settings["seed"][0]},
        seconds,
    )


def job(settings: Settings, seed: int) -> Job:
    one, trials = picture(settings), settings["trials"]
    arguments = one.settings | {"shifts": settings["shift"], "trials": trials, "seed": seed}
    return Job(
        "targets.least_squares.trials.run",
        arguments,
        trials * one.seconds,
        parallel=True,
        trials=trials,
    )
