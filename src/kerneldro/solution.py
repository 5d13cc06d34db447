"""What a solve returns, and what it raises when it cannot prove its answer."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from kerneldro.inputs.checks import Array, as_points
from kerneldro.inputs.labels import Labels, rows_in_order


class SolverError(RuntimeError):
    """No solver reached a certified gap within the tolerance.

    It is a `RuntimeError`. Its message names the solvers tried, and any larger `tol` that would do.

    Examples
    --------
    >>> import kerneldro as kd
    >>> rows = [[0, 0], [1, 1.2], [2, 1.9], [3, 3.1], [3e30, 1e30]]  # No θ in doubles fits it.
    >>> try:
    ...     kd.solve(kd.SquaredError(), rows)
    ... except SolverError:
    ...     print("not certified")
    not certified
    """


class TimeLimitError(SolverError):
    """A solve passed its `time_limit`.

    Attributes
    ----------
    lower_bound, value
        The optimal value lies between these. Either may be infinite.
    theta
        A decision whose worst case is at most `value`, or None.

    Examples
    --------
    >>> import kerneldro as kd
    >>> try:
    ...     kd.solve(kd.AbsoluteError(), [0.0, 1.0, 5.0], kd.KLBall(0.1), time_limit=1e-9)
    ... except TimeLimitError as error:
    ...     print(error.lower_bound <= 2.1 <= error.value)
    True
    """

    lower_bound, value = -math.inf, math.inf
    theta: Array | None = None


class PrecisionWarning(UserWarning):
    """Double precision limits this answer: the message says how, and what would mend it.

    Examples
    --------
    >>> import warnings, kerneldro as kd
    >>> rows = [[0, 0, 0], [1, 1 + 1e-13, 2], [2, 2, 1], [3, 3, 3]]  # Two nearly equal columns.
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     solution = kd.solve(kd.SquaredError(), rows)
    >>> caught[0].category is PrecisionWarning, solution.lower_bound_proved
    (True, False)
    """


@dataclass(frozen=True, eq=False)
class Solution:
    """A decision, with the evidence that it is optimal. `solve` and `worst_case` return one.

    Attributes
    ----------
    theta
        The decision. For a linear model: the coefficients, then the intercept.
    decision
        The same as a Series, with a DataFrame's names if the loss is built in.
    value
        A bound on the worst-case expected loss of `theta`.
    upper_bound_proved
        False where `value` rests on a local search or on a `ConvexBall`.
    lower_bound
        The optimal value lies between this and `value`.
    gap
        `value` less `lower_bound`.
    lower_bound_proved
        False where the lower bound rests on a numerical minimum of your own loss, on the solver of
        a model with integer variables or limits, or where a `PrecisionWarning` says so.
    support, weights
        A worst-case distribution for `theta`, data rows first. Both are None where no distribution
        attains the worst case.
    limits
        The worst case of each of `subject_to`, at `theta`.
    radius, solver
        The ball's radius, and the name of the method that found the solution.

    Examples
    --------
    >>> import kerneldro as kd
    >>> solution = kd.solve(kd.SquaredError(), [0.0, 0.0, 0.0, 1.0], kd.CVaRBall(1))
    >>> solution.theta.round(3), round(solution.value, 6), solution.gap < 1e-8
    (array([0.5]), 0.25, True)
    """

    theta: Array
    value: float
    lower_bound: float
    radius: float
    solver: str
    lower_bound_proved: bool
    support: Array | None = field(repr=False)
    weights: Array | None = field(repr=False)
    _majorant: Callable[[Array], Array] | None = field(default=None, repr=False)
    upper_bound_proved: bool = True
    limits: tuple[float, ...] = ()
    #: The data's columns and θ's entries, if the data had labels.
    _columns: Labels | None = field(default=None, repr=False)
    _names: Labels | None = field(default=None, repr=False)

    @property
    def decision(self) -> Any:
        """Return `theta` as a pandas Series."""
        import pandas as pd

        return pd.Series(self.theta, self._names, name="theta", copy=True)

    @property
    def gap(self) -> float:
        """Return the absolute duality gap."""
        return self.value - self.lower_bound

    def majorant(self, z: ArrayLike) -> Array:
        """Evaluate the dual function f0 + f at each row of `z`.

        It lies above the loss on the support, or on the ball's box. Wherever else it does, `value`
        would still be an upper bound if those points joined the support.
        """
        if self._majorant is None or self.support is None:
            raise ValueError("only a solution for an MMDBall of positive radius has a majorant")
        columns = self.support.shape[1]
        points = as_points("z", rows_in_order("z", z, self._columns))
        if columns > 1 and points.shape == (columns, 1):
            points = points.T
        return self._majorant(as_points("z", points, columns))
