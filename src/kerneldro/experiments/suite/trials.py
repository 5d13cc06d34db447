"""One method on one problem: at both sizes, each decision is scored with and without the shift."""

import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from kerneldro.checks import Array
from kerneldro.experiments.suite.problems import PROBLEMS
from kerneldro.selection import Rule
from kerneldro.studies.base import Study
from kerneldro.studies.loop import Row, run_trials
from kerneldro.studies.methods import Method, erm
from kerneldro.studies.samples import Sample, Simulation
from kerneldro.studies.trials import FAILURES, Trial

GROUPS = 4


def quartiles(rows: Array) -> Array:
    """No bundled problem has groups of its own, so the first column gives them."""
    return rows[:, 0].argsort().argsort() * GROUPS // len(rows)


class Runner:
    def __init__(self, problem: str, method: Row, folds: int, seed: int) -> None:
        self.problem, self.seed = PROBLEMS[problem], seed
        unit = self.problem.length if method["name"] == "wasserstein" else 1.0
        self.method = Method(**method)
        self.method.radii = [unit * each for each in self.method.radii]
        self.rule = Rule("cv", folds, 0.2, 0.9, 1)

    def __getstate__(self) -> Row:
        """A study may hold a compiled program, so each worker makes its own."""
        return {name: value for name, value in vars(self).items() if name != "_laws"}

    @cached_property
    def _laws(self) -> list[tuple[Study, float]]:
        """The training law and the shifted one, each with its least risk."""
        studies = [self.problem.kind(**self.problem.parameters), self.problem.shifted()]
        return [(each, float(each.best_risk() or 0)) for each in studies]

    def sample(self, n: int, index: int) -> Sample:
        sample = Simulation(self._laws[0][0], n, self.seed, 1, 100)(index)
        return sample._replace(groups=lambda: quartiles(sample.data))

    def __call__(self, index: int) -> Iterator[Row]:
        for n in self.problem.sizes:
            sample = self.sample(n, index)
            try:
                decisions = self._decisions(sample)
            except FAILURES as error:
                yield from (
                    {"n": n, "is_shifted": each, "failure_reason": str(error)}
                    for each in (False, True)
                )
                continue
            for is_shifted, (law, best) in enumerate(self._laws):
                row: Row = {"n": n, "is_shifted": bool(is_shifted)}
                for prefix, (found, radius, seconds) in zip(("erm_", ""), decisions, strict=True):
                    risk = float(law.risk(found.theta) or 0)
                    is_reliable = not risk if sample.task.limits else found.value >= risk
                    row |= {f"{prefix}excess_risk": risk - best, f"{prefix}fit_seconds": seconds}
                    row[f"{prefix}reliability"] = (
                        np.nan if np.isnan(found.value) else float(is_reliable)
                    )
                    row |= {} if prefix else {"radius": radius, "value": found.value}
                yield row

    def _decisions(self, sample: Sample) -> list[tuple]:
        """ERM's and the method's, each with its radius and its seconds."""
        start = time.perf_counter()
        plain = erm(sample.task, sample.data), 0.0, time.perf_counter() - start
        start, trial = time.perf_counter(), Trial(self._laws[0][0], sample, self.method, None)
        radius = trial.candidates[trial.choice(self.rule)()]
        (found,) = trial.ask([radius], trial.everything)()
        seconds = time.perf_counter() - start
        return [plain, (found, radius, seconds)]

    def refusal(self) -> str | None:
        """Why the method does not apply, from a first sample at its largest radius."""
        sample = self.sample(self.problem.sizes[0], 0)
        trial = Trial(self._laws[0][0], sample, self.method, None)
        try:
            trial.ask(self.method.radii[-1:], trial.everything)()
        except FAILURES:
            return None
        except ValueError as error:
            return str(error)
        return None


def run(
    *, problem: str, method: Row, label: str, folds: int, seed: int, trials: int, threads: int
) -> pd.DataFrame:
    runner = Runner(problem, method, folds, seed)
    labels = {"problem": problem, "method": method["name"], "label": label, "seed": seed}
    if reason := runner.refusal():
        cases = [
            {"n": n, "is_shifted": each, "refusal": reason}
            for n in runner.problem.sizes
            for each in (False, True)
        ]
        return run_trials(lambda index: cases, 1, labels)
    return run_trials(runner, trials, labels, threads)
