"""A paper's claims beside ours."""

import pandas as pd

#: Our finding and whether it agrees, which is None if the trials are too few to say. It is None as
#: a whole if the grid lacks the paper's setting.
Finding = tuple[str, bool | None] | None
VERDICTS = {True: "agrees", False: "differs", None: "undecided"}


def compared(claims: list[tuple[str, str, Finding]]) -> pd.DataFrame:
    rows = []
    for claim, paper, finding in claims:
        if finding is None:
            rows.append((claim, paper, "not in this grid", "untested"))
        else:
            rows.append((claim, paper, finding[0], VERDICTS[finding[1]]))
    return pd.DataFrame(rows, columns=["claim", "paper", "ours", "verdict"])
