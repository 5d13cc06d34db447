"""Result tables: plain CSV, written atomically, with a format version and a row count."""

import re
from collections.abc import Callable
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.pipeline.files import atomic, damaged

FORMAT_VERSION = 1
# These come last, so a file that was cut short anywhere fails one of the two checks.
SEAL = ["table_rows", "format_version"]


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    with atomic(path) as temporary:
        _write(table, temporary)


def _write(table: pd.DataFrame, file: Any) -> None:
    sealed = _in_text(table, _guarded).assign(table_rows=len(table), format_version=FORMAT_VERSION)
    sealed.to_csv(file, index=False, lineterminator="\n")


def read_back(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the types that it would have if it were written and read again."""
    _write(table, text := StringIO())
    return _unsealed(_parsed(StringIO(text.getvalue())))


def check_version(path: str | Path, version: float) -> None:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version:g}, and this kerneldro reads up to "
            f"{FORMAT_VERSION}. Upgrade kerneldro."
        )


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a table to the last bit, or raise ValueError if it is damaged or too new."""
    table = _parsed(path)
    _check_seal(path, table)
    return _unsealed(table)


def count_rows(path: str | Path) -> int:
    """Count a table's rows, or raise ValueError as `read_table` does."""
    _check_seal(path, seal := _parsed(path, usecols=SEAL))
    return len(seal)


def _parsed(path: Any, **options: Any) -> pd.DataFrame:
    try:
        # Only an empty cell is missing: a user's column may well be called "NA".
        # Read in pieces, a column of labels that starts empty would have two types.
        options |= {"keep_default_na": False, "na_values": [""], "low_memory": False}
        return pd.read_csv(path, float_precision="round_trip", **options)
    except ValueError:
        raise damaged(path) from None


def _check_seal(path: str | Path, table: pd.DataFrame) -> None:
    if table.empty or not set(SEAL) <= set(table.columns):
        raise damaged(path)
    versions = pd.to_numeric(table["format_version"], errors="coerce")
    check_version(path, versions.min())
    if (versions != FORMAT_VERSION).any() or (table["table_rows"] != len(table)).any():
        raise damaged(path)


def _unsealed(table: pd.DataFrame) -> pd.DataFrame:
    return _in_text(table.drop(columns=SEAL), lambda text: text.removeprefix("'"))


def _guarded(text: str) -> str:
    """Add an apostrophe where a text would be run as a formula, or read back as a number."""
    with suppress(ValueError):
        float(text)
        # These come back as numbers, but as the only text that gives them.
        return text if re.fullmatch(r"0|[1-9]\d{0,14}|inf", text) else f"'{text}"
    return f"'{text}" if re.match(r"[-=+@'\t\r]|(true|false)$", text, re.IGNORECASE) else text


def _in_text(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    changed = {}
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        texts = (text for text in column.unique() if isinstance(text, str))
        if new := {text: found for text in texts if (found := change(text)) != text}:
            changed[name] = column.mask(column.isin(new), column.map(new))
    return table.assign(**changed)
