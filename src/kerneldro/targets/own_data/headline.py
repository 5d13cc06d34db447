"""Each ball beside ERM, and what was done to the user's file."""

from collections.abc import Iterator
from pathlib import Path

from kerneldro.pipeline.tables import read_table
from kerneldro.report import comparison
from kerneldro.report.findings import finding, gain
from kerneldro.report.numbers import with_error


def lines(folder: Path) -> Iterator[str]:
    table = comparison.of_own_data(read_table(folder / "summary.csv"))
    yield finding(table, "test loss")
    notes = read_table(folder / "notes.csv").to_numpy()
    yield from (f"{topic.capitalize()}: {note}" for topic, note in notes)
    yield "Test loss (less ERM's ± s.e.):"
    for row in table.itertuples():
        less = f" {gain(row.minus_erm, row.minus_erm_se)}" * (row.method != "erm")
        yield f"  {row.label}: {with_error(row.mean_risk, row.se)}{less}"
