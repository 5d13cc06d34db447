"""The target `own_data`: read the file, and run one job for each ball and seed."""

from itertools import product
from pathlib import Path

from kerneldro.catalogue import BALLS, CLASSIFICATION_LOSSES, REGRESSION_LOSSES
from kerneldro.pipeline.planning import Job
from kerneldro.pipeline.provenance import users_files
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Kind, Plot, Rule, Target, cited, pooled, tables
from kerneldro.studies.loading import forgetting_imports
from kerneldro.tabular import MOST_BYTES
from kerneldro.targets import methods

SOURCE = (
    "path", "target", "task", "features", "categorical", "test_path", "split_column", "test_values",
    "missing", "separator", "decimal", "encoding", "skip_rows", "group_column", "most_train_rows",
)  # fmt: skip
MODEL = (
    "quantile", "delta", "folds", "choose_by", "most_train_rows", "kernel", "bandwidth", "domain",
    "split",
)  # fmt: skip
NAME = "own_data"
#: Columns of trials.csv, which a tuned key of the same name gives way to.
TAKEN = (
    "ball", "l2", "chosen", "train_rows", "validation_loss", "error_rate", "worst_tenth",
    "worst_group",
)  # fmt: skip
READ = Rule("own_data_read", Kind.DATA, tables("data", "features", "notes"), "read", is_local=True)
ERM = Rule.of_trials("own_data.erm_trials", "erm_seed{seed}")
TRIALS = Rule.of_trials("own_data_trials", "{ball}_seed{seed}", optional_inputs=("erm",))
FIT = Rule("own_data_fit", Kind.FIT, tables("coefficients", "worst_rows"), "fit")
SUMMARY = Rule(
    "own_data_summary",
    Kind.SUMMARY,
    tables("summary", "by_radius", "groups", "trials"),
    "summary",
    is_local=True,
)
PLOT = Plot(
    "own_data/test_loss",
    "targets.own_data.plots.against_radius",
    ["summary", "by_radius", "notes"],
    "Test loss against the radius, and at the radius that each split chose.",
)


def target(settings: Settings, variants: Settings) -> Target:
    """Plan the target. `variants` is what `inspected` gave."""
    read, trials = READ.step(NAME, reading(settings)), []
    data, seeds = read.passing("data"), settings["seed"]
    erm = {seed: ERM.step(NAME, job(settings, "erm", seed), data, seed=seed) for seed in seeds}
    for name, seed in product(["ridge", *settings["balls"], *variants], seeds):
        own = job(settings, name, seed, variants.get(name))
        inputs = data | {"erm": [erm[seed].path]}
        trials.append(TRIALS.step(NAME, own, inputs, ball=name, seed=seed))
    fit = FIT.step(NAME, final_fit(settings), read.passing("data", "features"))
    summary = SUMMARY.step(NAME, Job("targets.own_data.summary.summarise", {}), pooled(trials))
    return Target(
        NAME,
        {NAME: settings},
        [read, *erm.values(), *trials, fit, summary],
        summaries=["summary", "by_radius", "groups", "coefficients"],
        other_tables=["notes", "worst_rows", "trials"],
        plots=[PLOT],
        headline="targets.own_data.headline.lines",
        references=cited(settings["balls"]) + ["efron2004"] * (settings["path"] is None),
        layout="report.display.of_own_data",
        row_tables=["data", "worst_rows"],
        preflight=lambda: _preflight(settings, variants),
        inspection=variants,
    )


def inspected(settings: Settings) -> Settings:
    """Return the user's methods, each with the label that it has in the tables."""
    study = {"balls": {}, "methods": settings["methods"], "choose": [], "n": [1]}
    if not study["methods"]:
        return {}
    methods.check(NAME, study)
    found = methods.labelled(study, methods.variants(study, TAKEN))
    taken = {"erm", "ridge", *BALLS}
    for name, keys in settings["methods"].items():
        if (
            "n" in keys
            or keys["method"] == "erm"
            or taken & {name.lower(), keys.get("label", "").lower()}
        ):
            raise ValueError(
                f"own_data.methods.{name} needs a function of yours, takes no `n`, and cannot be "
                "named or labelled as ridge or a ball is."
            )
    return found


