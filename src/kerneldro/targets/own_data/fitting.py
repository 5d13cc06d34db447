"""The user's table as a study: its loss, its splits, and balls on standardised columns."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerneldro.balls.base import Ball
from kerneldro.balls.group import numbered
from kerneldro.catalogue import CLASSIFICATION_LOSSES, KERNELS, LOSSES
from kerneldro.estimators.standardised import Standardised
from kerneldro.inputs.checks import Array, Index
from kerneldro.selection import splitting
from kerneldro.selection.methods import SelectionMethod
from kerneldro.selection.splitting import Split
from kerneldro.solution import PrecisionWarning, Solution
from kerneldro.solvers.batches import RadiusPath
from kerneldro.solvers.request import Request
from kerneldro.studies.base import Study
from kerneldro.studies.decisions import Decision
from kerneldro.studies.methods import ERM, Candidate, Method, Pending, Training
from kerneldro.studies.samples import Sample, Sampler, Test
from kerneldro.studies.task import Rows, Task

#: Starts the name of a column that holds one group's loss.
GROUP = "loss where "
#: What the ridge baseline may add to `l2`.
PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)


def group_means(losses: Array, groups: Any) -> dict[str, float]:
    return {str(name): float(losses[groups == name].mean()) for name in sorted(set(groups))}


def measures(losses: Array, groups: Any) -> dict[str, float]:
    """Return the mean loss, and that of the worst tenth and the worst group.

    `groups` may be None.
    """
    tenth = np.sort(losses)[-math.ceil(len(losses) / 10) :]
    worst = math.nan if groups is None else max(group_means(losses, groups).values())
    return {"mean": float(losses.mean()), "worst_tenth": float(tenth.mean()), "worst_group": worst}


@dataclass
class LinearModelSettings:
    """The settings of the linear model and of its balls."""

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

    def most_rows(self, ball: str) -> int | None:
        """Return the most rows that a ball trains on, or None if its cost is linear in the rows."""
        on_support = ball == "wasserstein" and self.loss == "squared" and self.order == 1
        return self.most_train_rows if ball == "mmd" or on_support else None

    @property
    def selection(self) -> SelectionMethod:
        return SelectionMethod("cv", self.folds)


class OwnData(Study):
    """`table` has the columns of data.csv. All splits have the loss of all its training rows."""

    def __init__(self, table: pd.DataFrame, model: LinearModelSettings) -> None:
        self.model, self.training, self.shifted = model, table[~table["test"]], table[table["test"]]
        self._targets, self.name = self.training["y"].to_numpy(), model.loss
        self.classes = len(np.unique(self._targets)) if model.loss in CLASSIFICATION_LOSSES else 0
        if self.classes > 2 and model.loss == "hinge":
            raise ValueError(
                f"the hinge loss takes two classes, not {self.classes}; set own_data.loss to "
                "logistic"
            )
        if self.classes and model.loss != "hinge":
            self.name = "multinomial" if self.classes > 2 else "logistic"

    def loss(self, more_l2: float = 0.0, unit: float = 1.0) -> Any:
        """Return the loss for a target that is measured in this `unit`."""
        delta = self.model.delta * (self._targets.std() or unit) / unit
        return LOSSES[self.name].with_options(
            l2=self.model.l2 + more_l2,
            quantile=self.model.quantile,
            delta=delta,
            classes=self.classes,
        )

    def rows(self, table: pd.DataFrame) -> Rows:
        return Rows(Task(self.loss()), np.column_stack([table.filter(regex="^x"), table["y"]]))

    def groups(self, rows: pd.DataFrame) -> Any:
        return rows["group"].to_numpy() if "group" in rows else None

    def shuffled(self, rng: np.random.Generator) -> Index:
        """Return an order of the training rows that keeps the classes in proportion throughout."""
        order = rng.permutation(len(self.training))
        if not self.classes:
            return order
        labels, place = self._targets[order], np.empty(len(order))
        for label in np.unique(labels):
            members = labels == label
            place[members] = (np.arange(members.sum()) + 0.5) / members.sum()
        return order[place.argsort(kind="stable")]

    def sample_of(
        self, fitted: pd.DataFrame, tests: list[Test], rng: np.random.Generator
    ) -> Sample:
        rows, groups, split = self.rows(fitted), self.groups(fitted), self.model.split
        if self.classes and min(np.sum(fitted["y"] == k) for k in np.unique(self._targets)) < 2:
            raise ValueError(
                "a split trains on fewer than 2 rows of the rarest class; raise "
                "own_data.most_train_rows, or lower own_data.test_share"
            )

        def folds(selection: SelectionMethod, _: np.random.Generator) -> list[Split]:
            if split == "forward":
                return list(selection.forward_splits(len(rows), rng))
            if split == "groups":
                return list(selection.group_splits(groups, rng))
            return splitting.sorted_folds(rows.points[:, -1], selection.folds)

        def criterion(losses: Array, held: Index) -> float:
            return measures(losses, None if groups is None else groups[held])[self.model.choose_by]

        return Sample(
            self, rows, tests, rng, lambda _: None, lambda: groups, folds, {}, None, criterion
        )


class Splits(Sampler):
    """Each holds out `test_share`, and tests on that unless test rows are set apart."""

    study: OwnData

    def __init__(
        self,
        study: OwnData,
        most_rows: int | None,
        splits: int | None,
        test_share: float,
        seed: int,
    ) -> None:
        size = len(study.training)
        super().__init__(study, most_rows or size, [seed])
        # With many rows, splits differ little.
        self.trials = splits or (20 if size <= 500 else 10 if size <= 2000 else 5)
        self.entries = study.training.size + size**2 // 10
        self._held = max(2, round(test_share * size))
        if study.model.split == "groups":
            self.trials = len(np.unique(study.groups(study.training)))
            if self.trials < 3:
                raise ValueError(
                    f"own_data.split is groups, which needs three groups; got {self.trials}"
                )
        if study.model.split == "forward":
            self._windows = list(splitting.forward_folds(size, self.trials))
            self.trials = len(self._windows)

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        if self.study.model.split == "forward":
            # Every window fits as many rows: the latest.
            earlier, later = self._windows[index]
            return earlier[-min(len(self._windows[0][0]), self.n) :], later
        order = self.study.shuffled(rng)
        is_held = np.arange(len(order)) < self._held
        if self.study.model.split == "groups":
            groups = self.study.groups(self.study.training)
            is_held = groups[order] == np.unique(groups)[index]
        return order[~is_held][: self.n], order[is_held]

    def __call__(self, index: int) -> Sample:
        study, rng = self.study, self.generator(index)
        fitted, left_out = (study.training.iloc[each] for each in self._split(index, rng))
        # On rows that are the same in every split, only the training rows move a measure.
        tested, fixed = [study.shifted] * 2 if len(study.shifted) else (left_out, study.training)
        tests = [
            Test({"groups": study.groups(each)}, study, study.rows(each))
            for each in (tested, fixed)
        ]
        return study.sample_of(fitted, tests, rng)

    def restore(self, index: int) -> None:
        """Do nothing, since this study has no state."""


class StandardisedFit(NamedTuple):
    table: Standardised
    solution: Solution

    def on(self, rows: Rows) -> Decision:
        """Return the decision in the data's own units."""
        found = self.solution
        return Decision(self.table.original(found.theta), gap=found.gap, solver=found.solver)


