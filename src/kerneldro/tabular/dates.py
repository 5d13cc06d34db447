"""Find and read a table's column of dates."""

from contextlib import suppress

import numpy as np
import pandas as pd

DATE_FORMATS = (
    "ISO8601", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y",
    "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %b %Y",
)  # fmt: skip


def readings(texts: pd.Series) -> list[pd.DatetimeIndex]:
    """Return the different ways in which all of them are dates. A time zone's own clock counts."""
    texts = texts.str.replace(r"(?<=:\d\d)(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$", r"\1", regex=True)
    # As ISO 8601, six digits would be a year and a month and a day.
    forms = ("%Y%m",) if texts.str.fullmatch(r"\d{6}").all() else DATE_FORMATS
    found: list[pd.DatetimeIndex] = []
    for form in forms if texts.str.match(r".*\d{4}|\d+\D+\w+\D+\d").all() else ():
        with suppress(ValueError):
            dates = pd.DatetimeIndex(pd.to_datetime(texts, format=form))
            dates = _in_their_centuries(dates) if "%y" in form else dates
            found += [] if any(map(dates.equals, found)) else [dates]
    return found


def _in_their_centuries(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Give two-digit years their century, near their neighbours and not in the future."""
    years = np.unwrap(dates.year.to_numpy(), period=100).astype(int)
    years += (pd.Timestamp.today().year + 1 - years.max()) // 100 * 100
    return pd.DatetimeIndex([date.replace(year=y) for date, y in zip(dates, years, strict=True)])


def date_column(cells: pd.DataFrame) -> int:
    """Return the place of the first column that is mostly dates, or else 0."""
    for place in range(cells.shape[1]):
        some = cells.iloc[:: 1 + len(cells) // 9, place]
        # A number is a row's or an asset's, unless it is written as 202401 or 20240131.
        is_number = some.str.fullmatch(r"(?!(19|20)\d{4}(\d\d)?$)[-+]?\d*[.,]?\d*")
        if not is_number.any() and np.mean([bool(readings(pd.Series([t]))) for t in some]) > 0.5:
            return place
    return 0


def read_dates(cells: pd.Series) -> pd.DatetimeIndex:
    found, path = readings(cells), cells.index[0][0]
    ordered = [d for d in found if d.is_monotonic_increasing or d.is_monotonic_decreasing]
    if len(found := ordered or found) != 1:
        fault = "can be read with the day or the month first" if found else "must all be dates"
        odd = next((each for each in cells.items() if not readings(pd.Series([each[1]]))), None)
        (_, line, _), text = odd or next(iter(cells.items()))
        raise ValueError(
            f"{path}, line {line} has {text!r}. The cells of that column {fault}: write them as "
            "2020-01-31."
        )
    return found[0]
