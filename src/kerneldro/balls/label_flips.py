"""The Wasserstein ball on the whole space, where a class label can change at a cost κ.

Its worst case is min over λ ≥ Lipschitz of λ·radius + Σ p·max(own loss, another label's − λκ), by
Shafieezadeh-Abadeh, Mohajerin Esfahani and Kuhn (2015).
"""

from typing import Any

import numpy as np

from kerneldro.balls.base import NO_CHOICE, ConicDual, Distribution, IsWorst, SupportAndWeights
from kerneldro.balls.whole_space import Moving, WholeSpace
from kerneldro.inputs.checks import Array
from kerneldro.losses.base import Loss, Slopes
from kerneldro.losses.objective import FixedTheta, Objective


class LabelFlips(Moving):
    """The support is the data, and then the data with each other label in turn.

    `primal` is each row's shares among those, of shape (labels, rows). There is no `dual`.
    """

    def __init__(
        self,
        support: Array,
        centre: Array,
        norm: float,
        rates: Array | None,
        labels: Array,
        cost: float,
    ) -> None:
        super().__init__(support, centre, norm, rates)
        self.p, self.cost = self.centre, cost
        places = labels.searchsorted(self.support[:, -1])
        self.support = np.tile(self.support, (len(labels), 1))
        in_turn = (places + np.arange(len(labels))[:, None]) % len(labels)
        self.support[:, -1] = labels[in_turn].ravel()
        self.centre = np.pad(self.p, (0, len(self.support) - len(self.p)))

    def loss_slopes(self, loss: Any) -> Slopes:
        return WholeSpace.loss_slopes(self, loss)  # type: ignore[arg-type]

    def reach(self) -> Array:
        return np.resize(self.p, len(self.support)) * (len(self.p) / len(self.support))

    def worst(self, fixed: FixedTheta, radius: float) -> tuple[Any, Any]:
        return self.best_shares(fixed, NO_CHOICE, radius), None

    def best_shares(self, objective: Objective, x: Array, radius: float) -> Array:
        """Change the labels that gain more than moving the features would."""
        losses, rows = objective.values(x).reshape(-1, len(self.p)), np.arange(len(self.p))
        gains = losses.max(axis=0) - losses[0]
        order, shares = (-gains).argsort(), np.zeros(losses.shape)
        masses = (self.p * (gains > self.cost * self.lengths(objective, x).max()))[order]
        flipped = np.zeros(len(rows))
        flipped[order] = np.clip(radius / self.cost - (masses.cumsum() - masses), 0, masses)
        shares[0] = 1 - flipped / self.p
        shares[losses.argmax(axis=0), rows] += flipped / self.p
        return shares

    def _spent(self, shares: Array, radius: float) -> tuple[Array, float]:
        """Return weights whose changes of label are within the radius, and what is left of it."""
        masses = np.maximum(shares, 0)
        masses *= self.p / masses.sum(axis=0)
        cost = self.cost * float(masses[1:].sum())
        masses[1:] *= min(1.0, radius / cost) if cost else 1.0
        masses[0] = np.maximum(self.p - masses[1:].sum(axis=0), 0)
        return masses.ravel(), max(radius - cost, 0.0)

    def upper_bound(self, objective: Objective, x: Array, dual: Any, radius: float) -> float:
        weights, left = self._spent(self.best_shares(objective, x, radius), radius)
        return float(weights @ objective.values(x) + left * self.lengths(objective, x).max())

    def distribution(self, loss: Loss, primal: Any, radius: float) -> Distribution:
        weights, left = (self.centre, radius) if primal is None else self._spent(primal, radius)
        return Distribution(self.support, weights, self.penalty(loss), left)

    def worst_distribution(
        self, fixed: FixedTheta, distribution: Distribution, radius: float, is_worst: IsWorst
    ) -> SupportAndWeights:
        own, others = np.split(distribution.weights, [len(self.p)])
        rows = self.with_moves(own, self.support[len(self.p) :][others > 0], others[others > 0])
        theta = fixed.theta(np.zeros(0))
        if is_worst(rows[1].dot(fixed.loss.values(theta, rows[0]))):
            return rows
        rest = WholeSpace(*rows, self.norm, self.rates)
        moved = Distribution(rest.support, rest.centre)
        return rest.worst_distribution(
            rest.fix(fixed.loss, theta), moved, distribution.radius, is_worst
        )

    def conic(
        self, objective: Objective, x: Any, losses: Any, radius: float, scale: float
    ) -> ConicDual:
        import cvxpy as cp

        count = len(self.p)
        price = cp.Variable()
        tops = cp.Variable(count)
        is_changed = np.arange(len(self.support)) >= count
        above = (
            losses - price * (self.cost * is_changed) <= tops[np.arange(len(self.support)) % count]
        )
        constraints = [above, self.conic_length(objective, x, 1 / scale) <= price]
        return ConicDual(
            price * radius + self.p @ tops,
            constraints,
            lambda: (above.dual_value.reshape(-1, count) + 1e-300, None),
        )
