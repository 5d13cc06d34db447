"""Name the settings and the balls of a study's table, whose parameters come before `n`."""

import json
from typing import Any

import pandas as pd

from kerneldro.catalogue import BALLS

BALL_NAMES = {name: entry.label for name, entry in BALLS.items()}
SELECTION_NAMES = {
    "hindsight": "hindsight",
    "cv": "cross-validation",
    "holdout": "holdout",
    "bootstrap": "the bootstrap",
}


def _spelt(row: dict[Any, Any], names: list[str]) -> list[str]:
    known = [(name, row[name]) for name in names if pd.notna(row[name])]
    return [
        f"{name.replace('_', ' ')} = "
        + (f"{value:g}".replace("inf", "∞") if isinstance(value, float) else str(value))
        for name, value in known
    ]


def setting_labels(table: pd.DataFrame, with_n: bool = False) -> pd.Series:
    """Name each row's setting by the parameters that vary."""
    names = [name for name in table.columns[: list(table).index("n")] if table[name].nunique() > 1]
    labels = [", ".join(_spelt(row, names + ["n"] * with_n)) for row in table.to_dict("records")]
    return pd.Series(labels, table.index, dtype=object)


def _label(row: dict[Any, Any]) -> str:
    own = row.get("method_label")
    return str(
        own if pd.notna(own) else (BALL_NAMES | {"erm": "ERM"}).get(row["method"], row["method"])
    )


def how_chosen(selection: str) -> str:
    return (
        "the best tuning in hindsight"
        if selection == "hindsight"
        else f"tuning by {SELECTION_NAMES[selection]}"
    )


def risk_name(table: pd.DataFrame) -> str:
    return "test loss" if "test_split" in table else "true risk"


def listed_in(row: Any, column: str) -> list[str]:
    """Return the names in a cell of `tune` or `test_parameters`."""
    return list(json.loads(row[column])) if pd.notna(row.get(column)) else []


def times_chosen(row: dict[Any, Any]) -> dict[str, dict[str, int]]:
    """Read how many trials chose each value of each tuned key, from a row of chosen.csv."""
    cells = ((name, cell) for name, cell in row.items() if name.startswith("chosen_"))
    return {
        name.removeprefix("chosen_"): json.loads(cell) for name, cell in cells if pd.notna(cell)
    }


def method_labels(table: pd.DataFrame, with_tuned: bool = False) -> pd.Series:
    """Return the method's label, with those of its keywords that vary."""
    columns = list(table)
    options = columns[
        columns.index("method") + 1 : columns.index("choose" if "choose" in table else "radius")
    ]
    varying = {
        method: [
            name
            for name in options
            if rows[name].nunique() > 1
            and (with_tuned or name not in listed_in(rows.iloc[0], "tune"))
        ]
        for method, rows in table.groupby("method")
    }
    labels = []
    for row in table.to_dict("records"):
        keywords = ", ".join(_spelt(row, varying[row["method"]]))
        labels.append(f"{_label(row)} ({keywords})" if keywords else _label(row))
    return pd.Series(labels, table.index, dtype=object)
