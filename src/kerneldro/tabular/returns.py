"""Read a file of returns or prices: dates down the first column, and an asset in each other."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.tabular.columns import decimal_mark, parse, ungrouped
from kerneldro.tabular.reading import Notes, read_cells

SECTION = "parameters"
HOLDS = ("auto", "returns", "percent", "prices")
DATE_FORMATS = (
    "ISO8601", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y",
    "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %b %Y",
)  # fmt: skip


def read_returns(
    path: str, holds: str, decimal: str | None, notes: Notes, **options: Any
) -> pd.DataFrame:
    """Oldest first. A cell is NaN where its asset has no return."""
    cells = read_cells(path, None, notes, section=SECTION, **options)
    dates, assets = cells.iloc[:, 0], cells.iloc[:, 1:].loc[:, lambda rest: (rest != "").any()]
    if assets.empty or not assets.columns.is_unique or "" in assets.columns:
        raise ValueError(
            f"{path} needs dates, and then a column for each asset, each with a name of its own; "
            f"its header has {', '.join(map(repr, cells.columns[:8]))}"
        )
    if len(_readings(pd.Series(cells.columns[:1]))):
        raise ValueError(f"{path} needs a header with the assets' names, but starts with a date")
    index = _dates(dates)
    columns = [ungrouped(assets[name], notes) for name in assets]
    decimal = decimal or decimal_mark(columns, cells.attrs["separator"], notes, SECTION)
    numbers = [parse(each, decimal, wanted="numbers", section=SECTION) for each in columns]
    table = pd.concat(numbers, axis=1).set_axis(index).dropna(axis=1, how="all")
    if not table.index.is_monotonic_increasing:
        notes.append(("dates", "the rows were put in order of time"))
    # A row with no number at all is a day on which nothing was traded.
    return _as_returns(path, table.sort_index().dropna(how="all"), holds, notes)


def _readings(texts: pd.Series) -> list[pd.DatetimeIndex]:
    """The different ways in which all of them are dates."""
    # As ISO 8601, six digits would be a year and a month and a day.
    forms = ("%Y%m",) if texts.str.fullmatch(r"\d{6}").all() else DATE_FORMATS
    found: list[pd.DatetimeIndex] = []
    for form in forms if texts.str.contains(r"\d{4}|\d+\D+\w+\D+\d").all() else ():
        with suppress(ValueError):
            dates = pd.DatetimeIndex(pd.to_datetime(texts, format=form, utc=True)).tz_localize(None)
            found += [] if any(map(dates.equals, found)) else [dates]
    return found


def _dates(cells: pd.Series) -> pd.DatetimeIndex:
    readings, path = _readings(cells), cells.index[0][0]
    ordered = [d for d in readings if d.is_monotonic_increasing or d.is_monotonic_decreasing]
    if len(readings := ordered or readings) != 1:
        fault = "can be read with the day or the month first" if readings else "must all be dates"
        odd = next((each for each in cells.items() if not _readings(pd.Series([each[1]]))), None)
        (_, line, _), text = odd or next(iter(cells.items()))
        raise ValueError(
            f"{path}, line {line} has {text!r}. The cells of the first column {fault}: write them "
            "as 2020-01-31."
        )
    if (is_repeated := readings[0].duplicated()).any():
        (_, line, _), text = next(iter(cells[is_repeated].items()))
        raise ValueError(f"{path}, line {line} has the date {text!r} for the second time")
    return readings[0]


def _as_returns(path: str, table: pd.DataFrame, holds: str, notes: Notes) -> pd.DataFrame:
    values = table.to_numpy()[table.notna().to_numpy()]
    if holds == "auto":
        holds = "prices" if (values > 0).mean() > 0.9 else "returns"
        is_gross = holds == "prices" and np.abs(np.median(values) - 1) < 0.05
        if is_gross or (holds == "returns" and np.median(np.abs(values[values != 0])) > 0.2):
            doubt = "prices, or 1 plus returns" if is_gross else "returns, or returns in percent"
            raise ValueError(
                f"{path} may hold {doubt}. Set {SECTION}.holds to one of {', '.join(HOLDS[1:])}. A "
                "return of 0.01 is 1%."
            )
        notes.append(("read", f"{path} holds {holds}"))
    table = table / 100 if holds == "percent" else table
    wrong = table <= 0 if holds == "prices" else table < -1
    if wrong.any(axis=None):
        row, column = np.argwhere(wrong.to_numpy())[0]
        rule = "a price must be above 0" if holds == "prices" else "no return is below -1"
        raise ValueError(
            f"{path} has {table.iat[row, column]:g} for {table.columns[column]!r} on "
            f"{table.index[row]:%Y-%m-%d}, but {rule}. Leave a missing cell empty, or set "
            f"{SECTION}.holds to one of {', '.join(HOLDS[1:])}."
        )
    if holds != "prices":
        return table
    # Across a gap, the price stays, and the whole change comes when it is next known.
    return table.ffill(limit_area="inside").pct_change(fill_method=None).iloc[1:]
