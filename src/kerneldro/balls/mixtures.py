"""Mixtures of given weights on the data, whose shares lie in a total-variation ball."""

from typing import Any

import numpy as np

from kerneldro.balls.base import ConicDual, ConicSet
from kerneldro.balls.capped import TVSet
from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import FixedTheta, Objective


class Mixtures(ConicSet):
    """`members` is sparse, with one distribution in each row. `primal` is their shares."""

    def __init__(self, support: Array, centre: Array, members: Any, shares: Array) -> None:
        super().__init__(support, centre)
        self.members, self.of_shares = members, TVSet(np.zeros((len(shares), 1)), shares)

    def caps(self, radius: float) -> tuple[Array, float]:
        return self.of_shares.caps(radius)

    def worst_weights(self, losses: Array, radius: float) -> Array:
        """Return the worst mixture's share of each member."""
        return self.of_shares.worst_weights(self.members @ losses, self.caps(radius)[1])

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        return self.worst_weights(fixed.losses, radius), None

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        losses = objective.values(x)
        return float(self.worst_weights(losses, radius) @ (self.members @ losses))

    def feasible(self, primal: Any, radius: float) -> Array:
        return self.members.T @ self.of_shares.feasible(primal, self.caps(radius)[1])

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        means = self.members @ losses
        return self.of_shares.conic(objective, x, means, self.caps(radius)[1], scale)


class Hull(Mixtures):
    """Every mixture, whatever the radius."""

    def __init__(self, support: Array, members: Array) -> None:
        from scipy import sparse

        shares = np.full(len(members), 1 / len(members))
        super().__init__(support, members[0], sparse.csr_array(members), shares)

    def caps(self, radius: float) -> tuple[Array, float]:
        return super().caps(1.0)
