"""Check the `studies` section against the studies' classes."""

import math
import re
from pathlib import Path

from kerneldro.runner import methods
from kerneldro.runner.keywords import COLUMNS, grid, shown, values_of
from kerneldro.runner.planning import MOST_JOBS, refuse_past
from kerneldro.runner.provenance import file_of, users_files
from kerneldro.runner.settings import Settings, resolve
from kerneldro.studies.base import Study, check_parameters, has_metrics, overrides, parameters_of
from kerneldro.studies.bundled import BUNDLED
from kerneldro.studies.loading import blaming, file_and_class, forgetting_imports, load_class

#: The largest n. With `split: groups`, it stands for all the other rows.
MOST_ROWS = 1_000_000
HOOKS = ("sample", "data", "test_sample", "risk", "best_risk")
EQUAL_SHARES = {"equal": {"method": "equal_shares", "label": "Equal shares"}}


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
        is_real = _check_hooks(kind, study["split"], list(map(file_of, files)))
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


def _check_hooks(kind: type[Study], split: str, files: list[str]) -> bool:
    """Whether it has a table. Raises ValueError for a method of the class that would go unused."""
    own = {name for name in HOOKS if overrides(kind, name)}
    if not own & {"sample", "data"}:
        raise ValueError("a study needs a method sample(rng, n), or data()")
    unused = dict.fromkeys(
        ["test_sample", "risk", "best_risk"], "a study with data() is tested on its table's rows"
    )
    if "sample" in own:
        if split != "random":
            raise ValueError(f"`split: {split}` needs data() in place of sample(rng, n)")
        unused = {"data": "a study with sample(rng, n) draws its rows from that"}
        if "risk" in own and not has_metrics(kind):
            unused["test_sample"] = "risk(theta) gives the risk, and there are no metrics to test"
    code = b"".join(Path(file).read_bytes() for file in files if file.endswith(".py"))
    for name, why in unused.items():
        # The study's other methods may call it, and a bundled base class's are not the user's.
        is_users = name in own and not getattr(kind, name).__module__.startswith("kerneldro.")
        if is_users and f"self.{name}(".encode() not in code:
            raise ValueError(f"its method {name} would never be called, since {why}")
    return "sample" not in own
