"""The suite by case, which is a problem at one size and shift, and then by shift and method."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import scipy

from kerneldro.targets.suite import rival
from kerneldro.targets.suite.problems import SHIFTS
from kerneldro.targets.suite.trials import BY_RADIUS

CASE = ["problem", "n", "shift"]
TRIAL = [*CASE, "seed", "trial"]
MEASURES = ["excess_risk", "reliability", "fit_seconds"]
#: A smaller share of ERM's excess risk may be the solvers' tolerance.
LEAST_SHARE = 1e-3
FALSE_DISCOVERY_RATE, POWER = 0.05, 0.8
#: A grid is too narrow if its last step still removes this share of ERM's excess risk.
LAST_STEP = 0.02
#: From these radii on, a ball holds every weighting of the suite's rows, so it cannot grow.
FULL_RADII = {"mmd": math.sqrt(2), "kl": math.log(90), "tv": 1.0, "group": 1.0}


def _share(gains: Any, of_erm: pd.Series) -> tuple[float, float]:
    """Return the mean gain over ERM's mean excess risk, and its first-order error."""
    gains, of_erm = gains.dropna(), of_erm[gains.notna()]
    if not of_erm.any():
        return math.nan, math.nan
    share = gains.mean() / of_erm.mean()
    return share, (gains - share * of_erm).sem() / abs(of_erm.mean())


def _grid(done: pd.DataFrame) -> dict[str, Any]:
    if done.empty or done[BY_RADIUS].isna().any():
        return {"best_radius": math.nan, "is_grid_too_narrow": False}
    paths = list(map(json.loads, done[BY_RADIUS]))
    excess = pd.DataFrame([each["excess"] for each in paths], done.index, paths[0]["radius"])
    gain, error = _share(excess.iloc[:, -2] - excess.iloc[:, -1], done["erm_excess_risk"])
    best = excess.mean().idxmin()
    # The rival's shrinkage ends at its default decision, and can go no further.
    can_grow = list(excess.columns[1:]) != rival.SHARES
    can_grow &= best < FULL_RADII.get(done["method"].iloc[0], math.inf)
    is_open = best == excess.columns[-1] and can_grow
    return {
        "best_radius": best,
        "is_grid_too_narrow": bool(is_open and gain - 2 * error > LAST_STEP),
    }


def _case(rows: pd.DataFrame) -> dict[str, object]:
    done, refusal = rows.dropna(subset="excess_risk"), rows["refusal"].iloc[0]
    own, of_erm = done["excess_risk"], done["erm_excess_risk"]
    removed, over_rival = _share(of_erm - own, of_erm), _share(done["of_rival"] - own, of_erm)
    return {
        "trials": len(done),
        "failed": 0 if pd.notna(refusal) else len(rows) - len(done),
        "erm_excess_risk": of_erm.mean(),
        "mean_excess_risk": own.mean(),
        **dict(zip(["removed", "removed_se"], removed, strict=True)),
        **dict(zip(["over_rival", "over_rival_se"], over_rival, strict=True)),
        "reliability": done["reliability"].mean(),
        "median_radius": done["radius"].dropna().median(),
        **_grid(done),
        "median_seconds": done["fit_seconds"].median(),
        "refusal": refusal,
    }


def _with_significance(cases: pd.DataFrame) -> pd.DataFrame:
    """Judge all the comparisons with ERM and with the rival, by Benjamini and Hochberg's rule."""
    shares = (
        cases[["removed", "over_rival"]].mask(cases["method"] == "erm").to_numpy(float, copy=True)
    )
    shares[cases["method"] == rival.NAME, 1] = math.nan
    errors = cases[["removed_se", "over_rival_se"]].to_numpy()
    freedom = cases[["trials"]].to_numpy() - 1
    beyond = np.maximum(np.abs(shares) - LEAST_SHARE, 0)
    with np.errstate(divide="ignore"):
        scores = np.divide(beyond, errors, out=0 * beyond, where=beyond > 0)
    chances = 2 * scipy.special.stdtr(freedom, -scores)
    is_tested, rates = np.isfinite(chances), np.full(chances.shape, math.nan)
    rates[is_tested] = scipy.stats.false_discovery_control(chances[is_tested])
    is_found = rates <= FALSE_DISCOVERY_RATE
    verdicts = np.where(is_found, np.where(shares > 0, "win", "loss"), "tie").astype(object)
    verdicts[~is_tested] = None
    level = FALSE_DISCOVERY_RATE * max(is_found.sum(), 1) / max(is_tested.sum(), 1)
    multiple = scipy.special.stdtrit(freedom, [1 - level / 2, POWER]).sum(axis=1)
    return cases.assign(
        q_value=rates[:, 0],
        is_significant=is_found[:, 0],
        verdict=verdicts[:, 0],
        detectable=np.where(is_tested[:, 0], LEAST_SHARE + multiple * errors[:, 0], math.nan),
        rival_verdict=verdicts[:, 1],
    )


def summarise(jobs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    wanted = [*MEASURES, *(f"erm_{name}" for name in MEASURES), "radius", "refusal", BY_RADIUS]
    rows = jobs.assign(**{name: np.nan for name in wanted if name not in jobs})
    of_rival = rows[rows["method"] == rival.NAME].set_index(TRIAL)["excess_risk"]
    rows = rows.join(of_rival.rename("of_rival"), on=TRIAL)
    # Every method's job has ERM's numbers, which come once here.
    erm = rows.dropna(subset="excess_risk").drop_duplicates(TRIAL)
    own = {name: erm[f"erm_{name}"] for name in MEASURES} | {BY_RADIUS: np.nan}
    erm, keys = erm.assign(method="erm", label="ERM", radius=0.0, **own), [*CASE, "method", "label"]
    groups = pd.concat([erm, rows], ignore_index=True).groupby(keys, sort=False)
    cases = pd.DataFrame([dict(zip(keys, key, strict=True)) | _case(each) for key, each in groups])
    cases.insert(3, "is_shifted", cases["shift"] != "none")
    cases = _with_significance(cases)
    tallies = {"wins": "win", "losses": "loss", "ties": "tie"}
    counted = cases.assign(
        **{name: cases["verdict"] == each for name, each in tallies.items()},
        **{f"rival_{name}": cases["rival_verdict"] == each for name, each in tallies.items()},
        detectable=cases["detectable"].where(cases["verdict"] == "tie"),
    )
    summary = (
        counted.groupby(["shift", "is_shifted", "method", "label"], sort=False)
        .agg(
            cases=("mean_excess_risk", "count"),
            failed=("failed", "sum"),
            median_removed=("removed", "median"),
            **{name: (name, "sum") for each in tallies for name in (each, f"rival_{each}")},
            median_detectable=("detectable", "median"),
            reliability=("reliability", "mean"),
            median_seconds=("median_seconds", "median"),
        )
        .reset_index()
        .sort_values("shift", key=lambda shifts: shifts.map(SHIFTS.index), kind="stable")
    )
    return {
        "trials": jobs.drop(columns=BY_RADIUS, errors="ignore"),
        "cases": cases,
        "summary": summary,
    }
