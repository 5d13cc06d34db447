"""Maxima, norms and constraints under logarithmic barriers of weight μ, with their derivatives."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import NormPenalty
from kerneldro.certificate.multipliers import Multipliers
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable, Objective
from kerneldro.numerics import newton
from kerneldro.numerics.rows import Root, joined

FAR_FROM_LIMIT = 5


def soft_maximum(values: Array, mu: float | Array) -> tuple[Array, Array]:
    """Along the first axis, min over s of s − μ·Σ ln((s − values)/μ), and its gradient."""
    largest = values.max(axis=0)
    if len(values) == 1:
        return largest, np.ones(values.shape)
    shortfall = (largest - values) / mu
    if len(values) == 2:
        half = (shortfall[0] + shortfall[1]) / 2
        lead = 1 + 1 / (half + np.sqrt(1 + half * half))
        shares = 1 / (lead + shortfall)
        return largest + mu * (lead + np.log(shares[0] * shares[1])), shares
    lead = np.ones(largest.shape)
    for _ in range(30):  # 1/Σ shares is concave in the lead, so these steps rise to Σ shares = 1.
        shares = 1 / (lead + shortfall)
        total = shares.sum(axis=0)
        if not total.max() > 1 + 1e-14:
            break
        lead = lead + total * (total - 1) / (shares**2).sum(axis=0)
    return largest + mu * (lead + np.log(shares).sum(axis=0)), shares


class Kinks:
    """How shares of pieces (the first axis) respond to a step, when their sum must stay.

    Piece k's share changes by response[k] times the change in its value less the weighted mean.
    """

    def __init__(self, response: Array, jacobian: Array) -> None:
        self.response, self.jacobian = response, jacobian
        self.total = response.sum(axis=0)
        self.weights = response / (self.total + 1e-300)

    def deviations(self, values: Array) -> Array:
        """`values` less their weighted mean, without cancellation in the piece that dominates."""
        weights = self.weights.reshape(
            self.weights.shape + (1,) * (values.ndim - self.weights.ndim)
        )
        if len(values) == 2:
            difference = values[0] - values[1]
            return np.array([weights[1] * difference, -weights[0] * difference])
        values = values - np.take_along_axis(values, weights.argmax(axis=0, keepdims=True), axis=0)
        return values - (weights * values).sum(axis=0)

    def shift(self, changes: Array) -> Array:
        """The change in the shares, for these changes in the pieces' values."""
        return self.response * self.deviations(changes)

    def root(self, scale: float | Array = 1.0) -> Array:
        """A root of the curvature that the kinks add, with each maximum weighted by `scale`."""
        size = self.jacobian.shape[-1]
        if len(self.response) == 1 or not size:
            return np.zeros((0, size))
        if len(self.response) == 2:
            factor = np.sqrt(scale * self.response[0] * self.weights[1])
            return (factor[..., None] * (self.jacobian[0] - self.jacobian[1])).reshape(-1, size)
        return (np.sqrt(scale * self.response)[..., None] * self.deviations(self.jacobian)).reshape(
            -1, size
        )


class SoftLosses:
    """An objective's losses with their kinks rounded. `mu` may differ by row."""

    def __init__(
        self, objective: Differentiable, x: Array, mu: float, softness: float | Array = 1.0
    ) -> None:
        self._objective = objective.smoothed(mu)
        self._x, self._mu = x, mu * softness
        maxima, self.shares = soft_maximum(self._objective.pieces(x), self._mu)
        self.values: Array = maxima.sum(axis=0)

    @cached_property
    def _pieces_jacobian(self) -> Array:
        return self._objective.jacobian(self._x)

    @cached_property
    def jacobian(self) -> Array:
        return self._objective.layout.mixed(self.shares, self._pieces_jacobian)

    def gradient(self, weights: Array) -> Array:
        if self.shares.shape[:2] == (1, 1):
            return self._objective.gradient(self._x, weights)
        return self._objective.layout.total(weights * self.shares, self._pieces_jacobian)

    def root(self, weights: Array) -> Root:
        """A root of the Hessian of Σ weights·values."""
        smooth = self._objective.hessian_root(self._x, weights)
        if len(self.shares) == 1:
            return smooth
        kinks = Kinks(self.shares**2 / self._mu, self._pieces_jacobian)
        layout = self._objective.layout
        return joined(layout.size, smooth, layout.root(kinks.root(weights), len(weights)))


