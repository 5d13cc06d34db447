"""Check the `studies` section against the studies' classes, and divide each study into jobs."""

import hashlib
import json
import re
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.runner.planning import MOST_JOBS, Job, pooling, refuse_past
from kerneldro.runner.provenance import users_files
from kerneldro.runner.settings import Settings, number_label, resolve
from kerneldro.studies.base import check_parameters, parameters_of
from kerneldro.studies.bundled import BUNDLED
from kerneldro.studies.loading import blaming, file_and_class, forgetting_imports, load_class

MOST_SOLVES = 20_000_000
OPTIONS = ("kernel", "bandwidth", "nu", "norm", "order", "domain", "form")
#: A study's tables have these columns, so no parameter can.
COLUMNS = re.compile(
    rf"(mean_|median_|best_|max_)?({'|'.join(OPTIONS)}|n|seed|trials?|method|radius|risk|value|bound|gap|solver"
    r"|reliability|choose|entry|se|(risk|value|test|minus_erm|chosen|excess|is|table|format)_\w+|minus_erm)"
)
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
            **settings["study_defaults"],
            **own,
            **given,
        } | {"study": source}
        studies[name] = resolve({name: entry}, schema["properties"]["studies"])[name]
        _check_balls(name, studies[name])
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


def _check_balls(name: str, study: Settings) -> None:
    if "balls" not in study:
        raise ValueError(
            f"studies.{name}.balls must be set, such as to {{kl: {{radius: [0.01, 0.1]}}}}."
        )
    for ball, keys in study["balls"].items():
        place, allowed = f"studies.{name}.balls.{ball}", {"n", *BALLS[ball].keywords}
        if "kernel" in allowed:
            allowed |= {
                key
                for kernel in keys.get("kernel", ["gaussian"])
                for key in KERNELS[kernel].keywords
            }
        if unknown := sorted(set(keys) - allowed):
            raise ValueError(
                f"{place} takes no {unknown[0]!r}. It takes "
                f"{', '.join(sorted(allowed - {'extra_support'}))}."
            )
        if not any(keys.get("radius", [])):
            raise ValueError(f"{place}.radius needs a value above 0. ERM, at 0, is always there.")
        least = max([study["folds"] if rule == "cv" else 2 for rule in study["choose"]], default=1)
        if min(keys.get("n", study["n"])) < least:
            raise ValueError(f"studies.{name}.choose needs n of at least {least}.")


def inspected(name: str, study: Settings) -> Settings:
    """What only the study's class can tell: its grid, and the files that it rests on."""
    source, inputs = study["study"], [Path(path).expanduser() for path in study["inputs"]]
    with forgetting_imports(), blaming(source):
        kind = load_class(source)
        check_parameters(kind, study["parameters"])
        defaults = parameters_of(kind)
        for key in study["parameters"]:
            if COLUMNS.fullmatch(key):
                raise ValueError(
                    f"the parameter {key!r} has the name of a column of the results; rename it"
                )
        axes = {
            key: _values(value, defaults[key]) for key, value in sorted(study["parameters"].items())
        }
        files = users_files(None if source in BUNDLED else file_and_class(source)[0], inputs)
    refuse_past(
        f"studies.{name}",
        "settings",
        int(np.prod([float(len(axis)) for axis in axes.values()])),
        MOST_JOBS,
    )
    plain = {
        k: v
        for k, v in defaults.items()
        if k in axes or (type(v) in (int, float, str, bool) and not COLUMNS.fullmatch(k))
    }
    grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    labels = [
        {
            k: v if isinstance(v, int | float | str) else json.dumps(v)
            for k, v in (plain | each).items()
        }
        for each in grid
    ]
    return {"grid": grid, "labels": labels, "files": files}


def _values(given: Any, default: Any) -> list[Any]:
    """A list is a grid, unless the parameter is itself a list of that depth."""
    is_grid = isinstance(given, list) and _depth(given) > _depth(default)
    values = {
        json.dumps(value := _like(each, default)): value for each in (given if is_grid else [given])
    }
    if not values:
        raise ValueError("a parameter's list of values is empty")
    is_numeric = all(isinstance(value, int | float) for value in values.values())
    return sorted(values.values()) if is_numeric else list(values.values())


def _depth(value: Any) -> int:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)
    return 1 + max(map(_depth, value), default=0) if is_list else 0


def _like(value: Any, default: Any) -> Any:
    """Undo what YAML does to numbers, so that 1 and 1.0, or 0.001 and 1e-3, are one setting."""
    if isinstance(value, list):
        return [
            _like(each, default[0] if _depth(default) and len(default) else None) for each in value
        ]
    if isinstance(default, bool):
        return {"true": True, "false": False}.get(str(value).lower(), value)
    if isinstance(value, bool | dict) or value is None or isinstance(default, str):
        return value
    with suppress(ValueError, TypeError):
        number = float(value) + 0.0
        return int(number) if number.is_integer() and not isinstance(default, float) else number
    if isinstance(default, int | float):
        raise ValueError(
            f"a parameter whose default is {default!r} must be a number; got {value!r}"
        )
    return str(value)


