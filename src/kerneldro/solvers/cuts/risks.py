"""Find the worst case of the objective, or of a risk limit, at a given θ.

A limit on a tail uses CVaR(g) = min over τ of τ + E (g − τ)₊/tail (Rockafellar and Uryasev, 2000).
For a fixed τ that is an expected loss, whose worst weights give the master's next cut.
"""

import copy
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kerneldro.balls.base import AmbiguitySet, Centre
from kerneldro.balls.box_transport import BoxTransport
from kerneldro.balls.capped import CappedSet
from kerneldro.balls.mixtures import Mixtures
from kerneldro.balls.whole_space import Moving, WholeSpace
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.objective import Differentiable, FixedTheta, Objective
from kerneldro.losses.pieces import Pieces
from kerneldro.losses.piecewise import Biaffine
from kerneldro.losses.risk_limits import RiskMeasure
from kerneldro.losses.second_stage import SecondStage, SecondStageCuts
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.progress import quietly
from kerneldro.numerics.tolerances import TOL
from kerneldro.solvers.certifying import DualityCertificate
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.solving import certificate

#: A worst case is found this much more closely than the default gap, which it is part of.
INNER_TOL = TOL / 10
MOST_THRESHOLDS = 50


class WorstCase(NamedTuple):
    #: No distribution in the ball gives more.
    value: float
    #: On a finite support, weights in the ball that come near it.
    weights: Array | None
    rows: SecondStageCuts


def _certificate(
    objective: Objective, ambiguity_set: AmbiguitySet, radius: float
) -> DualityCertificate:
    with quietly():
        return certificate(Problem(objective, ambiguity_set, radius, INNER_TOL))


def in_theta(loss: Loss, points: Array, size: int) -> Differentiable:
    """Return the objective with θ itself as its coordinates."""
    if isinstance(loss, Biaffine):
        loss.coefficients(points.shape[1])
    return Differentiable(loss, points, Preconditioner(np.zeros(size), np.eye(size)))


