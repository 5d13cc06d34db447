"""Where a trial's rows come from: the study's distribution, or a split of its table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerneldro.balls.group import numbered
from kerneldro.inputs.checks import Array, Index, as_number, as_points
from kerneldro.inputs.labels import Labels, columns_of, rows_in_order
from kerneldro.selection.methods import SelectionMethod
from kerneldro.selection.splitting import Split
from kerneldro.studies.base import Study, has_metrics, overrides
from kerneldro.studies.loop import Row, generator
from kerneldro.studies.task import Rows, Task

#: A setting of `test_parameters` as the tables show it, and the study that has those values.
Shift = tuple[Row, Study]


class Test(NamedTuple):
    """What a decision is scored on, under one shift."""

    labels: Row
    study: Study
    #: None if the study has a formula for the risk, and no metrics.
    rows: Rows | None
    #: With random splits, the whole table.
    table: Rows | None = None
    best_risk: Callable[[], float | None] = lambda: None


class Sample(NamedTuple):
    study: Study
    rows: Rows
    tests: list[Test]
    rng: np.random.Generator
    #: Lets the study see just these of the rows, and gives its extra support for them.
    focus: Callable[[Index], Array | None]
    #: Gives the study's label for each row.
    groups: Callable[[], Any]
    #: How a selection method divides the rows.
    splits: Callable[[SelectionMethod, np.random.Generator], Iterable[Split]]
    #: Columns for each row of the results.
    about: Row
    #: In a forward study, the names of the test rows.
    dates: list[str] | None = None
    #: What tuning minimises in place of the mean, from the held-out losses and their rows.
    criterion: Callable[[Array, Index], float] | None = None


class Sampler(ABC):
    """With `scores_penalty`, a test loss includes the loss's `l2` penalty."""

    trials: int
    #: About the size of one trial's rows and of their splits.
    entries: int

    def __init__(
        self,
        study: Study,
        n: int,
        key: Sequence[float],
        shifts: list[Shift] | None = None,
        scores_penalty: bool = False,
    ) -> None:
        self.study, self.n, self._key, self._scores_penalty = study, n, key, scores_penalty
        self.shifts: list[Shift] = [({}, study)] if shifts is None else shifts

    def generator(self, *more: int) -> np.random.Generator:
        return generator(int(self._key[0]), *self._key[1:], *more)

    @abstractmethod
    def __call__(self, index: int) -> Sample: ...

    def restore(self, index: int) -> None:
        """Put the study back as it was in this trial, since it may remember its last sample."""
        self(index)


def _by_labels(rows: Rows) -> Callable[[SelectionMethod, np.random.Generator], Iterable[Split]]:
    return lambda selection, rng: selection.splits(
        rows.points[:, -1] * rows.task.loss.has_labels, rng
    )


def drawn(what: str, rows: Any, n: int | None, columns: int | None = None) -> Array:
    points = as_points(f"what {what} returns", rows, columns)
    if n is not None and len(points) != n:
        raise ValueError(f"{what} must return n rows; for n = {n} it has shape {np.shape(rows)}")
    return points


def _extra_support(study: Study, rng: np.random.Generator, rows: Rows) -> Array | None:
    extra = study.extra_support(rng, len(rows))
    if extra is None or not np.size(extra):
        return None
    extra = rows_in_order("what extra_support(rng, n) returns", extra, rows.task.columns)
    return drawn("extra_support(rng, n)", extra, None, rows.points.shape[1])


def _test_data(study: Study, names: Labels | None, width: int) -> Array:
    given = rows_in_order("what test_data() returns", study.test_data(), names)
    if len(table := drawn("test_data()", given, None, width)) < 2:
        raise ValueError("test_data() must return at least two rows")
    return table


