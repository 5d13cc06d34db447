"""A study as a target: one job for each setting, size, method and seed."""

from collections.abc import Collection
from itertools import product

from kerneldro.pipeline.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.pipeline.settings import Settings
from kerneldro.pipeline.target import Kind, Plot, Rule, Step, Target, cited, pooled, tables
from kerneldro.studies.bundled.registry import BUNDLED
from kerneldro.studies.loading import forgetting_imports
from kerneldro.targets import methods
from kerneldro.targets.keywords import OPTIONS, slug

MOST_SOLVES = 20_000_000
ERM = Rule.of_trials("study.erm_trials", "{parameters}/n{n}_erm_seed{seed}")
TRIALS = Rule.of_trials("study_trials", "{parameters}/n{n}_{ball}_seed{seed}")
SUMMARY = Rule(
    "study_summary", Kind.SUMMARY, tables("summary", "chosen", "decisions", "trials"), "summary"
)
METRICS, OUTCOMES, BACKTEST = (
    Rule(f"study.{name}", Kind.SUMMARY, tables(name), name)
    for name in ("metrics", "outcomes", "backtest")
)
CLAIMS = Rule("study_claims", Kind.SUMMARY, tables("claims"), "claims", is_local=True)


#: By name: each figure's module, the tables that it reads, and its caption.
FIGURES = {
    "comparison": ("comparison_plot", ["summary", "chosen"], "Each method's difference from ERM."),
    "risk_by_shift": ("plots", ["summary", "chosen"], "Each method's risk against the shift."),
    "risk_by_radius": ("plots", ["summary"], "The risk and the reliability against the radius."),
    "risk_by_n": ("plots", ["summary", "chosen"], "The risk against the sample size."),
    "value_by_risk": ("plots", ["summary"], "What the value promised, against the risk."),
    "decision_by_radius": (
        "plots",
        ["decisions", "summary"],
        "The mean decision against the radius.",
    ),
    "metrics": (
        "outcome_plots",
        ["metrics", "summary"],
        "The study's own numbers against the radius.",
    ),
    "running_total": ("outcome_plots", ["outcomes", "summary"], "The test loss, summed over time."),
    "wealth": ("outcome_plots", ["outcomes", "summary"], "What one unit grows to."),
}


def plots(
    name: str, known: Collection[str], sizes: int, shifts: int, has_radii: bool
) -> list[Plot]:
    """List the figures that have more than one point on their axis.

    `known` names the study's tables.
    """
    is_drawn = {
        "risk_by_shift": shifts > 1,
        "risk_by_n": sizes > 1,
        "wealth": "backtest" in known,
    } | dict.fromkeys(
        ["risk_by_radius", "value_by_risk", "decision_by_radius", "metrics"], has_radii
    )
    return [
        Plot(f"{name}/{figure}", f"targets.study.{module}.{figure}", reading, caption)
        for figure, (module, reading, caption) in FIGURES.items()
        if is_drawn.get(figure, True) and set(reading) <= set(known)
    ]


def target(name: str, study: Settings, found: Settings) -> Target:
    """Plan a study's target. `found` is what `studies.inspected` gave."""
    steps = _trial_steps(name, study, found)
    trials, bundled = [each for each in steps if each.rule is TRIALS], BUNDLED.get(study["study"])
    summaries, others = ["summary", "chosen"], ["decisions", "trials"]
    fits = sum(methods.candidates(step.job.settings["method"]) + 2 for step in trials)
    rows = study["trials"] * fits * max(len(found["shifts"]), 1)

    def pool(rule: Rule, function: str) -> None:
        steps.append(rule.step(name, _pooling(study, found, function, rows), pooled(trials)))

    pool(SUMMARY, "summary.summarise")
    if bundled and bundled.claims:
        inputs = steps[-1].passing("summary", "chosen", "decisions")
        steps.append(CLAIMS.step(name, Job(bundled.claims, {}), inputs))
        summaries.insert(0, "claims")
    if found["has_metrics"]:
        pool(METRICS, "summary.metrics")
        summaries.append("metrics")
    if found["split"] == "forward":
        pool(OUTCOMES, "outcomes.outcomes")
        others.append("outcomes")
    if bundled and bundled.has_returns:
        pool(BACKTEST, "outcomes.backtest")
        summaries.append("backtest")
    own = [each["method"] for each in found["variants"].values()]
    has_radii = any(
        len(each["radii"]) > ("function" in each or "is_radius_fixed" in each) for each in own
    )
    references = cited(list(study["balls"])) + ["bertsimas2020"] * any(map(_is_local, own))
    return Target(
        name,
        {"studies": {name: study}},
        steps,
        summaries,
        others,
        plots(name, summaries + others, len(methods.sizes(study)), len(found["shifts"]), has_radii),
        headline="targets.study.headline.lines",
        references=[*references, *(bundled.references if bundled else ())],
        layout="report.display.of_study",
        laid_out=["comparison"],
        row_tables=["outcomes"] * ("outcomes" in others),
        preflight=lambda: _preflight(study, found),
        inspection=found,
    )


def _split(study: Settings, found: Settings) -> Settings:
    """Return only the settings of the split that its jobs use, so that no other reruns them."""
    if found["split"] != "forward":
        return {"kind": found["split"]}
    return {"kind": "forward", "start": methods.sizes(study)[-1], "horizon": study["horizon"]}


def _is_local(method: Settings) -> bool:
    """Return whether it solves on the neighbours of each test row."""
    keys = method["options"] | method.get("tuned", {})
    return "neighbours" in keys and method.get("function") in (None, "erm")


