"""A study as a target: one job for each setting, size, method and seed."""

from itertools import product

from kerneldro.runner import methods
from kerneldro.runner.keywords import OPTIONS, slug
from kerneldro.runner.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.runner.settings import Settings
from kerneldro.runner.target import Kind, Plot, Rule, Target, cited, pooled, tables
from kerneldro.studies.bundled import BUNDLED
from kerneldro.studies.loading import forgetting_imports

MOST_SOLVES = 20_000_000
TRIALS = Rule.of_trials("study_trials", "{parameters}/n{n}_{ball}_seed{seed}")
SUMMARY = Rule(
    "study_summary", Kind.SUMMARY, tables("summary", "chosen", "decisions", "trials"), "summary"
)
METRICS, OUTCOMES, BACKTEST = (
    Rule(f"study.{name}", Kind.SUMMARY, tables(name), name)
    for name in ("metrics", "outcomes", "backtest")
)
CLAIMS = Rule("study_claims", Kind.SUMMARY, tables("claims"), "claims", is_local=True)


def target(name: str, study: Settings, found: Settings) -> Target:
    """`found` is what `studies.inspected` gave."""
    trials = [
        TRIALS.step(name, job, parameters=parameters, n=n, ball=ball, seed=seed)
        for (parameters, n, ball, seed), job in _jobs(name, study, found).items()
    ]
    bundled, risk = BUNDLED.get(study["study"]), "test loss" if found["split"] else "true risk"
    steps, summaries, others, plots = [*trials], ["summary", "chosen"], ["decisions", "trials"], []
    rows = sum(study["trials"] * (len(step.job.settings["method"]["radii"]) + 2) for step in trials)

    def pool(rule: Rule, function: str) -> None:
        steps.append(rule.step(name, _pooling(study, found, function, rows), pooled(trials)))

    def draw(function: str, reading: list[str], caption: str) -> None:
        plots.append(
            Plot(f"{name}/{function.split('.')[1]}", f"studies.{function}", reading, caption)
        )

    pool(SUMMARY, "summary.summarise")
    draw("comparison_plot.comparison", ["summary", "chosen"], f"Each method's {risk} less ERM's.")
    draw("plots.risk_by_radius", ["summary"], f"The {risk} and the reliability against the radius.")
    draw(
        "plots.risk_by_n",
        ["summary", "chosen"],
        f"The {risk} against the sample size, by how the radius was chosen.",
    )
    draw("plots.value_by_risk", ["summary"], f"What the value promised, against the {risk}.")
    draw(
        "plots.decision_by_radius",
        ["decisions"],
        "The mean decision against the radius, from ERM's on.",
    )
    if bundled and bundled.claims:
        inputs = steps[-1].passing("summary", "chosen", "decisions")
        steps.append(CLAIMS.step(name, Job(bundled.claims, {}), inputs))
        summaries.insert(0, "claims")
    if found["has_metrics"]:
        pool(METRICS, "summary.metrics")
        draw("outcome_plots.metrics", ["metrics"], "The study's own numbers against the radius.")
        summaries.append("metrics")
    if found["split"] == "forward":
        pool(OUTCOMES, "outcomes.outcomes")
        draw(
            "outcome_plots.running_total",
            ["outcomes", "summary"],
            "The test loss, summed over time.",
        )
        others.append("outcomes")
    if study["study"] == "backtest":
        pool(BACKTEST, "outcomes.backtest")
        draw("outcome_plots.wealth", ["outcomes", "summary"], "What one unit grows to.")
        summaries.append("backtest")
    return Target(
        name,
        {"studies": {name: study}},
        steps,
        summaries,
        others,
        plots,
        headline="runner.study_headline.lines",
        references=[*cited(list(study["balls"])), *(bundled.references if bundled else ())],
        layout="reporting.display.of_study",
        laid_out=["comparison"],
        row_tables=["outcomes"] * ("outcomes" in others),
        preflight=lambda: _rehearse(study, found),
        inspection=found,
    )


def _split(study: Settings, found: Settings) -> Settings:
    """Only what its jobs use, so that no other setting reruns them."""
    if found["split"] != "forward":
        return {"kind": found["split"]}
    return {"kind": "forward", "start": methods.sizes(study)[-1], "horizon": study["horizon"]}


