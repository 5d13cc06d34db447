"""The first place where a stored result differs from the same result made again."""

import json
import re
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.checks import Array

#: Sums in another order, as another NumPy may take them.
SUMMED = 1e-9
#: Values agree to the solvers' loosest usual gap. Near a smooth minimum, that moves θ by its root.
VALUES, DECISIONS = 1e-6, 1e-4
#: They say how a solve went, and not what it found.
INCIDENTAL = re.compile(r"(.*_)?(seconds|gap|solver)")
#: A trial's levels. A difference of them is only as exact as they are.
LEVELS = ("risk", "value", "test_loss", "mean_test_loss")
DIFFERENCES = re.compile(r".*(minus_erm|less erm: |excess_risk|_se$).*")


def _numbers(table: pd.DataFrame, names: Any) -> Array:
    """The largest size in each row, among these columns."""
    sizes = table.select_dtypes("number").filter(names).abs().replace(np.inf, 0)
    return np.asarray(sizes.max(axis=1).fillna(0), float)


def _summed(table: pd.DataFrame, name: str) -> Array:
    is_error = name == "se" or name.endswith("_se")
    means = [each for each in table if re.match("mean_|minus_|removed", each)]
    return SUMMED * _numbers(table, [name]) + SUMMED**1.5 * is_error * _numbers(table, means)


def _solved(table: pd.DataFrame, name: str) -> Array:
    """A solve with a wider gap than usual, as with whole numbers, gets as much more room."""
    levels, gaps = _numbers(table, LEVELS), _numbers(table, ["gap"])
    if name == "value":
        return VALUES * levels + 2 * gaps
    share = np.maximum(DECISIONS, np.sqrt(np.divide(gaps, levels, out=0 * gaps, where=levels > 0)))
    alike = (
        [each for each in table if each.startswith("decision: ")]
        if name.startswith("decision: ")
        else [name]
    )
    own = _numbers(table, [*alike, *(LEVELS if DIFFERENCES.match(name) else ())])
    return share * (own + 0.01 * own.max())


def _same_text(stored: Any, again: Any) -> bool:
    if stored == again or (pd.isna(stored) and pd.isna(again)):
        return True
    try:  # A forward study keeps its test rows' numbers as JSON.
        first, second = (pd.DataFrame(json.loads(each)) for each in (stored, again))
    except (TypeError, ValueError):
        return False
    return in_tables(first, second, is_solved=True) is None


def in_tables(stored: pd.DataFrame, again: pd.DataFrame, is_solved: bool) -> str | None:
    """`stored` has its rows' numbers as its index. A later release may have added columns."""
    if len(stored) != len(again):
        return f"it has {len(stored):,} rows for this, but there are {len(again):,}"
    found = []
    for name in stored:
        if is_solved and INCIDENTAL.fullmatch(name):
            continue
        own, other = stored[name], again.get(name, pd.Series(np.nan, again.index))
        if own.dtype.kind in "fiu" and other.dtype.kind in "fiu":
            room = (_solved if is_solved else _summed)(stored, name)
            room *= not own.dtype.kind == other.dtype.kind == "i"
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
