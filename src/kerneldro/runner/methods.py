"""Check a study's `balls` and `methods`, and list each at every combination of its keywords."""

import inspect
import re
from collections.abc import Collection, Iterator
from typing import Any

from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.runner.keywords import COLUMNS, COST_OPTIONS, OPTIONS, grid, shown, slug, values_of
from kerneldro.runner.provenance import users_files
from kerneldro.runner.settings import Settings
from kerneldro.studies.bundled import METHODS
from kerneldro.studies.loading import blaming, file_and_class, forgetting_imports, load_callable

#: Keys that are not a method's keywords.
OWN_KEYS = ("ball", "method", "label", "radius", "n")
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
        allowed = {"n", "label", *BALLS[name].keywords}
        for kernel in keys.get("kernel", ["gaussian"]) if "kernel" in allowed else []:
            allowed |= set(KERNELS.get(kernel, KERNELS["matern"]).keywords)
        if unknown := sorted(set(keys) - allowed):
            raise ValueError(
                f"{place} takes no {unknown[0]!r}. It takes "
                f"{', '.join(sorted(allowed - {'extra_support'}))}."
            )
    if not any(keys.get("radius", [])):
        raise ValueError(f"{place}.radius needs a value above 0. ERM, at 0, is always there.")


def variants(study: Settings, parameters: Collection[str]) -> dict[str, Settings]:
    """By their names in a job's path: each one's `Method`, its columns, and the files it runs."""
    found = {}
    for name, keys in entries(study).items():
        is_function, source = name in study["methods"], keys.get("method", keys.get("ball"))
        radii = [radius for radius in keys.get("radius", []) if radius or is_function]
        method = {"name": name, "radii": radii, "function" if is_function else "ball": source}
        for options in _own_grid(source, keys) if source else _built_in_grid(keys):
            columns = {
                f"method_{key}"
                if (source or key in COST_OPTIONS) and _is_taken(key, parameters)
                else key: value
                for key, value in shown(options).items()
            }
            found[",".join(filter(None, [name, slug(options)]))] = {
                "method": method | {"options": options},
                "columns": columns,
                "files": _files(source or options.get("kernel", "")),
            }
    return found


def _is_taken(key: str, parameters: Collection[str]) -> bool:
    return key in parameters or key in LATER_COLUMNS or bool(COLUMNS.fullmatch(key))


def _built_in_grid(keys: Settings) -> Iterator[Settings]:
    for options in grid({key: keys[key] for key in (*OPTIONS, *COST_OPTIONS) if key in keys}):
        if options.get("kernel", "gaussian") in ("gaussian", "laplace"):
            options.pop("nu", None)
        yield options


def _own_grid(source: str, keys: Settings) -> list[Settings]:
    with forgetting_imports(), blaming(source):
        named = inspect.signature(load_callable(source)).parameters
        defaults = {n: None if p.default is p.empty else p.default for n, p in named.items()}
        given = {key: value for key, value in sorted(keys.items()) if key not in OWN_KEYS}
        return grid({key: values_of(value, defaults.get(key)) for key, value in given.items()})


def _files(source: str) -> Settings:
    if source in METHODS or ".py:" not in source:
        return {}
    with forgetting_imports(), blaming(source):
        load_callable(source)
        return users_files(*file_and_class(source))