def _jobs(name: str, study: Settings, found: Settings) -> dict[tuple[str, ...], Job]:
    """By (parameters, n, ball, seed), as its path spells them."""
    rule_keys = {key: study[key] for key in ("folds", "holdout", "reliability", "resamples")}
    rules = [{"method": method, **rule_keys} for method in study["choose"]]
    fits = 1 + sum(
        {"cv": study["folds"], "holdout": 1, "bootstrap": study["resamples"]}[m]
        for m in study["choose"]
    )
    cells = [
        (label, variant, n)
        for label, variant in found["variants"].items()
        for n in methods.entries(study)[variant["method"]["name"]].get("n", study["n"])
    ]
    repeats = len(found["grid"]) * len(study["seed"])
    refuse_past(f"studies.{name}", "jobs", repeats * len(cells), MOST_JOBS)
    solves = sum(len(each["method"]["radii"]) for _, each, _ in cells) * study["trials"] * fits
    refuse_past(f"studies.{name}", "solves", repeats * solves, MOST_SOLVES)
    plan: dict[tuple[str, ...], Job] = {}
    for (parameters, labels), (label, variant, n), seed in product(
        zip(found["grid"], found["labels"], strict=True),
        sorted(cells, key=lambda cell: cell[-1]),
        study["seed"],
    ):
        method = variant["method"]
        arguments = {
            "source": study["study"],
            "parameters": parameters,
            "labels": labels,
            "n": n,
            "method": method,
            "options": variant["columns"],
            "rules": rules,
            "test_size": study["test_size"],
            "split": _split(study, found),
            "seed": seed,
            "trials": study["trials"],
        }
        drawn = {"source": study["study"], "parameters": parameters, "n": n}
        # How many rows and groups a table has is known only once it is read.
        rows, trials = (min(n, 3000), 10) if found["split"] == "groups" else (n, study["trials"])
        seconds, megabytes = _costs(method["name"], method["options"], rows)
        plan[slug(parameters) or "default", str(n), label, str(seed)] = Job(
            "studies.trials.run",
            arguments,
            trials * fits * max(len(method["radii"]), 1) * seconds,
            megabytes + 1e-3 * study["test_size"] + 500 * bool(found["split"]),
            True,
            found["files"] | variant["files"],
            probe=None
            if study["study"] in BUNDLED
            else Job("studies.rehearsal.data_digest", drawn),
            trials=study["trials"] if found["split"] in (None, "random") else None,
        )
    return plan


def _costs(ball: str, options: Settings, n: int) -> tuple[float, float]:
    """A guess at one solve's seconds and megabytes. The user's loss may be far dearer."""
    if ball == "mmd" and options.get("domain") == "box":
        return 1.0 + n / 100, 500.0
    if ball == "mmd" or options.get("domain") == "support":
        return 0.02 + min((n / 1000) ** 2, n / 400), min(2e-4 * n**2, 2000)
    return (0.003 if ball == "wasserstein" else 0.02) + n / 50_000, 0.01 * n


def _pooling(study: Settings, found: Settings, function: str, rows: int) -> Job:
    columns = dict.fromkeys(key for each in found["variants"].values() for key in each["columns"])
    names = {"parameters": list(found["labels"][0]), "labels": methods.labels(study)}
    job = pooling(
        f"studies.{function}", rows * (5 + study["horizon"] * (found["split"] == "forward"))
    )
    return job._replace(settings=names | {"options": sorted(columns, key=_built_in_first)})


def _built_in_first(column: str) -> int:
    return OPTIONS.index(column) if column in OPTIONS else len(OPTIONS)


def _rehearse(study: Settings, found: Settings) -> None:
    """Raise ValueError for a mistake that the jobs would meet."""
    from kerneldro.studies import rehearsal
    from kerneldro.studies.methods import Method

    for parameters in found["grid"]:
        with forgetting_imports():
            tried = [Method(**each["method"]) for each in found["variants"].values()]
            rehearsal.rehearse(
                study["study"], parameters, methods.sizes(study), tried, _split(study, found)
            )
