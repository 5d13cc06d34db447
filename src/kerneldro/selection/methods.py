"""Cross-validation, holdout and the bootstrap: how each splits the rows and scores a candidate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kerneldro.inputs.checks import (
    Array,
    Index,
    count,
    fraction,
    one_of,
)
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.risk_limits import ImpossibleLimitError, RiskLimit, RiskMeasure
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.tolerances import SAME_ROW
from kerneldro.selection import splitting
from kerneldro.selection.splitting import Split

METHODS = ("cv", "holdout", "bootstrap")

#: Takes some candidates' places and the rows to fit. Its result gives a fit for each of them.
Ask = Callable[[Index, Index], Callable[[], Sequence[Any]]]
#: Takes fits, their rows and the rows left out. For each fit it gives the value, and a list of its
#: losses and of each limit's on the rows left out.
Evaluate = Callable[[Sequence[Any], Index, Index], Iterable[tuple[float, Any]]]


class Scores(NamedTuple):
    """Each radius's score, and the amount by which it breaks a limit."""

    main: Array
    excess: Array


class _Test(NamedTuple):
    """Each radius's value, and its losses and each limit's on the rows left out."""

    values: Array
    losses: Array
    weights: Array

    def means(self) -> Array:
        return np.average(self.losses[0], axis=1, weights=self.weights)

    def excess(self, limits: Sequence[RiskMeasure]) -> Array:
        excess = np.zeros(len(self.values))
        for limit, by_radius in zip(limits, self.losses[1:], strict=True):
            excess = np.maximum(excess, [limit.excess(each, self.weights) for each in by_radius])
        return excess


def _possible_path(
    ask: Ask, first: Callable[[], Sequence[Any]], radii: Array, is_possible: Array, fitted: Index
) -> Sequence[Any]:
    """Read a fold's fits. Leave out the radii that are too large for a limit, unless all are."""
    try:
        return first() if is_possible.all() else ask(is_possible.nonzero()[0], fitted)()
    except ImpossibleLimitError as error:
        is_possible &= radii < error.radius
        if not is_possible.any():
            raise
        return ask(is_possible.nonzero()[0], fitted)()


def require_rowwise(loss: Loss, limits: Sequence[RiskLimit], theta: Array, rows: Array) -> None:
    """Refuse a loss that reads a row's position.

    Its scores on other rows would mean nothing.
    """
    for each in (RiskMeasure(loss), *(limit.measure(rows.shape[1]) for limit in limits)):
        if isinstance(each.loss, ConvexLoss | SmoothLoss):
            given, rolled = each.losses(theta, rows), each.losses(theta, np.roll(rows, 1, axis=0))
            if np.abs(np.roll(given, 1) - rolled).max() > SAME_ROW * np.abs(given).mean():
                raise ValueError(
                    "the loss of a row depends on its position, so it cannot be scored on other "
                    "rows. For a variable of each row's own, make it inside a ConvexLoss's fn."
                )


@dataclass
class SelectionMethod:
    method: str
    folds: int
    holdout: float = 0.2
    reliability: float = 0.9
    resamples: int = 50

    def __post_init__(self) -> None:
        self.method = one_of("method", self.method, METHODS)
        count("folds", self.folds, least=2), count("resamples", self.resamples)
        fraction("holdout", self.holdout), fraction("reliability", self.reliability)

    def least_rows(self) -> int:
        return self.folds if self.method == "cv" else 2

    def best(self, radii: Array, scores: Scores) -> int:
        """Return the place of the choice.

        Of equals it takes the smallest radius, and then the first.
        """
        main, excess = scores
        rising, is_allowed = radii.argsort(kind="stable"), excess <= excess.min()
        if self.method == "bootstrap":
            enough = rising[main[rising] >= self.reliability]
            return int(enough[0] if len(enough) else rising[is_allowed[rising]][-1])
        # Radii with the same decision differ by the solver's tolerance only.
        least = main[is_allowed].min()
        return int(rising[(is_allowed & (main <= least + 1e-9 * abs(least)))[rising]][0])

    def scores(
        self,
        ask: Ask,
        evaluate: Evaluate,
        radii: Array,
        limits: Sequence[RiskMeasure],
        weights: Array,
        splits: Iterable[Split],
        criterion: Callable[[Array, Index], float] | None = None,
    ) -> Callable[[], Scores]:
        """Ask for all the fits, so that they are stacked, and return a function to score them.

        `radii` has each candidate's radius. A `criterion` of the losses and their rows replaces the
        mean.
        """
        asked = [(ask(np.arange(len(radii)), fitted), fitted, held) for fitted, held in splits]

        def read() -> Scores:
            is_possible, tests = np.full(len(radii), True), list[_Test]()
            for first, fitted, held in asked:
                fits = _possible_path(ask, first, radii, is_possible, fitted)
                values = np.full(len(radii), np.nan)
                losses = np.full((len(radii), 1 + len(limits), len(held)), np.nan)
                values[is_possible], losses[is_possible] = zip(
                    *evaluate(fits, fitted, held), strict=True
                )
                tests.append(_Test(values, losses.swapaxes(0, 1), weights[held]))
            if self.method == "bootstrap":
                holds = [(t.values >= t.means()) & (t.excess(limits) <= 0) for t in tests]
                return Scores(
                    np.mean(holds, axis=0) * is_possible, np.where(is_possible, 0, np.inf)
                )
            losses = np.concatenate([each.losses for each in tests], axis=2)
            rows = np.concatenate([held for _, _, held in asked])
            pooled = _Test(tests[0].values, losses, weights[rows])
            main: Any = (
                [criterion(each, rows) for each in losses[0]] if criterion else pooled.means()
            )
            return Scores(*np.where(is_possible, [main, pooled.excess(limits)], np.inf))

        return read

    def splits(self, labels: Array, rng: np.random.Generator) -> Iterable[Split]:
        if len(labels) < self.least_rows():
            raise ValueError(
                f"{self.method} needs at least {self.least_rows()} rows of positive weight; got "
                f"{len(labels)}"
            )
        if self.method == "bootstrap":
            return (splitting.resample(labels, rng) for _ in range(self.resamples))
        if self.method == "cv":
            return splitting.folds(labels, self.folds, rng)
        return [splitting.holdout(labels, self.holdout, rng)]

    def forward_splits(self, size: int, rng: np.random.Generator) -> Iterable[Split]:
        """Split so that every row that is left out comes after all that are fitted."""
        if self.method == "cv":
            return splitting.forward_folds(size, self.folds)
        earlier, later = splitting.forward_holdout(size, self.holdout)
        if self.method == "holdout":
            return [(earlier, later)]
        return ((rng.choice(earlier, len(earlier)), later) for _ in range(self.resamples))

    def group_splits(self, groups: Array, rng: np.random.Generator) -> Iterator[Split]:
        """Split so that whole groups are left out."""
        if self.method == "cv":
            yield from splitting.group_folds(groups, self.folds, rng)
            return
        for _ in range(self.resamples if self.method == "bootstrap" else 1):
            yield next(splitting.group_folds(groups, max(round(1 / self.holdout), 2), rng))
