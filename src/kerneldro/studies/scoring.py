"""What a trial records of one decision: its risk, and the user's own numbers."""

import json
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from kerneldro.checks import Array
from kerneldro.studies.base import Study, has_metrics, overrides
from kerneldro.studies.loop import Row
from kerneldro.studies.samples import Sample
from kerneldro.studies.task import Rows

#: Each starts the name of a column.
DECISION, METRIC, LESS_ERM, ON_TABLE = "decision: ", "metric: ", "less erm: ", "table_"
#: A column of a forward study's jobs, with each test row's date and outcomes as JSON.
BY_ROW = "test_rows"
#: Another, with the decision as those rows leave it, such as a portfolio's drifted weights.
CARRIED = "test_end"
#: Whether the decision breaks any limit on the test rows.
BROKEN = "is_broken"


class Score(NamedTuple):
    columns: Row
    #: On the test rows.
    losses: Array | None


def number(what: str, value: Any) -> float:
    if (
        np.size(value) != 1
        or not isinstance(np.ravel(value)[0], Real | np.bool_)
        or not np.isfinite(value).all()
    ):
        shown = f"shape {np.shape(value)}" if np.size(value) != 1 else repr(value)
        raise ValueError(f"{what} must return one finite number; got {shown}")
    return float(np.ravel(value)[0])


def _named(what: str, prefix: str, numbers: Any) -> Row:
    if not hasattr(numbers, "items"):
        raise ValueError(
            f"{what} must return a dict of named numbers; got {type(numbers).__name__}"
        )
    return {
        f"{prefix}{key}": number(f"each entry of {what}", each) for key, each in numbers.items()
    }


def _metrics(study: Study, theta: Array, rows: Rows | None) -> Row:
    if rows is None or not has_metrics(type(study)):
        return {}
    own = study.metrics(theta.copy(), rows.points.copy())
    found, limits = _named("metrics(theta, rows)", METRIC, own), rows.limits(theta)
    for place, (limit, values) in enumerate(limits):
        name = f"{METRIC}limit{f' {place}' * (len(limits) > 1)}"
        found[f"{name} broken"] = float(limit.excess(values) > 0)
        found[f"{name}: {'mean' if limit.tail == 1 else 'tail mean'}"] = limit.of(values)
        found[f"{name}: rows over it"] = float(np.mean(values > limit.limit + limit.slack(values)))
    return found


def scored(study: Study, sample: Sample, theta: Array, erm: Score | None) -> Score:
    """`erm` is ERM's score in the same trial. ERM's own is compared with itself."""
    test, table, losses = sample.test, sample.table, None
    if test is None or (overrides(type(study), "risk") and not sample.about):
        columns = {"risk": number("risk(theta)", study.risk(theta.copy()))}
    else:
        losses = test.losses(theta)
        columns = {"risk": number("the loss on the test rows", losses.mean())}
    columns |= _metrics(study, theta, test)
    if table is not None:
        whole = {"risk": float(table.losses(theta).mean()), **_metrics(study, theta, table)}
        columns |= {ON_TABLE + name: value for name, value in whole.items()}
    of_erm, erm_losses = (columns, losses) if erm is None else erm
    for name in list(columns):
        columns[difference(name)] = columns[name] - of_erm.get(name, math.nan)
    if test is not None and sample.task.limits:
        columns[BROKEN] = float(any(limit.excess(each) > 0 for limit, each in test.limits(theta)))
    if losses is not None and (table is not None or not sample.about):
        # Over all the splits, every row of a table is tested on.
        rows, names = len(losses), ("test_se", "minus_erm_test_se")
        if table is not None:
            rows, names = len(table.points), ("risk_row_se", "minus_erm_row_se")
        change = losses - (math.nan if erm_losses is None else erm_losses)
        for name, each in zip(names, (losses, change), strict=True):
            columns[name] = float(each.std(ddof=1)) / math.sqrt(rows)
    return Score(columns, losses)


def difference(column: str) -> str:
    """The column that holds this one's difference from ERM's."""
    if column.startswith(ON_TABLE):
        return ON_TABLE + difference(column.removeprefix(ON_TABLE))
    return "minus_erm" if column == "risk" else LESS_ERM + column.removeprefix(METRIC)


def details(study: Study, sample: Sample, theta: Array, score: Score) -> Row:
    """The decision's entries, and in a forward study, the outcome of each test row."""
    columns = _named("decision(theta)", DECISION, study.decision(theta.copy()))
    if sample.dates is not None and sample.test is not None and score.losses is not None:
        outcomes = {"loss": score.losses, **study._outcomes(theta, sample.test.points)}
        listed = {name: each.tolist() for name, each in outcomes.items()}
        columns[BY_ROW] = json.dumps({"date": sample.dates, **listed})
        if carried := study._carried(theta, sample.test.points):
            columns[CARRIED] = json.dumps(carried)
    return columns
