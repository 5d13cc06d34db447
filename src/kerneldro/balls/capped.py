"""The CVaR and total-variation balls.

In both, q is a part that stays under a multiple of p, plus some mass that may go anywhere.
"""

from abc import abstractmethod
from typing import Any

import numpy as np

from kerneldro.balls.base import (
    AmbiguitySet,
    Ball,
    ConicDual,
    ConicSet,
    Reweighting,
    bounded_above,
    onto_simplex,
)
from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import FixedTheta, Objective


class CVaRBall(Ball):
    """The weights q on the data with q ≤ (1 + radius)·p, where p is the data's weights.

    The worst case is the mean loss on the worst 1/(1 + radius) of the rows.

    Parameters
    ----------
    radius
        At least 0; 9 gives the worst tenth. `solve_path` needs none.

    Raises
    ------
    ValueError
        For a radius that is negative or not finite.

    Examples
    --------
    >>> import kerneldro as kd
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [1.0, 2.0, 3.0, 4.0], CVaRBall(1)).value, 9)
    3.5
    """

    reads_rows = False

    def __init__(self, radius: float | None = None) -> None:
        super().__init__(radius)

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        return CVaRSet(support, centre)


class TVBall(Ball):
    """The weights q on the data with ½‖q − p‖₁ ≤ radius, where p is the data's weights.

    The worst case moves that much mass from the best rows to the worst. A row of zero weight
    keeps none.

    Parameters
    ----------
    radius
        At least 0; from 1 on, the ball holds all weights. `solve_path` needs none.

    Raises
    ------
    ValueError
        For a radius that is negative or not finite.

    Examples
    --------
    >>> import kerneldro as kd
    >>> round(kd.worst_case(kd.AbsoluteError(), [0.0], [1.0, 2.0, 3.0, 4.0], TVBall(0.25)).value, 9)
    3.25
    """

    reads_rows = False

    def __init__(self, radius: float | None = None) -> None:
        super().__init__(radius)

    def bind(self, support: Array, centre: Array) -> AmbiguitySet:
        return TVSet(support, centre)


class CappedSet(Reweighting, ConicSet):
    @abstractmethod
    def caps(self, radius: float) -> tuple[Array, float]:
        """Return the most that each row keeps, and the mass that is free."""

    def worst_weights(self, losses: Array, radius: float) -> Array:
        (caps, free), order = self.caps(radius), (-losses).argsort()
        weights, before = np.empty(len(caps)), np.append(0.0, caps[order].cumsum()[:-1])
        weights[order] = np.clip(1 - free - before, 0, caps[order])
        weights[order[0]] += free
        return weights

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        return self.worst_weights(fixed.losses, radius), None

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)
        return float(self.worst_weights(losses, radius) @ losses)

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        (caps, free), level = self.caps(radius), cp.Variable()

        def worst_case(bounds: Any) -> tuple[Any, list[Any]]:
            kept = (1 - free) * level + caps @ cp.pos(bounds - level) if free < 1 else 0
            return kept + (free * cp.max(bounds) if free else 0), []

        return bounded_above(losses, worst_case)


class CVaRSet(CappedSet):
    def caps(self, radius: float) -> tuple[Array, float]:
        return np.minimum((1 + radius) * self.centre, 2.0), 0.0

    def distance(self, weights: Array) -> float:
        return float(((weights - self.centre) / self.centre).max())

    def feasible(self, primal: Any, radius: float) -> Array:
        caps = self.caps(radius)[0]
        weights = np.minimum(onto_simplex(primal), caps)
        room = caps - weights
        return weights + room * min(max(1 - weights.sum(), 0) / (room.sum() or 1.0), 1.0)


class TVSet(CappedSet):
    def caps(self, radius: float) -> tuple[Array, float]:
        return self.centre, min(radius, 1.0)

    def distance(self, weights: Array) -> float:
        return float(np.abs(weights - self.centre).sum()) / 2
