"""The rows that `own_data` writes of each split, and the final fit."""

import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.inputs.checks import Array
from kerneldro.pipeline.settings import Settings
from kerneldro.studies.decisions import Decision, Fit
from kerneldro.studies.fitting import Comparison, Fitted, Trial
from kerneldro.studies.loop import Row, Trials, generator, run_trials
from kerneldro.studies.methods import Method, method_of
from kerneldro.studies.preflight import try_method
from kerneldro.studies.scoring import row_error
from kerneldro.studies.task import Rows
from kerneldro.targets.own_data.fitting import (
    GROUP,
    LinearModelSettings,
    OnStandardised,
    OwnData,
    Splits,
    StandardisedFit,
    group_means,
    measures,
)

LOG = logging.getLogger(__name__)
WORST = ("worst_tenth", "worst_group")


def run(*, threads: int, **keys: Any) -> pd.DataFrame:
    return run_trials(partial(_trials, **keys), threads)


def _trials(
    data: pd.DataFrame,
    model: Settings,
    ball: str,
    seed: int,
    method: Settings | None = None,
    tuned_columns: Settings | None = None,
    erm: pd.DataFrame | None = None,
    **keys: Any,
) -> Trials:
    """Set up one job's splits.

    With the settings of a `method` of the user's, `ball` is its label. The ball "erm" gives the
    table that the other jobs take as `erm`.
    """
    study = OwnData(data, LinearModelSettings(**model))
    fitter: Method = method_of(**method) if method else OnStandardised(ball, study)
    splits = Splits(study, None if method else study.model.most_rows(ball), seed=seed, **keys)
    describe = partial(_rows_of_split, study, tuned_columns or {})
    # A ball that trains on fewer rows is compared with ERM on those.
    stored = erm if splits.n >= len(study.training) else None
    comparison = Comparison(
        splits, fitter, describe, [study.model.selection], OnStandardised("erm", study), stored
    )
    trials = comparison.trials({"ball": ball, "loss": study.name, "seed": seed})
    return trials._replace(begin=comparison.begin_erm) if ball == "erm" else trials


def check_study(data: pd.DataFrame, model: Settings, methods: list[Settings], **keys: Any) -> None:
    sample = Splits(OwnData(data, LinearModelSettings(**model)), None, seed=0, **keys)(0)
    for each in methods:
        try_method(sample, method_of(**each))


def _rows_of_split(study: OwnData, tuned_columns: Settings, fitted: Fitted) -> Iterator[Row]:
    method, sample = fitted.trial.method, fitted.trial.sample
    test, fixed = sample.tests
    assert test.rows is not None and fixed.rows is not None  # noqa: PT018
    tested, whole = test.rows, fixed.rows
    groups, pool, choice = test.labels["groups"], len(whole), fitted.choices["cv"]()

    def measured(fit: Fit) -> tuple[Decision, Array, Row]:
        decision, on_whole = fit.on(tested), fit.on(whole).losses(whole)
        return decision, decision.losses(tested), measures(on_whole, fixed.labels["groups"])

    of_erm = _, erm, erm_on_fixed = measured(fitted.erm().fits[0])
    results = [of_erm] * method.has_erm + list(map(measured, fitted.fits().fits))
    baseline = measures(erm, groups)
    LOG.info(f"{method.name}: split {fitted.index + 1} is fitted")
    for place, (decision, losses, on_fixed) in enumerate(results):
        found, candidate = measures(losses, groups), method.candidates[place]
        row = {
            "radius": candidate["radius"],
            "l2": study.model.l2 + candidate.get("more_l2", 0.0) if method.has_erm else math.nan,
            **method.tuned_cells(candidate, tuned_columns),
            "chosen": place == choice.place,
            "train_rows": len(sample.rows),
            "validation_loss": math.nan if choice.scores is None else choice.scores[place],
            "test_loss": losses.mean(),
            "minus_erm": (losses - erm).mean(),
            "error_rate": _error_rate(decision, test.rows),
            # What more splits cannot average away: all draw on the same few rows.
            "test_loss_row_se": row_error(losses, pool),
            "minus_erm_row_se": row_error(losses - erm, pool),
            "gap": decision.gap,
            "solver": decision.solver,
            "test_split": study.model.split,
            "table_size": len(study.training),
            "test_size": len(losses),
            "table_test_loss": on_fixed["mean"],
            "table_minus_erm": on_fixed["mean"] - erm_on_fixed["mean"],
        }
        for name in WORST:
            row[f"table_{name}_minus_erm"] = on_fixed[name] - erm_on_fixed[name]
            change = _influence(name, losses, groups) - _influence(name, erm, groups)
            row[name], row[f"{name}_minus_erm"] = found[name], found[name] - baseline[name]
            row[f"{name}_minus_erm_row_se"] = row_error(change, pool)
        by_group = {} if groups is None else group_means(losses, groups)
        yield row | {f"{GROUP}{name}": mean for name, mean in by_group.items()}


