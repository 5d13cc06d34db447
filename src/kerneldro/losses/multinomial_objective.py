"""The multinomial loss on fixed points, in a solver's coordinates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import scipy

from kerneldro.checks import Array, Index
from kerneldro.losses.base import Conic, Differentiable, Objective, matrix_root
from kerneldro.losses.ridge import Ridge
from kerneldro.numerics.design import Dropped
from kerneldro.numerics.frame import FAR, Frame
from kerneldro.numerics.rounding import best_rounding
from kerneldro.numerics.rows import Root, joined
from kerneldro.numerics.tolerances import FLOOR

#: Past this many entries in the Hessian's root, the Hessian is summed by blocks and factored.
MOST_ROOT_ENTRIES = 30_000


def cross_entropy(margins: Array) -> tuple[Array, Array]:
    """The losses and the chances, from each class's score less that of the row's own.

    The classes are on the first axis, along which NumPy sums far faster.
    """
    tops = margins.max(axis=0)
    odds = np.exp(margins - tops)
    is_top = odds == 1
    others = (odds - is_top).sum(axis=0) + (is_top.sum(axis=0, dtype=np.int32) - 1)
    return tops + np.log1p(others), odds / (1 + others)


@dataclass
class MultinomialObjective(Differentiable, Conic):
    """Row i's margins are images[i]·x + offset[i]."""

    loss: Any
    points: Array
    frame: Frame
    images: Array
    offset: Array
    ridge: Ridge
    dropped: Dropped | None = field()

    def __post_init__(self) -> None:
        self.is_own = np.arange(self.loss.classes)[:, None] == self.points[:, -1]
        self._last: tuple[bytes, tuple[Array, Array]] | None = None

    def suits(self, x: Array) -> bool:
        return not self.is_constrained or np.abs(x).max(initial=0) < FAR

    def recentred(self, x: Array) -> Objective:
        """Bounds can send the fit far along what all classes share. That way becomes one unit."""
        if not self.is_constrained:
            return self
        change = np.eye(self.size)
        if not self.suits(x):
            change[:, np.abs(x).argmax()] = x
        return self.in_frame(self.frame.moved(x, change))

    def in_frame(self, frame: Frame) -> Objective:
        loss, points = self.loss, self.points
        images, offset = loss.margins(frame.basis, points), loss.scores(frame.origin, points)
        return MultinomialObjective(
            loss, points, frame, images, offset, loss.ridge(frame), self.dropped
        )

    def gap_floor(self, x: Array) -> float:
        return FLOOR

    def _margins_at(self, x: Array) -> Array:
        return np.ascontiguousarray((self.images @ x + self.offset).T)

    def _gradients(self, slopes: Array) -> Array:
        """Of Σ_k slopes[k, i]·score[i, k], for each row i. A row's slopes sum to 0."""
        return np.einsum("kn,nkp->np", slopes, self.images)

    def _losses_and_chances(self, x: Array) -> tuple[Array, Array]:
        if self._last is None or self._last[0] != x.tobytes():
            self._last = x.tobytes(), cross_entropy(self._margins_at(x))
        return self._last[1]

    def _chances(self, x: Array) -> Array:
        return self._losses_and_chances(x)[1]

    def _slopes(self, x: Array) -> Array:
        wrong = self._chances(x) * ~self.is_own
        return wrong - self.is_own * wrong.sum(axis=0)

    def scores(self, x: Array) -> Array:
        return self._margins_at(x).T

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        return self.scores(x), shares

    def best_rounded(self, x: Array) -> Array:
        theta = self.theta(x)
        excess = self.loss.scores(theta, self.points) - self.scores(x)
        free = self.frame.free_entries(theta).reshape(self.loss.classes, -1)
        excess -= excess[:, [free.sum(axis=1).argmin()]]
        blocks = zip(theta.reshape(free.shape), excess.T, free, strict=True)
        return np.concatenate(
            [
                best_rounding(block, self.points[:, :-1], over, loose, 1.0, np.ones(len(over)))
                for block, over, loose in blocks
            ]
        )

    def pieces(self, x: Array) -> Array:
        return (self._losses_and_chances(x)[0] + self.ridge.value(x))[None, None]

    def jacobian(self, x: Array) -> Array:
        return (self._gradients(self._slopes(x)) + self.ridge.gradient(x))[None, None]

    def hessian_root(self, x: Array, weights: Array) -> Root:
        # Each class's deviation from the mean is a sum over the others, so nothing cancels.
        chances, classes, rows = self._chances(x), np.eye(self.loss.classes), []
        for own, chance in zip(classes[:, :, None], chances, strict=True):
            others = chances * (1 - own)
            rows.append(
                self._gradients(np.sqrt(weights * chance) * (own * others.sum(axis=0) - others))
            )
        return joined(self.size, *rows, self.ridge.root(weights))

    def _margin_gradients(self) -> list[Array]:
        return [self._gradients(own - self.is_own) for own in np.eye(self.loss.classes)[:, :, None]]

    def tails(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """Each margin's gradient, and its weighted loss, which fades as the margin falls."""
        is_wrong = ~self.is_own
        return np.array(self._margin_gradients())[is_wrong], (weights * self._chances(x))[is_wrong]

    def restricted(self, rows: Index) -> Self:
        return replace(
            self, points=self.points[rows], images=self.images[rows], offset=self.offset[rows]
        )

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        pairs = zip(self._margin_gradients(), self.offset.T, strict=True)
        margins = cp.vstack([matrix @ x + offset for matrix, offset in pairs])
        return cp.log_sum_exp(margins, axis=0) + self.ridge.conic(x, 1.0), []


@dataclass
class SharedAxes(MultinomialObjective):
    """Every class has the same axes: the scores are images·(contrasts·x), with x as a matrix."""

    contrasts: Array

    @cached_property
    def _by_label(self) -> tuple[list[Array], Index]:
        """Each class's images, and the places of the rows among them all."""
        places = self.points[:, -1].argsort(kind="stable").argsort()
        return [np.ascontiguousarray(self.images[own].T) for own in self.is_own], places

    def _margins_at(self, x: Array) -> Array:
        images, places = self._by_label
        blocks = (self.contrasts - self.contrasts[:, None]) @ x.reshape(len(images) - 1, -1)
        return np.hstack(list(map(np.dot, blocks, images))).take(places, axis=1)

    def _gradients(self, slopes: Array) -> Array:
        by_contrast = slopes.T @ self.contrasts
        return (by_contrast[:, :, None] * self.images[:, None]).reshape(len(self.images), -1)

    def gradient(self, x: Array, weights: Array) -> Array:
        by_class = (weights * self._slopes(x)) @ self.images
        return (self.contrasts.T @ by_class).ravel() + weights.sum() * self.ridge.gradient(x)

    def hessian_root(self, x: Array, weights: Array) -> Root:
        if self.is_own.size * self.size <= MOST_ROOT_ENTRIES:
            return super().hessian_root(x, weights)
        # A sum over pairs of classes has no difference of near-equal terms in it.
        pairs = np.array(list(combinations(range(self.loss.classes), 2))).T
        chances, differences = self._chances(x), self.contrasts[pairs[0]] - self.contrasts[pairs[1]]
        blocks = []
        for factors in np.sqrt(weights * chances[pairs[0]] * chances[pairs[1]]):
            rows = factors[:, None] * self.images
            blocks.append(rows.T @ rows)
        hessian = np.tensordot(differences[:, :, None] * differences[:, None], blocks, (0, 0))
        hessian = hessian.swapaxes(1, 2).reshape(self.size, self.size)
        hessian += self.ridge.root(weights).gram()
        upper, failed = scipy.linalg.lapack.dpotrf(hessian)
        return Root(matrix_root(hessian) if failed else upper)
