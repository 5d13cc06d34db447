"""Call all that a study's jobs would, once and cheaply, to show a mistake before any starts."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.losses.risk_limits import RiskMeasure
from kerneldro.selection.methods import require_rowwise
from kerneldro.solvers.cuts.risks import Risk
from kerneldro.studies.base import overrides
from kerneldro.studies.decisions import Decision
from kerneldro.studies.fitting import FAILURES, Trial
from kerneldro.studies.loading import Source, error_context, forgetting_imports, load_study
from kerneldro.studies.loop import Row, generator
from kerneldro.studies.methods import ERM, Method, Robust, method_of
from kerneldro.studies.samples import Sample, Sampler, Splitter, drawn
from kerneldro.studies.scoring import scored
from kerneldro.studies.trials import samples_of

#: The size of the test sample.
TEST_SIZE = 1000


def check_study(
    source: Source,
    parameters: Row,
    shifts: Sequence[Row],
    sizes: list[int],
    methods: list[Row],
    split: Row,
) -> None:
    keys = {"seed": 0, "trials": 1, "test_size": TEST_SIZE, "split": split}
    with _quiet_unless_it_fails(), error_context(source):
        for n in sizes[::-1]:
            samples = samples_of(source, parameters, shifts, n=n, **keys)
            _require_same_draws(samples, load_study(source, parameters))
            samples.restore(0)
            sample = samples(0)
            sample.rows.checked("what sample(rng, n) returns")
        trial, task = Trial(sample, Robust("erm")), sample.rows.task
        with suppress(*FAILURES):
            (erm,) = trial.ask_fits([ERM])().fits
            assert isinstance(erm, Decision)
            require_rowwise(task.loss, task.limits, np.asarray(erm.theta), sample.rows.points)
            for test in sample.tests:
                scored(trial, test, erm, 0.0, None)
        for each in methods:
            try_method(sample, method_of(**each))


def data_digest(source: str, parameters: Row, n: int, shifts: Sequence[Row] = ()) -> str:
    """Return a digest of a study's tables or first draws.

    They may come from files that Python never sees being opened.
    """
    digest = hashlib.sha256()
    with forgetting_imports(), _quiet_unless_it_fails(), error_context(source):
        for shift in [Row(), *(each["parameters"] for each in shifts)]:
            study = load_study(source, parameters | shift)
            tables = [study.test_data] * overrides(type(study), "test_data")
            if overrides(type(study), "sample"):
                for draw in (study.sample, study.test_sample):
                    with np.errstate(over="ignore"):  # Another machine may draw other last bits.
                        digest.update(np.asarray(draw(generator(0), n), np.float32).tobytes())
            else:
                tables.append(study.data)
            for table in (pd.DataFrame(read()) for read in tables):
                rows = pd.util.hash_pandas_object(table).to_numpy()
                digest.update(repr(list(table.columns)).encode() + rows.tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def _quiet_unless_it_fails() -> Iterator[None]:
    """Hide what the user's code prints unless it fails, since the jobs will log the same."""
    try:
        with redirect_stdout(printed := io.StringIO()):
            yield
    except ValueError:
        print(printed.getvalue(), end="", flush=True)
        raise


def _require_same_draws(samples: Sampler, study: Any) -> None:
    """Compare what the sampler has read with what another instance of its study gives."""
    n, draws, tables = samples.n, dict[str, Callable[[], Any]](), {}
    if overrides(type(study), "test_data"):
        tables["test_data()"] = study._read(study.test_data()), study.test_data
    if isinstance(samples, Splitter):
        tables["data()"] = samples.rows, study.data
    else:
        for name, method in [("sample", study.sample), ("test_sample", study.test_sample)]:
            what = f"{name}(rng, n)"
            draws[what] = lambda what=what, method=method: drawn(what, method(generator(0), n), n)  # type: ignore[misc]
    for what, (first, read) in tables.items():
        if not np.array_equal(first, study._read(read()), equal_nan=True):
            raise ValueError(
                f"{what} must give the same rows each time, or methods would see different data"
            )
    draws["extra_support(rng, n)"] = lambda: (one := samples(0)).focus(np.arange(len(one.rows)))
    for what, draw in draws.items():
        if not np.array_equal(draw(), draw()):
            raise ValueError(
                f"{what} must draw from `rng` alone, or methods would see different data"
            )


def try_method(sample: Sample, method: Method) -> None:
    """Run the user's code at its first and last candidates. A built-in ball is only set up."""
    trial, own = Trial(sample, method), method.candidates[method.has_erm :]
    if isinstance(method, Robust) and not (method.ball or method.is_local):
        for candidate in own if method.tuned else own[-1:]:
            _try_ball(trial, method, candidate)
        return
    test = sample.tests[0]
    if test.rows is not None and isinstance(method, Robust):
        # With neighbours, each test row costs a solve.
        test = test._replace(rows=test.rows[np.arange(2)], table=None)
    with suppress(*FAILURES):
        for fit in trial.ask_fits(own[:1] * (len(own) > 1) + own[-1:])().fits:
            scored(trial, test, fit, 0.0, None)


def _try_ball(trial: Trial, method: Robust, candidate: Row) -> None:
    training = trial.training()
    (loss, limits, *_), data = training.rows.task, training.rows.points
    ball = method.built_in_ball(training, method.options | candidate).suited_to(loss).placed(data)
    ball.check(loss, "what sample(rng, n) returns", data)
    if ball.extra_support is not None:
        loss.check("what extra_support(rng, n) returns", ball.extra_support)
    ambiguity_set = ball.bind(data, np.full(len(data), 1 / len(data)))
    if limits or loss.needs_cuts(data):
        for measure in (RiskMeasure(loss), *(each.measure(data.shape[1]) for each in limits)):
            Risk(measure, ambiguity_set)
    else:
        ambiguity_set.bind(loss, candidate["radius"])
