"""A study's main result in a few lines."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.pipeline.tables import read_table
from kerneldro.report import comparison
from kerneldro.report.findings import finding, listed, results_table
from kerneldro.report.labels import (
    SELECTION_NAMES,
    how_chosen,
    listed_in,
    method_labels,
    risk_name,
    setting_labels,
    times_chosen,
)
from kerneldro.report.numbers import percent, with_error

MOST_LINES = 12


def lines(folder: Path) -> Iterator[str]:
    return of_tables(*(read_table(folder / f"{name}.csv") for name in ("summary", "chosen")))


def of_tables(summary: pd.DataFrame, chosen: pd.DataFrame) -> Iterator[str]:
    """Yield the headline's lines.

    A selection method that a learner could use comes before hindsight.
    """
    every = comparison.of_study(summary, chosen)
    table = comparison.at_leading_selection(every)
    selection = comparison.leading_selection(every)
    risk = risk_name(every)
    findings = []
    for name, rows in table.groupby("setting", sort=False):
        lost = _lost_at_every_radius(rows, summary) if selection == "hindsight" else {}
        sentences = [finding(rows[~rows["label"].isin(lost)], risk), *lost.values()]
        findings.append(f"At {name}: {' '.join(sentences)}")
    yield from _limited(findings)
    what = "method's tuning" if "tune" in table else "radius"
    if comparison.is_tuned(table).any():
        how = f"was chosen by {SELECTION_NAMES[selection]}"
        if selection == "hindsight":
            how = "is the best in hindsight, which no learner can know"
        yield f"Each {what} {how}."
    yield from _limited(list(_at_ends_of_grids(table, selection)))
    methods = every.query("choose == 'hindsight' and method != 'erm'")
    # A fit is tested under every shift, and fails under them all.
    shifted = listed_in(every.iloc[0], "test_parameters")
    shifts = len(every[shifted].drop_duplicates()) if shifted else 1
    if failed := methods.get("failed", pd.Series(0)).sum() // shifts:
        yield f"Failed trials: {failed:,}. Their reasons are in trials.csv."
    settings = list(table.groupby("setting", sort=False))
    for name, rows in settings[:MOST_LINES]:
        records = rows.to_dict("records")
        more = {
            "Usual choice": list(map(_choice, records)),
            "Reliability": list(map(_promise, records)),
        }
        more["Failed"] = [f"{row['failed']:,.0f}" if row.get("failed") else "" for row in records]
        yield f"At {name}, with {how_chosen(selection)}:"
        yield from results_table(rows, risk, **more)


def _at_ends_of_grids(table: pd.DataFrame, selection: str) -> Iterator[str]:
    """Return a sentence for each numeric key whose choice is one end of its grid in most trials."""
    shifted = listed_in(table.iloc[0], "test_parameters") * (selection != "hindsight")
    # A selection method makes one choice for all the shifts.
    settings = setting_labels(table.drop(columns=shifted), with_n=True)
    found: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for row, setting in zip(table.to_dict("records"), settings, strict=True):
        for key, counts in times_chosen(row).items():
            values = pd.to_numeric(pd.Series(list(counts), list(counts)), errors="coerce").dropna()
            ends = (
                {"smallest": values.idxmin(), "largest": values.idxmax()} if len(values) > 1 else {}
            )
            for end, value in ends.items():
                # No grid can go past 0 or infinity.
                if (
                    2 * counts[str(value)] > sum(counts.values())
                    and 0 < abs(values[value]) < math.inf
                ):
                    found[row["label"], end, key, f"{values[value]:g}"][setting] = None
    for (label, end, key, value), places in found.items():
        where = f" at {listed(places)}" * (len(places) < settings.nunique())
        when = "is best in hindsight" if selection == "hindsight" else "was chosen in most trials"
        yield (
            f"For {label}, the {end} value of {key} in the grid, {value}, {when}{where}. A wider "
            "grid may do better."
        )


def _lost_at_every_radius(rows: pd.DataFrame, summary: pd.DataFrame) -> dict[str, str]:
    """Return a sentence for each ball whose best radius in hindsight is 0, which is ERM itself."""
    tried = comparison.with_total_errors(summary)
    tried = tried[setting_labels(tried, with_n=True) == rows["setting"].iloc[0]]
    labels, sentences = method_labels(summary)[tried.index], {}
    for label in rows["label"][rows["median_radius"] == 0]:
        own = tried[labels == label].dropna(subset="minus_erm")
        if len(own) and (own["radius"] > 0).all() and own["minus_erm"].min() > 0:
            best = own.iloc[own["minus_erm"].argmin()]
            sentences[label] = (
                f"No listed radius of {label} beat ERM: the best, {best['radius']:g}, lost by "
                f"{with_error(best['minus_erm'], best['minus_erm_se'])}."
            )
    return sentences


def _limited(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_LINES
    return lines[:MOST_LINES] + [f"… and {more} more in the tables."] * (more > 0)


def _choice(row: dict[Any, Any]) -> str:
    """Spell the most frequent value of each tuned key."""
    counted = {key: counts for key, counts in times_chosen(row).items() if any(counts.values())}
    usual = {key: max(counts, key=counts.__getitem__) for key, counts in counted.items()}
    radius = float(usual.pop("radius", row["median_radius"]))
    parts = [f"radius {radius:g}"] if pd.notna(radius) else []
    return ", ".join([*parts, *(f"{key} {value}" for key, value in usual.items())])


def _promise(row: dict[Any, Any]) -> str:
    if "test_broken" in row:
        return f"a limit broken in {percent(row['test_broken'])}"
    kinds = {"estimate": " of an estimate", "unchecked": " of an unchecked value"}
    return percent(row["reliability"]) + kinds.get(row["bound"], "")