class Simulation(Sampler):
    """A study with `sample`. One test sample serves every method, size and seed."""

    def __init__(self, *given: Any, trials: int, test_size: int = 0, **more: Any) -> None:
        super().__init__(*given, **more)
        kind, first = type(self.study), self.study.sample(self.generator(0), self.n)
        self.trials, self._test_size, self._names = trials, test_size, columns_of(first)
        self._width = drawn("sample(rng, n)", first, self.n).shape[1]
        self.entries = self.n * (self._width + 100)
        # A formula for the risk is one for the whole loss.
        self._scores_penalty |= overrides(kind, "risk")
        self._task = self._task_of(self.study)
        self._about = {"test_split": "fixed"} if overrides(kind, "test_data") else {}
        self._tests = [self._test(*each) for each in self.shifts]

    def _task_of(self, study: Study) -> Task:
        return Task.of(study, self._names, self._width, self._scores_penalty)

    def _test(self, labels: Row, study: Study) -> Test:
        kind, rows = type(study), None
        if self._about:
            table = _test_data(study, self._names, self._width)
            rows = Rows(self._task_of(study), table).checked("what test_data() returns")
        elif has_metrics(kind) or not overrides(kind, "risk"):
            what = "test_" * overrides(kind, "test_sample") + "sample(rng, n)"
            given = study.test_sample(generator(0, -1), self._test_size)
            given = rows_in_order(f"what {what} returns", given, self._names)
            table = drawn(what, given, self._test_size, self._width)
            rows = Rows(self._task_of(study), table).checked(f"what {what} returns")

        def best_risk() -> float | None:
            return None if (best := study.best_risk()) is None else as_number("best_risk()", best)

        return Test(labels, study, rows, None, cache(best_risk))

    def __call__(self, index: int) -> Sample:
        """Draw a trial's rows. They come first from its stream, so every method sees the same."""
        study, rng = self.study, self.generator(index)
        given = study.sample(rng, self.n)
        rows = Rows(self._task, drawn("sample(rng, n)", given, self.n))
        extra = _extra_support(study, rng, rows)
        groups = cache(lambda: numbered(study.groups(given), self.n))
        splits = _by_labels(rows)
        return Sample(study, rows, self._tests, rng, lambda _: extra, groups, splits, self._about)

    def restore(self, index: int) -> None:
        super().restore(index)
        for _, shifted in self.shifts:
            if shifted is not self.study:
                shifted.sample(self.generator(index), self.n)


class _Table:
    """What a study's `data()` and `test_data()` return."""

    def __init__(self, study: Study) -> None:
        given = study.data()
        self.given = given.to_frame() if isinstance(given, pd.Series) else given
        if isinstance(self.given, pd.DataFrame):
            for name in self.given.select_dtypes(exclude=["number", "bool"]):
                raise ValueError(
                    f"data() must return numbers, and its column {name!r} is of type "
                    f"{self.given[name].dtype}. Make dates or group names the index."
                )
        self.study, self.rows, self.names = study, study._read(self.given), columns_of(self.given)
        if not isinstance(self.given, pd.DataFrame):
            self.given = self.rows
        has_test = overrides(type(study), "test_data")
        self.test = _test_data(study, self.names, self.rows.shape[1]) if has_test else None

    def show(self, rows: Index, columns: Array | slice) -> None:
        """Make the study's `data()` give only these rows and columns from now on."""

        @cache
        def shown() -> Any:
            on_rows = getattr(self.given, "iloc", self.given)[rows]
            return getattr(on_rows, "iloc", on_rows)[:, columns]

        vars(self.study)["data"] = lambda: shown().copy()