class LogBarrier:
    """−μ·Σ ln(slack), which is infinite outside. A faint slope keeps x from running off inside."""

    def __init__(self, objective: Objective, x: Array, mu: float) -> None:
        polyhedron = objective.frame.polyhedron
        # A distant limit must not draw x toward it.
        near = FAR_FROM_LIMIT * max(1, mu / objective.unit)
        self._far = np.maximum(near, polyhedron.room)
        self._rows, self._slacks, self._mu = polyhedron.rows, polyhedron.slacks(x), mu
        self.value = 0.0
        if len(self._slacks):
            terms = self._slacks / self._far - np.log(np.maximum(self._slacks, 1e-300))
            self.value = mu * float(terms.sum()) if self._slacks.min() > 0 else math.inf

    @property
    def multipliers(self) -> Array:
        return self._mu * (1 / self._slacks - 1 / self._far)

    def gradient(self) -> Array:
        return self._rows.total(self.multipliers)

    def root(self) -> Root:
        return self._rows.root(self._mu / self._slacks**2)


class SoftPenalty:
    """A `NormPenalty` with the norms and their maximum rounded."""

    def __init__(self, penalty: NormPenalty, x: Array, mu: float) -> None:
        self._penalty, self._mu, vectors = penalty, mu, penalty.slopes.at(x)
        lengths = np.linalg.norm(vectors, axis=2)
        self._hypotenuses = np.hypot(mu, lengths)
        heights = (self._hypotenuses - mu * np.log1p(self._hypotenuses / mu)).sum(axis=1)
        value, self.mix = soft_maximum(heights, mu)
        self.value, self.directions = float(value), vectors / (mu + self._hypotenuses)[..., None]

    @cached_property
    def _slopes(self) -> Array:
        return self._penalty.by_sum(self.directions)

    def gradient(self) -> Array:
        return self.mix @ self._slopes

    def root(self) -> Root:
        across = self.mix[:, None] / (self._mu + self._hypotenuses)
        lengths = np.linalg.norm(self.directions, axis=2, keepdims=True)
        axes = self.directions / np.where(lengths > 0, lengths, 1.0)
        curved = flattened_root(self._penalty, axes, across, across * self._mu / self._hypotenuses)
        return joined(
            self._slopes.shape[1], curved, Kinks(self.mix**2 / self._mu, self._slopes).root()
        )


def with_norms(multipliers: Multipliers, duals: list[tuple[Array, Array]]) -> Multipliers:
    """With the mix and the directions of each of a `Penalty`'s norms."""
    (mix, directions), *rest = duals
    share = float(np.linalg.norm(rest[0][1])) if rest else 1.0
    return multipliers._replace(mix=mix, directions=directions, error_share=share)


def flattened_root(penalty: NormPenalty, axes: Array, across: Array, along: Array) -> Root:
    """Of a quadratic in each of the penalty's vectors, with one curvature along its axis."""
    if axes.shape[2] == 1:
        return penalty.slopes.rows.root(along.ravel())
    matrix = penalty.slopes.matrix
    on_axes = axes[:, :, None] @ matrix
    rows = matrix * np.sqrt(across)[..., None, None]
    rows += ((np.sqrt(along) - np.sqrt(across))[..., None] * axes)[..., None] * on_axes
    return Root(rows.reshape(-1, rows.shape[-1]))


class Step(NamedTuple):
    """What a smoothed function knows of the dual side, at a point where it was expanded."""

    multipliers: Multipliers
    #: Maps a Newton step to the ball's distribution after it, to first order. At a small μ the
    #: distribution at the point itself is amplified round-off, which this cancels.
    forecast: Callable[[Array], Any] = lambda step: None


#: Maps a point and μ to the function there. Its first variables are x.
Smoothed = Callable[[Array, float], newton.Local[Step]]


def with_constraints(objective: Objective, function: Smoothed) -> Smoothed:
    """The function plus the barrier of the objective's constraints."""
    if not len(objective.frame.polyhedron.limits):
        return function

    def constrained(point: Array, mu: float) -> newton.Local[Step]:
        barrier = LogBarrier(objective, point[: objective.size], mu)
        if barrier.value == math.inf:
            return newton.OUTSIDE
        inner = function(point, mu)

        def expand() -> tuple[Array, Root, Step]:
            gradient, root, step = inner.expand()
            gradient[: objective.size] += barrier.gradient()
            multipliers = step.multipliers._replace(constraints=barrier.multipliers)
            root = joined(len(point), root, barrier.root())
            return gradient, root, step._replace(multipliers=multipliers)

        return newton.Local(inner.value + barrier.value, expand)

    return constrained


def central_path(
    objective: Objective, function: Smoothed, point: Array, mu: float, last_mu: float
) -> Iterator[newton.Centred[Step]]:
    constrained = with_constraints(objective, function)
    return newton.follow(constrained, point, mu, last_mu, objective.size, objective.unit)
