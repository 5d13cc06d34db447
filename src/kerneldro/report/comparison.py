"""Every method beside ERM, and which of the differences are significant."""

import numpy as np
import pandas as pd
import scipy

from kerneldro.report.labels import BALL_NAMES, method_labels, setting_labels
from kerneldro.report.statistics import Z_95

#: A smaller share of the risk is within the solvers' tolerance.
LEAST_DIFFERENCE = 1e-6
#: A method that breaks a limit in more of the trials is not in the running.
MOST_BROKEN = 0.1


def with_total_errors(table: pd.DataFrame) -> pd.DataFrame:
    """Add the test sample's error to the stored errors, which are over the trials only."""
    shared = {"se": "test_se", "minus_erm_se": "minus_erm_test_se"}
    return table.assign(
        **{
            name: np.hypot(table[name], table[other].fillna(0))
            for name, other in shared.items()
            if other in table
        }
    )


def of_study(summary: pd.DataFrame, chosen: pd.DataFrame) -> pd.DataFrame:
    """Return a row for ERM and for each method, in each `setting` and for each selection method."""
    cell = list(chosen.columns[: list(chosen).index("n") + 1])
    selections = chosen[[*cell, "choose"]].drop_duplicates()
    erm = summary[summary["method"] == "erm"].drop(columns="radius").merge(selections, on=cell)
    table = with_total_errors(pd.concat([chosen, erm], ignore_index=True))
    table = table.assign(
        setting=setting_labels(table, with_n=True),
        problem=setting_labels(table),
        label=method_labels(table),
    )
    return _with_significance(table.assign(margin=margins(summary, table)))


def margins(summary: pd.DataFrame, table: pd.DataFrame) -> pd.Series:
    """Return half the 95% interval of each row's difference from ERM. `table` has total errors."""
    tried = (
        pd.Series(
            zip(method_labels(summary, True), summary["radius"].fillna(0), strict=True),
            summary.index,
        )
        .groupby(method_labels(summary))
        .nunique()
    )
    # Hindsight picks the luckiest of the candidates, so its interval must cover them all.
    picks = method_labels(table).map(tried).clip(lower=1).where(table["choose"] == "hindsight", 1)
    is_widened = table.get("test_split", pd.Series(index=table.index)).notna()
    freedom = (table["trials"] - 1).where(~is_widened, np.inf)
    return table["minus_erm_se"] * scipy.special.stdtrit(freedom, 1 - 0.025 / picks.fillna(1))


def of_own_data(summary: pd.DataFrame) -> pd.DataFrame:
    names = {"erm": "ERM", "ridge": "Ridge", **BALL_NAMES}
    is_short = summary["train_rows"] < summary["train_rows"].max()
    fewer = summary["train_rows"].map(", {:,} rows".format).where(is_short, "")
    table = summary.rename(columns={"mean_test_loss": "mean_risk"}).assign(
        setting="", choose="cv", test_split="", label=summary["method"].replace(names) + fewer
    )
    table["median_radius"] = table["median_radius"].where(~table["method"].isin(["erm", "ridge"]))
    return _with_significance(table.assign(margin=Z_95 * table["minus_erm_se"]))


def _with_significance(table: pd.DataFrame) -> pd.DataFrame:
    """Add `is_significant` for a difference from ERM, and `is_best` where it beats every other."""
    is_erm = table["method"] == "erm"
    least = LEAST_DIFFERENCE * table["mean_risk"].abs()
    table = table.assign(margin=table["margin"].where(~is_erm, 0), is_best=False)
    noise = table["margin"].clip(lower=least)
    table["is_significant"] = table["minus_erm"].abs() > noise
    running = table[~(table.get("test_broken", 0 * least) > MOST_BROKEN)].dropna(subset="minus_erm")
    for _, rows in running.groupby(["setting", "choose"]):
        others = rows.drop(best := rows["minus_erm"].idxmin())
        # The error of a difference of two is at most the sum of theirs.
        lead = others["minus_erm"] - noise[others.index] - rows["minus_erm"][best] - noise[best]
        table.loc[best, "is_best"] = bool(len(others) and (lead > 0).all())
    places = [pd.factorize(table[name])[0] for name in ("choose", "setting")]
    return table.iloc[np.lexsort([~is_erm, *places])].reset_index(drop=True)


def at_leading_selection(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the first selection method of `choose`.

    A method that it cannot serve keeps hindsight.
    """
    selection = leading_selection(table)
    served = table["choose"] == selection
    unserved = ~table["label"].isin(table["label"][served]) & (table["choose"] == "hindsight")
    others = table[unserved].assign(is_best=False, choose=selection)
    others["label"] += np.where(is_tuned(others), ", in hindsight", "")
    rows = pd.concat([table[served], others])
    rows["is_best"] &= ~rows["setting"].isin(others["setting"])
    return rows.iloc[pd.factorize(rows["setting"])[0].argsort(kind="stable")]


def is_tuned(table: pd.DataFrame) -> pd.Series:
    return table.filter(["median_radius", "tune"]).notna().any(axis=1)


def leading_selection(table: pd.DataFrame) -> str:
    return str(table["choose"].unique()[:2][-1])
