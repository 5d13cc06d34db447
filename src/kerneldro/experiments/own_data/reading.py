"""Read the user's CSV file as text cells."""

import io
import unicodedata
from pathlib import Path

import pandas as pd

from kerneldro.experiments.own_data.plan import MOST_BYTES

SEPARATORS = ",;\t|"
MOST_ROWS = 200_000


def folded(text: str) -> str:
    """One spelling for names and labels that differ only in letter case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_cells(
    path: str, target: str, separator: str | None, encoding: str, skip_rows: int
) -> pd.DataFrame:
    """The rows that hold anything, under the header's names, indexed by (file, line, row)."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"own_data cannot find the file {file.absolute()}")
    if file.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB")
    try:
        lines = file.read_text(encoding=encoding).removeprefix("\ufeff").split("\n")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not a text file in the encoding {encoding} ({error}). Save it as CSV in "
            "UTF-8, or set own_data.encoding, such as to cp1252 or utf-16."
        ) from None
    separators = SEPARATORS if separator is None else separator.replace("\\t", "\t")
    start, separator = _header(path, lines, skip_rows, target, separators)
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines[start:])),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
            nrows=2 * MOST_ROWS + 2,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"{path} is not a table with the separator {separator!r}, counting the header as line "
            f"1: {str(error).split('C error: ')[-1].strip()}. Quote any cell that holds the "
            "separator (a decimal comma too: see own_data.decimal), or set own_data.separator; "
            "own_data.skip_rows skips a title."
        ) from None
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    rows = cells.iloc[1:].set_axis(list(cells.iloc[0]), axis=1)
    rows = rows[(rows != "").any(axis=1)]
    if len(rows) > MOST_ROWS or len(cells) > 2 * MOST_ROWS + 1:
        raise ValueError(f"{path} has more rows than the limit of {MOST_ROWS:,}")
    if rows.empty:
        raise ValueError(f"{path} has a header but no rows")
    places = [[path] * len(rows), rows.index + start + 1, range(1, len(rows) + 1)]
    return rows.set_axis(pd.MultiIndex.from_arrays(places))


def _header(
    path: str, lines: list[str], skip_rows: int, target: str, separators: str
) -> tuple[int, str]:
    """The first line with any text, and the separator that makes the target one of its names."""
    filled = [i for i, line in enumerate(lines[: skip_rows + 100]) if line.strip(separators + ' "')]
    filled = [i for i in filled if i >= skip_rows]
    if not filled:
        raise ValueError(
            f"{path} is empty" + f" after own_data.skip_rows = {skip_rows}" * bool(skip_rows)
        )
    for index in filled:
        line = lines[index]
        # Of those that fit, the commonest in the next lines: a name may hold another by chance.
        for separator in sorted(
            separators, key="".join(lines[index : index + 20]).count, reverse=True
        ):
            padded, name = (_bare(f"{separator}{text}{separator}") for text in (line, target))
            # A spreadsheet pads a title with separators, and the title may be the target's name.
            if name not in padded or padded.strip(separator) == name.strip(separator):
                continue
            if index == filled[0]:
                return index, separator
            raise ValueError(
                f"{path} seems to have a title above its header, which is on line {index + 1}. "
                f"Set own_data.skip_rows to {index}."
            )
    raise ValueError(
        f"{path} has no column {target!r} (own_data.target) beside others in its header, "
        f"{lines[filled[0]][:200]!r}. If that line looks wrong, set own_data.separator, "
        "own_data.encoding or own_data.skip_rows."
    )


def _bare(text: str) -> str:
    return "\t".join(folded(part) for part in text.replace('"', "").split("\t")).replace(" ", "")


def find_column(cells: pd.DataFrame, name: str, setting: str) -> pd.Series:
    """The column of this name, in any letter case unless that is ambiguous."""
    names, path = list(cells.columns), cells.index[0][0]
    found = [i for i, each in enumerate(names) if each == name]
    found = found or [i for i, each in enumerate(names) if folded(each) == folded(name)]
    if len(found) > 1:
        raise ValueError(f"{path} has {len(found)} columns named {name!r}; rename all but one")
    if not found:
        raise ValueError(
            f"{path} has no column {name!r} (own_data.{setting}). Its columns are "
            f"{', '.join(map(repr, names))}."
        )
    return cells.iloc[:, found[0]]
