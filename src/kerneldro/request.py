"""The arguments of a solve, checked, and matched to the data's labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.balls.base import Ball
from kerneldro.checks import Array, as_distribution, as_points
from kerneldro.labels import Labels, columns_of, in_order, index_of
from kerneldro.limits import RiskLimit, as_risk_limits
from kerneldro.losses.base import Loss
from kerneldro.losses.decisions import MeanCVaR


class Request(NamedTuple):
    loss: Loss
    rows: Array
    ball: Ball | None
    weights: Array
    limits: list[RiskLimit]
    columns: Labels | None

    @classmethod
    def of(
        cls, loss: Loss, data: ArrayLike, ball: Ball | None, sample_weight: Any, subject_to: Any
    ) -> "Request":
        if not isinstance(loss, Loss):
            raise ValueError(f"loss must be a loss such as SquaredError(); got {loss!r}")
        rows, columns = as_points("data", data), columns_of(data)
        if sample_weight is not None:
            sample_weight = in_order("sample_weight", sample_weight, index_of(data))
        if ball is not None:
            ball = checked_ball(ball).matched(columns).suited_to(loss).placed(rows, index_of(data))
        request = cls(
            loss.matched(columns),
            rows,
            ball,
            as_distribution("sample_weight", sample_weight, len(rows)),
            [each.matched(columns) for each in as_risk_limits(subject_to)],
            columns,
        )
        request._check("data", rows)
        for limit in request.limits:
            _check_limit(limit, loss, rows.shape[1])
        return request

    def _check(self, name: str, points: Array) -> None:
        for loss in [self.loss, *(each.g for each in self.limits)]:
            loss.check(name, points)
        if self.ball is not None:
            self.ball.check(self.loss, name, points)

    def support(self) -> tuple[Array, Array]:
        """The rows and then any extra support, and the centre's weights on them."""
        support, centre = self.rows, self.weights
        if self.ball is not None and self.ball.extra_support is not None:
            extra = as_points("extra_support", self.ball.extra_support, support.shape[1])
            self._check("extra_support", extra)
            support, centre = np.vstack([support, extra]), np.append(centre, np.zeros(len(extra)))
        support.flags.writeable = False  # Every solution on a path shares it.
        return support, centre


def checked_ball(ball: Ball) -> Ball:
    if not isinstance(ball, Ball):
        raise ValueError(f"ball must be a ball such as MMDBall(0.1); got {ball!r}")
    return ball


def _check_limit(limit: RiskLimit, loss: Loss, columns: int) -> None:
    own, size = limit.g.theta_size(columns), loss.theta_size(columns)
    if own not in (size, size - isinstance(loss, MeanCVaR)):
        raise ValueError(f"a RiskLimit's g has a theta of length {own}, but the loss's has {size}")
    if isinstance(limit.g, MeanCVaR) and limit.g.cost:
        raise ValueError("a RiskLimit's g takes no trading cost; write it as a ConvexLoss")
