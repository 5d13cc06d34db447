"""Read a file of returns or prices: a column of dates, and a column for each asset."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.tabular.columns import decimal_mark, is_words, parse, ungrouped
from kerneldro.tabular.dates import date_column, read_dates, readings
from kerneldro.tabular.reading import Notes, folded, read_cells

SECTION = "parameters"
HOLDS = ("auto", "returns", "percent", "prices")
SET_HOLDS = f"{SECTION}.holds to one of {', '.join(HOLDS[1:])}"
#: The Fama–French library writes these for a missing return in percent.
MISSING_PERCENT = [-99.99, -999.0]
#: OPEN, HIGH and LOW are tickers too, so two of those alone show nothing.
PRICE_FIELDS, OTHER_FIELDS = {"open", "high", "low"}, {"close", "adj", "adjusted", "volume"}
#: `holds: auto` takes a file for returns if their yearly volatility is below the first, and for
#: prices if every asset's is below the second.
MOST_VOLATILITY, MOST_PRICE_VOLATILITY = 0.8, 5.0
#: Returns that are all gains, as of bills, do not sum to this many percent in a year.
LEAST_YEARLY_PRICES = 50


def read_returns(
    path: str, holds: str, decimal: str | None, notes: Notes, **options: Any
) -> pd.DataFrame:
    """Read a file of returns, oldest first. A cell is NaN where its asset has no return."""
    cells = read_cells(path, None, notes, section=SECTION, **options)
    index, assets = _dates_and_assets(path, cells, notes)
    columns = [ungrouped(assets[name], notes) for name in assets]
    decimal = decimal or decimal_mark(columns, cells.attrs["separator"], notes, SECTION)
    numbers = [parse(each, decimal, wanted="numbers", section=SECTION) for each in columns]
    table = pd.concat(numbers, axis=1).set_axis(index)
    if holds == "percent" and (is_code := table.isin(MISSING_PERCENT)).any(axis=None):
        notes.append(("missing", f"{is_code.sum().sum():,} cells of -99.99 or -999 are missing"))
        table = table.mask(is_code)
    if not table.index.is_monotonic_increasing:
        notes.append(("dates", "the rows were put in order of time"))
    # A row with no number at all is a day on which nothing was traded.
    table = table.sort_index().dropna(axis=1, how="all").dropna(how="all")
    if holds == "auto":
        holds = _only_reading(path, table)
        notes.append(("read", f"{path} holds {holds}"))
    return _as_returns(path, table, holds)


def _dates_and_assets(
    path: str, cells: pd.DataFrame, notes: Notes
) -> tuple[pd.DatetimeIndex, pd.DataFrame]:
    """Return the dates and the assets' columns. For another layout, say how to convert it."""
    has_tickers = "ticker" in map(folded, [cells.columns[0], cells.iat[0, 0]])
    if has_tickers and "date" in map(folded, cells.iloc[:2, 0]):
        raise ValueError(
            f"{path} has three header rows, as yfinance saves them. Keep the closing prices: "
            "pd.read_csv(file, header=[0, 1], index_col=0)['Close'].to_csv('prices.csv')"
        )
    place = date_column(cells)
    if readings(pd.Series(cells.columns[place : place + 1])):
        raise ValueError(f"{path} needs a header with the assets' names, but starts with a date")
    index = read_dates(dates := cells.iloc[:, place])
    others = [own for at, (_, own) in enumerate(cells.items()) if at != place and (own != "").any()]
    kept = [own for own in others if not (is_words(own) or _is_row_numbers(own))]
    unused = [own.name for own in others if not any(own is each for each in kept)]
    if index.has_duplicates:
        (_, line, _), text = next(iter(dates[index.duplicated()].items()))
        advice = (
            " If it has one row for each date and asset, give each asset a column: "
            "table.pivot(index=DATE, columns=ASSET, values=PRICE).to_csv('prices.csv')"
        )
        raise ValueError(f"{path}, line {line} has the date {text!r} for the second time.{advice}")
    names = [str(own.name) for own in kept]
    if _are_fields(names):
        raise ValueError(
            f"{path} has several fields of one stock ({', '.join(map(repr, names[:6]))}), and not "
            "a column for each asset. Join the adjusted closing prices of your assets in one file."
        )
    if not names or len(set(names)) < len(names) or "" in names:
        raise ValueError(
            f"{path} needs dates, and a column for each asset, each with a name of its own; its "
            f"header has {', '.join(map(repr, cells.columns[:8]))}"
        )
    if unused:
        notes.append(("columns", f"text and row numbers are left out: {unused}"))
    return index, pd.concat(kept, axis=1)


