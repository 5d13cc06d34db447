"""Each model's error, clean and under attack."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kerneldro.pipeline.tables import read_table
from kerneldro.report.display import NAMES


def headline_size(sizes: Iterable[float]) -> float:
    return min(sizes, key=lambda size: abs(size - 0.1))


def lines(folder: Path) -> Iterator[str]:
    for row in read_table(folder / "headline.csv").itertuples():
        yield (
            f"{NAMES[row.method]} has an error of {row.clean:.1%} on clean images. Under PGD of "
            f"size {row.pgd_size:g} it is {row.transferred:.1%} transferred, and "
            f"{row.white_box:.1%} white-box."
        )
