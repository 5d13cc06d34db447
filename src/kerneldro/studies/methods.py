"""A method fits some rows at each of its candidates: the settings that a trial chooses among."""

import inspect
import math
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from kerneldro.balls.base import Ball
from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.inputs.checks import Array, Index
from kerneldro.losses.piecewise import PiecewiseLinear
from kerneldro.solvers.batches import Queue, RadiusPath, can_wait
from kerneldro.solvers.request import Request
from kerneldro.studies.base import Study, overrides
from kerneldro.studies.decisions import Decision, Fit, as_fit
from kerneldro.studies.loading import Source, error_context, load_callable
from kerneldro.studies.neighbours import Neighbours
from kerneldro.studies.task import Rows

#: The values of a method's tuned keys. Its radius is NaN if the method has none.
Candidate = dict[str, Any]
#: Gives a fit for each candidate that was asked for. The solves wait until it is called.
Pending = Callable[[], Sequence[Fit]]
ERM: Candidate = {"radius": 0.0}


class Training(NamedTuple):
    """All that a method may know of the rows that it fits."""

    study: Study
    rows: Rows
    extra_support: Array | None
    #: Gives the study's label for each row.
    groups: Callable[[], Any]
    #: Gives the seed of a function's random numbers.
    seed: Callable[[], list[int]]
    #: The trial's own stream. What it gives depends on the order in which fits are asked for.
    rng: np.random.Generator

    def of(self, rows: Index) -> "Training":
        return self._replace(rows=self.rows[rows], groups=lambda: self.groups()[rows])


class Method(ABC):
    """`options` are its fixed keywords, and `tuned` has the values of its other tuned keys."""

    #: Whether its first candidate is ERM.
    has_erm = False

    def __init__(
        self,
        name: str,
        radii: Sequence[float] = (),
        options: dict[str, Any] | None = None,
        tuned: dict[str, list[Any]] | None = None,
    ) -> None:
        self.name, self.options, self.tuned = name, options or {}, tuned or {}
        self.candidates: list[Candidate] = [
            {**dict(zip(self.tuned, values, strict=True)), "radius": radius}
            for *values, radius in product(*self.tuned.values(), radii or [math.nan])
        ]
        #: The fits that are asked for before any is read are solved together.
        self.queue = Queue()

    def tuned_cells(self, candidate: Candidate, columns: dict[str, list[Any]]) -> dict[str, Any]:
        """Return a candidate's tuned values as cells of a table.

        `columns` has the name in the tables of each tuned key, and the texts of its values.
        """
        pairs = zip(columns.items(), self.tuned.items(), strict=True)
        return {
            column: texts[values.index(candidate[key])] if key in candidate else math.nan
            for (column, texts), (key, values) in pairs
        }

    def solves(self, candidates: int) -> int:
        """Return how many solves it takes to fit this many candidates."""
        return candidates

    @abstractmethod
    def ask(self, training: Training, candidates: Sequence[Candidate]) -> Pending: ...


