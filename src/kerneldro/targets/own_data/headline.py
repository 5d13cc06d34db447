"""Each ball beside ERM, and what was done to the user's file."""

from collections.abc import Iterator
from pathlib import Path

from kerneldro.pipeline.tables import read_table
from kerneldro.report import comparison
from kerneldro.report.findings import finding, results_table


def lines(folder: Path) -> Iterator[str]:
    table = comparison.of_own_data(read_table(folder / "summary.csv"))
    yield finding(table, "test loss")
    notes = read_table(folder / "notes.csv").to_numpy()
    yield from (f"{topic.capitalize()}: {note}" for topic, note in notes)
    yield "Each method is tuned by cross-validation:"
    yield from results_table(table, "test loss")
