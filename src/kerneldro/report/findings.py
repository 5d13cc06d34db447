"""Sentences that several targets' headlines share.

A target's page opens with its headline's sentences. A line that ends in a colon, and the indented
ones under it, are details for the terminal.
"""

from typing import Any

import pandas as pd

from kerneldro.report.numbers import percent, with_error


def listed(names: Any) -> str:
    *first, last = names
    return " and ".join(
        filter(None, ["; ".join(first) if "," in "".join(first) else ", ".join(first), last])
    )


def finding(rows: pd.DataFrame, risk: str) -> str:
    """Of one setting's rows, ERM's first."""
    erm, others = rows.iloc[0], rows.iloc[1:]
    parts = [f"ERM's {risk} is {with_error(erm['mean_risk'], erm['se'])}."]
    real = others[others["is_significant"]].sort_values("minus_erm")
    for word, side in [
        ("lower", real[real["minus_erm"] < 0]),
        ("higher", real[real["minus_erm"] > 0]),
    ]:
        by = [
            f"{r.label} by {with_error(abs(r.minus_erm), r.minus_erm_se)}"
            for r in side.itertuples()
        ]
        parts += [f"It is {word} with {listed(by)}."] if by else []
    is_same = (others["minus_erm"] == 0) & (others["minus_erm_se"] == 0)
    if len(level := others["label"][~others["is_significant"] & ~is_same]):
        parts.append(f"With {listed(level)}, the difference is within the noise.")
    if is_same.any():
        parts.append(f"It is the same in every trial with {listed(others['label'][is_same])}.")
    if "test_broken" in rows:
        shares = [f"{percent(row.test_broken)} with {row.label}" for row in rows.itertuples()]
        parts.append(f"The share of trials that break a limit is {listed(shares)}.")
    return " ".join(parts)


def gain(minus_erm: float, se: float) -> str:
    """In brackets, which a number with an exponent has already."""
    text = with_error(minus_erm, se, "+")
    return text if text.startswith("(") else f"({text})"