def _preflight(settings: Settings, variants: Settings) -> None:
    if variants:
        from kerneldro.targets.own_data.trials import check_study

        own = [each["method"] for each in variants.values()]
        splits = {name: settings[name] for name in ("splits", "test_share")}
        with forgetting_imports():
            check_study(reading(settings).run()["data"], model(settings), own, **splits)


def model(settings: Settings) -> Settings:
    path, task = settings["path"], settings["task"] or "regression"
    for name in ("target", "task"):
        if path is not None and settings[name] is None:
            raise ValueError(f"own_data.{name} must be set, since own_data.path is.")
    for name in ("target", "test_path", "split_column"):
        if path is None and settings[name] is not None:
            raise ValueError(f"own_data.path must be set, since own_data.{name} is.")
    if path is None and task != "regression":
        raise ValueError("own_data.path must be set: the bundled data is for regression.")
    if settings["test_path"] is not None and settings["split_column"] is not None:
        raise ValueError("own_data takes test_path or split_column, not both.")
    losses = REGRESSION_LOSSES if task == "regression" else CLASSIFICATION_LOSSES
    loss = settings["loss"] or next(iter(losses))
    if loss not in losses:
        raise ValueError(
            f"own_data.loss must be one of {', '.join(losses)} for {task}; got {loss!r}."
        )
    l2 = 0.01 * (task == "classification") if settings["l2"] is None else settings["l2"]
    if settings["choose_by"] == "worst_group" and settings["group_column"] is None:
        raise ValueError(
            "own_data.group_column must be set, since own_data.choose_by is worst_group."
        )
    if "group" in settings["balls"] and settings["group_column"] is None:
        raise ValueError("own_data.group_column must be set, since own_data.balls has group.")
    if settings["split"] == "groups" and settings["group_column"] is None:
        raise ValueError("own_data.group_column must be set, since own_data.split is groups.")
    if settings["split"] != "random" and (
        path is None or settings["test_path"] or settings["split_column"]
    ):
        raise ValueError(
            f"own_data.split is {settings['split']}, which needs own_data.path, and chooses the "
            "test rows itself: leave out test_path and split_column."
        )
    if settings["order"] == 2 and loss != "squared":
        raise ValueError(f"own_data.order can be 2 for the squared loss only; the loss is {loss}.")
    shared = {name: settings[name] for name in MODEL}
    shared["order"] = settings["order"] or 1 + (loss == "squared")
    return {"loss": loss, "l2": l2, "radii": settings["radius"], **shared}


def _seconds_a_split(settings: Settings) -> float:
    rows = settings["most_train_rows"] if settings["path"] else 200
    return float((settings["folds"] + 1) * len(settings["radius"]) * (0.05 + (rows / 900) ** 3))


def _megabytes(settings: Settings) -> float:
    return float(1500 + 6e-5 * (settings["most_train_rows"] + 1000) ** 2)


def job(settings: Settings, ball: str, seed: int, variant: Settings | None = None) -> Job:
    arguments = {name: settings[name] for name in ("splits", "test_share")}
    arguments |= {"model": model(settings), "ball": ball, "seed": seed}
    if variant:
        arguments |= {
            "ball": variant["label"],
            "method": variant["method"],
            "tuned_columns": variant.get("tuned_columns"),
        }
    seconds = (settings["splits"] or 10) * (1.0 if ball == "erm" else _seconds_a_split(settings))
    return Job(
        "targets.own_data.trials.run",
        arguments,
        seconds,
        _megabytes(settings),
        True,
        variant and variant["files"],
    )


def final_fit(settings: Settings) -> Job:
    arguments = {"model": model(settings), "balls": settings["balls"], "seed": settings["seed"][0]}
    seconds = len(settings["balls"]) * _seconds_a_split(settings)
    return Job("targets.own_data.trials.final_fit", arguments, seconds, _megabytes(settings))


def reading(settings: Settings) -> Job:
    arguments = {name: settings[name] for name in SOURCE}
    # The files' contents decide a rerun, since a replaced file may well have an older date.
    files = users_files(None, "", _data_files(settings))
    return Job("targets.own_data.dataset.prepare", arguments, files=files)


def _data_files(settings: Settings) -> list[Path]:
    """List the data files that can be read. The job itself says what is wrong with any other."""
    paths = [Path(settings[name] or "").expanduser() for name in ("path", "test_path")]
    return [path for path in paths if path.is_file() and path.stat().st_size <= MOST_BYTES]
