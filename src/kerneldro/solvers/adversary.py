"""An adversary's move, in a solver's coordinates."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from kerneldro.balls.base import Move, NormPenalty
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable, Objective, Slopes
from kerneldro.numerics.rows import Root
from kerneldro.solvers.penalty import Penalty


class Adversary(NamedTuple):
    """Σ weights·objective + penalty, as a function of x."""

    objective: Objective
    weights: Array
    penalty: Penalty | None = None

    def value(self, x: Array) -> float:
        added = 0.0 if self.penalty is None else self.penalty.at(x)
        return float(self.weights @ self.objective.values(x)) + added


def against(objective: Any, move: Move) -> Adversary:
    if move.shifts is not None:
        return Adversary(Shifted.by(objective, move), move.weights)
    if move.penalty is None:
        return Adversary(objective, move.weights)
    norms = NormPenalty(move.penalty.slopes.in_frame(objective.frame))
    if move.order == 1:
        return Adversary(objective, move.weights, Penalty((norms,)))
    root, ridge = objective.loss.residual_root(objective, move.weights)
    error = NormPenalty(Slopes(root[None, None, :, :-1], root[None, None, :, -1]))
    return Adversary(ridge, np.ones(1), Penalty((norms, error), power=2))


class Shifted(Differentiable):
    """An objective on moved points, in the same coordinates. A piece gains an affine function."""

    def __init__(self, base: Differentiable, gains: Slopes) -> None:
        self.base, self.gains = base, gains
        self.loss, self.frame, self.unit = base.loss, base.frame, base.unit

    @classmethod
    def by(cls, objective: Any, move: Any) -> Self:
        slopes, signs, owners = objective.loss.piece_slopes(move.points)
        both, rays = (each.in_frame(objective.frame).with_offset() for each in (slopes, move.rays))
        terms = np.arange(objective.pieces(np.zeros(objective.size)).shape[1])[:, None] == owners
        gains = (signs[:, None] * move.shifts * terms[:, None]) @ both[:, None]
        gains[:, 0] += rays.sum(axis=0)
        return cls(objective.restricted(move.rows), Slopes(gains[..., :-1], gains[..., -1]))

    @property
    def infimum(self) -> float:
        return -math.inf

    def gap_floor(self, x: Array) -> float:
        return self.base.gap_floor(x)

    def pieces(self, x: Array) -> Array:
        return self.base.pieces(x) + self.gains.at(x)

    def jacobian(self, x: Array) -> Array:
        return self.base.layout.dense(self.base.jacobian(x)) + self.gains.matrix

    def hessian_root(self, x: Array, weights: Array) -> Root:
        return self.base.hessian_root(x, weights)

    def restricted(self, rows: Index) -> Self:
        gains = Slopes(self.gains.matrix[:, :, rows], self.gains.offset[:, :, rows])
        return type(self)(self.base.restricted(rows), gains)
