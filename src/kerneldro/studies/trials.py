"""One job of a study: a method's decisions beside ERM's, and the radius that each rule chooses."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.batches import Path, Queue, can_wait
from kerneldro.checks import Array, Index
from kerneldro.limits import ImpossibleLimitError
from kerneldro.losses.piecewise import PiecewiseLinear
from kerneldro.request import Request
from kerneldro.selection import METHODS, Rule
from kerneldro.solution import Solution, SolverError
from kerneldro.studies.backtest import Backtest
from kerneldro.studies.base import Study
from kerneldro.studies.loading import blaming, load_study
from kerneldro.studies.loop import Row, run_trials
from kerneldro.studies.methods import Decision, Method, erm
from kerneldro.studies.samples import Forward, Sample, Simulation, Splitter, sampler
from kerneldro.studies.scoring import Score, details, number, scored
from kerneldro.studies.task import Task

#: These fail one trial. Any other error stops the run.
FAILURES = SolverError, ImpossibleLimitError


def _evidence(found: Solution | Decision) -> Row:
    if isinstance(found, Decision):
        return {"value": found.value, "bound": "none" if math.isnan(found.value) else "unchecked"}
    bound = "proved" if found.upper_bound_proved else "estimate"
    return {"value": found.value, "bound": bound, "gap": found.gap, "solver": found.solver}


Fits = Sequence[Solution | Decision]


class Trial:
    """Its steps ask for their solves at once, and return a function that reads them.

    Trials that share `queues`, which are ERM's and the method's, are solved in the same stacks.
    """

    def __init__(
        self,
        study: Study,
        sample: Sample,
        method: Method,
        best: float | None,
        queues: tuple[Queue, Queue] | None = None,
    ) -> None:
        self._erm_queue, self._queue = queues or (Queue(), Queue())
        self.study, self.sample, self.method, self.best = study, sample, method, best
        # A table's study shows only the rows in focus, and the user's pieces may read them.
        reads_study = bool(sample.about) and isinstance(sample.task.loss, PiecewiseLinear)
        self._can_wait = can_wait(sample.task.loss, sample.task.limits) and not reads_study
        self._is_stacked = self._can_wait and method.is_built_in
        self.everything = np.arange(len(sample.data))
        # Each rule has a stream of its own, so asking for another changes none.
        *streams, own = sample.rng.spawn(len(METHODS) + 1)
        self._streams = dict(zip(METHODS, streams, strict=True))
        self._seed = own.integers(2**32, size=4).tolist()
        self.last_theta: Array | None = None
        #: In a ball, radius 0 is ERM, and competes with the others.
        self.candidates = method.radii if method.function else [0.0, *method.radii]

    def _arguments(self, radii: Any, rows: Index) -> tuple[Study, Task, Array, Any, list[float]]:
        sample, extra = self.sample, self.sample.focus(rows)
        task = sample.task._replace(groups=lambda: sample.groups()[rows])
        return self.study, task, sample.data[rows], extra, [float(each) for each in radii]

    def ask(self, radii: Any, rows: Index) -> Callable[[], Fits]:
        if self._is_stacked:
            return self._queue.add(lambda: self.method.path(*self._arguments(radii, rows)))
        return lambda: self.method.decide(*self._arguments(radii, rows), self._seed)

    def rows(self, rules: list[Rule]) -> Callable[[], Iterator[Row]]:
        """ERM's, and then one for each radius."""
        read_erm, read_own = self.of_erm(), self.at(self.method.radii, rules)

        def read() -> Iterator[Row]:
            first, of_erm = read_erm()
            own, chosen = read_own(of_erm)
            places = range(len(self.candidates) - len(own) - 1, len(self.candidates))
            for place, row in zip(places, [first, *own], strict=True):
                yield row | {f"chosen_{rule}": place == each for rule, each in chosen.items()}

        return read

    def of_erm(self) -> Callable[[], tuple[Row, Score]]:
        task, data, queue = self.sample.task, self.sample.data, self._erm_queue
        fit: Callable[[], Fits] = lambda: [erm(task, data)]  # noqa: E731
        if self._can_wait:
            fit = queue.add(lambda: Path(Request.of(task.loss, data, None, None, ()), [0.0]))

        def read() -> tuple[Row, Score]:
            try:
                ((row, score),) = self._scored(fit, queue if self._can_wait else None, None)[1]
            except FAILURES as error:
                row, score = {"failure_reason": f"ERM: {error}"}, Score({}, None)
            name = "erm" if self.method.function else self.method.name
            return self._labelled(row, name, 0.0, True), score

        return read

    def at(
        self, radii: list[float], rules: list[Rule]
    ) -> Callable[[Score], tuple[list[Row], dict[str, int | None]]]:
        """A row for each radius, and each rule's choice. A failure leaves its reason there."""
        fit, choices = self.ask(radii, self.everything), {r.method: self.choice(r) for r in rules}
        queue = self._queue if self._is_stacked else None

        def read(of_erm: Score) -> tuple[list[Row], dict[str, int | None]]:
            try:
                path, scores = self._scored(fit, queue, of_erm)
                rows, has_value = (
                    [row for row, _ in scores],
                    not np.isnan([each.value for each in path]).any(),
                )
                # The bootstrap has no choice for a method with no value.
                chosen = {
                    rule: choose() if has_value or rule != "bootstrap" else None
                    for rule, choose in choices.items()
                }
            except FAILURES as error:
                rows = [{"failure_reason": str(error)}] * len(radii)
                chosen = dict.fromkeys(choices, len(self.candidates) - 1)
            name, is_ball = self.method.name, not self.method.function
            pairs = zip(rows, radii, strict=True)
            return [self._labelled(row, name, radius, is_ball) for row, radius in pairs], chosen

        return read

    def _scored(
        self, fit: Callable[[], Fits], queue: Queue | None, erm: Score | None
    ) -> tuple[Fits, list[tuple[Row, Score]]]:
        # Other trials and folds move the study's focus, both before the fit and during it.
        self.sample.focus(self.everything)
        start, path = time.perf_counter(), fit()
        seconds = queue.seconds if queue else (time.perf_counter() - start) / len(path)
        self.sample.focus(self.everything)
        return path, [self._row(each, erm, seconds) for each in path]

    def _labelled(self, row: Row, name: str, radius: float, is_ball: bool) -> Row:
        label = {"method": name, "radius": radius, "risk": math.nan}
        return label | row | self.sample.about | {"is_ball": is_ball}

    def _row(
        self, found: Solution | Decision, erm: Score | None, seconds: float
    ) -> tuple[Row, Score]:
        score = scored(self.study, self.sample, found.theta, erm)
        excess = {} if self.best is None else {"excess_risk": score.columns["risk"] - self.best}
        row = score.columns | excess | _evidence(found) | {"fit_seconds": seconds}
        self.last_theta = found.theta
        return row | details(self.study, self.sample, found.theta, score), score

    def choice(self, rule: Rule) -> Callable[[], int]:
        """A place among the candidates."""
        if len(self.candidates) == 1:
            return lambda: 0
        (loss, limits, *_), data = self.sample.task, self.sample.data
        radii, weights = np.array(self.candidates), np.full(len(data), 1 / len(data))
        splits = self.sample.splits(rule, self._streams[rule.method])
        scores = rule.scores(self.ask, radii, loss, limits, data, weights, splits)
        return lambda: self.candidates.index(rule.best(radii, scores()))


