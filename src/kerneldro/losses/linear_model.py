"""Losses of a linear model: a convex function φ ≥ 0 of one affine score t per row."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, Index, non_negative
from kerneldro.labels import Labels
from kerneldro.losses.base import (
    MOST_MISMATCH,
    Conic,
    Constrained,
    Differentiable,
    Lipschitz,
    Objective,
    Setting,
    Slopes,
)
from kerneldro.losses.ridge import Ridge
from kerneldro.numerics import accurate, design
from kerneldro.numerics.frame import Frame
from kerneldro.numerics.rounding import best_rounding
from kerneldro.numerics.rows import Root, Rows, joined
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

    def __init__(self, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None) -> None:
        self.l2 = non_negative("l2", l2)
        self.constrain(bounds, constraints)

    @abstractmethod
    def pieces(self, scores: Array) -> Array:
        """Shape (pieces, rows)."""

    @abstractmethod
    def slopes(self, scores: Array) -> Array:
        """The pieces' derivatives."""

    @abstractmethod
    def curvature(self, scores: Array) -> Array:
        """Their second derivative, of shape (rows,)."""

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
        """Each score's derivative in its prediction."""
        return -points[:, -1] if self.has_labels else np.ones(len(points))

    def scores(self, theta: Array, points: Array) -> Array:
        # As y = ±1, margin − y·prediction is −y·(prediction − margin·y). It is taken as one sum,
        # because the prediction cancels the margin on the rows that decide a fit.
        slopes = np.append(theta[:-1], -1.0 if self.margin is None else -self.margin)
        return self.signs(points) * accurate.affine(points, slopes[:, None], theta[-1:])[:, 0]

    def penalty(self, theta: Array) -> float:
        return self.l2 * float(theta[:-1] @ theta[:-1]) / 2

    def values(self, theta: Array, points: Array) -> Array:
        return self.pieces(self.scores(theta, points)).max(axis=0) + self.penalty(theta)

    def size_of(self, score: float) -> float:
        """How much φ rises over a score of this size."""
        if self.has_labels:
            return score
        losses = self.pieces(np.array([-score, 0.0, score])).max(axis=0)
        return float(losses.max() - losses[1]) or score * min(self.steepness, score)

    def round_off(self, theta: Array, points: Array) -> Array:
        scores, error = (
            self.scores(theta, points),
            design.prediction_round_off(points[:, :-1], theta),
        )
        ends = [np.abs(self.slopes(scores + side * error)).max(axis=0) for side in (-1, 1)]
        return error * np.maximum(*ends)

    def score_slopes(self, columns: int) -> Slopes:
        """A target moves like a feature with coefficient −1. A class label does not move."""
        last = np.arange(columns) == columns - 1
        rows = Rows.of_singles(1.0 * ~last, np.arange(columns), columns)
        return Slopes(rows, -1.0 * last * (not self.has_labels))

    def steepest_slopes(self, points: Array, dual_norm: float) -> Slopes:
        if math.isinf(self.steepness):
            advice = "order=2" if hasattr(self, "residual_root") else "domain='support'"
            raise ValueError(
                f"{type(self).__name__} grows faster than the cost of moving a point, so its "
                f"worst case over the whole space is infinite; use WassersteinBall({advice}), or "
                "a loss that grows linearly, such as Huber"
            )
        return self.score_slopes(points.shape[1]).scaled(self.steepness).reshaped(1, -1)

    def bind(self, points: Array) -> Objective:
        return self.bind_in(points, Setting())

    def objective_type(self) -> type["LinearObjective"]:
        return ConicLinearObjective if hasattr(self, "conic") else LinearObjective

    def bind_in(self, points: Array, setting: Setting) -> Objective:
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
        frame = Frame.around(
            origin, basis, feasible, seen, spread, design.entry_sizes(points), is_mixed
        )
        matrix, offset = np.zeros((len(points), frame.size)), self.scores(frame.origin, points)
        ridge = Ridge(0.0, frame, np.full(points.shape[1], False))
        raw = self.objective_type()(
            self, points, frame, matrix, offset, ridge, spread, reach, dropped
        )
        return raw.rescaled(np.zeros(raw.size), raw.score_size(np.zeros(raw.size)))


