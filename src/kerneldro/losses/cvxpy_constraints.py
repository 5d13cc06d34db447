"""The user's CVXPY constraints. A conic solver meets them only roughly, in its own units."""

from functools import cached_property
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.biaffine import FAR
from kerneldro.losses.black_box import neighbours
from kerneldro.numerics.feasible import Constraint, FeasibleSet, Limits, feasible_set
from kerneldro.numerics.rescaling import affine_parts, dense
from kerneldro.numerics.tolerances import LEEWAY


def slopes_of(expressions: list[Any], theta: Any) -> Array:
    """Return the matrix of these affine expressions of θ, with a row for each entry."""
    columns = [_entries(expressions, theta, at) for at in FAR * np.eye(theta.size + 1, theta.size)]
    return (np.array(columns[:-1]) - columns[-1]).T / FAR


def _entries(expressions: list[Any], theta: Any, at: Array) -> Array:
    theta.save_value(at)
    return np.concatenate([np.zeros(0), *(dense(each.value).ravel() for each in expressions)])


def has_excess(constraint: Any) -> bool:
    """Return whether `excess` can measure it. For any other kind, CVXPY would solve a program."""
    return type(constraint).__name__ in ("Inequality", "Equality", "SOC", "PSD", "NonNeg")


def excess(constraint: Any) -> Array:
    """Return by how much each entry is broken at the variables' values. Below 0, it has room."""
    kind, (first, *rest) = type(constraint).__name__, [dense(a.value) for a in constraint.args]
    if kind == "SOC":
        return np.ravel(np.linalg.norm(rest[0], axis=constraint.axis) - first)
    if kind == "PSD":
        return -np.linalg.eigvalsh(first + np.swapaxes(first, -1, -2))[..., 0].ravel() / 2
    difference = np.ravel(first - rest[0] if rest else -first)
    return np.abs(difference) if kind == "Equality" else difference


def _is_integer(variable: Any) -> bool:
    return bool(variable.attributes["boolean"] or variable.attributes["integer"])


def _is_linear(constraint: Any, theta: Any) -> bool:
    """Return whether it is linear in θ.

    A solver gives integers exactly, so they count as constants.
    """
    return (
        type(constraint).__name__ in ("Inequality", "Equality")
        and constraint.expr.is_affine()
        and [each.id for each in constraint.variables() if not _is_integer(each)] == [theta.id]
    )


class CvxpyConstraints:
    def __init__(self, given: list[Any], theta: Any, holding_others: bool = False) -> None:
        """Sort the constraints.

        With `holding_others`, all variables but θ keep their present values.
        """
        own = [c for c in given if holding_others or [v.id for v in c.variables()] == [theta.id]]
        self._theta, self.size = theta, theta.size
        self._linear = [each for each in own if _is_linear(each, theta)]
        self._curved = [each for each in own if has_excess(each) and not _is_linear(each, theta)]
        #: Those that `linear_set` leaves to CVXPY.
        self.others = [each for each in given if not any(each is done for done in self._linear)]

    @cached_property
    def _slopes(self) -> list[Array]:
        with np.errstate(invalid="ignore"):  # An infinite limit gives NaN slopes.
            return [np.nan_to_num(slopes_of([each.expr], self._theta)) for each in self._linear]

    def linear_set(self) -> FeasibleSet | None:
        return feasible_set(self.size, *self._linear_parts())

    def linear_limits(self) -> Limits:
        """Return the linear constraints, with no check that any θ meets them."""
        return Limits.of(*self._linear_parts())

    def _linear_parts(self) -> tuple[Array, Array, list[Constraint]]:
        size, rows = self._theta.size, []
        low, high = np.full(size, -np.inf), np.full(size, np.inf)
        for each, matrix in zip(self._linear, self._slopes, strict=True):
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
        return low + 0.0, high + 0.0, rows  # Adding 0 turns -0.0 into 0.

    def curved_hold(self, at: Array, usual: Array) -> bool:
        """Return whether the curved constraints hold.

        `usual` is another θ, which gives them a scale.
        """
        for each in self._curved:
            over, *nearby = (self._excess(each, t) for t in (at, *neighbours(at, LEEWAY)))
            # A big M times an integer is exact, and sets no scale.
            scaled = [a for a in each.args if not any(map(_is_integer, a.variables()))] or each.args
            sides = np.abs(_entries(scaled, self._theta, at))
            allowed = np.abs(nearby - over).max(axis=0) + LEEWAY * sides[sides < np.inf].max()
            if not any(side.is_constant() and dense(side.value).any() for side in each.args):
                # A limit of zero has no scale of its own.
                parts = [part for side in scaled for part in affine_parts(side)]
                terms = [_entries(parts, self._theta, t) for t in (at, usual)]
                allowed = allowed + 0.01 * LEEWAY * np.abs(terms).max(initial=0)
            if not ((over <= 0) | (over <= allowed)).all():
                return False
        return True

    def _excess(self, constraint: Any, at: Array) -> Array:
        self._theta.save_value(at)
        return excess(constraint)
