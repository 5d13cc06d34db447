"""Where a trial's rows come from: the study's law, or a split of its table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from kerneldro.balls.group import numbered
from kerneldro.checks import Array, Index
from kerneldro.labels import columns_of, rows_in_order
from kerneldro.losses.base import Loss
from kerneldro.selection import Rule
from kerneldro.splitting import Split
from kerneldro.studies.base import Study, has_metrics, overrides
from kerneldro.studies.loop import Row, draw, drawn, extra_support, generator
from kerneldro.studies.task import Rows, Task


class Sample(NamedTuple):
    task: Task
    data: Array
    #: None if the study has a formula for the risk, and no metrics.
    test: Rows | None
    rng: np.random.Generator
    #: Lets the study see just these of the data's rows, and gives its extra support for them.
    focus: Callable[[Index], Array | None]
    #: Gives the study's label for each of the data's rows.
    groups: Callable[[], Index]
    #: How a rule divides the data.
    splits: Callable[[Rule, np.random.Generator], Iterable[Split]]
    #: Columns for each row of the results.
    about: Row
    #: With random splits, the whole table.
    table: Rows | None = None
    #: In a forward study, the names of the test rows.
    dates: list[str] | None = None


def _by_labels(loss: Loss, data: Array) -> Callable[[Rule, np.random.Generator], Iterable[Split]]:
    return lambda rule, rng: rule.splits(data[:, -1] * loss.has_labels, rng)


class Simulation:
    """`entries` is about the size of one trial's rows and of their splits."""

    def __init__(self, study: Study, n: int, seed: int, trials: int, test_size: int) -> None:
        self.study, self.n, self.seed, self.trials = study, n, seed, trials
        first = study.sample(generator(seed, n, 0), n)
        self._test, self._columns, self.entries = None, columns_of(first), np.size(first) + 100 * n
        if has_metrics(type(study)) or not overrides(type(study), "risk"):
            # One sample for every method, size and seed.
            what = "test_" * overrides(type(study), "test_sample") + "sample(rng, n)"
            columns = draw(study, n, generator(seed, n, 0))[0].shape[1]
            test = study.test_sample(generator(0, -1), test_size)
            test = rows_in_order(f"what {what} returns", test, self._columns)
            self._test = drawn(what, test, test_size, columns)
            Task.of(study, self._columns).check(f"what {what} returns", self._test)

    def __getstate__(self) -> Row:
        """Each worker asks for its own, since the user's loss may not travel between processes."""
        return {name: value for name, value in vars(self).items() if name != "_shared"}

    @cached_property
    def _shared(self) -> tuple[Task, Rows | None]:
        task = Task.of(self.study, self._columns)
        return task, None if self._test is None else Rows(task, self._test)

    def __call__(self, index: int) -> Sample:
        (task, test), rng = self._shared, generator(self.seed, self.n, index)
        data, extra = draw(self.study, self.n, rng)

        def groups() -> Index:
            as_given = self.study.sample(generator(self.seed, self.n, index), self.n)
            return numbered(self.study.groups(as_given), self.n)

        return Sample(
            task, data, test, rng, lambda _: extra, cache(groups), _by_labels(task.loss, data), {}
        )


class Splitter(ABC):
    """A study with `data`. Its own methods see only the rows that are being fitted."""

    trials: int
    name: str

    def __init__(self, study: Study, n: int, seed: int) -> None:
        self.study, self.n, self.seed, given = study, n, seed, study.data()
        self.table = given.to_frame() if isinstance(given, pd.Series) else given
        if isinstance(self.table, pd.DataFrame):
            for name in self.table.select_dtypes(exclude=["number", "bool"]):
                raise ValueError(
                    f"data() must return numbers, and its column {name!r} is of type "
                    f"{self.table[name].dtype}. Make dates or group names the index."
                )
        self.rows = study._read(self.table)
        self.entries = self.rows.size + 100 * n
        if not isinstance(self.table, pd.DataFrame):
            self.table = self.rows

    @cached_property
    def _groups(self) -> Index:
        return numbered(self.study.groups(self.table.copy()), len(self.rows))

    @abstractmethod
    def _split(self, index: int, rng: np.random.Generator) -> Split: ...

    def _completed(self, sample: Sample, index: int, fitted: Index, tested: Index) -> Sample:
        return sample

    def _require_rows(self, least: int, why: str) -> None:
        if len(self.rows) < least:
            raise ValueError(f"data() has {len(self.rows):,} rows, and {why} needs {least:,}")

    def __call__(self, index: int) -> Sample:
        study, rng = self.study, generator(self.seed, self.n, index)
        fitted, tested = self._split(index, rng)
        columns = study._usable_columns(self.rows[fitted])
        data, test = self.rows[fitted][:, columns], np.nan_to_num(self.rows[tested][:, columns])
        names = columns_of(self.table[:0].iloc[:, columns]) if hasattr(self.table, "iloc") else None

        def focus(rows: Index) -> Array | None:
            shown = getattr(self.table, "iloc", self.table)[fitted[rows]]
            vars(study)["data"] = getattr(shown, "iloc", shown)[:, columns].copy
            return extra_support(study, generator(self.seed, self.n, index, 2), data[rows], names)

        focus(np.arange(len(data)))
        task, about = Task.of(study, names), {"test_split": self.name, "table_size": len(self.rows)}
        task.check("what data() returns", np.vstack([data, test]))
        sample = Sample(
            task,
            data,
            Rows(task, test),
            rng,
            focus,
            lambda: self._groups[fitted],
            _by_labels(task.loss, data),
            about,
        )
        return self._completed(sample, index, fitted, tested)