class Splitter(Sampler):
    """A study with `data`. Its own methods see only the rows that are being fitted."""

    name: str

    def __init__(self, *given: Any, **more: Any) -> None:
        super().__init__(*given, **more)
        own = _Table(self.study)
        self._own, self.table, self.rows = own, own.given, own.rows
        self._shifted = [own if study is self.study else _Table(study) for _, study in self.shifts]
        if any(each.test is None and each.rows.shape != own.rows.shape for each in self._shifted):
            raise ValueError("data() must have the same shape under every one of test_parameters")
        self.entries = self.rows.size + 100 * self.n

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
        study, rng, own = self.study, self.generator(index), self._own
        fitted, tested = self._split(index, rng)
        columns = study._usable_columns(self.rows[fitted])
        data = self.rows[fitted][:, columns]
        names = own.names and [own.names[i] for i in np.arange(len(own.names))[columns]]
        tasks = {}
        for table in dict.fromkeys([own, *self._shifted]):
            table.show(fitted, columns)
            tasks[table] = Task.of(table.study, names, data.shape[1], self._scores_penalty)
        rows, tests = Rows(tasks[own], data).checked("what data() returns"), []
        for (labels, _), table in zip(self.shifts, self._shifted, strict=True):
            if table.test is None:
                held, what = np.nan_to_num(table.rows[tested][:, columns]), "data()"
            else:
                held, what = table.test, "test_data()"
            is_resampled = self.name == "random" and table.test is None
            whole = Rows(tasks[table], table.rows) if is_resampled else None
            test = Rows(tasks[table], held).checked(f"what {what} returns")
            tests.append(Test(labels, table.study, test, whole))

        def focus(some: Index) -> Array | None:
            own.show(fitted[some], columns)
            return _extra_support(study, self.generator(index, 2), rows[some])

        about = {"test_split": self.name, "table_size": len(self.rows)}
        groups = cache(lambda: self._groups[fitted])
        sample = Sample(study, rows, tests, rng, focus, groups, _by_labels(rows), about)
        return self._completed(sample, index, fitted, tested)


class AtRandom(Splitter):
    name = "random"

    def __init__(self, *given: Any, trials: int, **more: Any) -> None:
        super().__init__(*given, **more)
        self.trials = trials
        # If every trial fitted all the rows, nothing would show the luck of those rows.
        why = "testing on the rest" if self._own.test is None else "other rows in each trial"
        self._require_rows(self.n + 2, f"fitting n = {self.n:,}, with {why},")

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        order = rng.permutation(len(self.rows))
        return order[: self.n], order[self.n :]


class ByGroups(Splitter):
    """Each trial leaves one group out, and fits at most n of the other rows."""

    name = "groups"

    def __init__(self, *given: Any, **more: Any) -> None:
        super().__init__(*given, **more)
        labels = np.asarray(self.study.groups(self.table.copy()), dtype=object)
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
            splits=lambda selection, rng: selection.group_splits(self.groups[fitted], rng),
            about=sample.about | {"test_group": str(self.names[index])},
        )


class Forward(Splitter):
    """Trial t tests on `horizon` rows from start + t·horizon on, and fits the n before them."""

    name = "forward"

    def __init__(self, *given: Any, start: int, horizon: int, **more: Any) -> None:
        super().__init__(*given, **more)
        self.start, self.horizon = start, horizon
        self._require_rows(start + horizon, f"a window of n = {start:,} and horizon = {horizon:,}")
        self.trials = (len(self.rows) - start) // horizon
        index = getattr(self.table, "index", pd.RangeIndex(len(self.rows)))
        has_dates = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)
        if has_dates and not index.is_monotonic_increasing:
            raise ValueError("the dates of data() must rise from row to row: call sort_index()")
        texts = index.map(str) if isinstance(index, pd.MultiIndex) else index.astype(str)
        self.dates = texts.tolist()

    def _split(self, index: int, rng: np.random.Generator) -> Split:
        now = self.start + index * self.horizon
        return np.arange(now - self.n, now), np.arange(now, now + self.horizon)

    def _completed(self, sample: Sample, index: int, fitted: Index, tested: Index) -> Sample:
        dates = [self.dates[row] for row in tested]
        return sample._replace(
            splits=lambda selection, rng: selection.forward_splits(self.n, rng),
            about=sample.about | {"test_from": dates[0], "test_horizon": self.horizon},
            dates=dates,
        )


def sampler(
    study: Study, n: int, seed: int, trials: int, test_size: int, split: Row, **more: Any
) -> Sampler:
    given = study, n, (seed, n)
    if overrides(type(study), "sample"):
        return Simulation(*given, trials=trials, test_size=test_size, **more)
    if split["kind"] == "forward":
        return Forward(*given, start=split["start"], horizon=split["horizon"], **more)
    if split["kind"] == "groups":
        return ByGroups(*given, **more)
    return AtRandom(*given, trials=trials, **more)
