"""What it costs to move one row to another."""

from typing import NamedTuple

import numpy as np
import scipy

from kerneldro.inputs.checks import Array

METRICS = {1: "cityblock", 2: "euclidean", np.inf: "chebyshev"}


class TransportCost(NamedTuple):
    """(‖costs·(z − z')‖ + label_cost where the labels differ)^order. Any cost may be infinite."""

    norm: float
    order: int
    costs: Array | None = None
    #: With none, a label counts like any other column.
    label_cost: float | None = None

    @property
    def forbids_moves(self) -> bool:
        return self.label_cost == np.inf or (self.costs is not None and np.inf in self.costs)

    def _parts(self, columns: int) -> tuple[Array, Array]:
        """Return each column's factor in the norm, and what any change in it costs besides."""
        costs = np.ones(columns) if self.costs is None else self.costs
        factors = np.where(np.isinf(costs), 0.0, costs)
        fees = np.where(np.isinf(costs), np.inf, 0.0)
        if self.label_cost is not None:
            factors[-1], fees[-1] = 0.0, self.label_cost
        return factors, fees

    def between(self, sources: Array, targets: Array) -> Array:
        """Return the cost of moving each source to each target."""
        factors, fees = self._parts(sources.shape[1])
        ends = sources, targets
        if (factors != 1).any():
            ends = (sources - targets[0]) * factors, (targets - targets[0]) * factors
        distances = scipy.spatial.distance.cdist(*ends, METRICS[self.norm])
        for column in np.flatnonzero(fees):
            distances += np.where(sources[:, column, None] != targets[:, column], fees[column], 0.0)
        return distances if self.order == 1 else distances**2

    def of_moves(self, moves: Array) -> Array:
        factors, fees = self._parts(moves.shape[1])
        paid = np.where(moves != 0, fees, 0.0).sum(axis=1)
        return (np.linalg.norm(moves * factors, self.norm, axis=1) + paid) ** self.order
