"""Losses of a linear model: a convex function φ ≥ 0 of one affine score t per row."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array, Index, non_negative
from kerneldro.inputs.labels import Labels
from kerneldro.losses.base import NO_BALL, Constrained, Lipschitz, Setting, Slopes
from kerneldro.losses.objective import MOST_MISMATCH, Differentiable, Objective
from kerneldro.losses.pieces import Pieces, Ridge
from kerneldro.numerics import accurate, design
from kerneldro.numerics.layout import Layout
from kerneldro.numerics.preconditioner import Preconditioner
from kerneldro.numerics.rounding import best_rounding
from kerneldro.numerics.rows import RowMatrix
from kerneldro.numerics.stacks import weighted_gram
from kerneldro.numerics.tolerances import FLOOR


class LinearLoss(Constrained, Lipschitz):
    """l = φ(t) + (l2/2)‖coefficients‖², for a linear model's score t.

    A data row is (x, y), and θ is the coefficients, then the intercept. The score is
    prediction − y in regression, and `margin` − y·prediction in classification.
    A subclass gives φ ≥ 0 as the largest of any number of smooth convex pieces that share one
    second derivative. With `conic(scores)`, φ as a CVXPY expression, CVXPY can solve it too.

    Parameters
    ----------
    l2
        The penalty's weight. The intercept is not penalised.
    bounds
        (low, high), each a number for all of θ, the intercept too, or one for each entry.
    constraints
        A `scipy.optimize.LinearConstraint` on θ, or a list of them.

    Raises
    ------
    ValueError
        For a negative `l2`, or limits of the wrong form; when it is solved, if no θ meets them.

    Examples
    --------
    >>> class Quartic(LinearLoss):
    ...     def pieces(self, scores): return scores[None] ** 4
    ...     def slopes(self, scores): return 4 * scores[None] ** 3
    ...     def curvature(self, scores): return 12 * scores**2
    >>> Quartic()([1.0, 0.0], [[3.0, 1.0]])
    array([16.])
    """

    infimum = 0.0
    #: None in regression.
    margin: float | None = None
    #: The loss's units are the target's to this power.
    degree = 1
    #: The least and the greatest slope that φ approaches.
    slope_range = (-math.inf, math.inf)
    #: False if every piece is a line.
    is_curved = True
    conic: Callable[[Any], Any] | None = None

    def __init__(self, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None) -> None:
        self.l2 = non_negative("l2", l2)
        self.constrain(bounds, constraints)

    @abstractmethod
    def pieces(self, scores: Array) -> Array:
        """Return the pieces at these scores, with the shape (pieces, rows)."""

    @abstractmethod
    def slopes(self, scores: Array) -> Array:
        """Return the pieces' derivatives."""

    @abstractmethod
    def curvature(self, scores: Array) -> Array:
        """Return the pieces' common second derivative, with the shape (rows,)."""

    def conic_pieces(self, scores: Any, unit: float) -> list[Any]:
        """Return the pieces at unit·scores, as CVXPY expressions."""
        assert self.conic is not None
        return [self.conic(unit * scores)]

    def tangent_points(self, scores: Array, shares: Array | None) -> tuple[Array, Array | None]:
        """Return where the certificate takes its tangents, and each piece's share there."""
        return scores, shares

    @property
    def has_labels(self) -> bool:  # type: ignore[override]
        return self.margin is not None

    @property
    def steepness(self) -> float:
        return max(-self.slope_range[0], self.slope_range[1])

    def check(self, name: str, points: Array) -> None:
        wrong = np.flatnonzero(np.abs(points[:, -1]) != 1)
        if self.has_labels and len(wrong):
            raise ValueError(
                f"{name} must have labels -1 or 1 in its last column; row {wrong[0]} has "
                f"{points[wrong[0], -1]:g}"
            )

    def theta_size(self, columns: int) -> int:
        return columns

    def theta_names(self, columns: Labels) -> Labels:
        return [*columns[:-1], "intercept"]

    def signs(self, points: Array) -> Array:
        """Return each score's derivative in its prediction."""
        return -points[..., -1] if self.has_labels else np.ones(points.shape[:-1])

    def scores(self, theta: Array, points: Array) -> Array:
        # As y = ±1, margin − y·prediction is −y·(prediction − margin·y). It is taken as one sum,
        # because the prediction cancels the margin on the rows that decide a fit.
        slopes = theta.copy()
        slopes[..., -1] = -1.0 if self.margin is None else -self.margin
        return self.signs(points) * accurate.affine_rows(points, slopes, theta[..., -1:])

    def penalty(self, theta: Array) -> Any:
        return self.l2 * np.vecdot(theta[..., :-1], theta[..., :-1]) / 2

    def values(self, theta: Array, points: Array) -> Array:
        scores = self.scores(theta, points)
        losses = self.pieces(scores.ravel()).max(axis=0).reshape(scores.shape)
        return losses + self.penalty(theta)[..., None]

    def of_predictions(self, predictions: Array, points: Array) -> Array:
        """Return the losses of any model that makes these predictions, with no penalty."""
        targets = points[:, -1]
        scores = (
            predictions - targets if self.margin is None else self.margin - targets * predictions
        )
        return self.pieces(scores).max(axis=0)

    def size_of(self, score: float) -> float:
        """Return how much φ rises over a score of this size."""
        if self.has_labels:
            return score
        losses = self.pieces(np.array([-score, 0.0, score])).max(axis=0)
        return float(losses.max() - losses[1]) or score * min(self.steepness, score)

    def round_off(self, theta: Array, points: Array) -> Array:
        scores = self.scores(theta, points)
        error = design.prediction_round_off(points[:, :-1], theta)
        ends = [np.abs(self.slopes(scores + side * error)).max(axis=0) for side in (-1, 1)]
        return error * np.maximum(*ends)

    def score_slopes(self, columns: int) -> Slopes:
        """Return the score's gradient in z.

        A target has the coefficient −1, and a label does not move.
        """
        last = np.arange(columns) == columns - 1
        rows = RowMatrix.of_singles(1.0 * ~last, np.arange(columns), columns)
        return Slopes(rows, -1.0 * last * (not self.has_labels))

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        if math.isinf(self.steepness):
            advice = "order=2" if self.takes_order_2 else "domain='support'"
            raise ValueError(
                f"{type(self).__name__} grows faster than the cost of moving a point, so its "
                f"worst case over the whole space is infinite; use WassersteinBall({advice}), or "
                "a loss that grows linearly, such as Huber"
            )
        return self.score_slopes(points.shape[1]).scaled(self.steepness).reshaped(1, -1)

    def pieces_in(self, points: Array, preconditioner: Preconditioner) -> "ScorePieces":
        matrix = self.signs(points)[:, None] * design.predictions(
            points[:, :-1], preconditioner.basis
        )
        return ScorePieces(
            self, matrix, self.scores(preconditioner.origin, points), preconditioner.unit
        )

    def ridge_in(self, preconditioner: Preconditioner) -> Ridge:
        penalised = slice(-1 if self.l2 else 0)
        return Ridge(
            *(
                math.sqrt(self.l2) * each[penalised]
                for each in (preconditioner.basis, preconditioner.origin)
            )
        )

    def bind(self, points: Array, setting: Setting = NO_BALL) -> Objective:
        reach = np.full(points.shape[1], setting.reach)
        feasible, origin, spread = self.feasible(points.shape[1]), np.zeros(points.shape[1]), 1.0
        if not self.has_labels:
            origin[-1] = accurate.middle(points[:, -1])
            spread = accurate.typical(points[:, -1] - origin[-1]) or abs(origin[-1]) or 1.0
        basis, seen, dropped, is_mixed = design.design(
            points[:, :-1],
            in_full=setting.in_full or feasible is not None,
            penalties=design.penalty_sizes(self.l2 * spread**2 / self.size_of(spread), reach[:-1]),
            fits_all_rows=not self.has_labels,
            whitened=setting.whitened,
        )
        preconditioner = Preconditioner.around(
            origin, basis, feasible, seen, spread, design.entry_sizes(points), is_mixed
        )
        raw = LinearObjective(self, points, preconditioner, spread)
        raw.spread, raw.reach, raw.dropped = spread, reach, dropped
        return raw.recentred(np.zeros(raw.size))