class Risk:
    """The objective or a limit, in one ball."""

    def __init__(self, measure: RiskMeasure, ambiguity_set: AmbiguitySet) -> None:
        self.loss, self.limit, self.tail = measure.loss, measure.limit, measure.tail
        self.measure, self.entries, self.points = measure, measure.entries, ambiguity_set.support
        # A box keeps the measurements of one loss.
        self.ambiguity_set = (
            copy.deepcopy(ambiguity_set)
            if isinstance(ambiguity_set, BoxTransport)
            else ambiguity_set
        )
        if ambiguity_set.sampled_box is not None:
            raise ValueError(
                "second stages, integer variables and risk limits take no MMD ball on a box. The "
                "nearest that solves is MMDBall(domain='support'), with extra_support from the box."
            )
        if isinstance(ambiguity_set, Moving):
            if not isinstance(ambiguity_set, WholeSpace | BoxTransport):
                raise ValueError(
                    "second stages, integer variables and risk limits take order=2 or a label_cost "
                    "only with domain='support'. With a piecewise-linear loss, order=1 solves too."
                )
            assert isinstance(self.ambiguity_set, Moving)
            self.ambiguity_set.slopes_in_theta(self.moved_loss)

    @property
    def is_found_exactly(self) -> bool:
        """Return False if `worst_case` may overstate this risk by its own tolerance."""
        return isinstance(self.ambiguity_set, Centre | CappedSet | Mixtures | WholeSpace)

    @cached_property
    def moved_loss(self) -> Loss:
        """Return what a Wasserstein ball sees.

        On a box that is the tail's own loss, of θ and then τ.
        """
        if self.tail == 1 or not isinstance(self.ambiguity_set, BoxTransport):
            return self.loss
        if not isinstance(self.loss, Biaffine):
            raise ValueError(
                "on a box, a limit with a tail below 1 needs g as a PiecewiseLinear. Otherwise "
                "WassersteinBall(domain='support') solves a smaller ball, on the data and any "
                "extra_support from the box."
            )
        weights = self.measure.mean_weight, self.measure.tail_weight
        return self.loss.tail_loss(self.points, self.tail, *weights)

    @cached_property
    def second_stage(self) -> SecondStage | None:
        return self.loss.second_stage(self.points) if isinstance(self.loss, ConvexLoss) else None

    def rows_at(self, theta: Array) -> SecondStageCuts:
        own = self.entries(theta, self.points)
        if self.second_stage is None:
            return SecondStageCuts(self.loss.values(own, self.points))
        return self.second_stage.at(own)

    @cached_property
    def _pieces(self) -> Pieces:
        return in_theta(self.loss, self.points, self.loss.theta_size(self.points.shape[1])).form

    def mean_tangent(self, theta: Array, weights: Array, in_tail: Array) -> Array:
        """Return the slopes and the constant of a minorant of the weighted integrand in θ and τ.

        It touches at this θ, if `in_tail` marks the rows above τ. The loss is piecewise linear.
        """
        own, form, (mean, tail) = self.entries(theta, self.points), self._pieces, (1.0, 0.0)
        if self.tail < 1:
            mean, tail = self.measure.mean_weight, self.measure.tail_weight
        values, beyond = form.values(own), tail / self.tail * weights * in_tail
        leads = values.argmax(axis=0) == np.arange(len(values))[:, None, None]
        masses, tangent = leads * (mean * weights + beyond), np.zeros(len(theta) + 2)
        tangent[: len(own)] = form.layout.total(masses, form.jacobian(own))
        tangent[-2:] = tail * weights.sum() - beyond.sum(), np.vdot(masses, form.values(0 * own))
        return tangent

    def worst(self, theta: Array, radius: float, threshold: float | None = None) -> WorstCase:
        """Find the worst case at θ.

        A tail's mean is the least over τ of τ + E (g − τ)₊/tail, so a given τ gives a bound.
        """
        rows, own = self.rows_at(theta), self.entries(theta, self.points)
        if isinstance(self.ambiguity_set, Moving):
            return WorstCase(self._moved(own, rows.losses, radius), None, rows)
        if threshold is None and self.tail < 1:
            return WorstCase(self._least_over_thresholds(own, rows.losses, radius), None, rows)
        found = self._reweighted(own, self.measure.integrand(rows.losses, threshold or 0.0), radius)
        return WorstCase(found.upper.value, found.lower.distribution.weights, rows)

    def _reweighted(self, theta: Array, losses: Array, radius: float) -> DualityCertificate:
        fixed = FixedTheta(self.loss, theta, losses[None, None])
        return _certificate(fixed, self.ambiguity_set, radius)

    def _moved(self, theta: Array, losses: Array, radius: float) -> float:
        loss, ambiguity_set = self.moved_loss, self.ambiguity_set
        if isinstance(loss, Biaffine) and loss is not self.loss:
            ambiguity_set = copy.deepcopy(ambiguity_set)
            in_tau = ambiguity_set.bind(loss.in_last_entry(theta, self.points), radius)
            return _certificate(in_tau, ambiguity_set, radius).upper.value
        value = _certificate(ambiguity_set.fix(loss, theta), ambiguity_set, radius)
        if self.tail == 1:
            return value.upper.value
        gain = value.upper.value - ambiguity_set.centre @ losses
        return self.measure.of(losses, ambiguity_set.centre) + self.measure.steepest * float(gain)

    def _least_over_thresholds(self, theta: Array, losses: Array, radius: float) -> float:
        """Minimise over τ alone, by the same cuts."""
        weights, least = [self.ambiguity_set.centre], math.inf
        for _ in range(MOST_THRESHOLDS):
            threshold, floor = self._best_threshold(losses, np.array(weights))
            if least - floor <= INNER_TOL * max(abs(floor), np.abs(losses).mean()):
                break
            found = self._reweighted(theta, self.measure.integrand(losses, threshold), radius)
            least = min(least, found.upper.value)
            weights.append(found.lower.distribution.weights)
        return least

    def _best_threshold(self, losses: Array, weights: Array) -> tuple[float, float]:
        """Return the best τ against the worst of these weights, and its value."""
        low, high = float(losses.min()), float(losses.max())
        for _ in range(60):
            middle = (low + high) / 2
            worst = weights[(weights @ self.measure.integrand(losses, middle)).argmax()]
            low, high = (middle, high) if worst @ (losses > middle) > self.tail else (low, middle)
        return high, float((weights @ self.measure.integrand(losses, high)).max())
