"""What a trial records of one decision: its risk, and the user's own numbers."""

import inspect
import json
import math
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index, as_number
from kerneldro.studies.base import Study, has_metrics, overrides
from kerneldro.studies.decisions import Decision, Fit
from kerneldro.studies.fitting import Trial
from kerneldro.studies.loop import Row
from kerneldro.studies.samples import Test
from kerneldro.studies.task import OF_PREDICTIONS, Rows

#: Each starts the name of a column.
DECISION, METRIC, LESS_ERM, ON_TABLE = "decision: ", "metric: ", "less erm: ", "table_"
#: Starts the name of a metric's standard error from the luck of the test rows.
ROW_SE = "row se: "
#: A column of a forward study's jobs, with each test row's date and outcomes as JSON.
BY_ROW = "test_rows"
#: Another, with a portfolio's weights after they have drifted over those rows.
CARRIED = "test_end"
#: Whether the decision breaks any limit on the test rows.
BROKEN = "is_broken"
#: Whether a radius of 0 stands for ERM in this row.
HAS_ERM = "is_ball"
#: A row's place among its method's candidates, if other keys than the radius are tuned.
PLACE = "tuned: place"
#: Bootstrap resamples of the test rows in one trial. Their squared errors are pooled over trials.
RESAMPLES = 4


class Score(NamedTuple):
    columns: Row
    #: Of its shift.
    labels: Row = {}  # noqa: RUF012
    #: As the study's methods take it.
    theta: Array | None = None
    #: On the test rows.
    losses: Array | None = None
    #: How far each metric moves on each resample of those rows.
    noise: dict[str, Array] = {}  # noqa: RUF012


def _named(what: str, prefix: str, numbers: Any) -> Row:
    if not hasattr(numbers, "items"):
        raise ValueError(
            f"{what} must return a dict of named numbers; got {type(numbers).__name__}"
        )
    return {
        f"{prefix}{key}": as_number(f"each entry of {what}", each) for key, each in numbers.items()
    }


def _theta_for_study(decision: Decision, rows: Rows) -> Array | None:
    """Return θ as the user's code sees it: with covariates, every method has one for each row."""
    theta = decision.theta
    if theta is None or not rows.task.covariates:
        return theta
    return np.broadcast_to(theta, (len(rows), theta.shape[-1]))


def _metrics(study: Study, decision: Decision, rows: Rows, subsets: list[Any]) -> list[Row]:
    """Return the metrics on each of these subsets of the rows."""
    theta, limits, more = _theta_for_study(decision, rows), rows.limits(decision.theta), {}
    if "predictions" in inspect.signature(study.metrics).parameters:
        if not isinstance(rows.task.loss, OF_PREDICTIONS):
            raise ValueError("metrics takes `predictions`, but the loss is not one of a prediction")
        more = {"predictions": decision.predicted(rows)}
    elif theta is None:
        return [{} for _ in subsets]

    def on(some: Index | slice) -> Row:
        own = None if theta is None else np.array(theta[some] if theta.ndim > 1 else theta)
        keywords = {name: each[some].copy() for name, each in more.items()}
        given = study.metrics(own, rows.points[some].copy(), **keywords)  # type: ignore[arg-type]
        found = _named("metrics(theta, rows)", METRIC, given)
        for place, (limit, losses) in enumerate(limits):
            name, values = f"{METRIC}limit{f' {place}' * (len(limits) > 1)}", losses[some]
            found[f"{name} broken"] = float(limit.excess(values) > 0)
            found[f"{name}: {'mean' if limit.tail == 1 else 'tail mean'}"] = limit.of(values)
            over = values > limit.limit + limit.slack(values)
            found[f"{name}: rows over it"] = float(over.mean())
        return found

    return list(map(on, subsets))


def risk_of(trial: Trial, test: Test, decision: Decision) -> tuple[float, Array | None]:
    """Return the risk by the study's formula, or else on the test rows with their losses."""
    if test.rows is not None and not (
        overrides(type(test.study), "risk") and not trial.sample.about
    ):
        losses = decision.losses(test.rows)
        return as_number("the loss on the test rows", losses.mean()), losses
    if decision.theta is None or decision.theta.ndim > 1:
        raise ValueError(
            f"the method {trial.method.name} has no single theta for risk(theta). To score every "
            "method on the same test rows, remove `risk` from the study, or set `risk = None`."
        )
    return as_number("risk(theta)", test.study.risk(decision.theta.copy())), None


