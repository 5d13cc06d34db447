"""Turn a column of text cells into numbers or categories, and never the wrong one silently."""

import re

import numpy as np
import pandas as pd

from kerneldro.inputs.checks import LARGEST_ENTRY
from kerneldro.tabular.reading import Notes, folded

MISSING = ["", "na", "<na>", "n/a", "#n/a", "nan", "null", "?"]
#: Beside numbers these mean missing too. Beside words they may well be a category.
MISSING_NUMBER = [*MISSING, "none", "-", "–", "."]
# A number dressed with a currency, a unit or digit groups. Ordinals and ranges are words.
_DRESSED = re.compile(
    r"(?!\d+(st|nd|rd|th)$)([a-z]{3} |[^\w]*)[.,]?\d[\d.,'’ ]*(e[-+]?\d+)? ?[^\d\s]{0,5}[23]?"
)


def _place(cells: pd.Series, wrong: pd.Series) -> str:
    (path, line, _), cell = next(iter(cells[wrong].items()))
    return f"{path}, line {line}: column {cells.name!r} has {cell!r}"


def _plain(words: pd.Series, decimal: str) -> pd.Series:
    mark = re.escape(decimal)
    return words.str.fullmatch(rf"[-+−]?([0-9]+{mark}?[0-9]*|{mark}[0-9]+)(e[-+−]?[0-9]+)?")


def is_words(cells: pd.Series) -> bool:
    """Return True if it has text, and no number or spreadsheet error."""
    words = cells.str.casefold()
    words = words[~words.isin(MISSING_NUMBER)]
    is_number = words.str.fullmatch(_DRESSED) | words.str.match(r"[#=]|[-+]?inf")
    return bool(len(words) and not is_number.any())


def ungrouped(cells: pd.Series, notes: Notes) -> pd.Series:
    """Remove the marks between groups of digits, if a number shows that they are not decimal."""
    given = cells[~cells.str.casefold().isin(MISSING_NUMBER)]
    for groups, mark in [(",", r"\."), (r"\.", ","), ("[ \xa0\u202f'’]", "[.,]")]:
        grouped = rf"[-+−]?[1-9][0-9]{{0,2}}({groups}[0-9]{{3}})+"
        if not given.str.fullmatch(rf"({grouped}|[-+−]?[0-9]{{1,3}})({mark}[0-9]+)?").all():
            continue
        # 1,000 alone may be one, and not a thousand.
        shown = given[given.str.match(grouped) & ~given.str.fullmatch(r"[-+−]?[0-9]+[.,][0-9]{3}")]
        if len(shown):
            notes.append(
                ("numbers", f"{cells.name}: digits are in groups, as in {shown.iloc[0]!r}")
            )
            return cells.mask(cells.isin(given), cells.str.replace(groups, "", regex=True))
    return cells


def decimal_mark(
    columns: list[pd.Series], separator: str, notes: Notes, section: str = "own_data"
) -> str:
    """Return the mark that the numbers show. One with three digits after it may group thousands."""
    marked: dict[str, list[pd.Series]] = {".": [], ",": []}
    for cells in columns:
        words = cells.str.casefold()
        for mark, found in marked.items():
            has_mark = words.str.contains(mark, regex=False)
            if has_mark.any() and _plain(words[~words.isin(MISSING_NUMBER)], mark).all():
                found.append(cells[has_mark])
    for mark, found in marked.items():
        if any(not cells.str.fullmatch(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}").all() for cells in found):
            if mark == ",":
                notes.append(("numbers", f"read with a decimal comma, as in {found[0].iloc[0]!r}"))
            return mark
    # Semicolons come from places where a point groups thousands.
    for cells in marked[","] + marked["."] * (separator == ";"):
        raise ValueError(
            f"{_place(cells, cells.notna())}, where the mark may be a decimal mark or group "
            f"thousands. If it is a decimal mark, set {section}.decimal to it. Otherwise save the "
            "numbers without it."
        )
    return "."


def parse(
    cells: pd.Series, decimal: str, *, wanted: str = "either", section: str = "own_data"
) -> pd.Series:
    """Return floats or text, with NaN where a cell is missing.

    `wanted` is "numbers", "categories", "labels" (numbers if all are) or "either".
    """
    words = cells.map({cell: folded(cell) for cell in cells.unique()}).astype(object)
    if wanted == "categories":
        return _as_written(cells, words).where(words != "")
    given, plain = ~words.isin(MISSING_NUMBER), _plain(words, decimal)
    odd = given & ~plain
    if not odd.any():
        spelt = words[given].str.replace(decimal, ".").str.replace("−", "-")
        numbers = pd.Series(np.nan, words.index, name=cells.name)
        numbers[given] = spelt.to_numpy().astype(float)
        huge = numbers.abs() > LARGEST_ENTRY
        if huge.any():
            raise ValueError(f"{_place(cells, huge)}, and the limit is {LARGEST_ENTRY:g}")
        return numbers
    other = "," if decimal == "." else "."
    if _plain(words[given], other).all():
        raise ValueError(
            f"{_place(cells, odd)}. If {other!r} is the decimal mark, set {section}.decimal to "
            f"{other!r}. If it groups thousands, save the numbers without it."
        )
    if wanted == "numbers":
        raise ValueError(
            f"{_place(cells, odd)}, which is not a plain number. Save it without units"
            + "; or for labels, set own_data.task to classification" * (section == "own_data")
            + "."
        )
    if wanted == "either" and (plain.any() or words[given].str.fullmatch(_DRESSED).mean() >= 0.5):
        raise ValueError(
            f"{_place(cells, odd)}, which is not a plain number, though the column looks numeric. "
            "Correct it, list the column in own_data.categorical, or leave it out of "
            "own_data.features."
        )
    return _as_written(cells, words).where(~words.isin(MISSING))


def _as_written(cells: pd.Series, words: pd.Series) -> pd.Series:
    """Return each text in the spelling that it first has."""
    return cells.astype(object).groupby(words.to_numpy()).transform("first").astype(object)
