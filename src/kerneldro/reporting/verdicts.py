"""A paper's claims beside ours."""

import pandas as pd

#: Our finding and whether it agrees, or None if the grid lacks the paper's setting.
Finding = tuple[str, bool] | None


def compared(claims: list[tuple[str, str, Finding]]) -> pd.DataFrame:
    rows = []
    for claim, paper, finding in claims:
        if finding is None:
            rows.append((claim, paper, "not in this grid", "untested"))
        else:
            rows.append((claim, paper, finding[0], "agrees" if finding[1] else "differs"))
    return pd.DataFrame(rows, columns=["claim", "paper", "ours", "verdict"])
