"""The suite by case, which is a problem at one size and shift, and then by method."""

import math

import numpy as np
import pandas as pd
import scipy

CASE = ["problem", "n", "is_shifted"]
MEASURES = ["excess_risk", "reliability", "fit_seconds"]
#: A smaller share of ERM's excess risk may be the solvers' tolerance.
LEAST_SHARE = 1e-3


def _case(rows: pd.DataFrame) -> dict[str, object]:
    done, refusal = rows.dropna(subset="excess_risk"), rows["refusal"].iloc[0]
    own, of_erm = done["excess_risk"], done["erm_excess_risk"]
    ratio = own.mean() / of_erm.mean() if of_erm.any() else math.nan
    # The error of a ratio of two means, to first order.
    error = (own - ratio * of_erm).sem() / of_erm.mean() if of_erm.any() else math.nan
    margin = max(scipy.special.stdtrit(max(len(done) - 1, 1), 0.975) * error, LEAST_SHARE)
    return {
        "trials": len(done),
        "failed": 0 if pd.notna(refusal) else len(rows) - len(done),
        "erm_excess_risk": of_erm.mean(),
        "mean_excess_risk": own.mean(),
        "removed": 1 - ratio,
        "removed_se": error,
        "is_real": bool(abs(1 - ratio) > margin),
        "reliability": done["reliability"].mean(),
        "median_radius": done["radius"].dropna().median(),
        "median_seconds": done["fit_seconds"].median(),
        "refusal": refusal,
    }


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    wanted = [*MEASURES, *(f"erm_{name}" for name in MEASURES), "radius", "refusal"]
    rows = jobs.assign(**{name: np.nan for name in wanted if name not in jobs})
    # Every method sees the same samples, and so solves the same ERM.
    erm = rows.dropna(subset="excess_risk").drop_duplicates([*CASE, "seed", "trial"])
    erm = erm.assign(
        method="erm", label="ERM", radius=0.0, **{m: erm[f"erm_{m}"] for m in MEASURES}
    )
    keys = [*CASE, "method", "label"]
    groups = pd.concat([erm, rows]).groupby(keys, sort=False)
    cases = pd.DataFrame([dict(zip(keys, key, strict=True)) | _case(each) for key, each in groups])
    gains = cases["removed"].where(cases["is_real"])
    summary = (
        cases.assign(wins=gains > 0, losses=gains < 0)
        .groupby(["is_shifted", "method", "label"], sort=False)
        .agg(
            cases=("mean_excess_risk", "count"),
            failed=("failed", "sum"),
            median_removed=("removed", "median"),
            wins=("wins", "sum"),
            losses=("losses", "sum"),
            reliability=("reliability", "mean"),
            median_seconds=("median_seconds", "median"),
        )
        .reset_index()
        .sort_values("is_shifted", kind="stable")
    )
    return {"trials": jobs, "cases": cases, "summary": summary}
