"""Check the `studies` section against the studies' classes, and divide each study into jobs."""

import math
import re
from itertools import product
from pathlib import Path

from kerneldro.runner import methods
from kerneldro.runner.keywords import COLUMNS, OPTIONS, grid, shown, slug, values_of
from kerneldro.runner.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.runner.provenance import users_files
from kerneldro.runner.settings import Settings, resolve
from kerneldro.studies.base import check_parameters, has_metrics, overrides, parameters_of
from kerneldro.studies.bundled import BUNDLED
from kerneldro.studies.loading import blaming, file_and_class, forgetting_imports, load_class

MOST_SOLVES = 20_000_000
#: The largest n. With `split: groups`, it stands for all the other rows.
MOST_ROWS = 1_000_000
EQUAL_SHARES = {"equal": {"method": "equal_shares", "label": "Equal shares"}}
#: The workflow's other targets, rules and folders.
TAKEN = re.compile(
    r"(figure2|theory|least_squares|own_data|arks|study(?=_))"
    r"(_(trials|summary|claims|picture|read|fit|images|train|attack|transfer|illustrations))?"
    r"|figure2[ab]|all|logs|plot|record|latex|trials"
)


def completed(settings: Settings, schema: Settings) -> dict[str, Settings]:
    """Every study with all its keys: the user's, and the bundled ones that they did not replace."""
    studies: dict[str, Settings] = {}
    for name, given in ({name: {} for name in BUNDLED} | settings["studies"]).items():
        source = given.get("study", name if name in BUNDLED else None)
        if source is None:
            raise ValueError(
                f"studies.{name}.study must be set: to a Python file, or one of "
                f"{', '.join(BUNDLED)}."
            )
        source = source.lower() if source.lower() in BUNDLED else source
        check_name(name, source)
        if name.lower() in [other.lower() for other in studies]:
            raise ValueError(
                f"{source}: {name!r} differs from another target's name in letter case only."
            )
        own = BUNDLED[source].settings if source in BUNDLED else {}
        if "n" in given and "balls" in own:
            own = own | {
                "balls": {
                    ball: {k: v for k, v in keys.items() if k != "n"}
                    for ball, keys in own["balls"].items()
                }
            }
        entry = {
            "study": source,
            "inputs": [],
            "parameters": {},
            "balls": {},
            "methods": {},
            **settings["study_defaults"],
            **own,
            **given,
        } | {"study": source}
        if entry["split"] == "groups" and "n" not in given:
            entry["n"] = [MOST_ROWS]
        if source == "backtest":
            if entry["split"] != "forward":
                raise ValueError(f"studies.{name}.split must be forward, since it is a backtest.")
            entry["methods"] = EQUAL_SHARES | entry["methods"]
        studies[name] = resolve({name: entry}, schema["properties"]["studies"])[name]
        methods.check(f"studies.{name}", studies[name])
    return studies


def check_name(name: str, source: str) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise ValueError(
            f"{source}: a study's name is its target and its folder, so it takes letters, "
            f"digits, _ and -; got {name!r}."
        )
    if TAKEN.fullmatch(name.lower()) or name == "portfolio" != source:
        raise ValueError(
            f"{source}: {name!r} is already the name of a target or a rule. Give the study another."
        )


def inspected(name: str, study: Settings) -> Settings:
    """What only the study's class can tell: its grid, and the files that it rests on."""
    source, inputs = study["study"], [Path(path).expanduser() for path in study["inputs"]]
    with forgetting_imports(), blaming(source):
        kind = load_class(source)
        check_parameters(kind, study["parameters"])
        defaults = parameters_of(kind)
        is_measured = has_metrics(kind)
        later = methods.LATER_COLUMNS if is_measured or study["split"] == "forward" else ()
        taken = {key for key in defaults if COLUMNS.fullmatch(key) or key in later}
        for key in study["parameters"]:
            if key in taken:
                raise ValueError(
                    f"the parameter {key!r} has the name of a column of the results; rename it"
                )
        axes = {
            key: values_of(value, defaults[key])
            for key, value in sorted(study["parameters"].items())
        }
        if source == "backtest":
            inputs += [Path(str(path)).expanduser() for path in axes.get("path", []) if path]
        code, root = (None, "") if source in BUNDLED else file_and_class(source)
        files = users_files(code, root or kind.__name__, inputs)
        is_real = not overrides(kind, "sample")
        if is_real and not overrides(kind, "data"):
            raise ValueError("a study needs a method sample(rng, n), or data()")
        if not is_real and study["split"] != "random":
            raise ValueError(f"`split: {study['split']}` needs data() in place of sample(rng, n)")
    refuse_past(f"studies.{name}", "settings", math.prod(map(len, axes.values())), MOST_JOBS)
    plain = {
        k: v
        for k, v in defaults.items()
        if k in axes or (type(v) in (int, float, str, bool) and k not in taken)
    }
    return {
        "grid": grid(axes),
        "labels": [shown(plain | each) for each in grid(axes)],
        "files": files,
        "variants": methods.variants(study, plain),
        "split": study["split"] if is_real else None,
        "has_metrics": is_measured,
    }


def _split(study: Settings, found: Settings) -> Settings:
    """Only what its jobs use, so that no other setting reruns them."""
    if found["split"] != "forward":
        return {"kind": found["split"]}
    return {"kind": "forward", "start": methods.sizes(study)[-1], "horizon": study["horizon"]}


def jobs(name: str, study: Settings, found: Settings) -> dict[tuple[str, ...], Job]:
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
        )
    return plan


def _costs(ball: str, options: Settings, n: int) -> tuple[float, float]:
    """A guess at one solve's seconds and megabytes. The user's loss may be far dearer."""
    if ball == "mmd" and options.get("domain") == "box":
        return 1.0 + n / 100, 500.0
    if ball == "mmd" or options.get("domain") == "support":
        return 0.02 + min((n / 1000) ** 2, n / 400), min(2e-4 * n**2, 2000)
    return (0.003 if ball == "wasserstein" else 0.02) + n / 50_000, 0.01 * n


def summary(
    study: Settings,
    found: Settings,
    plan: dict[tuple[str, ...], Job],
    function: str = "summary.summarise",
) -> Job:
    """Or another job that pools the trials."""
    rows = sum(
        study["trials"] * (len(job.settings["method"]["radii"]) + 2) for job in plan.values()
    )
    columns = dict.fromkeys(key for each in found["variants"].values() for key in each["columns"])
    names = {"parameters": list(found["labels"][0]), "labels": methods.labels(study)}
    job = pooling(
        f"studies.{function}", rows * (5 + study["horizon"] * (found["split"] == "forward"))
    )
    return job._replace(settings=names | {"options": sorted(columns, key=_built_in_first)})


def _built_in_first(column: str) -> int:
    return OPTIONS.index(column) if column in OPTIONS else len(OPTIONS)


def rehearse(study: Settings, found: Settings) -> None:
    """Raise ValueError for a mistake that the jobs would meet."""
    from kerneldro.studies import rehearsal
    from kerneldro.studies.methods import Method

    for parameters in found["grid"]:
        with forgetting_imports():
            tried = [Method(**each["method"]) for each in found["variants"].values()]
            rehearsal.rehearse(
                study["study"], parameters, methods.sizes(study), tried, _split(study, found)
            )