class AtRandom(Splitter):
    name = "random"

    def __init__(self, study: Study, n: int, seed: int, trials: int) -> None:
        super().__init__(study, n, seed)
        self.trials = trials
        self._require_rows(n + 2, f"fitting n = {n:,} and testing on the rest")

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        order = rng.permutation(len(self.rows))
        return order[: self.n], order[self.n :]

    def _completed(self, sample: Sample, index: int, fitted: Index, tested: Index) -> Sample:
        return sample._replace(table=Rows(sample.task, self.rows))


class ByGroups(Splitter):
    """Each trial leaves one group out, and fits at most n of the other rows."""

    name = "groups"

    def __init__(self, study: Study, n: int, seed: int) -> None:
        super().__init__(study, n, seed)
        labels = np.asarray(study.groups(self.table.copy()), dtype=object)
        if labels.shape != (len(self.rows),) or pd.isna(labels).any():
            raise ValueError(
                f"groups(rows) must return one label for each of the {len(self.rows):,} rows, and "
                f"none that is missing; got shape {labels.shape}"
            )
        self.groups, self.names = pd.factorize(labels)
        self.trials = len(self.names)
        if self.trials < 2:
            raise ValueError(f"groups(rows) must give two groups; all rows are in {labels[0]!r}")

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        others = rng.permutation(np.flatnonzero(self.groups != index))
        return np.sort(others[: self.n]), np.flatnonzero(self.groups == index)

    def _completed(self, sample: Sample, index: int, fitted: Index, tested: Index) -> Sample:
        return sample._replace(
            splits=lambda rule, rng: rule.group_splits(self.groups[fitted], rng),
            about=sample.about | {"test_group": str(self.names[index])},
        )


class Forward(Splitter):
    """Trial t tests on `horizon` rows from start + t·horizon on, and fits the n before them."""

    name = "forward"

    def __init__(self, study: Study, n: int, seed: int, start: int, horizon: int) -> None:
        super().__init__(study, n, seed)
        self.start, self.horizon = start, horizon
        self._require_rows(start + horizon, f"a window of n = {start:,} and horizon = {horizon:,}")
        self.trials = (len(self.rows) - start) // horizon
        index = (
            self.table.index
            if isinstance(self.table, pd.DataFrame)
            else pd.RangeIndex(len(self.rows))
        )
        if (
            isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
            and not index.is_monotonic_increasing
        ):
            raise ValueError("the dates of data() must rise from row to row: call sort_index()")
        self.dates = (
            index.map(str) if isinstance(index, pd.MultiIndex) else index.astype(str)
        ).tolist()

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        now = self.start + index * self.horizon
        return np.arange(now - self.n, now), np.arange(now, now + self.horizon)

    def _completed(self, sample: Sample, index: int, fitted: Index, tested: Index) -> Sample:
        dates = [self.dates[row] for row in tested]
        return sample._replace(
            splits=lambda rule, rng: rule.forward_splits(self.n, rng),
            about=sample.about | {"test_from": dates[0], "test_horizon": self.horizon},
            dates=dates,
        )


def sampler(
    study: Study, n: int, seed: int, trials: int, test_size: int, split: Row
) -> Simulation | Splitter:
    if overrides(type(study), "sample"):
        return Simulation(study, n, seed, trials, test_size)
    if split["kind"] == "forward":
        return Forward(study, n, seed, split["start"], split["horizon"])
    return (
        ByGroups(study, n, seed) if split["kind"] == "groups" else AtRandom(study, n, seed, trials)
    )