class Rebalancing:
    """A backtest's windows in turn. Each radius and each rule trades from its own last shares."""

    def __init__(self, samples: Forward, method: Method, rules: list[Rule]) -> None:
        assert isinstance(samples.study, Backtest)
        self.samples, self.study, self.method, self.rules = samples, samples.study, method, rules
        self._held: dict[str, dict[str, float]] = {}

    def __call__(self, index: int) -> list[Row]:
        with self._trial("erm", index) as trial:
            first, of_erm = trial.of_erm()()
        rows = [first]
        for radius in self.method.radii:
            with self._trial(f"radius {radius}", index) as trial:
                rows += trial.at([radius], [])(of_erm)[0]
        for rule in self.rules:
            with self._trial(rule.method, index) as trial:
                place = trial.at(self.method.radii[:1], [rule])(of_erm)[1][rule.method]
                if place is not None:
                    (row,) = trial.at([trial.candidates[place]], [])(of_erm)[0]
                    rows.append(row | {"is_rule": True, f"chosen_{rule.method}": True})
        flags = dict.fromkeys(["is_rule", *(f"chosen_{each.method}" for each in self.rules)], False)
        return [row | {name: row.get(name, False) for name in flags} for row in rows]

    @contextmanager
    def _trial(self, series: str, index: int) -> Iterator[Trial]:
        self.study.hold(self._held.get(series), self.samples.horizon)
        yield (trial := Trial(self.study, self.samples(index), self.method, None))
        if trial.last_theta is not None:
            assert trial.sample.test is not None
            self._held[series] = self.study._carried(trial.last_theta, trial.sample.test.points)


def best_risk(samples: Simulation | Splitter) -> float | None:
    known = samples.study.best_risk() if isinstance(samples, Simulation) else None
    return None if known is None else number("best_risk()", known)


def run(
    *,
    source: str,
    parameters: Row,
    labels: Row,
    n: int,
    method: Row,
    options: Row,
    rules: list[Row],
    test_size: int,
    split: Row,
    seed: int,
    trials: int,
    threads: int,
) -> pd.DataFrame:
    """`labels` and `options` are the study's and the method's keywords as the table shows them."""
    with blaming(source):
        samples = sampler(load_study(source, parameters), n, seed, trials, test_size, split)
        best, fitter = best_risk(samples), Method(**method)

    choosers, in_turn = [Rule(**rule) for rule in rules], None
    if isinstance(samples, Forward) and isinstance(samples.study, Backtest) and samples.study.cost:
        in_turn = Rebalancing(samples, fitter, choosers)

    queues = Queue(), Queue()

    def read(index: int, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
        with blaming(source):
            samples(index)  # Later trials have begun, and a study may remember its last sample.
            yield from rows()

    def trial(index: int) -> Iterable[Row]:
        with blaming(source):
            if in_turn is not None:
                return in_turn(index)
            return read(
                index, Trial(samples.study, samples(index), fitter, best, queues).rows(choosers)
            )

    size = min(n, len(samples.rows)) if isinstance(samples, Splitter) else n
    shown = {**labels, "n": size, **options, "seed": seed}
    return run_trials(trial, samples.trials, shown, threads, in_turn is not None, samples.entries)