def _error_rate(decision: Decision, rows: Rows) -> float:
    if not rows.task.loss.has_labels:
        return math.nan
    scores = decision.predicted(rows)
    guesses = scores.argmax(axis=1) if scores.ndim > 1 else np.where(scores > 0, 1, -1)
    return float((guesses != rows.points[:, -1]).mean())


def _influence(measure: str, losses: Array, groups: Any) -> Array:
    """Return each row's first-order effect on the measure. Their spread gives its error."""
    if measure == "worst_tenth":
        return 10 * np.maximum(losses - np.quantile(losses, 0.9), 0)
    if groups is None:
        return np.full(len(losses), np.nan)
    name, mean = max(group_means(losses, groups).items(), key=lambda pair: pair[1])
    return (groups == name) * (losses - mean) / np.mean(groups == name)


def final_fit(
    *, data: pd.DataFrame, features: pd.DataFrame, model: Settings, balls: list[str], seed: int
) -> dict[str, pd.DataFrame]:
    """Return each linear model with nothing held out, and the rows that its worst case leans on."""
    study, coefficients, leaning = OwnData(data, LinearModelSettings(**model)), [], []
    is_forward, names = study.model.split == "forward", features.filter(["class", "feature"])
    training = (
        study.training if is_forward else study.training.iloc[study.shuffled(generator(seed))]
    )
    for ball in ["ridge", *balls]:
        most = study.model.most_rows(ball) or len(training)
        used = training.tail(most) if is_forward else training.head(most)
        trial = Trial(
            study.sample_of(used, [], generator(seed)), method := OnStandardised(ball, study)
        )
        choose, read = trial.ask_choice(study.model.selection), trial.ask_fits(method.candidates)
        (best, scores), rows, fits = choose(), trial.sample.rows, read().fits
        for name, place in [("erm", 0)] * (ball == "ridge") + [(ball, best)]:
            decision, candidate = fits[place].on(rows), method.candidates[place]
            l2 = study.model.l2 + candidate.get("more_l2", 0.0)
            evidence = {
                "radius": candidate["radius"],
                "l2": l2,
                "train_rows": len(rows),
                "gap": decision.gap,
            }
            coefficients.append(
                pd.DataFrame({"method": name, **names, "coefficient": decision.theta} | evidence)
            )
        if ball == "ridge":
            continue
        # Radius 0 leans on no row, so this is the best of the others.
        fit = fits[1 + int(np.asarray(scores)[1:].argmin())]
        assert isinstance(fit, StandardisedFit)
        weights = fit.table.row_weights(fit.solution)
        table = pd.DataFrame({"method": ball, "radius": fit.solution.radius, "row": used["row"]})
        table["weight"] = np.nan if weights is None else weights
        table["times_uniform"] = table["weight"] * len(rows)
        table["loss"] = fit.on(rows).losses(rows)
        # MMD puts weight on well-fitted rows too, to stand in for their neighbours.
        table["added"] = table["weight"] * (table["loss"] - table["loss"].mean())
        leaning.append(table.sort_values(["added", "loss"], ascending=False))
    return {"coefficients": pd.concat(coefficients), "worst_rows": pd.concat(leaning)}
