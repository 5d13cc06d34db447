"""Cross-entropy for a linear model with any number of classes."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import softmax

from kerneldro.checks import Array, Index, count, non_negative
from kerneldro.losses.base import (
    Conic,
    Constrained,
    Differentiable,
    Lipschitz,
    Objective,
    Setting,
    Slopes,
    matrix_root,
)
from kerneldro.numerics import design
from kerneldro.numerics.accurate import triangle, two_sum
from kerneldro.numerics.frame import FAR, Frame
from kerneldro.numerics.rounding import best_rounding
from kerneldro.numerics.tolerances import FLOOR

#: Rows times the length of θ. The gradients then take 1.6 GB.
MOST_ENTRIES = 200_000_000


class Multinomial(Constrained, Lipschitz):
    """l = ln Σ_k exp(score_k) − score_y + (l2/2)‖all coefficients‖², for labels y = 0, 1, ….

    θ holds class 0's coefficients and intercept, then class 1's, and so on: reshape it to
    (classes, features + 1). With no constraints, each column of that sums to 0.

    Parameters
    ----------
    classes : how many there are, at least 2.
    l2, bounds, constraints : the penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError : for a negative `l2`, or limits of the wrong form; when it is solved, for a label
        out of range, a class with no rows, or separable classes with no `l2`.

    Examples
    --------
    >>> Multinomial(classes=3)(np.zeros(6), [[5.0, 2.0]]).round(4)  # ln 3
    array([1.0986])
    """

    has_labels = True
    infimum = 0.0
    degree, steepness = 1, 1.0

    def __init__(
        self, classes: int, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None
    ) -> None:
        self.classes, self.l2 = count("classes", classes, least=2), non_negative("l2", l2)
        self.constrain(bounds, constraints)

    def why_unattained(self) -> str:
        return (
            "the multinomial loss has no minimum here: either a class has no rows, or some classes "
            f"are separable and need a penalty such as Multinomial({self.classes}, l2=0.01)"
        )

    def check(self, name: str, points: Array) -> None:
        wrong = np.flatnonzero(~np.isin(points[:, -1], np.arange(self.classes)))
        if len(wrong):
            raise ValueError(
                f"{name} must have labels 0 to {self.classes - 1} in its last column; row "
                f"{wrong[0]} has {points[wrong[0], -1]:g}"
            )

    @property
    def labels(self) -> Array:
        return np.arange(float(self.classes))

    def theta_size(self, columns: int) -> int:
        return self.classes * columns

    def scores(self, theta: Array, points: Array) -> Array:
        """Each class's score less that of the row's own."""
        return self.margins(theta[:, None], points)[..., 0]

    def margins(self, thetas: Array, points: Array) -> Array:
        """`scores` for each column of `thetas`, with what the classes share cancelled exactly."""
        blocks = thetas.reshape(self.classes, points.shape[1], -1)
        margins = np.zeros((len(points), self.classes, thetas.shape[1]))
        for label in np.unique(points[:, -1]).astype(int):
            rows, (high, low) = points[:, -1] == label, two_sum(blocks, -blocks[label])
            for part in (high, low):
                margins[rows] += design.predictions(
                    points[rows, :-1], np.hstack(list(part))
                ).reshape(rows.sum(), *margins.shape[1:])
        return margins

    def margin_rows(self, points: Array) -> Array:
        """The gradient in θ of each row's margin over each other class."""
        classes, labels = np.eye(self.classes), points[:, -1].astype(int)
        rows, wrong = (classes[labels] == 0).nonzero()
        features = np.column_stack([points[rows, :-1], np.ones(len(rows))])
        contrasts = classes[wrong] - classes[labels[rows]]
        return (contrasts[:, :, None] * features[:, None]).reshape(len(rows), -1)

    def penalty(self, theta: Array) -> float:
        return self.l2 * float(np.sum(theta.reshape(self.classes, -1)[:, :-1] ** 2)) / 2

    def values(self, theta: Array, points: Array) -> Array:
        return _cross_entropy(self.scores(theta, points), points[:, -1].astype(int)) + self.penalty(
            theta
        )

    def round_off(self, theta: Array, points: Array) -> Array:
        blocks = theta.reshape(self.classes, -1)
        return 2 * np.max([design.prediction_round_off(points[:, :-1], b) for b in blocks], axis=0)

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        present, classes = set(points[:, -1]), np.eye(self.classes)
        pairs = [pair for pair in combinations(range(self.classes), 2) if present & set(pair)]
        features = np.diag(np.append(np.ones(points.shape[1] - 1), 0.0))
        matrix = np.array([np.kron(classes[j] - classes[k], features) for j, k in pairs])
        return Slopes(matrix, np.zeros(matrix.shape[:2]))

    def bind(self, points: Array) -> Objective:
        return self.bind_in(points, Setting())

    def bind_in(self, points: Array, setting: Setting) -> Objective:
        reach = np.full(points.shape[1], setting.reach)
        features, size = points[:, :-1], self.theta_size(points.shape[1])
        if len(points) * size > MOST_ENTRIES:
            raise ValueError(
                f"Multinomial takes at most {MOST_ENTRIES:,} for rows × classes × columns; got "
                f"{len(points) * size:,}"
            )
        feasible = self.feasible(size)
        penalties = design.penalty_rows(self.l2, reach[:-1])
        basis, seen, dropped = design.design(
            features,
            in_full=setting.in_full or feasible is not None,
            penalties=penalties,
            fits_all_rows=False,
            whitened=setting.whitened,
        )
        if dropped is not None:
            entries = np.arange(size).reshape(self.classes, -1)[:, dropped.entries]
            dropped = dropped._replace(entries=entries.ravel().tolist())
        contrasts = helmert(self.classes).T
        if feasible is not None:
            # What all classes share changes no score, but a constraint or the ridge may see it.
            shared = np.kron(np.ones((self.classes, 1)), np.eye(len(basis)))
            ridge = np.kron(np.eye(self.classes), design.penalty_rows(self.l2, 0 * reach[:-1]))
            seen = np.append(np.tile(seen, self.classes - 1), np.ones(len(basis)))
            frame = Frame.around(
                np.zeros(size),
                np.column_stack([np.kron(contrasts, basis), shared]),
                feasible,
                seen,
                sizes=np.tile(design.entry_sizes(points), self.classes),
            )
            moves = np.kron(contrasts.T, design.penalty_rows(0.0, reach[:-1]))
            return self.in_frame(
                frame.fitted(np.zeros(frame.size), 1.0, np.vstack([ridge, moves])), points, dropped
            )
        one_class = Frame.around(np.zeros(len(basis)), basis, None, seen)
        basis = one_class.fitted(np.zeros(one_class.size), 1.0, penalties).basis
        # Adding one vector to every class changes nothing, so leave that out.
        frame, offset = (
            Frame(np.zeros(size), np.kron(contrasts, basis)),
            np.zeros((len(points), self.classes)),
        )
        mixing = np.kron(contrasts, np.eye(basis.shape[1])).reshape(
            self.classes, basis.shape[1], -1
        )
        return MultinomialObjective(
            self, points, frame, design.predictions(features, basis), mixing, offset, dropped
        )

    def in_frame(self, frame: Frame, points: Array, dropped: design.Dropped | None) -> Objective:
        """Where the axes mix classes and features, each class needs its own images of them."""
        images = self.margins(frame.basis, points).reshape(len(points), -1)
        mixing = np.eye(images.shape[1]).reshape(-1, self.classes, frame.size).swapaxes(0, 1)
        return MultinomialObjective(
            self, points, frame, images, mixing, self.scores(frame.origin, points), dropped
        )