def _is_row_numbers(cells: pd.Series) -> bool:
    """Return whether a column numbers the rows, as pandas, R and people do."""
    if not cells.str.fullmatch(r"\d{1,9}").all():
        return False
    numbers = cells.astype(int).to_numpy()
    return cells.name in ("", "Unnamed: 0") or bool(
        numbers[0] <= 1 and (np.diff(numbers) == 1).all()
    )


def _are_fields(names: list[str]) -> bool:
    """Return whether the names are one stock's fields, such as Open, Close and Volume."""
    known = PRICE_FIELDS | OTHER_FIELDS
    found = {frozenset(known.intersection(re.findall("[a-z]+", folded(name)))) for name in names}
    fields = set().union(*found)
    are_several = len(found - {frozenset()}) > 1 and bool(fields & OTHER_FIELDS)
    return are_several or fields >= PRICE_FIELDS or "volume" in fields


def _only_reading(path: str, table: pd.DataFrame) -> str:
    """Return what the numbers must be, given the time between the rows."""
    values = table.to_numpy()[table.notna().to_numpy()]
    days = table.index.to_series().diff().median() / pd.Timedelta(days=1)
    in_a_year = min(365 / days, 252)
    gains = (values > 0).sum() / max(np.count_nonzero(values), 1)
    if gains < 0.75:
        for name in table.columns[table.min() >= 1]:
            raise ValueError(f"{path} has returns, but its column {name!r} holds none. Remove it.")
        if table.std().median() * in_a_year**0.5 < MOST_VOLATILITY:
            return "returns"
        doubt = "returns, or returns in percent"
    elif abs(np.median(values) - 1) < 0.05:
        doubt = "prices, or 1 plus returns"
    else:
        volatility = np.log(table.where(table > 0)).diff().std().max() * in_a_year**0.5
        is_large = np.median(values) * in_a_year > LEAST_YEARLY_PRICES
        if gains > 0.9 and is_large and volatility < MOST_PRICE_VOLATILITY:
            return "prices"
        doubt = "prices, or returns that are nearly all gains"
    raise ValueError(f"{path} may hold {doubt}. Set {SET_HOLDS}. A return of 0.01 is 1%.")


def _as_returns(path: str, table: pd.DataFrame, holds: str) -> pd.DataFrame:
    wrong, rule = {
        "prices": (table <= 0, "a price must be above 0"),
        "returns": (table < -1, "no return is below -1"),
        "percent": ((table <= -99) & (table != -100), "that looks like a code for a missing value"),
    }[holds]
    if wrong.any(axis=None):
        row, column = np.argwhere(wrong.to_numpy())[0]
        raise ValueError(
            f"{path} has {table.iat[row, column]:g} for {table.columns[column]!r} on "
            f"{table.index[row]:%Y-%m-%d}, but {rule}. Leave a missing cell empty, or set "
            f"{SET_HOLDS}."
        )
    if holds != "prices":
        return table / 100 if holds == "percent" else table
    # Across a gap, the price stays, and the whole change comes when it is next known.
    return table.ffill(limit_area="inside").pct_change(fill_method=None).iloc[1:]
