"""A study's jobs: ERM's fits, and one method's rows beside ERM's."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from kerneldro.selection.methods import SelectionMethod
from kerneldro.studies.fitting import (
    FAILURES,
    Comparison,
    Fitted,
    Timed,
    Trial,
    erm_row,
    stored_erm,
)
from kerneldro.studies.loading import Source, error_context, load_study
from kerneldro.studies.loop import Row, Trials, run_trials
from kerneldro.studies.methods import ERM, Candidate, Method, method_of
from kerneldro.studies.samples import Sampler, Splitter, sampler
from kerneldro.studies.scoring import HAS_ERM, PLACE, Score, scored


def samples_of(source: Source, parameters: Row, shifts: Sequence[Row] = (), **keys: Any) -> Sampler:
    """Load a study, and return its sampler.

    Each of `shifts` has the `parameters` of a test and their `labels`.
    """
    with error_context(source):
        study = load_study(source, parameters)
        shifted = [(s["labels"], load_study(source, parameters | s["parameters"])) for s in shifts]
        return sampler(study, shifts=shifted or None, **keys)


class Scorer:
    """Gives a trial's rows: for each shift, ERM's and then one for each candidate."""

    def __init__(self, method: Method, columns: dict[str, list[Any]] | None = None) -> None:
        self.method, self._columns = method, columns or {}

    def __call__(self, fitted: Fitted) -> Iterator[Row]:
        trial, count = fitted.trial, len(self.method.candidates)
        erm = self.of_erm(trial, fitted.erm)
        try:
            own = self.scores(trial, fitted.fits, erm)
            choices = dict(fitted.choices)
            if any(math.isnan(each.columns["value"]) for each in own[0]):
                choices.pop("bootstrap", None)  # It has no choice for a method with no value.
            chosen = {name: choose().place for name, choose in choices.items()}
        except FAILURES as error:
            own = [[Score({"failure_reason": str(error)})] * len(fitted.candidates)] * len(erm)
            chosen = dict.fromkeys(fitted.choices, count - 1)
        for first, others in zip(erm, own, strict=True):
            scores = [first, *others]
            for place, score in enumerate(scores, start=count - len(scores)):
                flags = {f"chosen_{name}": chosen.get(name) == place for name in fitted.choices}
                yield self.row(trial, first, score, None if score is first else place) | flags

    def of_erm(self, trial: Trial, read: Callable[[], Timed]) -> list[Score]:
        try:
            return [each for (each,) in self.scores(trial, read, None)]
        except FAILURES as error:
            return [
                Score({"failure_reason": f"ERM: {error}"}, t.labels) for t in trial.sample.tests
            ]

    def scores(
        self, trial: Trial, read: Callable[[], Timed], erm: list[Score] | None
    ) -> list[list[Score]]:
        """Score each fit under each shift."""
        timed, tests = read(), trial.sample.tests
        return [
            [
                scored(trial, test, fit, timed.seconds, erm[place] if erm else None)
                for fit in timed.fits
            ]
            for place, test in enumerate(tests)
        ]

    def row(self, trial: Trial, erm: Score, score: Score, place: int | None) -> Row:
        """Return one row of the job's table. With no `place` among the candidates, it is ERM's."""
        method = self.method
        candidate: Candidate = ERM if place is None else method.candidates[place]
        name = "erm" if place is None and not method.has_erm else method.name
        row = {**erm.labels, "method": name, "radius": candidate["radius"], "risk": math.nan}
        if self._columns:
            row |= {PLACE: place or 0} | method.tuned_cells(candidate, self._columns)
        return row | score.columns | trial.sample.about | {HAS_ERM: place is None or method.has_erm}


class InTurn:
    """The windows of a study with `carry`. Each series of decisions has its own state."""

    def __init__(self, comparison: Comparison, scorer: Scorer) -> None:
        self.comparison, self.scorer = comparison, scorer
        self._states: dict[Any, Any] = {}

    def _trial(self, series: Any, index: int) -> Trial:
        samples = self.comparison.samples
        samples.study._carried = self._states.get(series)
        return Trial(samples(index), self.comparison.method)

    def _carry(self, series: Any, trial: Trial, score: Score) -> None:
        if score.theta is not None:
            (test,) = trial.sample.tests
            assert test.rows is not None
            self._states[series] = test.study.carry(score.theta.copy(), test.rows.points.copy())

    def erm(self, index: int) -> list[Row]:
        """Fit ERM in this window, and return its row as `erm_row` gives it."""
        read = self.comparison.ask_erm(trial := self._trial("erm", index), index)
        row = erm_row(trial, read)
        self._carry("erm", trial, self.scorer.of_erm(trial, partial(stored_erm, row))[0])
        return [row]

    def __call__(self, index: int) -> list[Row]:
        method, selections, scorer = self.comparison.method, self.comparison.selections, self.scorer
        trial = self._trial("erm", index)
        (erm,) = scorer.of_erm(trial, self.comparison.ask_erm(trial, index))
        self._carry("erm", trial, erm)
        flags = dict.fromkeys(["is_rule", *(f"chosen_{each.method}" for each in selections)], False)
        rows = [scorer.row(trial, erm, erm, None) | flags]
        for place in range(method.has_erm, len(method.candidates)):
            rows.append(self._row(place, index, erm) | flags)
        # The bootstrap has no choice for a method with no value.
        has_value = not math.isnan(rows[-1].get("value", 0))
        for selection in (each for each in selections if has_value or each.method != "bootstrap"):
            marks = {"is_rule": True, f"chosen_{selection.method}": True}
            rows.append(self._row(selection.method, index, erm, selection) | flags | marks)
        return rows

    def _row(
        self, series: Any, index: int, erm: Score, selection: SelectionMethod | None = None
    ) -> Row:
        """Fit the candidate whose place is `series`, or else the one that `selection` chooses."""
        trial, candidates = self._trial(series, index), self.comparison.method.candidates
        place = len(candidates) - 1
        try:
            place = trial.ask_choice(selection)().place if selection else series
            ((score,),) = self.scorer.scores(trial, trial.ask_fits([candidates[place]]), [erm])
        except FAILURES as error:
            score = Score({"failure_reason": str(error)})
        self._carry(series, trial, score)
        return self.scorer.row(trial, erm, score, place)


def run(*, threads: int, **keys: Any) -> pd.DataFrame:
    return run_trials(partial(_trials, **keys), threads)


def _trials(
    source: Source,
    labels: Row,
    options: Row | None = None,
    method: Row | None = None,
    tuned_columns: dict[str, list[Any]] | None = None,
    selections: Sequence[Row] = (),
    erm: pd.DataFrame | None = None,
    **keys: Any,
) -> Trials:
    """Set up one method's job.

    With no `method`, fit ERM, and give the table that the others take as `erm`. `labels` and
    `options` are the study's and the method's keywords as the table shows them. The other keys are
    those of `samples_of`.
    """
    samples, fitter = samples_of(source, **keys), method_of(**method or {"name": "erm"})
    scorer = Scorer(fitter, tuned_columns)
    choosing = [SelectionMethod(**each) for each in selections]
    comparison = Comparison(samples, fitter, scorer, choosing, stored_erm=erm)
    size = min(samples.n, len(samples.rows)) if isinstance(samples, Splitter) else samples.n
    trials = comparison.trials({**labels, "n": size, **(options or {}), "seed": keys["seed"]})
    if samples.study._has_state:
        in_turn = InTurn(comparison, scorer)
        trials = trials._replace(begin=in_turn if method else in_turn.erm, in_turn=True)
    elif method is None:
        trials = trials._replace(begin=comparison.begin_erm)
    return trials._replace(guard=partial(error_context, source))
