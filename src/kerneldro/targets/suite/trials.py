"""One method on one problem, at each size. Each decision is fitted once, and tested six times."""

import json
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.selection.methods import SelectionMethod
from kerneldro.studies.fitting import FAILURES, Comparison, Fitted, Trial
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.studies.methods import Method, Robust, method_of
from kerneldro.studies.samples import Sample, Simulation
from kerneldro.studies.scoring import risk_of
from kerneldro.targets.suite import rival
from kerneldro.targets.suite.problems import PROBLEMS, SHIFTS, TEST_SIZE

GROUPS, FOLDS = 4, 3
#: A column of the jobs' tables: each candidate's radius and excess risk, as JSON.
BY_RADIUS = "by_radius"


class Samples(Simulation):
    def __init__(self, problem: str, n: int, seed: int, trials: int) -> None:
        studies = PROBLEMS[problem].studies()
        shifts = [({"shift": name}, study) for name, study in studies.items()]
        super().__init__(studies["none"], n, (seed, n), shifts, trials=trials, test_size=TEST_SIZE)

    def __call__(self, index: int) -> Sample:
        """Draw a trial's rows.

        No bundled problem has groups, so the first column's quartiles give them.
        """
        sample = super().__call__(index)
        ranks = sample.rows.points[:, 0].argsort().argsort()
        return sample._replace(groups=lambda: ranks * GROUPS // len(ranks))

    def restore(self, index: int) -> None:
        """Do nothing, since no bundled problem remembers its sample."""


def _method(problem: str, settings: Row) -> Method:
    if settings["name"] == rival.NAME:
        return rival.Regularised(PROBLEMS[problem].default)
    unit = PROBLEMS[problem].length if settings["name"] == "wasserstein" else 1.0
    scaled: Row = settings | {"radii": [unit * each for each in settings["radii"]]}
    return method_of(**scaled)


def _erm_trials(problem: str, n: int, seed: int, trials: int) -> Trials:
    erm = Comparison(samples := Samples(problem, n, seed, trials), Robust("erm"))
    best = {f"best when {test.labels['shift']}": test.best_risk() for test in samples(0).tests}
    labelled = erm.trials({"problem": problem, "n": n, "seed": seed})
    return labelled._replace(begin=lambda index: (row | best for row in erm.begin_erm(index)))


def fit_erm(*, problem: str, seed: int, trials: int, threads: int) -> pd.DataFrame:
    """Fit ERM in every trial.

    The table has the least risk under each shift too, which can take a solve.
    """
    prepare = (partial(_erm_trials, problem, n, seed, trials) for n in PROBLEMS[problem].sizes)
    return pd.concat([run_trials(each, threads) for each in prepare], ignore_index=True)


def _rows(best: Row, fitted: Fitted) -> Iterator[Row]:
    trial, method = fitted.trial, fitted.trial.method
    try:
        erm, own, place = fitted.erm(), fitted.fits(), fitted.choices["cv"]().place
    except FAILURES as error:
        yield from ({"shift": each, "failure_reason": str(error)} for each in SHIFTS)
        return
    fits, radii = [*erm.fits, *own.fits], [each["radius"] for each in method.candidates]
    seconds = own.seconds * method.solves(len(own.fits)) * (1 + FOLDS * (len(radii) > 1))
    chosen = place + (not method.has_erm)
    for test in trial.sample.tests:
        study: Any = test.study
        decisions = [fit.on(test.rows or trial.sample.rows) for fit in fits]
        risks = np.array([risk_of(trial, test, each)[0] for each in decisions])
        excess = risks - best[f"best when {test.labels['shift']}"]
        row = test.labels | {"radius": radii[place], "value": decisions[chosen].value}
        for prefix, at, taken in [("erm_", 0, erm.seconds), ("", chosen, seconds)]:
            value = decisions[at].value
            holds = math.nan if math.isnan(value) else float(value >= risks[at])
            if trial.sample.rows.task.limits:
                holds = float(study.breach(decisions[at].theta) <= 0)
            row |= {
                f"{prefix}excess_risk": excess[at],
                f"{prefix}reliability": holds,
                f"{prefix}fit_seconds": taken,
            }
        if len(radii) > 1 and not method.tuned:
            row[BY_RADIUS] = json.dumps({"radius": radii, "excess": excess[-len(radii) :].tolist()})
        yield row


def _trials(
    problem: str, method: Row, label: str, n: int, seed: int, trials: int, erm: pd.DataFrame
) -> Trials:
    samples = Samples(problem, n, seed, trials)
    fitter = _method(problem, method)
    erm = erm[erm["n"] == n]
    labels = {"problem": problem, "method": method["name"], "label": label, "seed": seed, "n": n}
    if reason := _refusal(samples(0), fitter):
        return Trials(lambda _: [{"shift": each, "refusal": reason} for each in SHIFTS], 1, labels)
    describe = partial(_rows, erm.iloc[0].to_dict())
    selections = [SelectionMethod("cv", FOLDS)]
    return Comparison(samples, fitter, describe, selections, stored_erm=erm).trials(labels)


def _refusal(sample: Sample, method: Method) -> str | None:
    """Return why the method does not apply, from a first sample at its last candidate."""
    trial, test = Trial(sample, method), sample.tests[0]
    try:
        (fit,) = trial.ask_fits(method.candidates[-1:])().fits
        risk_of(trial, test, fit.on(test.rows or sample.rows))
    except FAILURES:
        return None
    except ValueError as error:
        return str(error)
    return None


def run(*, problem: str, threads: int, **keys: Any) -> pd.DataFrame:
    prepare = (partial(_trials, problem, n=n, **keys) for n in PROBLEMS[problem].sizes)
    return pd.concat([run_trials(each, threads) for each in prepare], ignore_index=True)