class ScorePieces(Pieces):
    """The pieces of φ at the scores matrix·x + offset, which move by about `unit` with x."""

    def __init__(self, loss: LinearLoss, matrix: Array, offset: Array, unit: float) -> None:
        self.loss, self.matrix, self.offset, self.unit = loss, matrix, offset, float(unit)
        self.layout, self.is_curved = Layout(matrix.shape[1]), loss.is_curved
        self.has_cvxpy_form = loss.conic is not None

    def scores(self, x: Array) -> Array:
        return np.matvec(self.matrix, x) + self.offset

    def values(self, x: Array) -> Array:
        return by_piece(self.loss.pieces, self.scores(x))

    def jacobian(self, x: Array) -> Array:
        slopes = by_piece(self.loss.slopes, self.scores(x))
        return slopes[..., None] * self.matrix[..., None, None, :, :]

    def hessian(self, x: Array, weights: Array) -> Array:
        curvature = self.loss.curvature(self.scores(x).ravel()).reshape(weights.shape)
        return weighted_gram(self.matrix, weights * curvature)

    def restricted(self, points: Index) -> Self:
        return self.replaced(matrix=self.matrix[points], offset=self.offset[points])

    def conic(self, x: Any, unit: float) -> list[list[Any]]:
        scores = (self.matrix / self.unit) @ x + self.offset / self.unit
        return [[piece / unit] for piece in self.loss.conic_pieces(scores, self.unit)]