def _cross_entropy(scores: Array, labels: Index) -> Array:
    rows, top = np.arange(len(scores)), scores.argmax(axis=1)
    others = np.exp(scores - scores[rows, top, None])
    others[rows, top] = 0
    return scores[rows, top] - scores[rows, labels] + np.log1p(others.sum(axis=1))


@dataclass
class MultinomialObjective(Differentiable, Conic):
    """Class k's scores are images·mixing[k]·x + offset[:, k]."""

    loss: Multinomial
    points: Array
    frame: Frame
    images: Array
    mixing: Array
    offset: Array
    dropped: design.Dropped | None

    def __post_init__(self) -> None:
        self.labels = self.points[:, -1].astype(int)
        self._by_label = [
            (label, np.flatnonzero(self.labels == label)) for label in np.unique(self.labels)
        ]
        columns = self.points.shape[1]
        penalised = (np.arange(len(self.frame.origin)) % columns < columns - 1) & (self.loss.l2 > 0)
        self.ridge = Slopes(
            *(
                math.sqrt(self.loss.l2) * each[penalised]
                for each in (self.frame.basis, self.frame.origin)
            )
        )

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
        return self.loss.in_frame(frame, self.points, self.dropped)

    def gap_floor(self, x: Array) -> float:
        return FLOOR

    def scores(self, x: Array) -> Array:
        scores = self.offset.copy()
        for label, rows in self._by_label:
            scores[rows] += self.images[rows] @ ((self.mixing - self.mixing[label]) @ x).T
        return scores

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
        ridge = self.ridge.at(x)
        return (_cross_entropy(self.scores(x), self.labels) + ridge @ ridge / 2)[None, None]

    def _wrong_chances(self, x: Array) -> Array:
        chances = softmax(self.scores(x), axis=1)
        chances[np.arange(len(chances)), self.labels] = 0
        return chances

    def _gradients(self, slopes: Array, images: Array) -> Array:
        """Of Σ_k slopes[i, k]·score[i, k], for each row i."""
        gradients = np.zeros((len(images), self.size))
        for slope, mixing in zip(slopes.T, self.mixing, strict=True):
            gradients += (slope[:, None] * images) @ mixing
        return gradients

    def jacobian(self, x: Array) -> Array:
        slopes = self._wrong_chances(x)
        slopes[np.arange(len(slopes)), self.labels] = -slopes.sum(axis=1)
        gradients = self._gradients(slopes, self.images)
        return (gradients + self.ridge.at(x) @ self.ridge.matrix)[None, None]

    def hessian_root(self, x: Array, weights: Array) -> Array:
        # A sum over pairs of classes has no difference of near-equal terms in it.
        chances, roots = softmax(self.scores(x), axis=1), []
        for j, k in combinations(range(self.loss.classes), 2):
            rows = np.sqrt(weights * chances[:, j] * chances[:, k])[:, None] * self.images
            small = triangle(rows) if rows.size < 20_000 else matrix_root(rows.T @ rows)
            roots.append(small @ (self.mixing[j] - self.mixing[k]))
        return np.vstack([*roots, math.sqrt(weights.sum()) * self.ridge.matrix])

    def tails(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """Each margin's gradient, and its weighted loss, which fades as the margin falls."""
        classes = np.eye(self.loss.classes)
        rows, wrong = (classes[self.labels] == 0).nonzero()
        gradients = self._gradients(classes[wrong] - classes[self.labels[rows]], self.images[rows])
        return gradients, weights[rows] * self._wrong_chances(x)[rows, wrong]

    def restricted(self, rows: Index) -> Self:
        return replace(
            self, points=self.points[rows], images=self.images[rows], offset=self.offset[rows]
        )

    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        margins = []
        for k in range(len(self.mixing)):
            slopes = np.eye(len(self.mixing))[k] - np.eye(len(self.mixing))[self.labels]
            constant = (slopes * self.offset).sum(axis=1)
            margins.append(self._gradients(slopes, self.images) @ x + constant)
        losses = cp.log_sum_exp(cp.vstack(margins), axis=0)
        return losses + (cp.sum_squares(self.ridge.at(x)) / 2 if len(self.ridge.offset) else 0), []
