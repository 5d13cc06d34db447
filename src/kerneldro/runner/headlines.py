"""Each target's main result in a few lines, from the tables in its folder.

The page opens with the sentences. A line that ends in a colon, and the indented ones under it, are
details for the terminal.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kerneldro.reporting import comparison
from kerneldro.reporting.display import NAMES
from kerneldro.reporting.labels import RULE_NAMES, how_chosen, risk_name
from kerneldro.reporting.numbers import percent, with_error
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


def theory(folder: Path) -> Iterator[str]:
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


def least_squares(folder: Path) -> Iterator[str]:
    table = read_table(folder / "summary.csv")
    for shift in sorted({table["shift"].min(), table["shift"].max()}):
        losses = [
            f"{with_error(row.mean_test_loss, row.se)} for {NAMES[row.method]}"
            + f" with η = {row.eta:g}" * ("dro" in row.method)
            for row in table[table["shift"] == shift].itertuples()
        ]
        yield f"At a shift of {shift:g}, the test loss is {_listed(losses)}."


def own_data(folder: Path) -> Iterator[str]:
    table = comparison.of_own_data(read_table(folder / "summary.csv"))
    yield _finding(table, "test loss")
    notes = read_table(folder / "notes.csv").to_numpy()
    yield from (f"{topic.capitalize()}: {note}" for topic, note in notes)
    yield "Test loss (less ERM's ± s.e.):"
    for row in table.itertuples():
        gain = f" {_gain(row.minus_erm, row.minus_erm_se)}" * (row.method != "erm")
        yield f"  {row.label}: {with_error(row.mean_risk, row.se)}{gain}"


def suite(folder: Path) -> Iterator[str]:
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
            f"{label} does not apply to {_listed(rows['problem'].unique())}: "
            f"{rows['refusal'].iloc[0].split('. ')[0]}."
        )


def arks(folder: Path) -> Iterator[str]:
    for row in read_table(folder / "headline.csv").itertuples():
        yield (
            f"{NAMES[row.method]} has an error of {row.clean:.1%} on clean images. Under PGD of "
            f"size {row.pgd_size:g} it is {row.transferred:.1%} transferred, and "
            f"{row.white_box:.1%} white-box."
        )


def study(folder: Path) -> Iterator[str]:
    """A rule that a learner could use comes before hindsight."""
    every = comparison.of_study(
        *(read_table(folder / f"{name}.csv") for name in ("summary", "chosen"))
    )
    table, rule, risk = (
        comparison.at_leading_rule(every),
        comparison.leading_rule(every),
        risk_name(every),
    )
    settings = table.groupby("setting", sort=False)
    yield from _limited([f"At {name}: {_finding(rows, risk)}" for name, rows in settings])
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


def _listed(names: Any) -> str:
    *first, last = names
    return " and ".join(
        filter(None, ["; ".join(first) if "," in "".join(first) else ", ".join(first), last])
    )


def _finding(rows: pd.DataFrame, risk: str) -> str:
    """Of one setting's rows, ERM's first."""
    erm, others = rows.iloc[0], rows.iloc[1:]
    parts = [f"ERM's {risk} is {with_error(erm['mean_risk'], erm['se'])}."]
    real = others[others["is_real"]].sort_values("minus_erm")
    for word, side in [
        ("lower", real[real["minus_erm"] < 0]),
        ("higher", real[real["minus_erm"] > 0]),
    ]:
        by = [
            f"{r.label} by {with_error(abs(r.minus_erm), r.minus_erm_se)}"
            for r in side.itertuples()
        ]
        parts += [f"It is {word} with {_listed(by)}."] if by else []
    is_same = (others["minus_erm"] == 0) & (others["minus_erm_se"] == 0)
    if len(level := others["label"][~others["is_real"] & ~is_same]):
        parts.append(f"With {_listed(level)}, the difference is within the noise.")
    if is_same.any():
        parts.append(f"It is the same in every trial with {_listed(others['label'][is_same])}.")
    if "test_broken" in rows:
        shares = [f"{percent(row.test_broken)} with {row.label}" for row in rows.itertuples()]
        parts.append(f"The share of trials that break a limit is {_listed(shares)}.")
    return " ".join(parts)


def _gain(minus_erm: float, se: float) -> str:
    """In brackets, which a number with an exponent has already."""
    text = with_error(minus_erm, se, "+")
    return text if text.startswith("(") else f"({text})"


def _study_line(row: dict[Any, Any], rule: str) -> str:
    gain = _gain(row["minus_erm"], row["minus_erm_se"])
    parts = [f"{with_error(row['mean_risk'], row['se'], shown=False)} {gain}"]
    if pd.notna(row["median_radius"]):
        parts.append(f"{'median ' * (rule != 'hindsight')}radius {row['median_radius']:g}")
    if "test_broken" in row:
        parts.append(f"a limit broken in {percent(row['test_broken'])}")
    elif pd.notna(row["reliability"]):
        kinds = {"estimate": " of an estimate", "unchecked": " of an unchecked value"}
        parts.append(f"reliability {percent(row['reliability'])}{kinds.get(row['bound'], '')}")
    parts += [f"{row['failed']} failed"] if row.get("failed") else []
    return f"{row['setting']}, {row['label']}: {', '.join(parts)}"
