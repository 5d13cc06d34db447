"""Files of returns and prices are read rightly, or refused with the cause."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from examples import DAYS, RETURNS

from kerneldro.tabular.returns import read_returns

CLEAN = RETURNS.to_csv()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, name="r.csv", holds="auto"):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return read_returns(name, holds, None, [], separator=None, encoding="utf-8", skip_rows=0)


PRICES = 900 * pd.concat([RETURNS[:1].shift(-1, "D") * 0 + 1, (1 + RETURNS).cumprod()])
MONTHS = pd.date_range("1965-01-31", periods=120, freq="ME")
ONE_STOCK = pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close", "Adj Close"], PRICES["A"]))
ONE_STOCK["Volume"] = 1_000_000
YFINANCE = pd.concat({"Close": PRICES}, axis=1, names=["Price", "Ticker"]).rename_axis("Date")


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (RETURNS.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"), {}),
        (RETURNS.to_csv(date_format="%m/%d/%Y"), {}),
        (RETURNS.to_csv(date_format="%Y%m%d"), {}),
        (RETURNS[::-1].to_csv(), {}),
        (RETURNS.rename_axis(None).to_csv(), {}),
        ("\ufeffDaily returns\r\n\r\n" + CLEAN.replace("\n", "\r\n,,,\r\n"), {}),
        (gzip.compress(CLEAN.encode()), {"name": "r.CSV.GZ"}),
        ((100 * RETURNS).to_csv(), {"holds": "percent"}),
        (PRICES.to_csv(), {}),
        (RETURNS.tz_localize("Asia/Tokyo").to_csv(), {}),
        (RETURNS.tz_localize("America/New_York").to_csv(), {}),
        (RETURNS.reset_index().to_csv(), {}),
        (RETURNS.reset_index().set_axis(range(5, 365, 3)).to_csv(), {}),
        (RETURNS.reset_index().set_axis(range(1900, 2020)).to_csv(), {}),
        (RETURNS.assign(day=DAYS).to_csv(index=False), {}),
        (RETURNS.assign(remark=["", "split 2:1", "holiday"] * 40).to_csv(), {}),
        (PRICES.map("{:,.9f}".format).to_csv(), {}),
    ],
    ids=lambda each: "",
)
def test_returns_as_people_save_them(content, given):
    found = read(content, **given)
    np.testing.assert_allclose(found, RETURNS, atol=1e-10)
    assert (found.index.tolist(), found.columns.tolist()) == (DAYS.tolist(), [*"ABC"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((100 * RETURNS).to_csv(), "returns in percent"),
        ((1 + RETURNS).to_csv(), "1 plus returns"),
        (RETURNS.to_csv(index=False), "must all be dates"),
        (RETURNS.to_csv(header=False), "header"),
        (RETURNS[:9].to_csv(date_format="%d/%m/%Y"), "day or the month first"),
        (CLEAN.replace("2020-01-02", "2020-01-01"), "line 3.*second time"),
        (RETURNS.mask(RETURNS > 0.05, -99.99).to_csv(), "no return is below -1|in percent"),
        ((10 * RETURNS).to_csv(), "returns in percent"),
        (RETURNS.abs().to_csv(), "nearly all gains"),
        ((0.3 + RETURNS.cumsum() / 10).set_axis(MONTHS).to_csv(), "nearly all gains"),
        (RETURNS.assign(year=2020).to_csv(), "its column 'year' holds none"),
        (ONE_STOCK.to_csv(), "fields of one stock"),
        (ONE_STOCK[["Close", "Volume"]].add_prefix("AAPL.").to_csv(), "fields of one stock"),
        (YFINANCE.to_csv(), "three header rows"),
        (PRICES.stack().to_csv(), "one row for each date and asset"),
        (RETURNS.assign(C="#DIV/0!").to_csv(), "line 2: column 'C' has '#DIV/0!'"),
    ],
    ids=lambda each: "",
)
def test_returns_that_could_be_misread_are_refused(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("names", [["OPEN", "LOW", "A"], ["A Adj Close", "B Adj Close", "C"]])
def test_names_that_only_look_like_fields(names):
    assert read(PRICES.set_axis(names, axis=1).to_csv()).columns.tolist() == names


@pytest.mark.parametrize("code", [-99.99, -999])
def test_the_fama_french_codes_are_missing(code):
    content = (100 * RETURNS).mask(RETURNS > 0.04, code).set_axis(MONTHS).to_csv(date_format="%Y%m")
    np.testing.assert_allclose(read(content, holds="percent"), RETURNS.mask(RETURNS > 0.04))
    with pytest.raises(ValueError, match=r"-99\.9 .*code for a missing value"):
        read(content.replace(str(float(code)), "-99.9"), holds="percent")


@pytest.mark.parametrize("start", ["1950", "1965", "1995"])
@pytest.mark.parametrize("step", [1, -1])
def test_the_order_settles_the_century(start, step):
    months = pd.date_range(start, periods=120, freq="ME")
    found = read(RETURNS.set_axis(months)[::step].to_csv(date_format="%m/%d/%y"))
    assert found.index.tolist() == months.tolist()
    np.testing.assert_allclose(found, RETURNS)


def workbook(**cells):
    RETURNS.to_excel("made.xlsx")
    book = openpyxl.load_workbook("made.xlsx")
    for place, value in cells.items():
        book.active[place] = value
    book.save("made.xlsx")
    with open("made.xlsx", "rb") as file:
        return file.read()


def test_a_workbook_is_read_as_its_csv_file():
    np.testing.assert_allclose(read(workbook(), "r.xlsx"), RETURNS)
    with pytest.raises(ValueError, match="line 5: column 'A' has '#DIV/0!'"):
        read(workbook(B5="#DIV/0!"), "r.xlsx")
    with pytest.raises(ValueError, match="cell E2 has a formula with no stored value"):
        read(workbook(E1="D", E2="=B2/2"), "r.xlsx")


def test_a_workbook_with_broken_xml():
    workbook()
    with zipfile.ZipFile("made.xlsx") as whole, zipfile.ZipFile("r.xlsx", "w") as broken:
        for name in whole.namelist():
            broken.writestr(name, whole.read(name)[: -40 if "sheet1" in name else None])
    with pytest.raises(ValueError, match=r"cannot be read as a \.xlsx file"):
        read_returns("r.xlsx", "auto", None, [], separator=None, encoding="utf-8", skip_rows=0)