def _slug(keys: Settings) -> str:
    """A file name that no other setting shares, even where letter case is ignored."""
    spelt = [
        f"{key}={number_label(value) if isinstance(value, float) else value}"
        for key, value in keys.items()
    ]
    text = ",".join(spelt)
    if len(text) <= 80 and all(re.fullmatch(r"\w+=[a-z0-9.+-]+", part, re.ASCII) for part in spelt):
        return text
    digest = hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9=,.]+', '_', text)[:60]}-{digest}"


def variants(study: Settings) -> dict[str, tuple[str, Settings]]:
    """Each ball at each combination of its keywords, by its name in a job's path."""
    found = {}
    for ball, keys in study["balls"].items():
        axes = {key: keys[key] for key in OPTIONS if key in keys}
        for values in product(*axes.values()):
            options = dict(zip(axes, values, strict=True))
            if options.get("kernel") != "matern":
                options.pop("nu", None)
            found[",".join(filter(None, [ball, _slug(options)]))] = ball, options
    return found


def jobs(name: str, study: Settings, found: Settings) -> dict[tuple[str, ...], Job]:
    """By (parameters, n, ball, seed), as its path spells them."""
    rule_keys = {key: study[key] for key in ("folds", "holdout", "reliability", "resamples")}
    rules = [{"method": method, **rule_keys} for method in study["choose"]]
    fits = 1 + sum(
        {"cv": study["folds"], "holdout": 1, "bootstrap": study["resamples"]}[m]
        for m in study["choose"]
    )
    cells = [
        (label, *variant, n)
        for label, variant in variants(study).items()
        for n in study["balls"][variant[0]].get("n", study["n"])
    ]
    repeats = len(found["grid"]) * len(study["seed"])
    refuse_past(f"studies.{name}", "jobs", repeats * len(cells), MOST_JOBS)
    solves = (
        sum(len(study["balls"][ball]["radius"]) for _, ball, _, _ in cells) * study["trials"] * fits
    )
    refuse_past(f"studies.{name}", "solves", repeats * solves, MOST_SOLVES)
    plan: dict[tuple[str, ...], Job] = {}
    for (parameters, labels), (label, ball, options, n), seed in product(
        zip(found["grid"], found["labels"], strict=True),
        sorted(cells, key=lambda cell: cell[-1]),
        study["seed"],
    ):
        radii = [radius for radius in study["balls"][ball]["radius"] if radius]
        arguments = {
            "source": study["study"],
            "parameters": parameters,
            "labels": labels,
            "n": n,
            "ball": ball,
            "options": options,
        }
        arguments |= {
            "radii": radii,
            "rules": rules,
            "test_size": study["test_size"],
            "seed": seed,
            "trials": study["trials"],
        }
        seconds, megabytes = _costs(ball, options, n)
        plan[_slug(parameters) or "default", str(n), label, str(seed)] = Job(
            "studies.trials.run",
            arguments,
            study["trials"] * fits * len(radii) * seconds,
            megabytes + 1e-3 * study["test_size"],
            True,
            found["files"],
        )
    return plan


def _costs(ball: str, options: Settings, n: int) -> tuple[float, float]:
    """A guess at one solve's seconds and megabytes. The user's loss may be far dearer."""
    if ball == "mmd" and options.get("domain") == "box":
        return 1.0 + n / 100, 500.0
    if ball == "mmd" or options.get("domain") == "support":
        return 0.02 + min((n / 1000) ** 2, n / 400), min(2e-4 * n**2, 2000)
    return (0.003 if ball == "wasserstein" else 0.02) + n / 50_000, 0.01 * n


def summary(study: Settings, found: Settings, plan: dict[tuple[str, ...], Job]) -> Job:
    rows = sum(job.settings["trials"] * (len(job.settings["radii"]) + 1) for job in plan.values())
    options = [key for key in OPTIONS if any(key in own for _, own in variants(study).values())]
    job = pooling("studies.summary.summarise", 5 * rows)
    return job._replace(settings={"parameters": list(found["labels"][0]), "options": options})


def rehearse(study: Settings, found: Settings) -> None:
    """Raise ValueError for a mistake that the jobs would meet."""
    from kerneldro.studies import trials
    from kerneldro.studies.loop import Method

    methods = [
        Method(ball, study["balls"][ball]["radius"][-1:], options)
        for ball, options in variants(study).values()
    ]
    sizes = sorted({n for keys in study["balls"].values() for n in keys.get("n", study["n"])})
    for parameters in found["grid"]:
        with forgetting_imports():
            trials.rehearse(study["study"], parameters, sizes, methods)
