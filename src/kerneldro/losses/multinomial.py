"""Cross-entropy for a linear model with any number of classes."""

import math
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from kerneldro.inputs.checks import Array, count, non_negative
from kerneldro.inputs.labels import Labels
from kerneldro.losses.base import NO_BALL, Constrained, Lipschitz, Setting, Slopes
from kerneldro.losses.cross_entropy import CrossEntropy, SharedAxes, cross_entropy
from kerneldro.losses.objective import Differentiable, Objective
from kerneldro.losses.pieces import Ridge
from kerneldro.numerics import design
from kerneldro.numerics.accurate import two_sum
from kerneldro.numerics.preconditioner import FAR, Preconditioner
from kerneldro.numerics.rounding import best_rounding
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.stacks import for_each

#: Rows times the length of θ. The gradients then take 1.6 GB.
MOST_ENTRIES = 200_000_000


class Multinomial(Constrained, Lipschitz):
    """l = ln Σ_k exp(score_k) − score_y + (l2/2)‖all coefficients‖², for labels y = 0, 1, ….

    θ holds class 0's coefficients and intercept, then class 1's, and so on: reshape it to
    (classes, features + 1). With no constraints, each column of that sums to 0.

    Parameters
    ----------
    classes
        How many there are, at least 2.
    l2, bounds, constraints
        The penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; when it is solved, for a label out of
        range, a class with no rows, or separable classes with no `l2`.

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
        if self.l2:
            return "the multinomial loss has no minimum here, since a class has no rows"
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

    def theta_names(self, columns: Labels) -> Labels:
        return [(k, name) for k in range(self.classes) for name in [*columns[:-1], "intercept"]]

    def scores(self, theta: Array, points: Array) -> Array:
        """Return each class's score less that of the row's own."""
        return for_each(lambda one, rows: self.margins(one[:, None], rows)[..., 0], theta, points)

    def margins(self, thetas: Array, points: Array) -> Array:
        """Return `scores` for each column of `thetas`, with their common part cancelled."""
        blocks = thetas.reshape(self.classes, points.shape[1], -1)
        margins = np.zeros((len(points), self.classes, thetas.shape[1]))
        for label in np.unique(points[:, -1]).astype(int):
            rows, (high, low) = points[:, -1] == label, two_sum(blocks, -blocks[label])
            for part in (high, low) if low.any() else (high,):
                found = design.predictions(points[rows, :-1], np.hstack(list(part)))
                margins[rows] += found.reshape(rows.sum(), *margins.shape[1:])
        return margins

    def margin_rows(self, points: Array) -> Array:
        """Return the gradient in θ of each row's margin over each other class."""
        classes, labels = np.eye(self.classes), points[:, -1].astype(int)
        rows, wrong = (classes[labels] == 0).nonzero()
        features = np.column_stack([points[rows, :-1], np.ones(len(rows))])
        contrasts = classes[wrong] - classes[labels[rows]]
        return (contrasts[:, :, None] * features[:, None]).reshape(len(rows), -1)

    def tails(self, form: CrossEntropy, x: Array) -> tuple[Array, Array]:
        """Return the margin's gradient and the probability, for each row and wrong class."""
        is_wrong, shape = ~form.is_own.T, (form.is_own.shape[1], self.classes - 1)
        gradients = form.margin_gradients().swapaxes(0, 1)[is_wrong]
        return gradients.reshape(*shape, -1), form.chances(x).T[is_wrong].reshape(shape)

    def penalty(self, theta: Array) -> Any:
        coefficients = theta.reshape(*theta.shape[:-1], self.classes, -1)[..., :-1]
        return self.l2 * np.vecdot(coefficients, coefficients).sum(axis=-1) / 2

    def values(self, theta: Array, points: Array) -> Array:
        margins = np.ascontiguousarray(self.scores(theta, points).mT)
        return cross_entropy(margins)[0] + self.penalty(theta)[..., None]

    def of_predictions(self, predictions: Array, points: Array) -> Array:
        """Return the losses of a model that gives these scores to the classes, unpenalised."""
        own = predictions[np.arange(len(points)), points[:, -1].astype(int)]
        return cross_entropy(predictions.T - own)[0]

    def round_off(self, theta: Array, points: Array) -> Array:
        blocks = theta.reshape(self.classes, -1)
        return 2 * np.max([design.prediction_round_off(points[:, :-1], b) for b in blocks], axis=0)

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        present, classes = set(points[:, -1]), np.eye(self.classes)
        pairs = [pair for pair in combinations(range(self.classes), 2) if present & set(pair)]
        features = np.diag(np.append(np.ones(points.shape[1] - 1), 0.0))
        matrix = np.array([np.kron(classes[j] - classes[k], features) for j, k in pairs])
        return Slopes(matrix, np.zeros(matrix.shape[:2]))

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> CrossEntropy:
        images = np.ascontiguousarray(self.margins(preconditioner.basis, points).swapaxes(0, 1))
        is_own = self.labels[:, None] == points[:, -1]
        return CrossEntropy(images, self.scores(preconditioner.origin, points).T, is_own)

    def ridge_in(self, preconditioner: Preconditioner) -> Ridge:
        columns = len(preconditioner.origin) // self.classes
        penalised = (np.arange(len(preconditioner.origin)) % columns < columns - 1) & (self.l2 > 0)
        return Ridge(
            *(
                math.sqrt(self.l2) * each[penalised]
                for each in (preconditioner.basis, preconditioner.origin)
            )
        )

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        reach = np.full(points.shape[1], setting.reach)
        features, size = points[:, :-1], self.theta_size(points.shape[1])
        if len(points) * size > MOST_ENTRIES:
            raise ValueError(
                f"Multinomial takes at most {MOST_ENTRIES:,} for rows × classes × columns; got "
                f"{len(points) * size:,}"
            )
        feasible = self.feasible(size)
        basis, seen, dropped, is_mixed = design.design(
            features,
            in_full=setting.in_full or feasible is not None,
            penalties=design.penalty_sizes(self.l2, reach[:-1]),
            fits_all_rows=False,
            whitened=setting.whitened,
        )
        if dropped is not None:
            entries = np.arange(size).reshape(self.classes, -1)[:, dropped.entries]
            dropped = dropped._replace(entries=entries.ravel().tolist())
        contrasts = scipy.linalg.helmert(self.classes).T
        if feasible is not None:
            # What all classes share changes no score, but a constraint or the ridge may see it.
            shared = np.kron(np.ones((self.classes, 1)), np.eye(len(basis)))
            ridges = np.kron(
                np.eye(self.classes), design.penalty_rows(self.l2, 0 * reach[:-1]).array()
            )
            seen = np.append(np.tile(seen, self.classes - 1), np.ones(len(basis)))
            preconditioner = Preconditioner.around(
                np.zeros(size),
                np.column_stack([np.kron(contrasts, basis), shared]),
                feasible,
                seen,
                sizes=np.tile(design.entry_sizes(points), self.classes),
            )
            moves = np.kron(contrasts.T, design.penalty_rows(0.0, reach[:-1]).array())
            preconditioner = preconditioner.fitted(
                np.zeros(preconditioner.size), 1.0, RowMatrix(np.vstack([ridges, moves]))
            )
            objective = MultinomialObjective(self, points, preconditioner)
        else:
            one_class = Preconditioner.around(
                np.zeros(len(basis)), basis, None, seen, may_mix=is_mixed
            )
            penalties = design.penalty_rows(self.l2, reach[:-1])
            basis = one_class.fitted(np.zeros(one_class.size), 1.0, penalties).basis
            # Adding one vector to every class changes nothing, so leave that out.
            preconditioner = Preconditioner(np.zeros(size), np.kron(contrasts, basis))
            objective = MultinomialObjective(self, points, preconditioner)
            is_own = self.labels[:, None] == points[:, -1]
            objective.form = SharedAxes(design.predictions(features, basis), contrasts, is_own)
        objective.dropped = dropped
        return objective


class MultinomialObjective(Differentiable):
    loss: Multinomial
    form: CrossEntropy

    def suits(self, x: Array) -> bool:
        return not self.is_constrained or np.abs(x).max(initial=0) < FAR

    def recentred(self, x: Array) -> Objective:
        """Move the origin to x.

        Bounds can send a fit far along what all classes share, so that distance becomes one unit.
        """
        change = np.eye(self.size)
        if not self.suits(x):
            change[:, np.abs(x).argmax()] = x
        return self.preconditioned(self.preconditioner.moved(x, change))

    def scores(self, x: Array) -> Array:
        return self.form.margins(x).T

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        return self.scores(x), shares

    def best_rounded(self, x: Array) -> Array:
        theta = self.theta(x)
        excess = self.loss.scores(theta, self.points) - self.scores(x)
        free = self.preconditioner.free_entries(theta).reshape(self.loss.classes, -1)
        excess -= excess[:, [free.sum(axis=1).argmin()]]
        blocks = zip(theta.reshape(free.shape), excess.T, free, strict=True)
        return np.concatenate(
            [
                best_rounding(block, self.points[:, :-1], over, loose, 1.0, np.ones(len(over)))
                for block, over, loose in blocks
            ]
        )
