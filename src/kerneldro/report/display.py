"""Stored tables as short ones with plain headers, for the page and for LaTeX."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any, NamedTuple

import pandas as pd

from kerneldro.report import comparison
from kerneldro.report.labels import BALL_NAMES, how_chosen, method_labels, setting_labels
from kerneldro.report.numbers import percent, plain, with_error

Row = dict[Any, Any]

#: Any other column's header is its name with spaces.
HEADERS = {
    "B": "B", "d": "d", "n": "n", "m": "m", "eta": "Radius", "mu": "Mean", "rho": "ρ",
    "mean_excess_risk": "Excess risk", "mean_test_loss": "Test loss",
    "minus_erm": "Difference from ERM",
    "mean_value": "Value", "mean_risk": "Risk", "share_zero": "Exactly 0", "pgd_size": "PGD size",
    "share_above_bound": "Above the bound", "white_box": "White-box", "l2": "Penalty",
    "delta": "δ", "needed_eta": "Radius needed", "needed_low": "From", "needed_high": "To",
    "mean_eta": "Radius", "erm_expected": "ERM's, exact",
}  # fmt: skip
SHARES = ("share_zero", "share_above_bound", "coverage", "reliability")
NAMES = BALL_NAMES | {
    "erm": "ERM", "mmd_dro": "MMD-DRO", "dro": "DRO", "ridge": "Ridge", "kernel_dro": "Kernel DRO",
    "kernel_dro_box": "Kernel DRO on the box", "worst_case": "Worst case", "arks": "ARKS",
    "wrm": "WRM", "pgd": "PGD", "lipschitz": "Lipschitz",
}  # fmt: skip
#: Only the CSV file has these.
DIAGNOSTICS = ("max_gap", "gap", "mean_seconds", "seed_se")
ERRORS = "The number after ± is one standard error."


class Cell(NamedTuple):
    text: str
    is_number: bool = True
    is_bold: bool = False


class Table(NamedTuple):
    title: str
    header: list[str]
    #: A text stands above the rows that follow it.
    rows: list[list[Cell] | str]
    notes: list[str]


def _laid_out(
    title: str, table: pd.DataFrame, columns: Mapping[str, Callable[[Row], str]], notes: list[str]
) -> Table:
    """Lay out a table that has a `label` for each row, and a `heading` for each block of rows."""
    records = table.to_dict("records")
    texts = {name: [cell(row) for row in records] for name, cell in columns.items()}
    texts = {name: column for name, column in texts.items() if any(column)}
    rows: list[list[Cell] | str] = []
    for place, row in enumerate(records):
        if row["heading"] and (not place or row["heading"] != records[place - 1]["heading"]):
            rows.append(row["heading"])
        is_best = bool(row.get("is_best"))
        failed = f" ({row['failed']:,.0f} failed)" if row.get("failed") else ""
        numbers = [
            Cell(column[place], True, is_best and name == "Difference")
            for name, column in texts.items()
        ]
        rows.append([Cell(row["label"] + failed, False, is_best), *numbers])
    return Table(title, ["Method", *texts], rows, notes)


def _difference(row: Row) -> str:
    return "" if row["method"] == "erm" else with_error(row["minus_erm"], row["minus_erm_se"], "+")


def _promise(row: Row) -> str:
    mark = {"estimate": "†", "unchecked": "‡"}.get(row.get("bound", ""), "")
    return (text := percent(row.get("reliability", math.nan))) + mark * bool(text)


def _risks(title: str, table: pd.DataFrame, radius: str, notes: list[str]) -> Table:
    has_limits, bounds = "test_broken" in table, set(table.get("bound", []))
    columns: dict[str, Callable[[Row], str]] = {
        "Radius": lambda row: "" if row["method"] == "erm" else plain(row[radius]),
        "Loss" if "test_split" in table else "Risk": lambda row: with_error(
            row["mean_risk"], row["se"], shown=False
        ),
        "Difference": _difference,
    }
    counted = ["It counts the luck of the trials and of the test sample."] * ("test_se" in table)
    notes = [
        *counted,
        "The difference is the method's loss minus ERM's on the same samples.",
        *notes,
    ]
    if has_limits:
        columns["Broken"] = lambda row: percent(row["test_broken"])
        notes = [*notes, "Broken is the share of trials that break a limit on the test rows."]
    elif "reliability" in table:
        columns["Reliable"] = _promise
        notes = [*notes, "Reliable is the share of trials whose value is at least their risk."]
        notes += ["† The value is an estimate."] * ("estimate" in bounds)
        notes += ["‡ The value is the method's own claim."] * ("unchecked" in bounds)
    return _laid_out(title, table, columns, [ERRORS, *notes])


def compared(title: str, table: pd.DataFrame, headings: pd.Series) -> Table:
    notes = ["A radius is the median of those chosen, or in hindsight the best."]
    rivals = " that seldom breaks a limit" * ("test_broken" in table)
    notes.append(f"Bold is better than every other row of its block{rivals}, at the 95% level.")
    return _risks(title, table.assign(heading=headings), "median_radius", notes)


def _by_setting_and_selection(table: pd.DataFrame) -> pd.Series:
    selections = table["choose"].map(
        lambda selection: "" if selection == "fixed" else f", {how_chosen(selection)}"
    )
    return table["setting"] + selections


def _labelled(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(
        setting=setting_labels(table, with_n=True), label=method_labels(table, True)
    )


def _in_blocks(table: pd.DataFrame) -> pd.DataFrame:
    return table.iloc[pd.factorize(table["heading"])[0].argsort(kind="stable")]


def _at_selection(table: pd.DataFrame) -> pd.DataFrame:
    """Keep ERM, and each method at the choice of the leading selection method."""
    table = _labelled(table)
    selection = comparison.leading_selection(table[table["choose"] != "fixed"])
    is_kept = (table["method"] == "erm") | (table["choose"] == selection)
    rows = table[is_kept].assign(choose=selection)
    rows["label"] = method_labels(table)
    return rows.assign(heading=_by_setting_and_selection(rows))


def of_study(tables: dict[str, pd.DataFrame]) -> dict[str, Table]:
    every = comparison.of_study(tables["summary"], tables["chosen"])
    summary = _labelled(comparison.with_total_errors(tables["summary"]))
    leading = comparison.at_leading_selection(every)
    title = f"Each method beside ERM, with {how_chosen(comparison.leading_selection(every))}"
    found = {
        "comparison": compared(title, leading, leading["setting"]),
        "chosen": compared("Each way of tuning", every, _by_setting_and_selection(every)),
        "summary": _risks("Each radius", summary.assign(heading=summary["setting"]), "radius", []),
    }
    if "metrics" in tables:
        rows = _at_selection(tables["metrics"]).dropna(subset="mean_metric")
        rows = _in_blocks(rows.assign(heading=rows["metric"].astype(str) + ": " + rows["heading"]))
        columns = {
            "Mean": lambda row: with_error(row["mean_metric"], row["se"]),
            "Difference": _difference,
        }
        found["metrics"] = _laid_out("The study's own numbers", rows, columns, [ERRORS])
    if "backtest" in tables:
        columns = {
            "Wealth": lambda row: plain(row["wealth"]),
            "Sharpe": lambda row: with_error(row["sharpe"], row["sharpe_se"]),
            "CVaR": lambda row: plain(row["cvar"], 2),
            "Fall": lambda row: percent(row["drawdown"]),
            "Traded": lambda row: percent(row["turnover"]),
        }
        notes = [ERRORS, "Fall is the largest drawdown, and Traded the mean turnover in a window."]
        found["backtest"] = _laid_out(
            "The backtest", _in_blocks(_at_selection(tables["backtest"])), columns, notes
        )
    return found


def of_own_data(tables: dict[str, pd.DataFrame]) -> dict[str, Table]:
    rows = comparison.of_own_data(tables["summary"])
    title = "Each method beside ERM, with the radius by cross-validation"
    by_radius = tables["by_radius"].filter(
        ["method", "radius", "mean_test_loss", "se", "minus_erm", "minus_erm_se"]
    )
    return {
        "summary": compared(title, rows, rows["setting"]),
        "by_radius": as_stored("Each radius", by_radius),
    }


def of_suite(tables: dict[str, pd.DataFrame]) -> dict[str, Table]:
    def tally(prefix: str) -> Callable[[Row], str]:
        def cell(row: Row) -> str:
            counts = [row[prefix + name] for name in ("wins", "ties", "losses")]
            return "–".join(f"{each:.0f}" for each in counts) * any(counts)

        return cell

    rows = tables["summary"]
    columns = {
        "Removed": lambda row: "" if row["method"] == "erm" else percent(row["median_removed"]),
        "ERM": tally(""),
        "Rival": tally("rival_"),
        "Reliable": lambda row: percent(row["reliability"]),
    }
    notes = [
        "Removed is the median share of ERM's excess risk that a method removes, over the problems "
        "and sizes. The next two columns count its wins, ties and losses against ERM and against "
        "plain regularisation, at a false discovery rate of 5%. Reliable is the share of trials "
        "whose value is at least their risk, or whose limit holds."
    ]
    rows = rows.assign(heading="Shift: " + rows["shift"])
    return {"summary": _laid_out("Each method over all the problems", rows, columns, notes)}


def as_stored(title: str, table: pd.DataFrame) -> Table:
    """Lay out a stored table.

    An error joins the column before it, and a constant becomes a note.
    """
    table = table.dropna(axis=1, how="all").drop(columns=list(DIAGNOSTICS), errors="ignore")
    errors = {
        before: name
        for before, name in pairwise(table)
        if name in ("se", f"{before}_se", f"{before.removeprefix('mean_')}_se")
    }
    shown = [name for name in table if name not in errors.values()]
    constant = [
        name
        for name in shown
        if len(table) > 1
        and table[name].nunique(dropna=False) == 1
        and name not in (*errors, "verdict")
    ]
    shown = [name for name in shown if name not in constant] or shown
    records = table.to_dict("records")
    rows: Any = [[_cell(name, row, errors) for name in shown] for row in records]
    same = "; ".join(
        f"{_header(name)} = {_cell(name, records[0], errors).text}" for name in constant
    )
    notes = [f"The same in every row: {same}."] * bool(constant)
    return Table(title, [_header(name) for name in shown], rows, [ERRORS] * bool(errors) + notes)


def _header(name: str) -> str:
    return HEADERS.get(name, name.removeprefix("mean_").replace("_", " ").capitalize())


def _cell(name: str, row: Row, errors: dict[str, str]) -> Cell:
    value = row[name]
    if pd.isna(value):
        return Cell("")
    if isinstance(value, bool):
        return Cell("yes" if value else "no", False)
    if isinstance(value, str):
        return Cell(NAMES.get(value, value) if name in ("method", "ball") else value, False)
    if name in errors:
        return Cell(with_error(value, row[errors[name]]))
    return Cell(percent(value) if name in SHARES else plain(value))


TITLES = {
    "claims": "The paper's claims beside ours",
    "summary": "Summary",
    "headline": "Errors by model",
}


def readable(layout: str | None, tables: dict[str, pd.DataFrame]) -> dict[str, Table]:
    """Lay out a target's tables by its own function `layout`, and then its other summaries."""
    found = resolve_name(f"kerneldro.{layout}")(tables) if layout else {}
    others = (name for name in tables if name not in found)
    return found | {
        name: as_stored(TITLES.get(name, _header(name)), tables[name]) for name in others
    }
