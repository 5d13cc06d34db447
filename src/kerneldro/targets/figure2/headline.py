"""Figure 2's main result in a few lines."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kerneldro.pipeline.tables import read_table
from kerneldro.report.numbers import with_error


def lines(folder: Path) -> Iterator[str]:
    rows = read_table(folder / "summary.csv")
    rows = rows.merge(rows[["B", "d", "n"]].max().to_frame().T.astype(rows[["B", "d", "n"]].dtypes))
    erm = rows[rows["method"] == "erm"].iloc[0]
    dro = rows[rows["method"] != "erm"].sort_values(["mean_excess_risk", "eta"]).iloc[0]
    setting = "B = {B:g}, d = {d} and n = {n}, over {trials} trials".format(**erm)
    yield f"At {setting}, ERM's mean excess risk is {_risk(erm)}."
    yield f"MMD-DRO's is {_risk(dro)} at the best η, {dro['eta']:g}."
    claims = read_table(folder / "claims.csv")["verdict"]
    tested = claims[claims != "untested"]
    yield (
        f"This grid tests {len(tested)} of the paper's claims, and agrees with "
        f"{(tested == 'agrees').sum()}."
    )


def _risk(row: pd.Series) -> str:
    return (
        with_error(row["mean_excess_risk"], row["se"]) if row["mean_excess_risk"] else "exactly 0"
    )
