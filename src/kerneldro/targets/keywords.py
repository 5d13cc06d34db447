"""The keywords of a study or a method: their grids, and their names in files and tables."""

import hashlib
import json
import re
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

from kerneldro.pipeline.settings import Settings, number_label

OPTIONS = ("kernel", "bandwidth", "nu", "norm", "order", "domain", "form")
#: A study's parameter may have one of these names too, and the ball's column then gives way.
COST_OPTIONS = ("cost", "label_cost")
#: A study's tables have these columns, so no parameter can.
COLUMNS = re.compile(
    rf"(mean_|median_|best_|best_mean_|max_)?({'|'.join(OPTIONS)}|n|seed|trials?|method|radius|risk|value|bound|gap|solver"
    r"|reliability|choose|entry|se|(risk|value|test|minus_erm|chosen|excess|is|table|format)_\w+|minus_erm)"
    r"|failed|failure_reason|tune|method_label|(fit|mean)_seconds"
)


def grid(axes: dict[str, list[Any]]) -> list[Settings]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def shown(keywords: Settings) -> Settings:
    """Return keywords as the cells of a table."""
    named = {k: getattr(v, "__name__", repr(v)) if callable(v) else v for k, v in keywords.items()}
    return {k: v if isinstance(v, int | float | str) else json.dumps(v) for k, v in named.items()}


def values_of(given: Any, default: Any, keeps_floats: bool = False) -> list[Any]:
    """Return a key's values.

    A list is a grid, unless the parameter is itself a list of that depth. With `keeps_floats`, 1.0
    stays a float unless the default is an integer.
    """
    is_grid = isinstance(given, list) and _depth(given) > _depth(default)
    listed = given if is_grid else [given]
    values: dict[str, Any] = {}
    for each in listed:
        value = _like(each, default)
        is_float = keeps_floats and type(value) is int and default is None and "." in str(each)
        values.setdefault(json.dumps(value), float(value) if is_float else value)
    # With no default to give the type, texts such as "1.1" and "1.10" can only be meant as text.
    if (
        default is None
        and all(isinstance(each, str) for each in listed)
        and len(values) < len(set(listed))
    ):
        return list(dict.fromkeys(listed))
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
    if default is None and re.match(r"0\d", str(value)):  # A code, such as 007.
        return value
    with suppress(ValueError, TypeError):
        number = float(value) + 0.0
        return int(number) if number.is_integer() and not isinstance(default, float) else number
    if isinstance(default, int | float):
        raise ValueError(
            f"a parameter whose default is {default!r} must be a number; got {value!r}"
        )
    return str(value)


def slug(keys: Settings) -> str:
    """Return a file name that no other setting shares, even where letter case is ignored."""
    spelt = [
        f"{key}={number_label(value) if isinstance(value, float) else value}"
        for key, value in keys.items()
    ]
    text = ",".join(spelt)
    if len(text) <= 80 and all(re.fullmatch(r"\w+=[a-z0-9.+-]+", part, re.ASCII) for part in spelt):
        return text
    digest = hashlib.sha256(json.dumps(keys).encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9=,.]+', '_', text)[:60]}-{digest}"
