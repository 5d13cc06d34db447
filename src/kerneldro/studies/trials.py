"""One job of a study: a method's decisions beside ERM's, and the radius that each rule chooses."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from kerneldro.api import solve
from kerneldro.checks import Index
from kerneldro.selection import METHODS, Rule
from kerneldro.solution import Solution, SolverError
from kerneldro.studies.base import Study
from kerneldro.studies.loading import blaming, load_study
from kerneldro.studies.loop import Row, run_trials
from kerneldro.studies.methods import Decision, Method
from kerneldro.studies.samples import Sample, Simulation, Splitter, sampler
from kerneldro.studies.scoring import Score, details, number, scored


def _evidence(found: Solution | Decision) -> Row:
    if isinstance(found, Decision):
        return {"value": found.value, "bound": "none" if math.isnan(found.value) else "unchecked"}
    bound = "proved" if found.upper_bound_proved else "estimate"
    return {"value": found.value, "bound": bound, "gap": found.gap, "solver": found.solver}


class Trial:
    def __init__(self, study: Study, sample: Sample, method: Method, best: float | None) -> None:
        self.study, self.sample, self.method, self.best = study, sample, method, best
        self.everything = np.arange(len(sample.data))
        # Each rule has a stream of its own, so asking for another changes none.
        *streams, own = sample.rng.spawn(len(METHODS) + 1)
        self._streams = dict(zip(METHODS, streams, strict=True))
        self._seed = own.integers(2**32, size=4).tolist()
        #: In a ball, radius 0 is ERM, and competes with the others.
        self.candidates = method.radii if method.function else [0.0, *method.radii]

    def decide(self, radii: list[float], rows: Index) -> Sequence[Solution | Decision]:
        sample, extra = self.sample, self.sample.focus(rows)
        return self.method.decide(
            self.study, sample.loss, sample.data[rows], extra, radii, self._seed
        )

    def rows(self, rules: list[Rule]) -> Iterator[Row]:
        """ERM's, and then one for each radius. A `SolverError` leaves its reason in them."""
        method, sample = self.method, self.sample
        shared: Row = {"method": "erm" if method.function else method.name, "radius": 0.0}
        try:
            start = time.perf_counter()
            erm = solve(sample.loss, sample.data, progress=False)
            first, of_erm = self._row(erm, None, time.perf_counter() - start)
        except SolverError as error:
            first, of_erm = {"failure_reason": f"ERM: {error}"}, Score({}, None)
        try:
            start = time.perf_counter()
            path = self.decide(method.radii, self.everything)
            seconds = (time.perf_counter() - start) / len(path)
            own = [self._row(each, of_erm, seconds)[0] for each in path]
            chosen = {rule.method: self._chosen(rule, path) for rule in rules}
        except SolverError as error:
            own = [{"failure_reason": str(error)}] * len(method.radii)
            chosen = {rule.method: len(self.candidates) - 1 for rule in rules}
        places = range(len(self.candidates) - len(own) - 1, len(self.candidates))
        labels = [shared, *({"method": method.name, "radius": each} for each in method.radii)]
        for place, label, row in zip(places, labels, [first, *own], strict=True):
            flags = {f"chosen_{rule}": place == each for rule, each in chosen.items()}
            is_ball = not method.function or place < 0
            yield label | {"risk": math.nan} | row | flags | sample.about | {"is_ball": is_ball}

    def _row(
        self, found: Solution | Decision, erm: Score | None, seconds: float
    ) -> tuple[Row, Score]:
        score = scored(self.study, self.sample, found.theta, erm)
        excess = {} if self.best is None else {"excess_risk": score.columns["risk"] - self.best}
        row = score.columns | excess | _evidence(found) | {"fit_seconds": seconds}
        return row | details(self.study, self.sample, found.theta, score), score

    def _chosen(self, rule: Rule, path: Sequence[Solution | Decision]) -> int | None:
        """A place among the candidates. The bootstrap has none for a method with no value."""
        if rule.method == "bootstrap" and any(math.isnan(each.value) for each in path):
            return None
        if len(self.candidates) == 1:
            return 0
        loss, data, decide = (
            self.sample.loss,
            self.sample.data,
            partial(self.decide, self.candidates),
        )
        splits = self.sample.splits(rule, self._streams[rule.method])
        scores = rule.scores(decide, loss, data, np.full(len(data), 1 / len(data)), splits)
        return self.candidates.index(rule.best(np.array(self.candidates), scores))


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

    def trial(index: int) -> list[Row]:
        with blaming(source):
            started = Trial(samples.study, samples(index), fitter, best)
            return list(started.rows([Rule(**rule) for rule in rules]))

    size = min(n, len(samples.rows)) if isinstance(samples, Splitter) else n
    shown = {**labels, "n": size, **options, "seed": seed}
    return run_trials(trial, samples.trials, shown, threads)
