"""Check a study's `balls` and `methods`, and list each at every combination of its keywords."""

import inspect
import math
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.inputs.checks import count
from kerneldro.pipeline.provenance import users_files
from kerneldro.pipeline.settings import Settings
from kerneldro.studies.loading import (
    Source,
    error_context,
    file_and_class,
    forgetting_imports,
    load_callable,
)
from kerneldro.targets.keywords import COLUMNS, COST_OPTIONS, OPTIONS, grid, shown, slug, values_of

#: Keys that are not a method's keywords.
OWN_KEYS = ("ball", "method", "label", "radius", "n", "tune")
#: Columns of the tables that only some studies have.
LATER_COLUMNS = (
    "metric", "mean_metric", "date", "loss", "total_loss", "return", "wealth", "sharpe", "cvar",
    "drawdown", "turnover",
)  # fmt: skip
#: A user's own ball or method may be called "group".
RESERVED = set(BALLS) - {"group"}


def entries(study: Settings) -> dict[str, Any]:
    return dict(study["balls"] | study["methods"])


def sizes(study: Settings) -> list[int]:
    return sorted({n for keys in entries(study).values() for n in keys.get("n", study["n"])})


def labels(study: Settings) -> dict[str, str]:
    return {name: keys["label"] for name, keys in entries(study).items() if "label" in keys}


def check(place: str, study: Settings) -> None:
    if not entries(study):
        raise ValueError(
            f"{place}.balls must be set, such as to {{kl: {{radius: [0.01, 0.1]}}}}; or else "
            f"{place}.methods."
        )
    names = [*study["balls"], *study["methods"]]
    for name in names:
        is_own = name in study["methods"] or "ball" in study["balls"][name]
        others = ["erm", *(RESERVED if is_own else ()), *(each.lower() for each in names)]
        if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or others.count(name.lower()) > 1:
            raise ValueError(
                f"{place} cannot have a method named {name!r}. A name is part of a file's, so it "
                "takes letters, digits, _ and -, and must differ from erm, the built-in balls and "
                "the other methods. `label` takes any text."
            )
    shown_as = ["ERM", *(labels(study).get(n, BALLS[n].label if n in BALLS else n) for n in names)]
    if len(set(shown_as)) < len(shown_as):
        raise ValueError(
            f"{place} has two methods with the label {max(shown_as, key=shown_as.count)!r}."
        )
    for name, keys in study["balls"].items():
        _check_ball(f"{place}.balls.{name}", name, keys)
    for name, keys in entries(study).items():
        _check_tune(f"{place}.{'balls' if name in study['balls'] else 'methods'}.{name}", keys)
    least = max([study["folds"] if rule == "cv" else 2 for rule in study["choose"]], default=1)
    if sizes(study)[0] < least:
        raise ValueError(f"{place}.choose needs n of at least {least}.")


def _check_ball(place: str, name: str, keys: Settings) -> None:
    if "ball" not in keys:
        if name not in BALLS:
            raise ValueError(
                f"{place} must be one of {', '.join(BALLS)}; or for your own ball, have a key such "
                "as `ball: mine.py:Hellinger`."
            )
        allowed = {"n", "label", "tune", "neighbours", *BALLS[name].keywords}
        for kernel in keys.get("kernel", ["gaussian"]) if "kernel" in allowed else []:
            allowed |= set(KERNELS.get(kernel, KERNELS["matern"]).keywords)
        if unknown := sorted(set(keys) - allowed):
            raise ValueError(
                f"{place} takes no {unknown[0]!r}. It takes "
                f"{', '.join(sorted(allowed - {'extra_support'}))}."
            )
    if not any(keys.get("radius", [])):
        raise ValueError(
            f"{place}.radius needs a value above 0. ERM, at 0, is always there. For neighbours "
            "with no ball, add a method with `method: erm`."
        )


def _check_tune(place: str, keys: Settings) -> None:
    known = [key for key in keys if key == "radius" or key not in OWN_KEYS]
    for key in keys.get("tune", []):
        if key not in known:
            has = f"It has {', '.join(known)}." if known else "Add that key, with a list of values."
            raise ValueError(f"{place}.tune names {key!r}, which the method lacks. {has}")
    if "radius" not in keys.get("tune", ["radius"]) and len(keys.get("radius", [])) > 1:
        raise ValueError(f"{place} has several radii, so list `radius` in its `tune` too.")
    if keys.get("method") == "erm" and known != ["neighbours"]:
        raise ValueError(
            f"{place} has `method: erm`, which takes `neighbours` and no other keyword."
        )