@dataclass
class LinearObjective(Differentiable):
    """The scores are matrix·x + offset."""

    loss: LinearLoss
    points: Array
    frame: Frame
    matrix: Array
    offset: Array
    ridge: Ridge
    #: The target's typical deviation from its median; 1 in classification.
    spread: float
    #: How far a ball can move each column.
    reach: Array
    dropped: design.Dropped | None
    #: The scores' change for a unit of x.
    score_unit: float = 1.0

    def __post_init__(self) -> None:
        self.unit = self.loss.size_of(self.score_unit)

    def score_size(self, x: Array) -> float:
        """The score whose loss is as large as the mean loss at x, penalty included."""
        if self.loss.has_labels:
            return 1.0
        size, mean = (
            self.spread,
            float(self.loss.pieces(self.scores(x)).max(axis=0).mean())
            + self.loss.penalty(self.frame.theta(x)),
        )
        for _ in range(60):
            ratio = mean / self.loss.size_of(size)
            if 0.5 < ratio < 2 or size < 1e-8 * self.spread:
                break
            size *= min(max(math.sqrt(ratio), 0.03), 1e6)
        # However well x fits, moving the points leaves an error.
        exposure = math.hypot(*(self.reach * np.append(self.theta(x)[:-1], 1.0)))
        return max(size, min(exposure, max(self.spread, self.score_unit)))

    def rescaled(self, x: Array, score_unit: float) -> Self:
        loss = self.loss
        penalties = design.penalty_rows(
            loss.l2 / loss.size_of(score_unit), self.reach[:-1] / score_unit
        )
        frame = self.frame.fitted(x, score_unit, penalties)
        return replace(self, score_unit=score_unit).in_frame(frame)

    def in_frame(self, frame: Frame) -> Self:
        loss, points, is_moved = self.loss, self.points, (frame.origin != self.frame.origin).any()
        matrix = loss.signs(points)[:, None] * design.predictions(points[:, :-1], frame.basis)
        offset = loss.scores(frame.origin, points) if is_moved else self.offset
        ridge = Ridge(loss.l2, frame, np.arange(points.shape[1]) < points.shape[1] - 1)
        return replace(self, frame=frame, matrix=matrix, offset=offset, ridge=ridge)

    def suits(self, x: Array) -> bool:
        return 1 / MOST_MISMATCH < self.score_size(x) / self.score_unit < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        return self.rescaled(x, self.score_size(x))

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
        free = self.frame.free_entries(theta)
        return best_rounding(theta, self.points[:, :-1], excess, free, self.spread, stakes)

    def scores(self, x: Array) -> Array:
        return self.matrix @ x + self.offset

    def tangent_points(self, x: Array, shares: Array | None) -> tuple[Array | None, Array | None]:
        return self.scores(x), shares

    def pieces(self, x: Array) -> Array:
        return (self.loss.pieces(self.scores(x)) + self.ridge.value(x))[:, None]

    def jacobian(self, x: Array) -> Array:
        jacobian = self.loss.slopes(self.scores(x))[:, None, :, None] * self.matrix
        if self.loss.l2:
            jacobian += self.ridge.gradient(x)
        return jacobian

    def gradient(self, x: Array, weights: Array) -> Array:
        slopes = weights * self.loss.slopes(self.scores(x))[0]
        return slopes.dot(self.matrix) + weights.sum() * self.ridge.gradient(x)

    def hessian_root(self, x: Array, weights: Array) -> Root:
        ridge, curvature = self.ridge.root(weights), self.loss.curvature(self.scores(x))
        if not curvature.any():
            return ridge
        rows = np.sqrt(weights * curvature)[:, None] * self.matrix
        return joined(self.size, rows, ridge) if len(ridge.rows) else Root(rows, ridge.diagonal)

    def restricted(self, rows: Index) -> Self:
        return replace(
            self, points=self.points[rows], matrix=self.matrix[rows], offset=self.offset[rows]
        )


class ConicLinearObjective(LinearObjective, Conic):
    def conic(self, x: Any) -> tuple[Any, list[Any]]:
        loss: Any = self.loss
        scores = (self.matrix / self.score_unit) @ x + self.offset / self.score_unit
        # A loss that is not homogeneous says how it looks in other units.
        if hasattr(loss, "conic_in_units"):
            losses = loss.conic_in_units(scores, self.score_unit) / self.unit
        else:
            losses = loss.conic(self.score_unit * scores) / self.unit
        return losses + self.conic_penalty(x), []

    def conic_penalty(self, x: Any) -> Any:
        return self.ridge.conic(x, self.unit)
