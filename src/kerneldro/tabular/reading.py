"""Read the user's file as text cells. A message names its settings as `section`.NAME."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from kerneldro.tabular import MOST_BYTES
from kerneldro.tabular.unpacking import unpacked

SEPARATORS = ",;\t|"
MOST_ROWS = 200_000

#: (topic, note), for all that was done to the user's files.
Notes = list[tuple[str, str]]


def folded(text: str) -> str:
    """Return one spelling for names and labels that differ only in letter case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_cells(
    path: str,
    target: str | None,
    notes: Notes,
    separator: str | None,
    encoding: str,
    skip_rows: int,
    section: str = "own_data",
) -> pd.DataFrame:
    """Return the rows that are not empty, by the header's names and by (file, line, row)."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise ValueError(f"cannot find the file {file.absolute()}")
    content = unpacked(path, file, MOST_BYTES)
    lines, separators = _lines(path, content, encoding, section), separator or SEPARATORS
    separators = "," if isinstance(content, str) else separators.replace("\\t", "\t")
    start, separator = _header(path, lines, skip_rows, target, separators, section)
    if title := "".join(lines[skip_rows:start]).strip(separators + ' "\n'):
        notes.append(
            ("skipped", f"{path} has its header on line {start + 1}, under {title[:60]!r}")
        )
    records = _records(path, lines, start, separator)
    (_, names), rows, places = next(records), [], []
    for line, cells in records:
        if any(cells[len(names) :]):
            raise ValueError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {len(names)}. Quote "
                f"any cell that holds {separator!r} (a decimal comma too), or set "
                f"{section}.separator."
            )
        rows.append((cells + [""] * len(names))[: len(names)])
        places.append((path, line, len(rows)))
        if len(rows) > MOST_ROWS:
            raise ValueError(f"{path} has more rows than the limit of {MOST_ROWS:,}")
    if not rows:
        raise ValueError(f"{path} has a header but no rows")
    table = pd.DataFrame(
        rows, pd.MultiIndex.from_tuples(places), [" ".join(name.split("\n")) for name in names]
    )
    table.attrs["separator"] = separator
    return table


def _lines(path: str, content: bytes | str, encoding: str, section: str) -> list[str]:
    advice = f"Save it as CSV in UTF-8, or set {section}.encoding, such as to cp1252 or utf-16."
    try:
        text = (
            content
            if isinstance(content, str)
            else io.TextIOWrapper(io.BytesIO(content), encoding).read()
        )
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{path} is not a text file in the encoding {encoding} ({error}). {advice}"
        ) from None
    if "\0" in text:
        line = 1 + text.count("\n", 0, text.index("\0"))
        raise ValueError(
            f"{path}, line {line} has a NUL byte, so the file is damaged or not text. {advice}"
        )
    return [f"{line}\n" for line in text.removeprefix("\ufeff").split("\n")]


def _records(
    path: str, lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that holds anything, with the number of its first line."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=separator != "\t")
    first, width = start, 0
    advice = 'Remove the stray quote, or write it as "" inside a quoted cell.'
    try:
        for cells in reader:
            spanned = lines[first : start + reader.line_num]
            # A stray quote swallows whole rows, which a cell's own lines do not look like.
            if width and sum(line.count(separator) >= width - 1 for line in spanned) > 1:
                raise ValueError(
                    f"{path}, line {first + 1}: a quote opens a cell that runs to line "
                    f"{first + len(spanned)}, over what look like rows. {advice}"
                )
            if any(stripped := [cell.strip() for cell in cells]):
                width = width or 1 + max(i for i, cell in enumerate(stripped) if cell)
                yield first + 1, stripped
            first += len(spanned)
    except csv.Error as error:
        raise ValueError(f"{path}, line {first + 1}: {error}. {advice}") from None


def _header(
    path: str, lines: list[str], skip_rows: int, target: str | None, separators: str, section: str
) -> tuple[int, str]:
    """Return the header's line and the separator, under which any target is one of its names."""
    head = lines[skip_rows : skip_rows + 100]
    filled = [line for line in head if line.strip(separators + ' "\n')]
    if not filled:
        raise ValueError(
            f"{path} is empty" + f" after {section}.skip_rows = {skip_rows}" * bool(skip_rows)
        )
    if target is None:
        # A title has fewer cells than the rows under it. Only the first name may be missing.
        rows = filled[len(filled) // 2 :]
        even = [
            s for s in separators if len({len(r) for r in csv.reader(rows, delimiter=s)} - {1}) == 1
        ]
        # A comma may also be every number's decimal mark.
        separator = min(even or [max(separators, key="".join(rows).count)], key=",".__eq__)
        counts = [
            sum(map(bool, next(csv.reader([line], delimiter=separator), []))) for line in head
        ]
        least = max(max(counts) - 1, min(max(counts), 2))
        return skip_rows + next(i for i, count in enumerate(counts) if count >= least), separator
    # Of those that fit, the commonest: a name may hold another by chance.
    for separator in sorted(separators, key="".join(head).count, reverse=True):
        found: list[tuple[int, int]] = []
        for index, line in enumerate(head):
            # A quoted name may hold a line break. A title's stray quote must hide nothing.
            text = head[index : index + 5] if line.strip() else [line]
            with suppress(csv.Error):
                cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True))
                names = [folded(cell) for cell in cells if cell.strip()]
                is_data = found and any(re.fullmatch(r"[-+\d.,]+", name) for name in names)
                if folded(target) in names and len(names) > 1 and not is_data:
                    found.append((-len(names), index))
        # A title may name the target too, but among fewer cells.
        if found:
            return skip_rows + min(found)[1], separator
    if any(folded(line.strip(separators + ' "\n')) == folded(target) for line in filled[:2]):
        raise ValueError(
            f"{path} has {target!r} as its only column, so there is nothing to predict it from"
        )
    raise ValueError(
        f"{path} has no column {target!r} (own_data.target) beside others in its header, "
        f"{filled[0].strip()[:200]!r}. If that line looks wrong, set own_data.separator, "
        "own_data.encoding or own_data.skip_rows."
    )


def find_column(cells: pd.DataFrame, name: str, setting: str) -> pd.Series:
    """Return the column of this name, in any letter case unless that is ambiguous."""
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
