"""Limits on the risk of a decision."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import Array, positive
from kerneldro.inputs.labels import ByName
from kerneldro.inputs.printing import PrintsAsCall
from kerneldro.losses.base import Loss
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.losses.piecewise import PiecewiseLinear
from kerneldro.numerics.tolerances import LIMIT_SLACK


class RiskLimit(PrintsAsCall, ByName):
    """Under every distribution in the ball, the mean of g's worst share `tail` is at most `limit`.

    So g > limit has a probability of at most `tail`. Pass a list of them as `subject_to`.

    Parameters
    ----------
    g
        A loss of the same θ and the same rows. Bounds and constraints that you gave it hold too. If
        the objective is a `MeanCVaR`, g may read the weights alone. If g is a `MeanCVaR`, it has a
        τ of its own.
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
        if isinstance(g, MeanCVaR) and g.cost:
            raise ValueError("a RiskLimit's g takes no trading cost; write it as a ConvexLoss")
        if isinstance(g, MeanCVaR) and self.tail < 1:
            raise ValueError("a MeanCVaR has its own tail, alpha, so leave the RiskLimit's at 1")

    def measure(self, columns: int) -> "RiskMeasure":
        """Return what is limited, for rows with this many columns."""
        g = self.g
        if isinstance(g, MeanCVaR):
            if g.alpha == 1:
                return RiskMeasure(_portfolio_loss(columns, 1 + g.weight), self.limit)
            return RiskMeasure(_portfolio_loss(columns, 1.0), self.limit, g.alpha, 1.0, g.weight)
        return RiskMeasure(g, self.limit, self.tail)


def _portfolio_loss(assets: int, factor: float) -> Loss:
    return PiecewiseLinear(lambda shares, returns: [-factor * (returns @ shares)], assets)


class RiskMeasure(NamedTuple):
    """mean_weight·E l + tail_weight·CVaR(l), where the CVaR is the mean of the worst share `tail`.

    That is the least over τ of E `integrand`(l, τ). With a tail of 1 it is the mean of l, and the
    weights keep their defaults.
    """

    loss: Loss
    limit: float = math.inf
    tail: float = 1.0
    mean_weight: float = 0.0
    tail_weight: float = 1.0

    @property
    def steepest(self) -> float:
        """Return the integrand's largest slope in the loss."""
        return self.mean_weight + self.tail_weight / self.tail

    def integrand(self, losses: Array, threshold: float) -> Array:
        if self.tail == 1:
            return losses
        beyond = threshold + np.maximum(losses - threshold, 0) / self.tail
        return self.mean_weight * losses + self.tail_weight * beyond

    def entries(self, theta: Any, points: Array) -> Any:
        """Return the entries of θ that the loss reads."""
        size = self.loss.theta_size(points.shape[1])
        return theta if size == theta.size else theta[:size]

    def losses(self, theta: Array, points: Array) -> Array:
        return self.loss.values(self.entries(theta, points), points)

    def of(self, losses: Array, weights: Array | None = None) -> float:
        mean, cvar = np.average(losses, weights=weights), tail_mean(losses, self.tail, weights)
        return float(self.mean_weight * mean + self.tail_weight * cvar)

    def excess(self, losses: Array, weights: Array | None = None) -> float:
        """Return by how much these losses break the limit, or 0 if they meet it to round-off."""
        excess = self.of(losses, weights) - self.limit
        return 0.0 if excess <= self.slack(losses) else excess

    def slack(self, losses: Array) -> float:
        return LIMIT_SLACK * (self.mean_weight + self.tail_weight) * float(np.abs(losses).mean())


class ImpossibleLimitError(ValueError):
    """No θ meets the limits in a ball of this radius, nor then in a larger one."""

    radius = 0.0


def as_risk_limits(given: Any) -> list[RiskLimit]:
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, RiskLimit) for each in listed):
        raise ValueError(f"subject_to must be a list of kd.RiskLimit; got {given!r}")
    return listed


def tail_mean(values: Array, tail: float, weights: Array | None = None) -> float:
    """Return the mean of the largest share `tail` of the values."""
    order = (-values).argsort()
    masses = np.ones(len(values)) if weights is None else weights[order]
    counted = np.clip(tail * masses.sum() - (masses.cumsum() - masses), 0, masses)
    return float(counted @ values[order] / counted.sum())