class Robust(Method):
    """DRO in a built-in ball or in the user's own `ball`. With no radii it is ERM."""

    def __init__(
        self,
        name: str,
        radii: Sequence[float] = (),
        options: dict[str, Any] | None = None,
        tuned: dict[str, list[Any]] | None = None,
        ball: Source | None = None,
        solver: str = "auto",
        is_radius_fixed: bool = False,
    ) -> None:
        self.ball, self.solver, self._loaded = ball, solver, cache(load_callable)
        keys = {*(options or ()), *(tuned or ())} - set(self._named())
        self.is_local = "neighbours" in keys
        # Radius 0 competes with the others. On all the rows it is ERM, whatever the other keys.
        with_zero = [0.0] * (self.is_local and bool(radii) and not is_radius_fixed)
        super().__init__(name, [*with_zero, *radii], options, tuned)
        self.has_erm = bool(radii) and not (self.is_local or is_radius_fixed)
        self.candidates = [ERM] * self.has_erm + self.candidates

    def ask(self, training: Training, candidates: Sequence[Candidate]) -> Pending:
        paths: list[Pending] = []
        for tuned, alike in groupby(candidates, lambda each: each | {"radius": None}):
            options: dict[str, Any] = {
                key: value for key, value in (self.options | tuned).items() if key != "radius"
            }
            radii = [0.0 if math.isnan(each["radius"]) else each["radius"] for each in alike]
            if self.is_local:
                count = options.pop("neighbours")
                ask = partial(self._ask_some, training, options, radii)
                paths.append(Neighbours(training.rows, count, ask, len(radii)).policies)
            else:
                paths.append(self._ask_path(training, options, radii))
        return lambda: [fit for read in paths for fit in read()]

    def _ask_some(
        self, training: Training, options: dict[str, Any], radii: list[float], rows: Index
    ) -> Callable[[], list[Decision]]:
        return self._ask_path(training.of(rows), options, radii)

    def _ask_path(
        self, training: Training, options: dict[str, Any], radii: list[float]
    ) -> Callable[[], list[Decision]]:
        task = training.rows.task
        # A table's study shows only the rows that are being fitted, and its pieces may read them.
        has_table = not overrides(type(training.study), "sample")
        reads_study = has_table and isinstance(task.loss, PiecewiseLinear)
        waits = can_wait(task.loss, task.limits) and not reads_study and self.ball is None
        pending = []
        for ball, own_radii in self._paths(training, options, radii):
            make = partial(self._path, training, ball, own_radii)
            pending.append(self.queue.add(make) if waits else self.queue.alone(make))

        def read() -> list[Decision]:
            with error_context(self.ball) if self.ball else nullcontext():
                return [Decision.of(found, task) for path in pending for found in path()]

        return read

    def _path(self, training: Training, ball: Ball | None, radii: list[float]) -> RadiusPath:
        task, points = training.rows.task, training.rows.points
        request = Request.of(task.loss, points, ball, None, task.limits)
        return RadiusPath(request, radii, self.solver, with_distribution=False)

    def _paths(
        self, training: Training, options: dict[str, Any], radii: list[float]
    ) -> list[tuple[Ball | None, list[float]]]:
        """Return each ball with the radii that it serves. One path for many radii is far faster."""
        positive, zeros = [each for each in radii if each], [each for each in radii if not each]
        if not positive:
            return [(None, zeros)]
        if self.ball is None:
            return [(self.built_in_ball(training, options), radii)]
        with error_context(self.ball):
            balls = [self._own_ball(training, options, each) for each in positive]
        paths: list[tuple[Ball | None, list[Any]]] = [(each, [each.radius]) for each in balls]
        if all(_differs_in_radius_only(each, balls[0]) for each in balls[1:]):
            paths = [(balls[0], [each.radius for each in balls])]
        return [(None, zeros)] * bool(zeros) + paths

    def built_in_ball(self, training: Training, given: dict[str, Any]) -> Ball:
        options = dict(given)
        if options.get("domain") == "box":
            options["domain"] = training.study.domain()
            if options["domain"] is None:
                raise ValueError(
                    f"the {self.name} ball has `domain: box`, so domain() must return a kd.Box"
                )
        for key in {"norm", "cost", "label_cost"} & set(options):  # Infinity comes as text.
            options[key] = np.array(options[key], dtype=float)[()]
        if (kernel := options.get("kernel", "gaussian")) not in KERNELS:
            with error_context(kernel):
                own = self._loaded(kernel)
                keywords = {key: options[key] for key in ("bandwidth", "nu") if key in options}
                is_class = inspect.isclass(own)
                options["kernel"] = own(**keywords) if is_class else partial(own, **keywords)
        elif "kernel" in BALLS[self.name].keywords:
            options["kernel"] = KERNELS[kernel].with_options(**options)
        is_finite = options.get("domain", "support" if self.name == "mmd" else None) == "support"
        options["extra_support"] = training.extra_support if is_finite else None
        return _suited(BALLS[self.name].with_options(**options), training)

    def _named(self) -> Any:
        return inspect.signature(self._loaded(self.ball)).parameters if self.ball else ()

    def _own_ball(self, training: Training, options: dict[str, Any], radius: float) -> Ball:
        if "extra_support" in self._named():
            options = options | {"extra_support": training.extra_support}
        ball = self._loaded(self.ball)(radius=radius, **options)
        if not isinstance(ball, Ball) or ball.radius is None:
            raise ValueError(f"it must return a ball with its radius; got {ball!r}")
        return _suited(ball, training)


def _suited(ball: Ball, training: Training) -> Ball:
    return ball.matched(training.rows.task.columns).given(training.groups)


def _differs_in_radius_only(ball: Ball, other: Ball) -> bool:
    own, others = ({**vars(each), "radius": 0} for each in (ball, other))
    is_same = (np.array_equal(value, others.get(name)) for name, value in own.items())  # type: ignore[arg-type]
    return type(ball) is type(other) and all(is_same)


class Function(Method):
    """The user's `function` of a loss and data."""

    def __init__(self, function: Source, **keys: Any) -> None:
        super().__init__(**keys)
        with error_context(function):
            self.source, self._function = function, load_callable(function)
            self._named = inspect.signature(self._function).parameters

    def ask(self, training: Training, candidates: Sequence[Candidate]) -> Pending:
        def read() -> list[Fit]:
            with error_context(self.source), self.queue.timing(len(candidates)):
                return [self._fit(training, each) for each in candidates]

        return read

    def _fit(self, training: Training, candidate: Candidate) -> Fit:
        rows, keywords, seed = training.rows, self.options | candidate, training.seed()
        if math.isnan(keywords["radius"]):
            del keywords["radius"]
        offered: dict[str, Callable[[], Any]] = {
            "rng": lambda: np.random.default_rng(seed),
            "subject_to": lambda: rows.task.limits,
            "groups": training.groups,
            "covariates": lambda: _covariates(rows),
        }
        for name, give in offered.items():
            if name in self._named and name not in keywords:
                keywords[name] = give()
        had_torch = "torch" in sys.modules
        with _global_seed(seed):
            returned = self._function(rows.task.loss, rows.points.copy(), **keywords)
        if "torch" in sys.modules and not had_torch:  # It was imported too late to be seeded.
            return self._fit(training, candidate)
        return as_fit(self.source, returned, rows)


def _covariates(rows: Rows) -> Array:
    if not rows.task.covariates:
        raise ValueError("it takes `covariates`, so the study needs a method covariates()")
    return rows.covariates.copy()


@contextmanager
def _global_seed(seed: list[int]) -> Iterator[None]:
    """Seed the global random streams, and put the caller's back afterwards."""
    torch = sys.modules.get("torch")
    of_numpy, of_python = np.random.get_state(), random.getstate()  # noqa: NPY002
    with torch.random.fork_rng(devices=[]) if torch else nullcontext():
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed[0])
        if torch:
            torch.manual_seed(seed[0])
        try:
            yield
        finally:
            np.random.set_state(of_numpy)  # noqa: NPY002
            random.setstate(of_python)


def method_of(function: Source | None = None, **keys: Any) -> Method:
    """Make the method that a job's settings describe."""
    return Robust(**keys) if function in (None, "erm") else Function(function, **keys)
