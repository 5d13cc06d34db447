"""The test losses at the smallest and the largest shift."""

from collections.abc import Iterator
from pathlib import Path

from kerneldro.pipeline.tables import read_table
from kerneldro.report.display import NAMES
from kerneldro.report.findings import listed
from kerneldro.report.numbers import with_error


def lines(folder: Path) -> Iterator[str]:
    table = read_table(folder / "summary.csv")
    for shift in sorted({table["shift"].min(), table["shift"].max()}):
        losses = [
            f"{with_error(row.mean_test_loss, row.se)} for {NAMES[row.method]}"
            + f" with η = {row.eta:g}" * ("dro" in row.method)
            for row in table[table["shift"] == shift].itertuples()
        ]
        yield f"At a shift of {shift:g}, the test loss is {listed(losses)}."
