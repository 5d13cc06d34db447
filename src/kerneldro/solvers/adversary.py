"""An adversary's move, in a solver's coordinates."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from kerneldro.balls.base import Move, NormPenalty
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable, Objective, Slopes


class Adversary(NamedTuple):
    """Σ weights·objective + penalty, as a function of x."""

    objective: Objective
    weights: Array
    penalty: NormPenalty | None = None

    def value(self, x: Array) -> float:
        added = 0.0 if self.penalty is None else self.penalty.at(x)
        return float(self.weights @ self.objective.values(x)) + added


def against(objective: Any, move: Move) -> Adversary:
    if move.shifts is not None:
        return Adversary(Shifted.by(objective, move), move.weights)
    if move.penalty is None:
        return Adversary(objective, move.weights)
    slopes = move.penalty.slopes.in_frame(objective.frame)
    if move.order == 1:
        return Adversary(objective, move.weights, NormPenalty(slopes))
    # The root of the mean squared error joins each sum of norms, as its last.
    root, ridge = objective.loss.residual_root(objective, move.weights)
    count, groups, length = slopes.offset.shape
    both = np.zeros((count, groups + 1, max(length, len(root)), objective.size + 1))
    both[:, :-1, :length] = np.concatenate([slopes.matrix, slopes.offset[..., None]], axis=-1)
    both[:, -1, : len(root)] = root
    return Adversary(ridge, np.ones(1), NormPenalty(Slopes(both[..., :-1], both[..., -1]), power=2))


class Shifted(Differentiable):
    """An objective on moved points, in the same coordinates. A piece gains an affine function."""

    def __init__(self, base: Differentiable, gains: Slopes) -> None:
        self.base, self.gains = base, gains
        self.loss, self.frame, self.unit = base.loss, base.frame, base.unit

    @classmethod
    def by(cls, objective: Any, move: Any) -> Self:
        slopes, signs = objective.loss.piece_slopes(move.points)
        both, rays = (
            np.concatenate([matrix, offset[..., None]], axis=-1)
            for matrix, offset in (each.in_frame(objective.frame) for each in (slopes, move.rays))
        )
        gains = (signs[:, None] * move.shifts) @ both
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
        return self.base.jacobian(x) + self.gains.matrix

    def hessian_root(self, x: Array, weights: Array) -> Array:
        return self.base.hessian_root(x, weights)

    def restricted(self, rows: Index) -> Self:
        return type(self)(
            self.base.restricted(rows), Slopes(*(part[:, :, rows] for part in self.gains))
        )
