"""Huber's loss."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from kerneldro.checks import Array, positive
from kerneldro.losses.linear_model import ConicLinearObjective, LinearLoss, LinearObjective


class Huber(LinearLoss):
    """l = r²/2 for |r| ≤ delta, else delta·(|r| − delta/2), plus (l2/2)‖coefficients‖².

    Parameters
    ----------
    delta : where the residual r = prediction − y starts to count linearly, in y's units.
    l2, bounds, constraints : the penalty's weight, and limits on θ, as in `LinearLoss`.

    Raises
    ------
    ValueError : for a negative `l2`, or limits of the wrong form; or unless `delta` is positive.

    Examples
    --------
    >>> Huber(delta=1.0)([0.0], [[0.5], [3.0]])
    array([0.125, 2.5  ])
    """

    degree = 2

    def __init__(
        self, delta: float = 1.0, *, l2: float = 0.0, bounds: Any = None, constraints: Any = None
    ) -> None:
        super().__init__(l2=l2, bounds=bounds, constraints=constraints)
        self.delta = positive("delta", delta)
        self.slope_range = (-self.delta, self.delta)
        #: The quadratic part's half-width, which a solver may widen at the same outer slopes.
        self._width = self.delta

    def pieces(self, scores: Array) -> Array:
        inner = scores.clip(-self._width, self._width)
        return (self.delta / self._width * inner * (scores - inner / 2))[None]

    def slopes(self, scores: Array) -> Array:
        return self.delta / self._width * scores.clip(-self._width, self._width)[None]

    def curvature(self, scores: Array) -> Array:
        return self.delta / self._width * (np.abs(scores) <= self._width)

    def conic(self, scores: Any) -> Any:
        return self.conic_in_units(scores, 1.0)

    def conic_in_units(self, scores: Any, unit: float) -> Any:
        import cvxpy as cp

        return unit**2 / 2 * cp.huber(scores, self.delta / unit)

    def objective_type(self) -> type[LinearObjective]:
        return HuberObjective


class HuberObjective(ConicLinearObjective):
    loss: Huber

    def smoothed(self, mu: float) -> Self:
        """A narrow quadratic part is nearly a kink, which stalls Newton."""
        loss = copy.copy(self.loss)
        loss._width = max(loss.delta, 2 * mu / loss.delta)
        return replace(self, loss=loss)
