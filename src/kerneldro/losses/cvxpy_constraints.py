"""The user's CVXPY constraints. A conic solver meets them only roughly, in its own units."""

from typing import Any

import numpy as np

from kerneldro.checks import Array
from kerneldro.losses.biaffine import FAR
from kerneldro.losses.probed import neighbours
from kerneldro.numerics.feasible import FeasibleSet, feasible_set
from kerneldro.numerics.rescaling import affine_parts, dense
from kerneldro.numerics.tolerances import LEEWAY


def slopes_of(expressions: list[Any], theta: Any) -> Array:
    """The matrix of affine expressions in the variable θ, with a row for each of their entries."""
    columns = [_entries(expressions, theta, at) for at in FAR * np.eye(theta.size + 1, theta.size)]
    return (np.array(columns[:-1]) - columns[-1]).T / FAR


def _entries(expressions: list[Any], theta: Any, at: Array) -> Array:
    theta.save_value(at)
    return np.concatenate([np.zeros(0), *(dense(each.value).ravel() for each in expressions)])


class CvxpyConstraints:
    def __init__(self, given: list[Any], theta: Any) -> None:
        own = [each for each in given if [v.id for v in each.variables()] == [theta.id]]
        plain = [each for each in own if type(each).__name__ in ("Inequality", "Equality")]
        cones = [each for each in own if type(each).__name__ in ("SOC", "PSD", "NonNeg")]
        self._theta, self.size = theta, theta.size
        self._linear = [each for each in plain if each.expr.is_affine()]
        self._curved = [each for each in plain if not each.expr.is_affine()] + cones
        #: Those that `linear_set` leaves to CVXPY.
        self.others = [each for each in given if not any(each is done for done in self._linear)]

    def linear_set(self) -> FeasibleSet | None:
        size, rows = self._theta.size, []
        low, high = np.full(size, -np.inf), np.full(size, np.inf)
        for each in self._linear:
            with np.errstate(invalid="ignore"):  # An infinite limit gives NaN slopes.
                matrix = np.nan_to_num(slopes_of([each.expr], self._theta))
            limits = -_entries([each.expr], self._theta, np.zeros(size))
            floors = limits if type(each).__name__ == "Equality" else np.full(len(limits), -np.inf)
            # Bounds are met to the last bit, so single entries become bounds.
            single = np.count_nonzero(matrix, axis=1) == 1
            for row, floor, limit in zip(
                matrix[single], floors[single], limits[single], strict=True
            ):
                j = np.abs(row).argmax()
                least, most = sorted([floor / row[j], limit / row[j]])
                low[j], high[j] = max(low[j], least), min(high[j], most)
            rows.append((matrix[~single], floors[~single], limits[~single]))
        return feasible_set(size, low + 0.0, high + 0.0, rows)  # Adding 0 turns -0.0 into 0.

    def curved_hold(self, at: Array, usual: Array) -> bool:
        """`usual` is another θ, whose losses differ by about their own size."""
        for each in self._curved:
            excess, *nearby = (self._excess(each, t) for t in (at, *neighbours(at, LEEWAY)))
            sides = np.abs(_entries(each.args, self._theta, at))
            allowed = np.abs(nearby - excess).max(axis=0) + LEEWAY * sides[sides < np.inf].max()
            if not any(side.is_constant() and dense(side.value).any() for side in each.args):
                # A limit of zero has no scale of its own.
                parts = [part for side in each.args for part in affine_parts(side)]
                terms = [_entries(parts, self._theta, t) for t in (at, usual)]
                allowed = allowed + 0.01 * LEEWAY * np.abs(terms).max(initial=0)
            if not ((excess <= 0) | (excess <= allowed)).all():
                return False
        return True

    def _excess(self, constraint: Any, at: Array) -> Array:
        if type(constraint).__name__ == "Inequality":
            return _entries([constraint.expr], self._theta, at)
        self._theta.save_value(at)
        return np.ravel(constraint.violation())
