"""Find the units of a loss that is known only through its values."""

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.missed_directions import faint_coordinates, outsized_columns
from kerneldro.losses.objective import MOST_MISMATCH, Objective
from kerneldro.numerics.accurate import middle, typical
from kerneldro.numerics.design import dropped
from kerneldro.numerics.tolerances import FAINT, OWN_LOSS_FLOOR, OWN_THETA_FLOOR
from kerneldro.numerics.whitening import VERY_FAR, aligned, whiten

#: Past this many entries of θ, each is scaled alone.
MOST_WHITENED = 100


def uneven(size: int) -> Array:
    """Return a fixed direction with no pattern."""
    return np.sin(2.0 * np.arange(size) ** 2 + 2.0)


def neighbours(theta: Array, relative: float) -> list[Array]:
    """Return θ, changed by this share of itself in two ways."""
    # Entries that grow alike can cancel, as an offset's coefficient and the intercept do.
    return [theta * (1 + relative * each) for each in (uneven(len(theta)), 1.0)]


class BlackBoxObjective(Objective):
    """An objective that is known by its values, preconditioned so that units do not matter."""

    has_guessed_units = True
    points: Array
    #: Directions of θ that the loss tells apart by less than this are not used.
    least_angle: float
    #: How many of the axes, from the first, the loss sees.
    _seen = 0
    #: True if `sensitivities` holds at every θ, and no constraint needs the other directions.
    sees_nothing_else = False

    @abstractmethod
    def __init__(self, loss: Any, points: Array) -> None: ...

    @property
    def is_estimate(self) -> bool:
        """Return True unless the loss itself says how fast it rises away from a point."""
        return True

    @property
    def has_constraints(self) -> bool:
        return self.is_constrained

    @abstractmethod
    def losses_at(self, theta: Array) -> Array:
        """Return the losses of θ, which may be NaN or infinite outside the loss's domain."""

    @abstractmethod
    def sensitivities(self) -> Array:
        """Return rows that map a change in x, near 0, to the changes that the losses depend on."""

    def values(self, x: Array) -> Array:
        return self.losses_at(self.preconditioner.theta(x))

    def _quietly(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.losses_at(theta)

    def _change(self, x: Array, relative: float) -> float:
        """Return the typical row's change in loss when θ changes by this share of itself."""
        theta = self.theta(x)
        moved = [self._quietly(each) for each in neighbours(theta, relative)]
        changes = np.nan_to_num(np.abs(np.array(moved) - self._quietly(theta)), posinf=0)
        return float(middle(changes.max(axis=0)))

    def gap_floor(self, x: Array) -> float:
        size = min(self.unit, typical(self.values(x)) or self.unit)
        return max(self._change(x, OWN_THETA_FLOOR), OWN_LOSS_FLOOR * size)

    def caveat_at(self, x: Array, weights: Array) -> str | None:
        """Say why the estimate may be far off, if it may be.

        Only points with both a weight and a loss determine the minimum.
        """
        if not 0 < self.size <= MOST_WHITENED:
            return None
        losses = self._quietly(self.theta(x))
        with np.errstate(all="ignore"):
            costs = np.nan_to_num(weights * (losses - losses.min()))
            faint = self._faint_direction(weights > FAINT * weights.mean())
            return faint or outsized_columns(self.points, costs, self._has_flat_side(x, losses))

    def _has_flat_side(self, x: Array, losses: Array) -> Array:
        """Mark the rows whose loss stays low on at least one side of a step.

        In a regression there are none, since the loss rises steeply on both sides.
        """
        theta, step = self.theta(x), self.preconditioner.basis @ (10 * uneven(self.size))
        changes = np.array([self._quietly(theta + way * step) - losses for way in (1, -1)])
        # A penalty is in every row's loss, and so is no larger than the least of them.
        return ~(changes.min(axis=0) > 10 * np.abs(changes).max(axis=0).min())

    def _faint_direction(self, held: Array) -> str | None:
        if held.all():
            return None
        try:
            part = type(self)(self.loss, self.points[held])
        except Exception:  # The user's function may hold an array with an entry for every point.
            return None
        whole = type(self)(self.loss, self.points)
        return faint_coordinates(
            part.sensitivities(), whole.sensitivities(), whole.preconditioner.basis
        )

    def first_fitted(self) -> Self:
        """Fit the first coordinates.

        Columns with an offset change the losses alike, so their difference needs an axis.
        """
        x, change, self._seen = np.zeros(self.size), np.eye(self.size), self.size
        rows = self.sensitivities() if 0 < self.size <= MOST_WHITENED else None
        if rows is not None and rows.size and np.isfinite(rows).all():
            found = whiten(rows, np.abs(rows), centred=False, least_angle=self.least_angle)
            seen = (
                found.seen
                if found.row_weights.min() > VERY_FAR
                else aligned(found.seen, rows @ found.seen, rescale=False)
            )
            change, self._seen = np.column_stack([seen, found.null, found.doubtful]), seen.shape[1]
            lost = dropped("theta's coordinate", found)
            if self.is_estimate and lost and lost.is_doubtful:
                entries = np.abs(self.preconditioner.basis[:, lost.entries]).argmax(axis=0)
                self.dropped = lost._replace(entries=entries.tolist())
                if not self.has_constraints:
                    change = np.column_stack([seen, found.null])
            if self.sees_nothing_else:
                change = found.shortest(seen)
        return self.preconditioned(self.preconditioner.moved(x, change))._with_first_unit()

    def _with_first_unit(self) -> Self:
        x = np.zeros(self.size)
        for at in (x, x + 1):
            size = float(np.abs(self._quietly(self.theta(at))).mean())
            if 0 < size < math.inf:
                return self._fitted(
                    x if np.isfinite(self._quietly(self.theta(x))).all() else at, size
                )
        return self

    def _size_at(self, x: Array) -> float:
        mean = float(np.abs(self._quietly(self.theta(x))).mean())
        return (
            max(mean, 1e-7 * self.unit, self._change(x, 1e-11))
            if 0 < mean < math.inf
            else self.unit
        )

    def suits(self, x: Array) -> bool:
        matched = 1 / MOST_MISMATCH < self._size_at(x) / self.unit < MOST_MISMATCH
        return matched and np.abs(x).max(initial=0) < MOST_MISMATCH

    def recentred(self, x: Array) -> Objective:
        return self._fitted(x, self._size_at(x))

    def _fitted(self, x: Array, unit: float) -> Self:
        theta = self.theta(x)
        lengths = [
            self._length(theta, axis, unit) for axis in self.preconditioner.basis.T[: self._seen]
        ]
        usual = float(np.median(lengths)) if lengths else 1.0
        change = np.diag(np.append(lengths, np.full(self.size - len(lengths), usual)))
        return self.preconditioned(self.preconditioner.moved(x, change), unit=unit)

    def _length(self, theta: Array, axis: Array, unit: float) -> float:
        """Return how far along the axis the losses change by about `unit`.

        The gentler side counts, if it changes at all, since the optimum may lie that way.
        """
        here, length, short, long = self._quietly(theta), 1.0, 0.0, math.inf

        def changes(length: float) -> list[float]:
            sides = [
                np.abs(self._quietly(theta + way * length * axis) - here).mean() for way in (1, -1)
            ]
            return [each / unit for each in sides if each < math.inf] or [math.inf]

        while not 0.1 <= (ratio := max(both := changes(length))) <= 10 and long > 2 * short:
            short, long = (length, long) if ratio < 1 else (short, length)
            length *= min(max(ratio, 1e-8), 1e8) ** -0.7
            if not short < length < long:
                length = math.sqrt(short * long)
            if not 1e-30 < length < 1e30:
                return 1.0  # The loss does not see this direction.
        if min(both) < 0.01:
            return next(
                (
                    length * f
                    for f in 100.0 ** np.arange(1, 7)
                    if 0.01 <= min(changes(length * f)) < math.inf
                ),
                length,
            )
        return length
