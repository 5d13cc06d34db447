"""The Wasserstein ball on the whole space, where the worst case is known in closed form."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from kerneldro.balls.base import (
    NO_CHOICE,
    ConicDual,
    ConicSet,
    Distribution,
    IsWorst,
    SupportAndWeights,
    within,
)
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Lipschitz, Loss, Setting, Slopes
from kerneldro.losses.objective import FixedTheta, Objective
from kerneldro.numerics.accurate import middle, triangle, typical
from kerneldro.numerics.rows import row_lengths

DUAL_NORMS = {1: math.inf, 2: 2, math.inf: 1}


def grouped(slopes: Slopes, dual_norm: float) -> Slopes:
    """Reshape the slopes so that their longest dual norm is a distribution's penalty."""
    count, columns = slopes.offset.shape
    shape = {1: (count, columns, 1), 2: (count, 1, columns), math.inf: (count * columns, 1, 1)}
    return slopes.reshaped(*shape[dual_norm])


def _lengths(slopes: Array, norm: float) -> Any:
    if norm == 2:
        return row_lengths(slopes)
    return np.abs(slopes).sum(axis=-1) if norm == 1 else np.abs(slopes).max(axis=-1)


def uphill(slope: Array, norm: float) -> Array:
    """Return the move of length 1 that gains most along `slope`."""
    if norm == 2:
        return slope / (np.linalg.norm(slope) or 1.0)
    return np.sign(slope) * (norm == math.inf or np.arange(len(slope)) == np.abs(slope).argmax())


def moved_by(points: Array, shifts: Array) -> Array:
    """Return points + shifts, rounded so that no point goes farther than asked."""
    moved = points + shifts
    return np.nextafter(moved, points, out=moved, where=np.abs(moved - points) > np.abs(shifts))


class Moving(ConicSet):
    """A ball that moves the rows, at a cost in some norm."""

    def __init__(
        self, support: Array, centre: Array, norm: float, rates: Array | None = None
    ) -> None:
        super().__init__(support, centre)
        #: How far a unit of cost moves each column, if not 1. Slopes are per unit of cost.
        self.rates = rates
        self.norm, self.dual_norm = norm, DUAL_NORMS[norm]
        self._slopes_of: dict[Loss, Slopes] = {}
        self._penalties: dict[Loss, Slopes] = {}
        self._last_slopes: tuple[Objective, Slopes] | None = None

    def in_data_units(self, moves: Any) -> Any:
        return moves if self.rates is None else moves * self.rates

    def with_moves(self, kept: Array, points: Array, weights: Array) -> tuple[Array, Array]:
        """Return the data rows with the weights `kept`, and then these points."""
        return np.vstack([self.support[: len(kept)], points]), np.concatenate([kept, weights])

    @abstractmethod
    def loss_slopes(self, loss: Any) -> Slopes:
        """Return the loss's gradients in z, or raise ValueError if the ball cannot take it."""

    def slopes_in_theta(self, loss: Loss) -> Slopes:
        if loss not in self._slopes_of:
            self._slopes_of[loss] = self.loss_slopes(loss)
        return self._slopes_of[loss]

    def slopes(self, objective: Objective) -> Slopes:
        """Return the loss's gradients in z, as functions of x."""
        if self._last_slopes is None or self._last_slopes[0] is not objective:
            self._last_slopes = (
                objective,
                self.slopes_in_theta(objective.loss).preconditioned(objective.preconditioner),
            )
        return self._last_slopes[1]

    def slopes_at(self, objective: Objective, x: Array) -> Array:
        if isinstance(objective, FixedTheta):
            return self.slopes_in_theta(objective.loss).at(objective.theta(x))
        return self.slopes(objective).at(x)

    def lengths(self, objective: Objective, x: Array) -> Array:
        return _lengths(self.slopes_at(objective, x), self.dual_norm)

    def usual_radius(self) -> float:
        """Return a tenth of a typical entry's distance from its column's median."""
        spreads = self.support - middle(self.support)
        if self.rates is not None:
            spreads = np.divide(spreads, self.rates, out=0 * spreads, where=self.rates > 0)
        return 0.1 * typical(spreads) or 1.0

    def bind(self, loss: Loss, radius: float | None = None, whitened: bool = False) -> Objective:
        self.slopes_in_theta(loss)
        # Of coefficients that predict alike, `bind` keeps the best for the Euclidean norm only.
        in_full = self.norm != 2 or self.rates is not None
        reach = self.in_data_units(radius or self.usual_radius())
        return loss.bind(self.support, Setting(reach, in_full, whitened))

    def penalty(self, loss: Loss) -> Slopes:
        """Return the slopes that give the Lipschitz constant, as a distribution's penalty."""
        if loss not in self._penalties:
            self._penalties[loss] = grouped(self.slopes_in_theta(loss), self.dual_norm)
        return self._penalties[loss]

    def conic_length(self, objective: Objective, x: Any, factor: float) -> Any:
        import cvxpy as cp

        slopes = self.slopes(objective)
        if not slopes.matrix.any():
            return factor * self.lengths(objective, np.zeros(objective.size)).max()
        pairs = zip(factor * slopes.matrix, factor * slopes.offset, strict=True)
        return cp.max(cp.hstack([cp.norm(m @ x + offset, self.dual_norm) for m, offset in pairs]))


class Penalised(Moving):
    """A ball whose worst case adds a penalty, so that no distribution has to be chosen."""

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        return None, None


