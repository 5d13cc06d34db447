"""A `ConvexBall`'s constraints as the user wrote them, and as a solver should see them."""

from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.cvxpy_constraints import excess, has_excess
from kerneldro.numerics.standard_form import StandardForm
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE, EPS, TOL

CENTRE_IT = "If fn reads a column that is far from 0, such as a date, subtract its mean first."


def centred(form: StandardForm) -> StandardForm:
    """Move each row's median coefficient of the weights into its limit.

    The weights sum to 1, which is the first row, so the set stays the same. But a solver's
    tolerance is then relative to a column's spread, and not to its offset.
    """
    from scipy import sparse

    weights, width = form.tracked, form.matrix.shape[1]
    on_weights = form.matrix[:, weights]
    rows = np.flatnonzero(2 * np.diff(on_weights.indptr) > len(weights))[1:]
    given = on_weights[rows].toarray()
    offsets = np.zeros(len(form.limits))
    offsets[rows] = np.quantile(given, 0.5, axis=1, method="lower")
    spreads, round_off = np.ptp(given, axis=1), EPS * np.abs(offsets[rows])
    if ((spreads > 0) & (round_off > CONIC_ALLOWANCE * TOL * spreads)).any():
        raise ValueError(f"the ConvexBall's constraints are lost in round-off. {CENTRE_IT}")
    limits = form.limits - offsets
    # A constant column leaves only the round-off of its mean.
    limits[rows[(spreads == 0) & (np.abs(limits[rows]) <= len(weights) * round_off)]] = 0.0
    ones = sparse.csr_array((np.ones(len(weights)), (0 * weights, weights)), (1, width))
    return form._replace(
        matrix=form.matrix - sparse.csr_array(offsets[:, None]) @ ones, limits=limits
    )


class StatedSet:
    """Its points are all the columns of the compiled `form`, whose usual sizes are `units`."""

    def __init__(self, constraints: list[Any], q: Any, form: StandardForm, units: Array) -> None:
        self._constraints, self._form = list(filter(has_excess, constraints)), form
        self._units = units
        #: If so, `share_inside` alone decides whether some weights are in the set.
        self.reads_only_weights = all(
            has_excess(each) and all(v is q for v in each.variables()) for each in constraints
        )

    def _excess(self, point: Array) -> Array:
        self._form.assign(point)
        with np.errstate(all="ignore"):
            return np.concatenate([np.zeros(0), *map(excess, self._constraints)])

    def _sensitivity(self, point: Array, moved: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(np.abs(self._excess(moved) - self._excess(point)), posinf=0)

    def share_inside(self, member: Array, point: Array) -> float:
        """Return how much of the way from `member` to `point` meets the constraints.

        Where the member leaves room, convexity gives that share exactly. A constraint that leaves
        none, such as an equation, may be broken by a millionth of what other weights would change
        it by; or if it does not read the weights, other values of the set's own variables.
        """
        weights, uneven = self._form.tracked, 2 + np.sin(np.arange(len(point)) ** 2.0)
        other_weights, other_variables = point.copy(), point + uneven * self._units
        other_weights[weights] = (point[weights] + uneven[weights] / uneven[weights].sum()) / 2
        other_variables[weights] = point[weights]
        over, room = self._excess(point), -self._excess(member)
        by_weights = self._sensitivity(point, other_weights)
        scales = np.where(by_weights > 0, by_weights, self._sensitivity(point, other_variables))
        has_room, is_broken = room > TOL * by_weights, ~(over <= 0)
        if not (over <= CONIC_ALLOWANCE * TOL * scales)[is_broken & ~has_room].all():
            return 0.0
        room, over = room[is_broken & has_room], over[is_broken & has_room]
        return float(np.nan_to_num(room / (room + over)).min(initial=1))
