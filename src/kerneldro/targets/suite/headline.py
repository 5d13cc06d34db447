"""How often a ball beats ERM and the plain rival, and where a method does not apply."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kerneldro.pipeline.tables import read_table
from kerneldro.report.findings import listed
from kerneldro.report.numbers import percent
from kerneldro.targets.suite import rival

KINDS = {
    "With no shift": ["none"],
    "If the test is easier than training": ["much easier", "easier"],
    "If it is harder": ["harder", "much harder"],
    "If only its spread grows": ["wider"],
}


def _tally(verdicts: pd.Series) -> str:
    wins, losses, ties = ((verdicts == each).sum() for each in ("win", "loss", "tie"))
    return f"{wins} wins, {losses} losses and {ties} ties"


def lines(folder: Path) -> Iterator[str]:
    cases = read_table(folder / "cases.csv").query("method != 'erm'")
    others = cases[cases["method"] != rival.NAME]
    for start, shifts in KINDS.items():
        rows = others[others["shift"].isin(shifts)]
        yield (
            f"{start}, the methods have {_tally(rows['verdict'])} against ERM, and "
            f"{_tally(rows['rival_verdict'])} against plain regularisation."
        )
    yield "The false discovery rate over all these comparisons is held to 5%."
    if len(ties := others[others["verdict"] == "tie"]):
        yield (
            "In the median tie with ERM, the trials would probably have found a difference of "
            f"{percent(ties['detectable'].median())} of ERM's excess risk."
        )
    for label, rows in cases[cases["is_grid_too_narrow"]].groupby("label", sort=False):
        yield (
            f"{label} still gains at its largest radius on {listed(rows['problem'].unique())}, "
            "under some shift. A wider grid may do better."
        )
    if failed := cases.query("shift == 'none'")["failed"].sum():
        yield f"Failed trials: {failed:,}. Their reasons are in trials.csv."
    for label, rows in cases.dropna(subset="refusal").groupby("label", sort=False):
        yield (
            f"{label} does not apply to {listed(rows['problem'].unique())}: "
            f"{rows['refusal'].iloc[0].split('. ')[0]}."
        )
