"""A summary as a LaTeX table, in the style of the booktabs package."""

import math
from itertools import pairwise
from typing import Any

import pandas as pd

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, either would be read as part of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
    "±": r"$\pm$",
}

#: The CSV file beside the table has these.
DIAGNOSTICS = (
    "max_gap",
    "test_se",
    "minus_erm_test_se",
    "mean_radius",
    "best_radius",
    "best_mean_risk",
    "best_reliability",
    "mean_seconds",
)
#: Said once, in a comment, where every row has the same. An estimate is said in the table.
COUNTS = ("trials", "splits", "failed", "test_split")


def escaped(text: str) -> str:
    return text.translate(str.maketrans(ESCAPES))


def _number(value: float, digits: int = 4) -> str:
    if math.isinf(value):
        return r"\infty" if value > 0 else r"-\infty"
    mantissa, _, exponent = (
        f"{value:.0f}" if value == round(value) and abs(value) < 1e7 else f"{value:.{digits}g}"
    ).partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _cell(value: Any, error: Any = None) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | str):
        return escaped(str(value))
    return (
        f"${_number(value)}$" if pd.isna(error) else rf"${_number(value)} \pm {_number(error, 2)}$"
    )


def tabulars(**tables: pd.DataFrame) -> dict[str, bytes]:
    return {name: tabular(table) for name, table in tables.items()}


def tabular(table: pd.DataFrame) -> bytes:
    """A standard error joins the column before it, and what a page has no room for is left out."""
    table = table.dropna(axis=1, how="all")
    table = table.drop(columns=[name for name in DIAGNOSTICS if name in table])
    constant = [
        name
        for name in table
        if len(table) > 1 and name in COUNTS and table[name].nunique(dropna=False) == 1
    ]
    remarks = [f"% In every row, {name} is {table[name].iloc[0]}." for name in constant]
    table = table.drop(columns=constant)
    names = list(table)
    errors = {
        before: name
        for before, name in pairwise(names)
        if name in ("se", f"{before}_se", f"{before.removeprefix('mean_')}_se")
    }
    shown = [name for name in names if name not in errors.values()]
    rows = [
        [_cell(row[name], row.get(errors.get(name))) for name in shown]
        for row in table.to_dict("records")
    ]
    alignment = "".join(
        "r" if pd.api.types.is_numeric_dtype(table[name]) else "l" for name in shown
    )
    header, *body = (
        " & ".join(cells) + r" \\" for cells in [[escaped(name) for name in shown], *rows]
    )
    lines = [
        r"% Needs \usepackage{booktabs}.",
        *remarks,
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        "",
    ]
    return "\n".join(lines).encode()