def by_piece(function: Callable[[Array], Array], scores: Array) -> Array:
    """Reshape the result of a loss's `pieces` or `slopes` to (pieces, 1, points)."""
    found = np.asarray(function(scores.ravel()), dtype=float).reshape(-1, *scores.shape)
    return np.ascontiguousarray(found.swapaxes(0, -2))[..., None, :]


class LinearObjective(Differentiable):
    loss: LinearLoss
    form: ScorePieces
    #: The target's typical deviation from its median; 1 in classification.
    spread: float
    #: How far a ball can move each column.
    reach: Array

    def score_size(self, x: Array) -> float:
        """Return the score whose loss is as large as the mean loss at x, penalty included."""
        if self.loss.has_labels:
            return 1.0
        theta, size = self.theta(x), self.spread
        mean = float(self.loss.values(theta, self.points).mean())
        for _ in range(60):
            ratio = mean / self.loss.size_of(size)
            if 0.5 < ratio < 2 or size < 1e-8 * self.spread:
                break
            size *= min(max(math.sqrt(ratio), 0.03), 1e6)
        # However well x fits, moving the points leaves an error.
        exposure = math.hypot(*(self.reach * np.append(theta[:-1], 1.0)))
        return max(size, min(exposure, max(self.spread, self.preconditioner.unit)))

    def suits(self, x: Array) -> bool:
        return 1 / MOST_MISMATCH < self.score_size(x) / self.preconditioner.unit < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        unit = self.loss.size_of(score_size := self.score_size(x))
        penalties = design.penalty_rows(self.loss.l2 / unit, self.reach[:-1] / score_size)
        return self.preconditioned(self.preconditioner.fitted(x, score_size, penalties), unit=unit)

    def gap_floor(self, x: Array) -> float:
        return self.loss.size_of(FLOOR * self.spread)

    def best_rounded(self, x: Array) -> Array:
        loss, theta, scores = self.loss, self.theta(x), self.scores(x)
        excess = (loss.scores(theta, self.points) - scores) * loss.signs(self.points)
        # At a minimum the rows' slopes cancel, so an error costs only where the loss bends.
        reach = 10 * np.abs(excess).max()
        behind, here, ahead = (loss.pieces(scores + way * reach).max(axis=0) for way in (-1, 0, 1))
        bends = np.maximum(behind + ahead - 2 * here, 0)
        stakes = np.sqrt(bends / (bends.max() or 1.0) + 1e-4)
        free = self.preconditioner.free_entries(theta)
        return best_rounding(theta, self.points[:, :-1], excess, free, self.spread, stakes)

    def scores(self, x: Array) -> Array:
        return self.form.scores(x)

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        return self.loss.tangent_points(self.scores(x), shares)
