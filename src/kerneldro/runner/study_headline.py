"""A study's main result in a few lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.reporting import comparison
from kerneldro.reporting.findings import finding, gain
from kerneldro.reporting.labels import (
    RULE_NAMES,
    how_chosen,
    method_labels,
    risk_name,
    setting_labels,
)
from kerneldro.reporting.numbers import percent, with_error
from kerneldro.runner.tables import read_table

MOST_LINES = 12


def lines(folder: Path) -> Iterator[str]:
    """A rule that a learner could use comes before hindsight."""
    summary, chosen = (read_table(folder / f"{name}.csv") for name in ("summary", "chosen"))
    every = comparison.of_study(summary, chosen)
    table, rule, risk = (
        comparison.at_leading_rule(every),
        comparison.leading_rule(every),
        risk_name(every),
    )
    findings = []
    for name, rows in table.groupby("setting", sort=False):
        lost = _lost_at_every_radius(rows, summary) if rule == "hindsight" else {}
        sentences = [finding(rows[~rows["label"].isin(lost)], risk), *lost.values()]
        findings.append(f"At {name}: {' '.join(sentences)}")
    yield from _limited(findings)
    if rule == "hindsight":
        yield "Each radius is the best in hindsight, which no learner can know."
    elif table["median_radius"].notna().any():
        yield f"Each radius was chosen by {RULE_NAMES[rule]}."
    methods = every.query("choose == 'hindsight' and method != 'erm'")
    if failed := methods.get("failed", pd.Series(0)).sum():
        yield f"Failed trials: {failed:,}. Their reasons are in trials.csv."
    how = how_chosen(rule) if rule == "hindsight" else f"the radius chosen by {rule}"
    yield f"{risk.capitalize()} (less ERM's ± s.e.) at {how}:"
    lines = [_study_line(row, rule) for row in table.query("method != 'erm'").to_dict("records")]
    yield from (f"  {line}" for line in _limited(lines))


def _lost_at_every_radius(rows: pd.DataFrame, summary: pd.DataFrame) -> dict[str, str]:
    """A sentence for each ball whose best radius in hindsight is 0, which is ERM itself."""
    tried = comparison.with_whole_errors(summary)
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


def _study_line(row: dict[Any, Any], rule: str) -> str:
    less = gain(row["minus_erm"], row["minus_erm_se"])
    parts = [f"{with_error(row['mean_risk'], row['se'], shown=False)} {less}"]
    if pd.notna(row["median_radius"]):
        parts.append(f"{'median ' * (rule != 'hindsight')}radius {row['median_radius']:g}")
    if "test_broken" in row:
        parts.append(f"a limit broken in {percent(row['test_broken'])}")
    elif pd.notna(row["reliability"]):
        kinds = {"estimate": " of an estimate", "unchecked": " of an unchecked value"}
        parts.append(f"reliability {percent(row['reliability'])}{kinds.get(row['bound'], '')}")
    parts += [f"{row['failed']} failed"] if row.get("failed") else []
    return f"{row['setting']}, {row['label']}: {', '.join(parts)}"