def variants(study: Settings, parameters: Collection[str]) -> dict[str, Settings]:
    """Return each method at each combination of its untuned keywords, by its name in a path.

    A variant has the settings of its `Method`, its columns in the tables, and the files it runs.
    """
    found = {}
    for name, keys in entries(study).items():
        is_function, source = name in study["methods"], keys.get("method", keys.get("ball"))
        radii = [radius for radius in keys.get("radius", []) if radius or is_function]
        method = {"name": name, "radii": radii, "function" if is_function else "ball": source}
        tune, axes = keys.get("tune", ["radius"]), _axes(source, keys)
        tuned = {key: axes.pop(key) for key in sorted(set(tune) - {"radius"})}
        method |= {"tuned": tuned} if tuned else {}
        method |= {} if is_function or "radius" in tune else {"is_radius_fixed": True}

        def column(key: str, is_own: bool = bool(source)) -> str:
            may_clash = is_own or key in (*COST_OPTIONS, "neighbours")
            return f"method_{key}" if may_clash and _is_taken(key, parameters) else key

        texts = {column(k): [shown({k: each})[k] for each in values] for k, values in tuned.items()}
        for options in grid(axes) if source or "kernel" in tuned else _without_unused(grid(axes)):
            kernels = tuned.get("kernel", [options.get("kernel", "")])
            label = slug(options if source else _with_named_kernel(options))
            files = (_files(each).items() for each in ([source] if source else kernels))
            found[f"{name},{label}" if label else name] = {
                "method": method | {"options": options},
                "columns": {column(key): value for key, value in shown(options).items()},
                "files": dict(chain.from_iterable(files)),
            } | ({"tuned_columns": texts} if tuned else {})
    return found


def _with_named_kernel(options: Settings) -> Settings:
    """Replace a kernel that came from Python by its name."""
    return options | shown({key: value for key, value in options.items() if callable(value)})


def labelled(study: Settings, found: dict[str, Settings]) -> dict[str, Settings]:
    """Return the variants, each with one `label` that tells it from the others."""
    for each in found.values():
        name, keywords = each["method"]["name"], each["columns"].items()
        label = labels(study).get(name, BALLS[name].label if name in BALLS else name)
        is_alone = sum(other["method"]["name"] == name for other in found.values()) == 1
        each["label"] = ", ".join([label, *(f"{k} = {v}" for k, v in keywords if not is_alone)])
    return found


def candidates(method: Settings) -> int:
    """Return about how many settings a trial fits."""
    return max(len(method["radii"]), 1) * math.prod(map(len, method.get("tuned", {}).values()))


def _is_taken(key: str, parameters: Collection[str]) -> bool:
    return key in parameters or key in LATER_COLUMNS or bool(COLUMNS.fullmatch(key))


def _without_unused(combinations: list[Settings]) -> Iterator[Settings]:
    for options in combinations:
        if options.get("kernel", "gaussian") in ("gaussian", "laplace"):
            options.pop("nu", None)
        yield options


def _axes(source: Source | None, keys: Settings) -> dict[str, list[Any]]:
    """Return the values of each keyword but the radius."""
    if source == "erm":
        return {"neighbours": [count("neighbours", k) for k in values_of(keys["neighbours"], 1)]}
    if source is None:
        return {key: keys[key] for key in (*OPTIONS, *COST_OPTIONS, "neighbours") if key in keys}
    with forgetting_imports(), error_context(source):
        named = inspect.signature(load_callable(source)).parameters
        defaults = {n: None if p.default is p.empty else p.default for n, p in named.items()}
        for key in keys.get("tune", []):  # A tuned number keeps its own type.
            if type(defaults.get(key)) in (int, float):
                defaults[key] = None
        given = {key: value for key, value in sorted(keys.items()) if key not in OWN_KEYS}
        return {key: values_of(value, defaults.get(key), True) for key, value in given.items()}


def _files(source: Source) -> Settings:
    if not isinstance(source, str) or ".py:" not in source:
        return {}
    with forgetting_imports(), error_context(source):
        load_callable(source)
        return users_files(*file_and_class(source))
