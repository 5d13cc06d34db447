"""How often each theorem's bound was broken."""

from collections.abc import Iterator
from pathlib import Path

from kerneldro.pipeline.tables import read_table


def lines(folder: Path) -> Iterator[str]:
    varied = {
        "thesis": "As the hypothesis class grew",
        "balls": "In each theorem's own ball",
        "shift": "Under a shift",
    }
    for name, where in varied.items():
        rows = read_table(folder / f"{name}.csv").query("method != 'erm'")
        broken = round(rows["share_above_bound"] @ rows["trials"])
        trials = rows["trials"].sum()
        yield f"{where}, DRO broke its bound in {broken} of {trials:,} trials."
