"""Result tables: plain CSV, written atomically, with a format version and a row count."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

FORMAT_VERSION = 1
# These come last, so a file that was cut short anywhere fails one of the two checks.
SEAL = ["table_rows", "format_version"]


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` only once it is whole and on the disk."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    temporary = final.with_name(f".{final.name}.partial")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        raise OSError(f"could not write {final}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    sealed = table.assign(table_rows=len(table), format_version=FORMAT_VERSION)
    with atomic(path) as temporary:
        sealed.to_csv(temporary, index=False, lineterminator="\n")


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a table to the last bit, or raise ValueError if it is damaged or too new."""
    damaged = ValueError(
        f"{path} is damaged or incomplete. Delete it and run again: only its job is redone."
    )
    try:
        # Only an empty cell is missing: a user's column may well be called "NA".
        table = pd.read_csv(
            path, float_precision="round_trip", keep_default_na=False, na_values=[""]
        )
    except ValueError:
        raise damaged from None
    if table.empty or not set(SEAL) <= set(table.columns):
        raise damaged
    versions = pd.to_numeric(table["format_version"], errors="coerce")
    if versions.min() > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {versions.min():g}, and this kerneldro reads up to "
            f"{FORMAT_VERSION}. Upgrade kerneldro."
        )
    if (versions != FORMAT_VERSION).any() or (table["table_rows"] != len(table)).any():
        raise damaged
    return table.drop(columns=SEAL)
