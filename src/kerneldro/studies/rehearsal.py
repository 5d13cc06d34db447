"""Call all that a study's jobs would, once and cheaply, to show a mistake before any starts."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import numpy as np
import pandas as pd

from kerneldro.checks import Array
from kerneldro.limits import RiskMeasure
from kerneldro.selection import require_rowwise
from kerneldro.solvers.cuts.risks import Risk
from kerneldro.studies.base import Study, overrides
from kerneldro.studies.loading import blaming, forgetting_imports, load_study
from kerneldro.studies.loop import Row, drawn, generator
from kerneldro.studies.methods import Method, erm
from kerneldro.studies.samples import Sample, Simulation, Splitter, sampler
from kerneldro.studies.scoring import details, scored
from kerneldro.studies.trials import FAILURES, best_risk


def rehearse(
    source: str, parameters: Row, sizes: list[int], methods: list[Method], split: Row
) -> None:
    with _quiet_unless_it_fails(), blaming(source):
        for n in sizes[::-1]:
            study = load_study(source, parameters)
            samples = sampler(study, n, 0, 1, 1000, split)
            _require_same_draws(study, samples, n)
            sample = samples(0)
            sample.task.check("what sample(rng, n) returns", sample.data)
        best_risk(samples)
        with suppress(*FAILURES):
            theta = erm(sample.task, sample.data).theta
            require_rowwise(sample.task.loss, sample.task.limits, theta, sample.data)
            details(study, sample, theta, scored(study, sample, theta, None))
        for method in methods:
            _try_method(study, sample, method)


def data_digest(source: str, parameters: Row, n: int) -> str:
    """Of a study's table or its first draws, which may come from files that Python never opens."""
    with forgetting_imports(), _quiet_unless_it_fails(), blaming(source):
        study = load_study(source, parameters)
        if overrides(type(study), "sample"):
            # Another machine may draw other last bits.
            draws = (draw(generator(0), n) for draw in (study.sample, study.test_sample))
            with np.errstate(over="ignore"):
                content = b"".join(np.asarray(each, np.float32).tobytes() for each in draws)
        else:
            table = pd.DataFrame(study.data())
            rows = pd.util.hash_pandas_object(table).to_numpy()
            content = repr(list(table.columns)).encode() + rows.tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


@contextmanager
def _quiet_unless_it_fails() -> Iterator[None]:
    """The jobs will print the same into their logs, if they start."""
    try:
        with redirect_stdout(printed := io.StringIO()):
            yield
    except ValueError:
        print(printed.getvalue(), end="", flush=True)
        raise


def _require_same_draws(study: Study, samples: Simulation | Splitter, n: int) -> None:
    draws: dict[str, Callable[[], Any]] = {}
    if isinstance(samples, Simulation):
        for name, method in [("sample", study.sample), ("test_sample", study.test_sample)]:
            what = f"{name}(rng, n)"
            draws[what] = lambda what=what, method=method: drawn(what, method(generator(0), n), n)  # type: ignore[misc]
    elif not np.array_equal(samples.rows, study._read(study.data()), equal_nan=True):
        raise ValueError(
            "data() must give the same rows each time, or methods would see different data"
        )
    draws["extra_support(rng, n)"] = lambda: _extra_support(samples(0))
    for what, draw in draws.items():
        if not np.array_equal(draw(), draw()):
            raise ValueError(
                f"{what} must draw from `rng` alone, or methods would see different data"
            )


def _extra_support(sample: Sample) -> Array | None:
    return sample.focus(np.arange(len(sample.data)))


def _try_method(study: Study, sample: Sample, method: Method) -> None:
    task = sample.task._replace(groups=sample.groups)
    (loss, limits, *_), data, extra = task, sample.data, _extra_support(sample)
    if method.function or method.ball:
        with suppress(*FAILURES):
            method.decide(study, task, data, extra, method.radii[-1:])
        return
    ball = task.suited(method.built_in_ball(study, extra)).suited_to(loss).placed(data)
    ball.check(loss, "what sample(rng, n) returns", data)
    if ball.extra_support is not None:
        loss.check("what extra_support(rng, n) returns", ball.extra_support)
    region = ball.bind(data, np.full(len(data), 1 / len(data)))
    if limits or loss.needs_cuts(data):
        for measure in (RiskMeasure(loss), *(each.measure(data.shape[1]) for each in limits)):
            Risk(measure, region)
    else:
        region.bind(loss, method.radii[-1])
