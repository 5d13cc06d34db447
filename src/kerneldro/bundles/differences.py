"""The first place where a stored result differs from the same result made again."""

import json
import re
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.inputs.checks import Array

#: Sums in another order, as another NumPy may take them.
SUMMED = 1e-9
#: Values agree to the solvers' loosest usual gap. Near a smooth minimum, that moves θ by its root.
VALUES, DECISIONS = 1e-6, 1e-4
#: A time differs in every run.
TIMES = re.compile(r"(erm_)?fit_seconds")
#: A trial's levels. A difference of them is only as exact as they are.
LEVELS = ("risk", "value", "test_loss", "mean_test_loss")
DIFFERENCES = re.compile(r".*(minus_erm|less erm: |excess_risk|_se$).*")


def _numbers(table: pd.DataFrame, names: Any) -> Array:
    """Return the largest size in each row, among these columns."""
    sizes = table.select_dtypes("number").filter(names).abs().replace(np.inf, 0)
    return np.asarray(sizes.max(axis=1).fillna(0), float)


def _summed(table: pd.DataFrame, name: str) -> Array:
    is_error = name == "se" or name.endswith("_se")
    means = [each for each in table if re.match("mean_|minus_|removed", each)]
    return SUMMED * _numbers(table, [name]) + SUMMED**1.5 * is_error * _numbers(table, means)


def _solved(table: pd.DataFrame, name: str) -> Array:
    """Return the tolerance of a solved column. A wider gap than usual gets as much more room."""
    levels, gaps = _numbers(table, LEVELS), _numbers(table, ["gap"])
    if name in ("value", "gap"):
        return VALUES * (levels if name == "value" else np.maximum(levels, 1)) + 2 * gaps
    share = np.maximum(DECISIONS, np.sqrt(np.divide(gaps, levels, out=0 * gaps, where=levels > 0)))
    alike = (
        [each for each in table if each.startswith("decision: ")]
        if name.startswith("decision: ")
        else [name]
    )
    own = _numbers(table, [*alike, *(LEVELS if DIFFERENCES.match(name) else ())])
    return share * (own + 0.01 * own.max())


def _same_text(stored: Any, again: Any) -> bool:
    if str(stored) == str(again) or (pd.isna(stored) and pd.isna(again)):
        return True
    with suppress(TypeError, ValueError):
        if isinstance(stored, str) and isinstance(again, str):
            return _same_json(stored, again)
        return float(stored) == float(again)  # An earlier release stored such a text as a number.
    return False


def _same_json(stored: str, again: str) -> bool:
    """Compare two cells of JSON, in which a forward study keeps its test rows' numbers."""
    first, second = (
        pd.DataFrame({key: np.ravel(cells) for key, cells in dict(json.loads(each)).items()})
        for each in (stored, again)
    )
    return in_tables(first, second, is_solved=True) is None


def in_tables(stored: pd.DataFrame, again: pd.DataFrame, is_solved: bool) -> str | None:
    """Describe the first difference between two tables, or return None.

    The index of `stored` gives its rows' numbers, and the tolerances come from `again` alone.
    """
    if len(stored) != len(again):
        return f"it has {len(stored):,} rows for this, but there are {len(again):,}"
    if lacking := [name for name in again if name not in stored]:
        return f"it lacks the column {lacking[0]!r}"
    # The order of a summary's columns says which are its settings.
    if not is_solved and list(stored) != list(again):
        return f"its columns should be {', '.join(again)}"
    found = []
    for name in stored:
        if is_solved and TIMES.fullmatch(name):
            continue
        own, other = stored[name], again.get(name, pd.Series(np.nan, again.index))
        if own.dtype.kind in "fiu" and other.dtype.kind in "fiu":
            room = (_solved if is_solved else _summed)(again, name)
            room *= other.dtype.kind == "f"
            is_same = np.isclose(own.to_numpy(), other.to_numpy(), 0, room, equal_nan=True)
        else:
            is_same = np.array(list(map(_same_text, own, other)))
        if not is_same.all():
            row = int(is_same.argmin())
            has, should = own.tolist()[row], other.tolist()[row]
            found.append((row, f"column {name!r} has {has!r:.80}, but should have {should!r:.80}"))
    if not found:
        return None
    row, what = min(found, key=lambda each: each[0])
    return f"line {stored.index[row] + 2}, {what}"


def has_other_numbers(stored: Path, again: Path) -> bool:
    """Return whether two texts differ in their numbers, apart from rounding and errors."""
    first, second = _estimates(stored), _estimates(again)
    if stored.name == "headline.txt":
        # An earlier release gave each difference twice: in a sentence, without its sign.
        return bool(
            {each.lstrip("+-") for each in first} - {each.lstrip("+-") for each in second}
        ) or bool({each for each in first if each[0] in "+-"} - set(second))
    if len(first) != len(second):
        return bool(Counter(first) - Counter(second))
    return any(
        abs(float(a) - float(b)) > 0.55 * 10.0 ** -min(len(n.partition(".")[2]) for n in (a, b))
        for a, b in zip(first, second, strict=True)
    )


def _estimates(text: Path) -> list[str]:
    """List a text's numbers, except those in LaTeX's comments and widths, and those after ±."""
    kept = re.sub(
        r"(?m)^%.*|… and \d+ more|[\d.]+em\}|(±|\\pm) [\d.]+",
        "",
        text.read_text("utf-8", "replace"),
    )
    return re.findall(r"[-+]?\d+(?:\.\d+)?", kept)


def in_texts(stored: Path, again: Path) -> str | None:
    first, second = (path.read_text("utf-8", "replace").split("\n") for path in (stored, again))
    for number, (own, other) in enumerate(zip([*first, ""], [*second, ""], strict=False), start=1):
        if own != other:
            same = sum(1 for _ in takewhile(bool, map(eq, own, other)))
            start = max(same - 30, 0)
            own, other = own[start : start + 80], other[start : start + 80]
            return f"line {number} has {own!r}, but should have {other!r}"
    return (
        None
        if len(first) == len(second)
        else f"it has {len(first)} lines, but should have {len(second)}"
    )
