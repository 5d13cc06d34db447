"""A study's loss and limits, matched to its columns, and the rows that they are evaluated on."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, Index
from kerneldro.inputs.labels import Labels
from kerneldro.losses.base import Loss
from kerneldro.losses.linear_model import LinearLoss
from kerneldro.losses.multinomial import Multinomial
from kerneldro.losses.risk_limits import RiskLimit, RiskMeasure, as_risk_limits
from kerneldro.studies.base import Study, overrides

#: The losses of a prediction, which can score any model.
OF_PREDICTIONS = LinearLoss | Multinomial


class Task(NamedTuple):
    loss: Loss
    limits: Sequence[RiskLimit] = ()
    #: The names of the columns that the loss sees.
    columns: Labels | None = None
    #: The positions of the other columns.
    covariates: Sequence[int] = ()
    #: Whether the loss's `l2` penalty counts in the risk. A test loss has no penalty.
    scores_penalty: bool = False

    @classmethod
    def of(cls, study: Study, names: Labels | None, width: int, scores_penalty: bool) -> "Task":
        """Match a study's loss to a table with `width` columns, which may have `names`."""
        if not isinstance(loss := study.loss(), Loss):
            raise ValueError(f"loss() must return a loss such as kd.SquaredError(); got {loss!r}")
        covariates = _positions(
            study.covariates() if overrides(type(study), "covariates") else (), names, width
        )
        columns = names and [name for place, name in enumerate(names) if place not in covariates]
        limits = [each.matched(columns) for each in as_risk_limits(study.subject_to())]
        if covariates and limits:
            raise ValueError("a study cannot have both covariates() and subject_to()")
        return cls(loss.matched(columns), limits, columns, covariates, scores_penalty)

    def unscored_penalty(self, theta: Array) -> float:
        """Return the part of a solve's value that the risk leaves out."""
        is_left_out = isinstance(self.loss, OF_PREDICTIONS) and not self.scores_penalty
        return float(self.loss.penalty(theta)) if is_left_out else 0.0  # type: ignore[attr-defined]

    def scored_loss(self) -> Loss:
        if self.scores_penalty or not isinstance(self.loss, OF_PREDICTIONS):
            return self.loss
        (loss := copy.copy(self.loss)).l2 = 0.0
        return loss


def _positions(covariates: Any, names: Labels | None, width: int) -> list[int]:
    positions = []
    for each in [covariates] if isinstance(covariates, str | Integral) else covariates:
        if names is not None and each in names:
            positions.append(names.index(each))
        elif (
            isinstance(each, Integral)
            and not isinstance(each, bool)
            and -width <= int(each) < width
        ):
            positions.append(int(each) % width)
        else:
            known = f"its columns are {names}" if names else f"it has {width} unnamed columns"
            raise ValueError(f"covariates() gives {each!r}, which is not in the data: {known}")
    if len(set(positions)) < len(positions) or len(positions) == width:
        raise ValueError("covariates() must name no column twice, and leave one for the loss")
    return positions


class Rows:
    """Some rows of a study's table: the `points` that the loss sees, and their `covariates`."""

    def __init__(self, task: Task, table: Array) -> None:
        self.task, self.table = task, table
        self.points = np.delete(table, task.covariates, axis=1) if task.covariates else table
        self.covariates = table[:, list(task.covariates)]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Index) -> "Rows":
        return Rows(self.task, self.table[rows])

    def checked(self, name: str) -> "Rows":
        for loss in (self.task.loss, *(each.g for each in self.task.limits)):
            loss.check(name, self.points)
        return self

    @cached_property
    def losses(self) -> Callable[[Array], Array]:
        """Return a function from θ to these rows' losses. A second stage is compiled once."""
        return self.task.scored_loss().on(self.points)

    @cached_property
    def _of_limits(self) -> list[tuple[RiskMeasure, Callable[[Array], Array]]]:
        measures = (limit.measure(self.points.shape[1]) for limit in self.task.limits)
        return [(each, each.loss.on(self.points)) for each in measures]

    def limits(self, theta: Any) -> list[tuple[RiskMeasure, Array]]:
        """Return what each limit measures, with its losses on the rows."""
        return [(each, on(each.entries(theta, self.points))) for each, on in self._of_limits]
