"""How often a method beats ERM, and where it does not apply."""

from collections.abc import Iterator
from pathlib import Path

from kerneldro.reporting.findings import listed
from kerneldro.reporting.numbers import percent
from kerneldro.runner.tables import read_table


def lines(folder: Path) -> Iterator[str]:
    cases = read_table(folder / "cases.csv").query("method != 'erm'")
    for is_shifted, rows in cases.dropna(subset="removed").groupby("is_shifted"):
        real = rows["removed"][rows["is_real"]]
        yield (
            f"{'With a' if is_shifted else 'With no'} shift, a method beats ERM in "
            f"{(real > 0).sum()} of {len(rows)} cases and loses in {(real < 0).sum()}; the others "
            "are within the noise."
        )
    real = cases[cases["is_real"]].sort_values("removed")
    for row in [
        *real.query("removed > 0").tail(1).itertuples(),
        *real.query("removed < 0").head(1).itertuples(),
    ]:
        yield (
            f"The largest real {'gain' if row.removed > 0 else 'loss'} is that of {row.label} on "
            f"{row.problem} at n = {row.n}{', shifted' * row.is_shifted}: "
            f"{percent(abs(row.removed))} of ERM's excess risk."
        )
    for label, rows in cases.dropna(subset="refusal").groupby("label", sort=False):
        yield (
            f"{label} does not apply to {listed(rows['problem'].unique())}: "
            f"{rows['refusal'].iloc[0].split('. ')[0]}."
        )