def _measures(
    trial: Trial, test: Test, decision: Decision
) -> tuple[Row, Array | None, dict[str, Array]]:
    """Return the risk and the metrics, with the test rows' losses and the metrics' noise."""
    study, rows, noise = test.study, test.rows, {}
    risk, losses = risk_of(trial, test, decision)
    columns = {"risk": risk}
    if rows is not None and has_metrics(type(study)):
        subsets: list[Any] = [slice(None)]
        if _is_fixed(trial, test):
            rng = np.random.default_rng(trial.metrics_seed)
            subsets += list(rng.integers(len(rows), size=(RESAMPLES, len(rows))))
        found, *others = _metrics(study, decision, rows, subsets)
        columns |= found
        for name in found if others else ():
            noise[name] = np.array([each.get(name, math.nan) for each in others]) - found[name]
    return columns, losses, noise


def _is_fixed(trial: Trial, test: Test) -> bool:
    """Return whether every trial is tested on the same rows."""
    return test.table is None and trial.sample.about.get("test_split") not in ("groups", "forward")


def scored(trial: Trial, test: Test, fit: Fit, seconds: float, erm: Score | None) -> Score:
    """Score one fit under one shift.

    `erm` is ERM's score in the same trial. ERM's own is compared with itself.
    """
    rows, table, study = test.rows, test.table, test.study
    decision = fit.on(trial.sample.rows if rows is None else rows)
    columns, losses, noise = _measures(trial, test, decision)
    if table is not None:
        on_table = fit.on(table)
        whole = {"risk": float(on_table.losses(table).mean())}
        if has_metrics(type(study)):
            whole |= _metrics(study, on_table, table, [slice(None)])[0]
        columns |= {ON_TABLE + name: value for name, value in whole.items()}
    theta = decision.theta if rows is None else _theta_for_study(decision, rows)
    score = Score(columns, test.labels, theta, losses, noise)
    erm = erm or score
    for name in list(columns):
        columns[difference(name)] = columns[name] - erm.columns.get(name, math.nan)
    if rows is not None and rows.task.limits:
        columns[BROKEN] = float(any(limit.excess(each) > 0 for limit, each in rows.limits(theta)))
    if losses is not None and (table is not None or _is_fixed(trial, test)):
        columns |= _row_errors(
            score, erm, len(losses if table is None else table), trial.sample.about
        )
    if (best := test.best_risk()) is not None:
        columns["excess_risk"] = columns["risk"] - best
    for name, moves in noise.items():
        for column, each in [
            (name, moves),
            (difference(name), moves - erm.noise.get(name, np.nan)),
        ]:
            columns[ROW_SE + column] = math.sqrt(np.mean(each**2))
    columns |= decision.evidence() | {"fit_seconds": seconds} | _details(trial, test, score)
    return score


def _row_errors(score: Score, erm: Score, rows: int, about: Row) -> Row:
    """Return the test rows' part of the errors.

    Over a table's splits, all its `rows` are tested on.
    """
    assert score.losses is not None
    names = ("risk_row_se", "minus_erm_row_se") if about else ("test_se", "minus_erm_test_se")
    change = score.losses - (math.nan if erm.losses is None else erm.losses)
    return {names[0]: row_error(score.losses, rows), names[1]: row_error(change, rows)}


def row_error(effects: Array, rows: int) -> float:
    """Return the standard error of a mean over this many rows, from a sample of their effects."""
    deviations = effects - effects.mean()
    return math.sqrt(deviations @ deviations / (len(effects) - 1) / rows)


def difference(column: str) -> str:
    """Return the column that holds this one's difference from ERM's."""
    if column.startswith(ON_TABLE):
        return ON_TABLE + difference(column.removeprefix(ON_TABLE))
    return "minus_erm" if column == "risk" else LESS_ERM + column.removeprefix(METRIC)


def _details(trial: Trial, test: Test, score: Score) -> Row:
    """Return the entries of θ or its mean, and in a forward study each test row's outcome."""
    study, theta, columns = test.study, score.theta, {}
    if theta is not None:
        mean = theta.mean(axis=0) if theta.ndim > 1 else theta.copy()
        columns = _named("decision(theta)", DECISION, study.decision(mean))
    if trial.sample.dates is not None and test.rows is not None and score.losses is not None:
        outcomes = {"loss": score.losses, **study._outcomes(theta, test.rows.points)}
        listed = {name: each.tolist() for name, each in outcomes.items()}
        columns[BY_ROW] = json.dumps({"date": trial.sample.dates, **listed})
        if weights := study._drifted(theta, test.rows.points):
            columns[CARRIED] = json.dumps(weights)
    return columns
