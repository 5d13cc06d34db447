"""The one trial: fit a method beside ERM, and choose among its candidates.

A study, `figure2`, `own_data`, `suite` and `least_squares` differ only in their samples, their
methods and the rows that they write of a trial.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kerneldro.inputs.checks import Array, Index, numbered_as
from kerneldro.losses.risk_limits import ImpossibleLimitError
from kerneldro.selection.methods import METHODS, SelectionMethod
from kerneldro.solution import SolverError
from kerneldro.studies.decisions import Decision, Fit
from kerneldro.studies.loop import Row, Trials
from kerneldro.studies.methods import ERM, Candidate, Method, Pending, Robust, Training
from kerneldro.studies.samples import Sample, Sampler

#: These fail one trial. Any other error stops the run.
FAILURES = SolverError, ImpossibleLimitError
STREAMS = *METHODS, "function", "metrics"


class Choice(NamedTuple):
    #: Among the method's candidates.
    place: int
    #: The selection method's score of each candidate, if there was a choice to make.
    scores: Array | None = None


class Timed(NamedTuple):
    fits: Sequence[Fit]
    #: The mean time of one.
    seconds: float


class Trial:
    """Its `ask_` methods return at once, with a function that gives the result.

    Whatever a method is asked for before any result is read is solved in the same stacks.
    """

    def __init__(self, sample: Sample, method: Method) -> None:
        self.sample, self.method = sample, method

    def _stream(self, name: str) -> np.random.Generator:
        """Give each selection method its own random stream, so that adding one changes none."""
        return np.random.default_rng(self._seeds[STREAMS.index(name)])

    @cached_property
    def _seeds(self) -> list[np.random.SeedSequence]:
        return self.sample.rng.bit_generator.seed_seq.spawn(len(STREAMS))  # type: ignore[attr-defined]

    @cached_property
    def _seed(self) -> list[int]:
        return list(self._stream("function").integers(2**32, size=4).tolist())

    @cached_property
    def metrics_seed(self) -> int:
        return int(self._stream("metrics").integers(2**32))

    def focus(self, rows: Index | None = None) -> Array | None:
        """Let the study see just these training rows, or all, and return its extra support."""
        return self.sample.focus(np.arange(len(self.sample.rows)) if rows is None else rows)

    def training(self, rows: Index | None = None) -> Training:
        sample, extra = self.sample, self.focus(rows)
        whole = Training(
            sample.study, sample.rows, extra, sample.groups, lambda: self._seed, sample.rng
        )
        return whole if rows is None else whole.of(rows)

    def _ask(self, method: Method, candidates: Sequence[Candidate], rows: Index | None) -> Pending:
        pending = method.ask(self.training(rows), candidates)

        def read() -> Sequence[Fit]:
            self.focus(rows)  # Other trials and folds have moved it since.
            return pending()

        return read

    def ask_fits(
        self, candidates: Sequence[Candidate], method: Method | None = None
    ) -> Callable[[], Timed]:
        """Ask for fits on all the training rows."""
        fitter = method or self.method
        pending = self._ask(fitter, candidates, None)
        return lambda: Timed(pending(), fitter.queue.seconds)

    def ask_choice(self, selection: SelectionMethod) -> Callable[[], Choice]:
        candidates, sample = self.method.candidates, self.sample
        if len(candidates) == 1:
            return lambda: Choice(0)

        def ask(places: Index, fitted: Index) -> Pending:
            return self._ask(self.method, [candidates[place] for place in places], fitted)

        def evaluate(
            fits: Sequence[Fit], fitted: Index, held: Index
        ) -> Iterator[tuple[float, Any]]:
            rows = sample.rows[held]
            for decision in [fit.on(rows) for fit in fits]:
                with numbered_as(held):
                    of_limits = [losses for _, losses in rows.limits(decision.theta)]
                    yield decision.value, [decision.losses(rows), *of_limits]

        radii, size = np.array([each["radius"] for each in candidates]), len(sample.rows)
        measures = [each.measure(sample.rows.points.shape[1]) for each in sample.rows.task.limits]
        splits = sample.splits(selection, self._stream(selection.method))
        weights = np.full(size, 1 / size)
        read = selection.scores(ask, evaluate, radii, measures, weights, splits, sample.criterion)

        def choose() -> Choice:
            scores = read()
            self.focus()
            return Choice(selection.best(radii, scores), scores.main)

        return choose


class Fitted(NamedTuple):
    """Each function gives one result of a trial, or raises its failure. Call each at most once."""

    index: int  # type: ignore[assignment]
    trial: Trial
    erm: Callable[[], Timed]
    #: Of `candidates`, which are the method's without ERM.
    fits: Callable[[], Timed]
    candidates: list[Candidate]
    choices: dict[str, Callable[[], Choice]]


class Comparison:
    """A method beside ERM on a sampler's trials. `describe` gives the rows of one.

    `stored_erm` is a table of ERM's fits from `erm_row`, which are then not made again.
    """

    def __init__(
        self,
        samples: Sampler,
        method: Method,
        describe: Callable[[Fitted], Iterable[Row]] = lambda _: (),
        selections: Sequence[SelectionMethod] = (),
        erm: Method | None = None,
        stored_erm: pd.DataFrame | None = None,
    ) -> None:
        self.samples, self.method, self.describe = samples, method, describe
        self.selections = selections
        self._erm = erm or Robust("erm")
        self._stored = (
            None if stored_erm is None else stored_erm.set_index("trial").to_dict("index")
        )

    def trials(self, labels: Row) -> Trials:
        return Trials(self.begin, self.samples.trials, labels, self.samples.entries)

    def ask_erm(self, trial: Trial, index: int) -> Callable[[], Timed]:
        if self._stored is None:
            return trial.ask_fits([ERM], self._erm)
        return partial(stored_erm, self._stored[index])

    def begin_erm(self, index: int) -> Iterator[Row]:
        """Fit ERM alone, for the table that other jobs take as `stored_erm`."""
        trial = Trial(self.samples(index), self.method)
        return map(erm_row, [trial], [self.ask_erm(trial, index)])

    def begin(self, index: int) -> Iterator[Row]:
        trial = Trial(self.samples(index), self.method)
        choices = {selection.method: trial.ask_choice(selection) for selection in self.selections}
        own = self.method.candidates[self.method.has_erm :]
        fitted = Fitted(index, trial, self.ask_erm(trial, index), trial.ask_fits(own), own, choices)

        def rows() -> Iterator[Row]:
            self.samples.restore(index)
            yield from self.describe(fitted)

        return rows()


def erm_row(trial: Trial, read: Callable[[], Timed]) -> Row:
    """Return ERM's fit, as a row of the table that every method's job reads."""
    try:
        (fit,), seconds = read()
    except FAILURES as error:
        return {"failure_reason": str(error)}
    decision = fit.on(trial.sample.rows)
    theta = json.dumps({"theta": np.asarray(decision.theta).tolist()})
    return {**decision.evidence(), "fit_seconds": seconds, "theta": theta}


def stored_erm(row: Any) -> Timed:
    if not isinstance(row.get("theta"), str):
        raise SolverError(row["failure_reason"])
    theta = np.array(json.loads(row["theta"])["theta"])
    evidence = (row[name] for name in ("value", "bound", "gap", "solver"))
    return Timed([Decision(theta, *evidence)], row.get("fit_seconds", math.nan))
