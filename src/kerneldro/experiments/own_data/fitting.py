"""Fit a linear model along the radii, and choose among them from training rows alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import kerneldro as kd
from kerneldro.catalogue import CLASSIFICATION_LOSSES, LOSSES
from kerneldro.checks import Array, Index
from kerneldro.estimators.standardised import Standardised
from kerneldro.losses.linear_model import LinearLoss


class Fit(NamedTuple):
    solution: kd.Solution
    #: In the data's own units.
    theta: Array
    row_weights: Array | None


@dataclass
class Model:
    loss: str
    l2: float
    quantile: float
    radii: list[float]
    folds: int
    most_train_rows: int

    @property
    def classifies(self) -> bool:
        return self.loss in CLASSIFICATION_LOSSES

    def _loss(self, l2: float) -> LinearLoss:
        return LOSSES[self.loss].with_options(l2=l2, quantile=self.quantile)

    def losses(self, fit: Fit, rows: Array) -> Array:
        """Without the penalty."""
        return self._loss(0.0)(fit.theta, rows)

    def path(self, ball: str, rows: Array, rng: np.random.Generator) -> list[Fit]:
        """ERM, then each radius."""
        loss = self._loss(self.l2)
        table = Standardised(rows, np.ones(len(rows)), loss)
        solutions = kd.solve_path(
            loss,
            table.data,
            table.ball(ball, None, rng),
            [0, *self.radii],
            sample_weight=table.weights,
        )
        return [Fit(s, table.original(s.theta), table.row_weights(s)) for s in solutions]

    def shuffled(self, rows: Array, rng: np.random.Generator) -> Index:
        """An order of the rows in which every stretch has the classes in their proportions."""
        order = rng.permutation(len(rows))
        if not self.classifies:
            return order
        labels, place = rows[order, -1], np.empty(len(rows))
        for label in (-1, 1):
            members = labels == label
            place[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        return order[place.argsort(kind="stable")]

    def validation_losses(self, ball: str, rows: Array, rng: np.random.Generator) -> Array:
        """The cross-validated loss of each fit on the path."""
        if self.classifies and min(np.sum(rows[:, -1] == 1), np.sum(rows[:, -1] == -1)) < 2:
            raise ValueError(
                "a split trains on fewer than 2 rows of the rarer class; raise "
                "own_data.most_train_rows, or lower own_data.test_share"
            )
        # Dealing the rows out in the target's order gives every fold the same mix.
        order, total = rows[:, -1].argsort(kind="stable"), np.zeros(1 + len(self.radii))
        for fold in range(min(self.folds, len(rows))):
            held = order[fold :: self.folds]
            path = self.path(ball, np.delete(rows, held, axis=0), rng)
            total += [self.losses(fit, rows[held]).sum() for fit in path]
        return total / len(rows)
