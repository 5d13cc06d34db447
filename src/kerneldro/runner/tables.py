"""Result tables: plain CSV, written atomically, with a format version and a row count."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.runner.files import atomic, damaged

FORMAT_VERSION = 1
# These come last, so a file that was cut short anywhere fails one of the two checks.
SEAL = ["table_rows", "format_version"]


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    # A leading apostrophe keeps a spreadsheet from running a user's text as a formula.
    sealed = _in_text(table, r"^([-=+@'\t\r])", r"'\1").assign(
        table_rows=len(table), format_version=FORMAT_VERSION
    )
    with atomic(path) as temporary:
        sealed.to_csv(temporary, index=False, lineterminator="\n")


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
    """Raises ValueError as `read_table` does."""
    _check_seal(path, seal := _parsed(path, usecols=SEAL))
    return len(seal)


def _parsed(path: str | Path, **options: Any) -> pd.DataFrame:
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
    return _in_text(table.drop(columns=SEAL), "^'", "")


def _in_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    changed = {}
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        hits = [
            text for text in column.unique() if isinstance(text, str) and re.match(pattern, text)
        ]
        if hits:
            changed[name] = column.replace({t: re.sub(pattern, replacement, t) for t in hits})
    return table.assign(**changed)
