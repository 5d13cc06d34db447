"""Check the `studies` section against the studies' classes."""

import inspect
import math
import re
from collections.abc import Iterable
from pathlib import Path

from kerneldro.pipeline.planning import MOST_JOBS, refuse_past
from kerneldro.pipeline.provenance import users_files
from kerneldro.pipeline.settings import Settings, resolve
from kerneldro.studies.base import Study, check_parameters, has_metrics, overrides, parameters_of
from kerneldro.studies.bundled.registry import BUNDLED, Bundled
from kerneldro.studies.loading import (
    error_context,
    file_and_class,
    forgetting_imports,
    load_class,
    own_parameters,
)
from kerneldro.targets import methods
from kerneldro.targets.keywords import COLUMNS, grid, shown, values_of

#: The largest n. With `split: groups`, it stands for all the other rows.
MOST_ROWS = 1_000_000
HOOKS = ("sample", "data", "test_sample", "test_data", "risk", "best_risk", "carry")


def completed(
    settings: Settings, schema: Settings, bundled: Iterable[str] = BUNDLED
) -> dict[str, Settings]:
    """Return the user's studies and the remaining bundled ones, each with all its keys."""
    studies: dict[str, Settings] = {}
    for name, given in ({name: {} for name in bundled} | settings["studies"]).items():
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
        known = BUNDLED.get(source, Bundled(Study, {}))
        own = known.settings
        if "n" in given and "balls" in own:
            balls = own["balls"].items()
            own = own | {"balls": {b: {k: keys[k] for k in keys if k != "n"} for b, keys in balls}}
        entry: Settings = {
            "study": source,
            "inputs": [],
            "parameters": {},
            "balls": {},
            "methods": {},
        }
        entry |= settings["study_defaults"] | own | given | {"study": source}
        if entry["split"] == "groups" and "n" not in given:
            entry["n"] = [MOST_ROWS]
        if known.has_returns and entry["split"] != "forward":
            raise ValueError(f"studies.{name}.split must be forward, since it is a backtest.")
        entry["methods"] = known.baselines | entry["methods"]
        studies[name] = resolve({name: entry}, schema["properties"]["studies"])[name]
        methods.check(f"studies.{name}", studies[name])
    return studies


def check_name(name: str, source: str) -> None:
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise ValueError(
            f"{source}: a study's name is its target and its folder, so it takes letters, "
            f"digits, _ and -; got {name!r}."
        )


def inspected(name: str, study: Settings) -> Settings:
    """Return what only the study's class can tell: its grid, and the files that it rests on."""
    source, inputs = study["study"], [Path(path).expanduser() for path in study["inputs"]]
    with forgetting_imports(), error_context(source):
        kind = load_class(source)
        defaults = parameters_of(kind) | own_parameters(source)
        is_measured = has_metrics(kind)
        later = methods.LATER_COLUMNS if is_measured or study["split"] == "forward" else ()
        taken = {key for key in defaults if COLUMNS.fullmatch(key) or key in later}
        axes, test_axes = (
            _axes(kind, study.get(key, {}), defaults, taken)
            for key in ("parameters", "test_parameters")
        )
        if isinstance(source, str) and source in BUNDLED:
            paths = axes.get(BUNDLED[source].path or "", [])
            inputs += [Path(str(path)).expanduser() for path in paths if path]
        is_file = isinstance(source, str) and source not in BUNDLED
        code, root = file_and_class(source) if is_file else (None, "")
        files = users_files(code, root or kind.__name__, inputs)
        has_table = _check_hooks(kind, study["split"], bool(test_axes))
    settings = math.prod(map(len, [*axes.values(), *test_axes.values()]))
    refuse_past(f"studies.{name}", "settings", settings, MOST_JOBS)
    plain = {
        k: v
        for k, v in defaults.items()
        if k in axes or (type(v) in (int, float, str, bool) and k not in {*taken, *test_axes})
    }
    shifts = [
        {
            "parameters": each,
            "labels": {f"test_{k}" if k in axes else k: v for k, v in shown(each).items()},
        }
        for each in (grid(test_axes) if test_axes else [])
    ]
    return {
        "grid": grid(axes),
        "labels": [shown(plain | each) for each in grid(axes)],
        "shifts": shifts,
        "files": files,
        "variants": methods.variants(study, {*plain, *test_axes}),
        "split": study["split"] if has_table else None,
        "has_metrics": is_measured,
        "has_test_data": overrides(kind, "test_data"),
    }


def _axes(kind: type[Study], given: Settings, defaults: Settings, taken: set[str]) -> Settings:
    check_parameters(kind, given)
    for key in taken.intersection(given):
        raise ValueError(
            f"the parameter {key!r} has the name of a column of the results; rename it"
        )
    return {key: values_of(value, defaults[key]) for key, value in sorted(given.items())}


def _check_hooks(kind: type[Study], split: str, has_shifts: bool) -> bool:
    """Refuse a method that would go unused, and return whether the study has a table."""
    own = {name for name in HOOKS if overrides(kind, name)}
    if not own & {"sample", "data"}:
        raise ValueError("a study needs a method sample(rng, n), or data()")
    if split != "random" and "sample" in own:
        raise ValueError(f"`split: {split}` needs data() in place of sample(rng, n)")
    if split != "random" and "test_data" in own:
        raise ValueError(f"`split: {split}` chooses the test rows itself, so remove test_data()")
    if "carry" in own and (split != "forward" or has_shifts):
        raise ValueError(
            "a study with carry(theta, rows) needs `split: forward`, and takes no test_parameters"
        )
    unused = {}
    if "sample" not in own or "test_data" in own:
        rows = "test_data()" if "test_data" in own else "its table's rows"
        unused = dict.fromkeys(
            ["test_sample", "risk", "best_risk"], f"the study is tested on {rows}"
        )
    elif "risk" in own and not has_metrics(kind):
        unused["test_sample"] = "risk(theta) gives the risk, and there are no metrics to test"
    if "sample" in own:
        unused["data"] = "a study with sample(rng, n) draws its rows from that"
    for name, why in unused.items():
        # The study's other methods may call it, and a bundled base class's are not the user's.
        is_users = name in own and not getattr(kind, name).__module__.startswith("kerneldro.")
        if is_users and name not in _names_used(kind):
            raise ValueError(f"its method {name} would never be called, since {why}")
    return "sample" not in own


def _names_used(kind: type[Study]) -> set[str]:
    """Return the names that the user's classes read, such as `data` in `self.data()`."""
    bases = (base for base in kind.__mro__ if not base.__module__.startswith("kerneldro."))
    members = (each for base in bases for each in vars(base).values())
    functions = (getattr(each, "func", getattr(each, "fget", each)) for each in members)
    codes = [each.__code__ for each in map(inspect.unwrap, functions) if hasattr(each, "__code__")]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    return {name for code in codes for name in code.co_names}
