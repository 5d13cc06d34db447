"""Fit a linear model along the radii, and choose among them from training rows alone."""

import math
import warnings
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import kerneldro as kd
from kerneldro import splitting
from kerneldro.balls.group import numbered
from kerneldro.catalogue import CLASSIFICATION_LOSSES, KERNELS, LOSSES
from kerneldro.checks import Array, Index
from kerneldro.estimators.standardised import Standardised

#: Starts the name of a column that holds one group's loss.
GROUP = "loss where "
#: What the ridge baseline may add to `l2`.
PENALTIES = (0.0, 0.001, 0.01, 0.1, 1.0, 10.0)


class Fit(NamedTuple):
    solution: kd.Solution
    l2: float
    #: In the data's own units.
    theta: Array
    row_weights: Array | None


def group_means(losses: Array, groups: Any) -> dict[str, float]:
    return {str(name): float(losses[groups == name].mean()) for name in sorted(set(groups))}


def measures(losses: Array, groups: Any) -> dict[str, float]:
    """`groups` names each row's group, or is None."""
    tenth = np.sort(losses)[-math.ceil(len(losses) / 10) :]
    worst = math.nan if groups is None else max(group_means(losses, groups).values())
    return {"mean": float(losses.mean()), "worst_tenth": float(tenth.mean()), "worst_group": worst}


@dataclass
class Model:
    #: Of all the training rows, so that every split has the same loss.
    targets: Array = field(repr=False)
    loss: str
    l2: float
    quantile: float
    delta: float
    radii: list[float]
    folds: int
    choose_by: str
    most_train_rows: int
    kernel: str
    bandwidth: float | str
    order: int
    domain: str | None
    split: str = "random"

    def __post_init__(self) -> None:
        self.classes = len(np.unique(self.targets)) if self.loss in CLASSIFICATION_LOSSES else 0
        if self.classes > 2 and self.loss == "hinge":
            raise ValueError(
                f"the hinge loss takes two classes, not {self.classes}; set own_data.loss to "
                "logistic"
            )
        if self.classes and self.loss != "hinge":
            self.loss = "multinomial" if self.classes > 2 else "logistic"

    def _loss(self, l2: float, unit: float = 1.0) -> Any:
        delta = self.delta * (self.targets.std() or unit) / unit
        return LOSSES[self.loss].with_options(
            l2=l2, quantile=self.quantile, delta=delta, classes=self.classes
        )

    def most_rows(self, ball: str) -> int | None:
        """None for a method whose cost is linear in the rows."""
        on_support = ball == "wasserstein" and self.loss == "squared" and self.order == 1
        return self.most_train_rows if ball == "mmd" or on_support else None

    def losses(self, fit: Fit, rows: Array) -> Array:
        """Without the penalty."""
        return np.asarray(self._loss(0.0)(fit.theta, rows))

    def error_rate(self, fit: Fit, rows: Array) -> float:
        if not self.classes:
            return math.nan
        blocks = fit.theta.reshape(-1, rows.shape[1])
        scores = rows[:, :-1] @ blocks[:, :-1].T + blocks[:, -1]
        guesses = scores.argmax(axis=1) if self.classes > 2 else np.where(scores[:, 0] > 0, 1, -1)
        return float((guesses != rows[:, -1]).mean())

    def path(self, ball: str, rows: Array, groups: Any, rng: np.random.Generator) -> list[Fit]:
        """ERM, then each radius; or for "ridge", each penalty."""
        unit = float(rows[:, -1].std()) or 1.0
        numbers = numbered(groups, len(rows)) if ball == "group" else None
        table = Standardised(rows, np.ones(len(rows)), self._loss(self.l2, unit), groups=numbers)
        if table.caveat:
            warnings.warn(table.caveat, kd.PrecisionWarning, stacklevel=1)
        if ball == "ridge":
            penalties = [self.l2 + more for more in PENALTIES]
            solutions = [
                kd.solve(self._loss(l2, unit), table.data, sample_weight=table.weights)
                for l2 in penalties
            ]
        else:
            kernel = KERNELS[self.kernel].with_options(bandwidth=self.bandwidth)
            domain = self.domain if ball == "mmd" else None
            placed = table.ball(ball, None, rng, kernel=kernel, domain=domain, order=self.order)
            solutions = kd.solve_path(
                table.loss, table.data, placed, [0, *self.radii], sample_weight=table.weights
            )
            penalties = [self.l2] * len(solutions)
        return [
            Fit(s, l2, table.original(s.theta), table.row_weights(s))
            for s, l2 in zip(solutions, penalties, strict=True)
        ]

    def shuffled(self, rows: Array, rng: np.random.Generator) -> Index:
        """An order of the rows in which every stretch has the classes in their proportions."""
        order = rng.permutation(len(rows))
        if not self.classes:
            return order
        labels, place = rows[order, -1], np.empty(len(rows))
        for label in np.unique(labels):
            members = labels == label
            place[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        return order[place.argsort(kind="stable")]

    def validation_losses(
        self, ball: str, rows: Array, groups: Any, rng: np.random.Generator
    ) -> Array:
        """The cross-validated `choose_by` of each fit on the path."""
        if (
            self.classes
            and min(np.sum(rows[:, -1] == label) for label in np.unique(self.targets)) < 2
        ):
            raise ValueError(
                "a split trains on fewer than 2 rows of the rarest class; raise "
                "own_data.most_train_rows, or lower own_data.test_share"
            )
        if self.split == "forward":
            splits = list(splitting.forward_folds(len(rows), self.folds))
        elif self.split == "groups":
            splits = list(splitting.group_folds(groups, self.folds, rng))
        else:
            # Dealing the rows out in the target's order gives every fold the same mix.
            order = rows[:, -1].argsort(kind="stable")
            folds = [order[fold :: self.folds] for fold in range(min(self.folds, len(rows)))]
            splits = [(np.delete(np.arange(len(rows)), held), held) for held in folds]
        parts = [
            [
                self.losses(fit, rows[held])
                for fit in self.path(
                    ball, rows[fitted], None if groups is None else groups[fitted], rng
                )
            ]
            for fitted, held in splits
        ]
        held = np.concatenate([held for _, held in splits])
        by_row, groups = (
            np.hstack(parts)[:, held.argsort()],
            None if groups is None else groups[np.sort(held)],
        )
        return np.array([measures(losses, groups)[self.choose_by] for losses in by_row])
