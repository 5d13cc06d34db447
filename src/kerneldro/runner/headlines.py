"""Each target's main result in a few lines, from the tables in its folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.reporting.labels import BALL_NAMES, method_labels, risk_name, setting_labels
from kerneldro.runner.tables import read_table

MOST_LINES = 12


def _limited(lines: list[str]) -> list[str]:
    more = len(lines) - MOST_LINES
    return lines[:MOST_LINES] + [f"… and {more} more in the tables."] * (more > 0)


def figure2(folder: Path) -> Iterator[str]:
    rows = read_table(folder / "summary.csv")
    rows = rows.merge(rows[["B", "d", "n"]].max().to_frame().T.astype(rows[["B", "d", "n"]].dtypes))
    erm, dro = (
        rows[rows["method"] == "erm"].iloc[0],
        rows[rows["method"] != "erm"].sort_values(["mean_excess_risk", "eta"]).iloc[0],
    )
    yield "Mean excess risk at B = {B:g}, d = {d}, n = {n}, over {trials} trials:".format(**erm)
    yield "ERM {mean_excess_risk:.3g} ± {se:.2g}".format(**erm)
    yield "MMD-DRO {mean_excess_risk:.3g} ± {se:.2g} at the best η, {eta:g}".format(**dro)


def theory(folder: Path) -> Iterator[str]:
    for name in ("thesis", "balls", "shift"):
        rows = read_table(folder / f"{name}.csv").query("method != 'erm'")
        broken = round(rows["share_above_bound"] @ rows["trials"])
        yield f"{name}: DRO passed its bound in {broken} of {rows['trials'].sum():,} trials."


def least_squares(folder: Path) -> Iterator[str]:
    rows = read_table(folder / "summary.csv").query("shift == shift.max()")
    yield f"Mean test loss at a shift of {rows['shift'].iloc[0]:g}:"
    for row in rows.itertuples():
        radius = f", η = {row.eta:g}" * ("dro" in row.method)
        yield f"{row.method}{radius}: {row.mean_test_loss:.4g} ± {row.se:.2g}"


def own_data(folder: Path) -> Iterator[str]:
    yield from (f"{topic}: {note}" for topic, note in read_table(folder / "notes.csv").to_numpy())
    for row in read_table(folder / "summary.csv").itertuples():
        name = {"erm": "ERM", **BALL_NAMES}.get(
            row.method, "Ridge"
        ) + f" on {row.train_rows:,} rows"
        gain = f"; less ERM's {row.minus_erm:+.3g} ± {row.minus_erm_se:.3g}" * (row.method != "erm")
        yield f"{name}: test loss {row.mean_test_loss:.4g} ± {row.se:.3g}{gain}"


def arks(folder: Path) -> Iterator[str]:
    for row in read_table(folder / "headline.csv").itertuples():
        yield (
            f"{row.method}: error {row.clean:.1%} clean; under PGD {row.pgd_size:g}, "
            f"{row.transferred:.1%} transferred and {row.white_box:.1%} white-box"
        )


def study(folder: Path) -> list[str]:
    """A rule that a learner could use comes before hindsight."""
    table = read_table(folder / "chosen.csv")
    rule = table["choose"].unique()[:2][-1]
    table = table.assign(_setting=setting_labels(table, with_n=True), _method=method_labels(table))
    # A method that the rule cannot serve is shown at its best radius.
    served = table["choose"] == rule
    shown = served | (
        ~table["_method"].isin(table["_method"][served]) & (table["choose"] == "hindsight")
    )
    lines = [_study_line(row, rule) for row in table[shown].to_dict("records")]
    how = "the best radius in hindsight" if rule == "hindsight" else f"the radius chosen by {rule}"
    failed = table.query("choose == 'hindsight'").get("failed", pd.Series(0)).sum()
    note = [f"Failed trials: {failed:,}. Their reasons are in trials.csv."] * bool(failed)
    return [
        f"{risk_name(table).capitalize()} (less ERM's ± s.e.) at {how}:",
        *_limited(lines),
        *note,
    ]


def _study_line(row: dict[Any, Any], rule: str) -> str:
    parts = [f"{row['mean_risk']:.4g} ({row['minus_erm']:+.2g} ± {row['minus_erm_se']:.2g})"]
    if pd.notna(row["median_radius"]):
        kind = "median " * (rule != "hindsight") if row["choose"] == rule else "in hindsight, "
        parts.append(f"{kind}radius {row['median_radius']:g}")
    if pd.notna(row["reliability"]):
        kinds = {"estimate": " of an estimate", "unchecked": " of an unchecked value"}
        parts.append(f"reliability {row['reliability']:.0%}{kinds.get(row['bound'], '')}")
    if pd.notna(row.get("test_broken")):
        parts.append(f"a limit broken in {row['test_broken']:.0%} of trials")
    parts += [f"{row['failed']} failed"] if row.get("failed") else []
    return f"{row['_setting']}, {row['_method']}: {', '.join(parts)}"