def _solves(study: Settings, found: Settings, method: Settings, n: int) -> int:
    """Count the solves of one trial."""
    splits = {"cv": study["folds"], "holdout": 1, "bootstrap": study["resamples"]}
    fits = 1 + sum(splits[each] for each in study["choose"])
    if _is_local(method):
        tested = n if found["split"] or found["has_test_data"] else study["test_size"]
        fits = min(n, 3000) * (fits - 1) // 3 + tested * max(len(found["shifts"]), 1)
    return methods.candidates(method) * fits


def _trial_steps(name: str, study: Settings, found: Settings) -> list[Step]:
    """Plan ERM's job for each setting, size and seed, and then each method's, which reads ERM's."""
    selection_keys = {key: study[key] for key in ("folds", "holdout", "reliability", "resamples")}
    selections = [{"method": method, **selection_keys} for method in study["choose"]]
    cells = [
        (label, variant, n)
        for n in methods.sizes(study)
        for label, variant in found["variants"].items()
        if n in methods.entries(study)[variant["method"]["name"]].get("n", study["n"])
    ]
    repeats, place = len(found["grid"]) * len(study["seed"]), f"studies.{name}"
    refuse_past(place, "jobs", repeats * len(cells), MOST_JOBS)
    solves = (
        repeats * study["trials"] * sum(_solves(study, found, v["method"], n) for _, v, n in cells)
    )
    if any(_is_local(variant["method"]) for _, variant, _ in cells):
        place += ", in which `neighbours` solves once for each of `test_size` rows,"
    refuse_past(place, "solves", solves, MOST_SOLVES)
    steps: dict[str, Step] = {}
    for (parameters, labels), (label, variant, n), seed in product(
        zip(found["grid"], found["labels"], strict=True), cells, study["seed"]
    ):
        method = variant["method"]
        drawn = {"source": study["study"], "parameters": parameters, "n": n}
        shared = drawn | {"labels": labels, "split": _split(study, found), "seed": seed}
        shared |= {"trials": study["trials"], "test_size": study["test_size"]}
        own = {"method": method, "options": variant["columns"], "selections": selections}
        own |= {"tuned_columns": variant.get("tuned_columns"), "shifts": found["shifts"]}
        # How many rows and groups a table has is known only once it is read.
        rows, trials = (min(n, 3000), 10) if found["split"] == "groups" else (n, study["trials"])
        seconds, megabytes = _costs(method, rows)
        is_bundled = study["study"] in BUNDLED
        job = Job(
            "studies.trials.run",
            shared | own,
            trials * _solves(study, found, method, n) * seconds,
            megabytes + 1e-3 * study["test_size"] + 500 * bool(found["split"]),
            True,
            found["files"] | variant["files"],
            probe=None
            if is_bundled
            else Job("studies.preflight.data_digest", drawn | {"shifts": found["shifts"]}),
            trials=study["trials"] if found["split"] in (None, "random") else None,
        )
        of_erm = job._replace(
            settings=shared,
            seconds=trials * (0.003 + rows / 50_000),
            megabytes=job.megabytes - megabytes + 0.01 * rows,
            files=found["files"],
            probe=None if is_bundled else Job("studies.preflight.data_digest", drawn),
        )
        where = {"parameters": slug(parameters) or "default", "n": n, "seed": seed}
        erm = ERM.step(name, of_erm, None, 1, **where)
        step = TRIALS.step(name, job, {"erm": [erm.path]}, ball=label, **where)
        steps |= {erm.path: erm, step.path: step}
    return list(steps.values())


def _costs(method: Settings, n: int) -> tuple[float, float]:
    """Return a guess at one solve's seconds and megabytes. The user's loss may be far dearer."""
    ball, options = method["name"], method["options"]
    if _is_local(method):
        return 0.002, 100.0
    if ball == "mmd" and options.get("domain") == "box":
        return 1.0 + n / 100, 500.0
    if ball == "mmd" or options.get("domain") == "support":
        return 0.02 + min((n / 1000) ** 2, n / 400), min(2e-4 * n**2, 2000)
    return (0.003 if ball == "wasserstein" else 0.02) + n / 50_000, 0.01 * n


def _pooling(study: Settings, found: Settings, function: str, rows: int) -> Job:
    variants = found["variants"].values()
    shifted = list(found["shifts"][0]["labels"]) if found["shifts"] else []
    tuned = {
        each["method"]["name"]: each["tuned_columns"]
        for each in variants
        if "tuned_columns" in each
    }
    columns = [
        key for each in variants for key in (*each["columns"], *each.get("tuned_columns", ()))
    ]
    job = pooling(
        f"targets.study.{function}", rows * (5 + study["horizon"] * (found["split"] == "forward"))
    )
    names = {
        "parameters": [*found["labels"][0], *shifted],
        "labels": methods.labels(study),
        "options": sorted(dict.fromkeys(columns), key=_built_in_first),
        "tuned": tuned,
        "shifted": shifted,
    }
    return job._replace(settings=names)


def _built_in_first(column: str) -> int:
    return OPTIONS.index(column) if column in OPTIONS else len(OPTIONS)


def _preflight(study: Settings, found: Settings) -> None:
    """Raise ValueError for a mistake that the jobs would meet."""
    from kerneldro.studies import preflight

    tried, split = [each["method"] for each in found["variants"].values()], _split(study, found)
    for parameters in found["grid"]:
        with forgetting_imports():
            given = parameters, found["shifts"], methods.sizes(study), tried, split
            preflight.check_study(study["study"], *given)