class OnStandardised(Method):
    """A ball, or "ridge", on columns with mean 0 and spread 1. Its first candidate is ERM."""

    has_erm = True

    def __init__(self, name: str, study: OwnData) -> None:
        super().__init__(name, study.model.radii)
        if name == "ridge":
            self.candidates = [{"radius": 0.0, "more_l2": each} for each in PENALTIES]
        self.candidates, self._study = [ERM, *self.candidates], study

    def ask(self, training: Training, candidates: Sequence[Candidate]) -> Pending:
        study, points = self._study, training.rows.points
        unit = float(points[:, -1].std()) or 1.0
        numbers = numbered(training.groups(), len(points)) if self.name == "group" else None
        table = Standardised(points, np.ones(len(points)), study.loss(0.0, unit), groups=numbers)
        if table.caveat:
            warnings.warn(table.caveat, PrecisionWarning, stacklevel=1)

        def path(loss: Any, ball: Ball | None, radii: list[float]) -> RadiusPath:
            return RadiusPath(Request.of(loss, table.data, ball, table.weights, ()), radii)

        if any(radii := [each["radius"] for each in candidates]):
            paths = [partial(path, table.loss, self._ball(table, training.rng), radii)]
        else:
            losses = (study.loss(each.get("more_l2", 0.0), unit) for each in candidates)
            paths = [partial(path, loss, None, [0.0]) for loss in losses]
        pending = list(map(self.queue.add, paths))
        return lambda: [StandardisedFit(table, found) for read in pending for found in read()]

    def _ball(self, table: Standardised, rng: np.random.Generator) -> Ball:
        model = self._study.model
        kernel = KERNELS[model.kernel].with_options(bandwidth=model.bandwidth)
        domain = model.domain if self.name == "mmd" else None
        return table.ball(self.name, None, rng, kernel=kernel, domain=domain, order=model.order)
