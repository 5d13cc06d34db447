"""The arguments of a solve, checked, and matched to the data's labels."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import AmbiguitySet, Ball, Centre
from kerneldro.inputs.checks import Array, Index, as_distribution, as_points
from kerneldro.inputs.labels import Labels, columns_of, in_order, index_of
from kerneldro.losses.base import Loss
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.losses.risk_limits import RiskLimit, as_risk_limits
from kerneldro.solution import Solution


class Request(NamedTuple):
    loss: Loss
    rows: Array
    ball: Ball | None
    weights: Array
    limits: list[RiskLimit]
    columns: Labels | None
    #: The ball's extra support, which may have no rows.
    extra: Array
    #: The rows of positive weight. No ball sees the others.
    used: Index

    @classmethod
    def of(
        cls,
        loss: Loss,
        data: ArrayLike,
        ball: Ball | None,
        sample_weight: Any,
        subject_to: Any,
        index: Labels | None = None,
    ) -> "Request":
        """Check the arguments of a solve. `index` labels the rows, if the data does not."""
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be a loss such as SquaredError(); got {loss!r}")
        rows, columns = as_points("data", data), columns_of(data)
        index, extra = index_of(data) or index, rows[:0]
        if sample_weight is not None:
            sample_weight = in_order("sample_weight", sample_weight, index)
        if ball is not None:
            ball = checked_ball(ball).matched(columns).suited_to(loss).placed(rows, index)
            if ball.extra_support is not None:
                extra = as_points("extra_support", ball.extra_support, rows.shape[1])
        weights = as_distribution("sample_weight", sample_weight, len(rows))
        request = cls(
            loss.matched(columns),
            rows,
            ball,
            weights,
            [each.matched(columns) for each in as_risk_limits(subject_to)],
            columns,
            extra,
            weights.nonzero()[0],
        )
        request._check("data", rows)
        if len(extra):
            request._check("extra_support", extra)
        for limit in request.limits:
            _check_limit(limit, loss, rows.shape[1])
        return request

    def _check(self, name: str, points: Array) -> None:
        for loss in [self.loss, *(each.g for each in self.limits)]:
            loss.check(name, points)
        if self.ball is not None:
            self.ball.check(self.loss, name, points)

    def ambiguity_set(self, radius: float) -> AmbiguitySet:
        """Return the ball around the rows that are used.

        If it is nested, any radius above 0 will do.
        """
        used, ball = self.used, self.ball
        support, centre = self.rows, self.weights
        if len(used) < len(support):
            support, centre, ball = support[used], centre[used], ball and ball.on_rows(used)
        if radius and len(self.extra):
            support = np.vstack([support, self.extra])
            centre = np.append(centre, np.zeros(len(self.extra)))
        support.flags.writeable = False  # Every solution on a path shares it.
        return ball.at(radius).bind(support, centre) if ball and radius else Centre(support, centre)

    def on_all_rows(self, found: Solution) -> Solution:
        """Return the solution with a weight of 0 on each given point that was dropped."""
        used, saw_extra = self.used, found.radius or not len(self.extra)
        if found.support is None or (saw_extra and len(used) == len(self.rows)):
            return found
        unseen = self.extra[:0] if saw_extra else self.extra
        assert found.weights is not None
        own, others = found.weights[: len(used)], found.weights[len(used) :]
        weights = [np.bincount(used, own, len(self.rows)), np.zeros(len(unseen)), others]
        support = np.concatenate([self.rows, unseen, found.support[len(used) :]])
        return replace(found, support=support, weights=np.concatenate(weights))


def checked_ball(ball: Ball) -> Ball:
    if not isinstance(ball, Ball):
        raise ValueError(f"ball must be a ball such as MMDBall(0.1); got {ball!r}")
    return ball


def _check_limit(limit: RiskLimit, loss: Loss, columns: int) -> None:
    own, size = limit.g.theta_size(columns), loss.theta_size(columns)
    if own not in (size, size - isinstance(loss, MeanCVaR)):
        raise ValueError(f"a RiskLimit's g has a theta of length {own}, but the loss's has {size}")