class WholeSpace(Penalised):
    """Order 1: ERM plus radius times the Lipschitz constant. `primal` may shift all rows."""

    def loss_slopes(self, loss: Any) -> Slopes:
        if not isinstance(loss, Lipschitz):
            raise ValueError(
                "WassersteinBall on the whole space needs the loss's Lipschitz constant in z, "
                f"which {type(loss).__name__} does not know. If the loss is a maximum of affine "
                "pieces, write it as a PiecewiseLinear. Otherwise domain='support' solves a "
                "smaller ball, on the data and any extra_support."
            )
        return loss.steepest_per_cost(self.support, self.dual_norm, self.rates)

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        return float(self.centre @ objective.values(x) + radius * self.lengths(objective, x).max())

    def distribution(self, loss: Loss, primal: Any, radius: float) -> Distribution:
        if primal is None or loss.has_labels:
            return Distribution(self.support, self.centre, self.penalty(loss), radius)
        shift = self.in_data_units(within(0 * primal, primal, _lengths(primal, self.norm), radius))
        return Distribution(moved_by(self.support, shift), self.centre)

    def worst_distribution(
        self, fixed: FixedTheta, distribution: Distribution, radius: float, is_worst: IsWorst
    ) -> SupportAndWeights:
        slopes = self.slopes_at(fixed, NO_CHOICE)
        lengths = _lengths(slopes, self.dual_norm)
        if not (longest := lengths.max()):
            # Every distribution is a worst case. The solver's also makes θ the best answer.
            if distribution.points is self.support:
                return self.support, self.centre.copy()
            return self.with_moves(0 * self.centre, distribution.points, self.centre)
        theta, before = fixed.theta(NO_CHOICE), fixed.values(NO_CHOICE)
        for steepest in (-lengths).argsort()[:8]:
            if lengths[steepest] < (1 - 1e-8) * longest:
                break
            step = self.in_data_units(radius * uphill(slopes[steepest], self.norm))
            ahead, behind = (fixed.loss.values(theta, self.support + s) for s in (step, -step))
            # Only rows that are on the steepest part of the loss already gain at the full rate.
            lost = radius * lengths[steepest] - (np.maximum(ahead, behind) - before)
            moving = lost <= max(lost.min(), 1e-10 * radius * lengths[steepest])
            signs, masses = np.where(ahead >= behind, 1.0, -1.0)[moving, None], self.centre[moving]
            moved = moved_by(self.support[moving], signs * (step / masses.sum()))
            gain = masses @ (fixed.loss.values(theta, moved) - before[moving])
            if is_worst(self.centre @ before + gain):
                return self.with_moves(self.centre * ~moving, moved, masses)
        return None, None  # Approached only, by moving ever less mass ever farther.

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        value = self.centre @ losses + self.conic_length(objective, x, radius / scale)
        return ConicDual(value, [], lambda: (None, None))


class RootMeanSquare(Penalised):
    """Order 2, for the squared error: (√MSE + radius·‖(coefficients, −1)‖)², plus any penalty."""

    def loss_slopes(self, loss: Any) -> Slopes:
        if not loss.takes_order_2:
            advice = (
                "order=1 with the same radius holds this ball, so it bounds its value"
                if isinstance(loss, Lipschitz)
                else "domain='support' solves a smaller ball, on the data and any extra_support"
            )
            raise ValueError(
                f"on the whole space, a Wasserstein ball of order 2 takes SquaredError only, not "
                f"{type(loss).__name__}; {advice}"
            )
        return loss.score_slopes(self.support.shape[1]).by_column(self.rates).reshaped(1, -1)

    def _residuals(self, objective: Objective, x: Array) -> Array:
        known: Any = objective
        return (
            known.scores(x) if objective.size else known.loss.scores(known.theta(x), self.support)
        )

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        loss: Any = objective.loss
        root = math.sqrt(self.centre @ self._residuals(objective, x) ** 2)
        moved = float(root + radius * self.lengths(objective, x)[0])
        return moved**2 + loss.penalty(objective.theta(x))

    def distribution(self, loss: Loss, primal: Any, radius: float) -> Distribution:
        return Distribution(self.support, self.centre, self.penalty(loss), radius, order=2)

    def worst_distribution(
        self, fixed: FixedTheta, distribution: Distribution, radius: float, is_worst: IsWorst
    ) -> SupportAndWeights:
        residuals = self._residuals(fixed, NO_CHOICE)
        root = math.sqrt(self.centre @ residuals**2)
        pattern = residuals / root if root else np.ones(len(residuals))
        shifts = np.outer(radius * pattern, uphill(self.slopes_at(fixed, NO_CHOICE)[0], self.norm))
        moved = moved_by(self.support, self.in_data_units(shifts))
        return self.with_moves(0 * self.centre, moved, self.centre)

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        if not objective.size:
            return ConicDual(cp.sum(0 * x), [], lambda: (None, None))
        known: Any = objective
        root = error_root(known, self.centre)
        error = cp.norm((root[:, :-1] @ x + root[:, -1]) / math.sqrt(scale))
        value = cp.square(error + self.conic_length(objective, x, radius / math.sqrt(scale)))
        return ConicDual(value + known.ridge.conic(x, scale), [], lambda: (None, None))


def error_root(objective: Any, weights: Array) -> Array:
    """Return a small R, with ‖R·(x, 1)‖² a linear model's mean squared error."""
    rows = np.column_stack([objective.form.matrix, objective.form.offset])
    return triangle(np.sqrt(weights)[:, None] * rows)
