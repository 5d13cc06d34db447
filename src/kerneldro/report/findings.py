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
    """State the finding of one setting's rows, of which ERM's is the first."""
    erm, others = rows.iloc[0], rows.iloc[1:]
    is_same = (others["minus_erm"] == 0) & (others["minus_erm_se"] == 0)
    is_significant = others["is_significant"]
    kinds = {
        "It is significantly lower with {}.": is_significant & (others["minus_erm"] < 0),
        "It is significantly higher with {}.": is_significant & (others["minus_erm"] > 0),
        "It is not significantly different with {}.": ~is_significant & ~is_same,
        "It is the same in every trial with {}.": is_same,
    }
    parts = [f"ERM's {risk} is {with_error(erm['mean_risk'], erm['se'])}."]
    parts += [
        text.format(listed(others["label"][some])) for text, some in kinds.items() if some.any()
    ]
    if "test_broken" in rows:
        shares = [f"{percent(row.test_broken)} with {row.label}" for row in rows.itertuples()]
        parts.append(f"The share of trials that break a limit is {listed(shares)}.")
    return " ".join(parts)


def results_table(rows: pd.DataFrame, risk: str, **more: list[str]) -> list[str]:
    """Set each method beside ERM, as aligned lines. `more` has the cells of further columns."""
    records, is_erm = rows.to_dict("records"), (rows["method"] == "erm").tolist()
    differences = [with_error(row["minus_erm"], row["minus_erm_se"], "+") for row in records]
    compared = {
        "Difference from ERM": differences,
        "Significant": ["yes" if row["is_significant"] else "no" for row in records],
    }
    columns = {
        "Method": rows["label"].tolist(),
        risk.capitalize(): [with_error(row["mean_risk"], row["se"]) for row in records],
        **{
            name: ["" if skip else cell for cell, skip in zip(cells, is_erm, strict=True)]
            for name, cells in compared.items()
        },
        **more,
    }
    shown = [[name, *cells] for name, cells in columns.items() if any(cells)]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in shown]
    return [f"  {'  '.join(line)}".rstrip() for line in zip(*padded, strict=True)]
