"""A study's loss and limits, matched to its columns, and their values on fixed rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from kerneldro.balls.base import Ball
from kerneldro.checks import Array
from kerneldro.labels import Labels
from kerneldro.limits import RiskLimit, RiskMeasure, as_risk_limits
from kerneldro.losses.base import Loss
from kerneldro.studies.base import Study


class Task(NamedTuple):
    loss: Loss
    limits: Sequence[RiskLimit] = ()
    columns: Labels | None = None
    #: Gives a label for each of the rows that are being fitted.
    groups: Callable[[], Any] = lambda: None

    @classmethod
    def of(cls, study: Study, columns: Labels | None) -> "Task":
        if not isinstance(loss := study.loss(), Loss):
            raise ValueError(f"loss() must return a loss such as kd.SquaredError(); got {loss!r}")
        limits = [each.matched(columns) for each in as_risk_limits(study.subject_to())]
        return cls(loss.matched(columns), limits, columns)

    def suited(self, ball: Ball) -> Ball:
        return ball.matched(self.columns).given(self.groups)

    def check(self, name: str, points: Array) -> None:
        for loss in (self.loss, *(each.g for each in self.limits)):
            loss.check(name, points)


class Rows:
    """A second stage is compiled once for all the decisions that are scored on them."""

    def __init__(self, task: Task, points: Array) -> None:
        self.task, self.points = task, points

    @cached_property
    def losses(self) -> Callable[[Array], Array]:
        return self.task.loss.on(self.points)

    @cached_property
    def _of_limits(self) -> list[tuple[RiskMeasure, Callable[[Array], Array]]]:
        measures = (limit.measure(self.points.shape[1]) for limit in self.task.limits)
        return [(each, each.loss.on(self.points)) for each in measures]

    def limits(self, theta: Array) -> list[tuple[RiskMeasure, Array]]:
        """What each limit measures, with its losses on the rows."""
        return [(each, on(each.entries(theta, self.points))) for each, on in self._of_limits]
