"""A study's main result in a few lines."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.pipeline.tables import read_table
from kerneldro.report import comparison
from kerneldro.report.findings import finding, gain, listed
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
    """A rule that a learner could use comes before hindsight."""
    every = comparison.of_study(summary, chosen)
    table, selection, risk = (
        comparison.at_leading_selection(every),
        comparison.leading_selection(every),
        risk_name(every),
    )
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
    yield f"{risk.capitalize()} (less ERM's ± s.e.), with {how_chosen(selection)}:"
    lines = [
        _study_line(row, selection) for row in table.query("method != 'erm'").to_dict("records")
    ]
    yield from (f"  {line}" for line in _limited(lines))


def _at_ends_of_grids(table: pd.DataFrame, selection: str) -> Iterator[str]:
    """A sentence for each numeric key whose choice is one end of its grid in most trials."""
    shifted = listed_in(table.iloc[0], "test_parameters") * (selection != "hindsight")
    # A rule makes one choice for all the shifts.
    settings = setting_labels(table.drop(columns=shifted), with_n=True)
    found: dict[tuple[str, ...], dict[str, None]] = {}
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
                    found.setdefault((row["label"], end, key, f"{values[value]:g}"), {})[
                        setting
                    ] = None
    for (label, end, key, value), places in found.items():
        where = f" at {listed(places)}" * (len(places) < settings.nunique())
        when = "is best in hindsight" if selection == "hindsight" else "was chosen in most trials"
        yield (
            f"For {label}, the {end} value of {key} in the grid, {value}, {when}{where}. A wider "
            "grid may do better."
        )


def _lost_at_every_radius(rows: pd.DataFrame, summary: pd.DataFrame) -> dict[str, str]:
    """A sentence for each ball whose best radius in hindsight is 0, which is ERM itself."""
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


def _study_line(row: dict[Any, Any], selection: str) -> str:
    less = gain(row["minus_erm"], row["minus_erm_se"])
    parts = [f"{with_error(row['mean_risk'], row['se'], shown=False)} {less}"]
    if pd.notna(row["median_radius"]):
        parts.append(f"{'median ' * (selection != 'hindsight')}radius {row['median_radius']:g}")
    for key, counts in times_chosen(row).items():
        if key != "radius" and any(counts.values()):
            parts.append(
                f"{key} {'mostly ' * (selection != 'hindsight')}{max(counts, key=counts.__getitem__)}"
            )
    if "test_broken" in row:
        parts.append(f"a limit broken in {percent(row['test_broken'])}")
    elif pd.notna(row["reliability"]):
        kinds = {"estimate": " of an estimate", "unchecked": " of an unchecked value"}
        parts.append(f"reliability {percent(row['reliability'])}{kinds.get(row['bound'], '')}")
    parts += [f"{row['failed']} failed"] if row.get("failed") else []
    return f"{row['setting']}, {row['label']}: {', '.join(parts)}"
