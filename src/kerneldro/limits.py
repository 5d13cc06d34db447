"""Limits on the risk of a decision."""

import math
from numbers import Real
from typing import Any

import numpy as np

from kerneldro.checks import Array, positive
from kerneldro.labels import ByName
from kerneldro.losses.base import Loss
from kerneldro.numerics.tolerances import LIMIT_SLACK
from kerneldro.printing import PrintsAsCall


class RiskLimit(PrintsAsCall, ByName):
    """Under every distribution in the ball, the mean of g's worst share `tail` is at most `limit`.

    So g > limit has a probability of at most `tail`. Pass a list of them as `subject_to`.

    Parameters
    ----------
    g
        A loss of the same θ and the same rows. Any bounds and constraints of its own hold too. With
        `MeanCVaR`, it may read the shares alone.
    limit
        In g's units.
    tail
        Above 0, and at most 1, which limits the mean.

    Raises
    ------
    ValueError
        For a value out of range; when it is solved, if no θ meets the limit.

    Examples
    --------
    >>> import kerneldro as kd
    >>> short = kd.PiecewiseLinear(lambda theta, z: [z[:, 0] - theta[0]], size=1)
    >>> rarely_short = RiskLimit(short, limit=0, tail=0.5)
    >>> kd.solve(kd.Newsvendor(1, 0), [1.0, 2.0, 3.0, 5.0], subject_to=[rarely_short]).theta
    array([4.])
    """

    g: Loss
    limit: float
    tail: float

    def __init__(self, g: Loss, limit: float = 0.0, tail: float = 1.0) -> None:
        if not isinstance(g, Loss):
            raise ValueError(f"g must be a loss, such as a PiecewiseLinear; got {g!r}")
        if isinstance(limit, bool) or not isinstance(limit, Real) or not limit > -math.inf:
            raise ValueError(f"limit must be a number; got {limit!r}")
        self.g, self.limit, self.tail = g, float(limit), positive("tail", tail)
        if self.tail > 1:
            raise ValueError(f"tail is a share of the outcomes, so at most 1; got {tail!r}")

    def entries(self, theta: Any, points: Array) -> Any:
        """Those of θ that g reads."""
        size = self.g.theta_size(points.shape[1])
        return theta if size == theta.size else theta[:size]

    def values(self, theta: Array, points: Array) -> Array:
        return self.g.values(self.entries(theta, points), points)

    def excess(self, values: Array, weights: Array | None = None) -> float:
        """By how much these values of g break the limit: 0 if they meet it, to round-off."""
        excess = tail_mean(values, self.tail, weights) - self.limit
        return 0.0 if excess <= self.slack(values) else excess

    def slack(self, values: Array) -> float:
        return LIMIT_SLACK * float(np.abs(values).mean())


class ImpossibleLimitError(ValueError):
    """No θ meets the limits in a ball of this radius, nor then in a larger one."""

    radius = 0.0


def as_risk_limits(given: Any) -> list[RiskLimit]:
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, RiskLimit) for each in listed):
        raise ValueError(f"subject_to must be a list of kd.RiskLimit; got {given!r}")
    return listed


def tail_mean(values: Array, tail: float, weights: Array | None = None) -> float:
    """The mean of the largest share `tail` of the values."""
    order = (-values).argsort()
    masses = np.ones(len(values)) if weights is None else weights[order]
    counted = np.clip(tail * masses.sum() - (masses.cumsum() - masses), 0, masses)
    return float(counted @ values[order] / counted.sum())
