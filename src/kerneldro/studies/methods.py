"""A method turns a loss and some rows into a decision for each radius: a ball, or any function."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from kerneldro.api import solve, solve_path
from kerneldro.balls.base import Ball
from kerneldro.batches import Path
from kerneldro.catalogue import BALLS, KERNELS
from kerneldro.checks import Array, as_vector
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.decisions import MeanCVaR
from kerneldro.request import Request
from kerneldro.solution import Solution
from kerneldro.studies.base import Study
from kerneldro.studies.loading import anywhere, blaming, load_callable
from kerneldro.studies.task import Task

#: A function's θ may miss a constraint by this share of its sides or of θ, as any solver's does.
LEEWAY = 1e-6


class Decision(NamedTuple):
    """What a function returned. Nothing checks its value, which is NaN if it gave none."""

    theta: Array
    value: float


@dataclass
class Method:
    """A built-in ball by its name; or the user's `ball` or `function`, each as `file.py:name`."""

    name: str
    #: A function with no radius has the one radius NaN.
    radii: list[float]
    options: dict[str, Any] = field(default_factory=dict)
    solver: str = "auto"
    ball: str | None = None
    function: str | None = None

    def __post_init__(self) -> None:
        self.radii = self.radii or [math.nan]
        kernel = "" if self.ball or self.function else self.options.get("kernel", "")
        self._source = self.function or self.ball or (kernel if ".py:" in kernel else None)
        self._anywhere = self._source and anywhere(self._source)

    def __getstate__(self) -> dict[str, Any]:
        """The user's code cannot travel between processes, so each loads it."""
        return {name: value for name, value in vars(self).items() if name != "_own"}

    @cached_property
    def _own(self) -> Any:
        assert self._anywhere is not None
        return load_callable(self._anywhere)

    def decide(
        self,
        study: Study,
        task: Task,
        data: Array,
        extra: Array | None,
        radii: Sequence[float],
        seed: Sequence[int] = (0,),
    ) -> Sequence[Solution | Decision]:
        """`extra` is the study's extra support. A function's randomness comes from `seed`."""
        if self.function:
            with blaming(self.function):
                return [self._call(task, data, radius, seed) for radius in radii]
        if not self.ball:
            return self._path(task, data, task.suited(self.built_in_ball(study, extra)), radii)
        with blaming(self.ball):
            balls = [task.suited(self._own_ball(extra, each)) for each in radii if each]
            if all(_differs_in_radius_only(each, balls[0]) for each in balls[1:]) and balls:
                own = iter(self._path(task, data, balls[0], [each.radius for each in balls]))
            else:
                own = (self._path(task, data, each, [each.radius])[0] for each in balls)
            return [next(own) if radius else erm(task, data) for radius in radii]

    @property
    def is_built_in(self) -> bool:
        """Then `path` can stand in for `decide`."""
        return not (self.function or self.ball)

    def path(
        self, study: Study, task: Task, data: Array, extra: Array | None, radii: Sequence[float]
    ) -> Path:
        ball = task.suited(self.built_in_ball(study, extra))
        return Path(Request.of(task.loss, data, ball, None, ()), radii, self.solver)

    def _path(self, task: Task, data: Array, ball: Ball, radii: Any) -> Any:
        return solve_path(
            task.loss, data, ball, radii, solver=self.solver, progress=False, subject_to=task.limits
        )

    def built_in_ball(self, study: Study, extra: Array | None) -> Ball:
        options = dict(self.options)
        if options.get("domain") == "box":
            options["domain"] = study.domain()
            if options["domain"] is None:
                raise ValueError(
                    f"the {self.name} ball has `domain: box`, so domain() must return a kd.Box"
                )
        for key in {"norm", "cost", "label_cost"} & set(options):  # Infinity comes as text.
            options[key] = np.array(options[key], dtype=float)[()]
        if self._source:
            with blaming(self._source):
                given = {key: options[key] for key in ("bandwidth", "nu") if key in options}
                is_class = inspect.isclass(self._own)
                options["kernel"] = self._own(**given) if is_class else partial(self._own, **given)
        elif "kernel" in BALLS[self.name].keywords:
            options["kernel"] = KERNELS[options.get("kernel", "gaussian")].with_options(**options)
        is_finite = options.get("domain", "support" if self.name == "mmd" else None) == "support"
        options["extra_support"] = extra if is_finite else None
        return BALLS[self.name].with_options(**options)

    def _if_named(self, **offered: Any) -> dict[str, Any]:
        named = inspect.signature(self._own).parameters
        return {name: value for name, value in offered.items() if name in named}

    def _own_ball(self, extra: Array | None, radius: float) -> Ball:
        ball = self._own(radius=radius, **self.options, **self._if_named(extra_support=extra))
        if not isinstance(ball, Ball) or ball.radius is None:
            raise ValueError(f"it must return a ball with its radius; got {ball!r}")
        return ball

    def _call(self, task: Task, data: Array, radius: float, seed: Sequence[int]) -> Decision:
        loss, offered = (
            task.loss,
            self._if_named(rng=np.random.default_rng(seed), subject_to=task.limits),
        )
        keywords = self.options | offered
        if self._if_named(groups=None) and "groups" not in keywords:
            keywords["groups"] = task.groups()
        # Many packages draw from NumPy's global stream.
        np.random.seed(seed)  # noqa: NPY002
        given = {} if math.isnan(radius) else {"radius": radius}
        returned = self._own(loss, data.copy(), **given, **keywords)
        if isinstance(returned, dict):
            returned = SimpleNamespace(**returned)
        theta, value = getattr(returned, "theta", returned), getattr(returned, "value", None)
        if theta is None:
            raise ValueError("it must return theta, or something with `theta`; got None")
        theta = loss.by_entry("theta", theta, task.columns)
        theta, size = as_vector("the theta that it returns", theta), loss.theta_size(data.shape[1])
        if isinstance(loss, MeanCVaR) and len(theta) == size - 1:
            theta = loss.with_best_tau(theta, data)
        if value is not None and not (isinstance(value, Real) and math.isfinite(value)):
            raise ValueError(f"the value that it returns must be a finite number; got {value!r}")
        theta = as_vector("the theta that it returns", theta, size)
        _require_feasible(loss, theta)
        return Decision(theta, math.nan if value is None else float(value))


def _require_feasible(loss: Loss, theta: Array) -> None:
    """A θ that ignores the constraints would seem to beat every method that keeps them."""
    size, whole = np.abs(theta).max(), theta[loss.whole_entries(len(theta))]
    misses = [(np.abs(whole - whole.round()) > LEEWAY * max(size, 1)).any()]
    if not isinstance(loss, ConvexLoss) and (feasible := loss.feasible(len(theta))) is not None:
        slacks, _ = feasible.given.slacks(theta)
        misses.append((-slacks > feasible.given.sizes @ np.full(len(theta), LEEWAY * size)).any())
    if callable(loss.constraints):
        import cvxpy as cp

        (variable := cp.Variable(len(theta))).value = theta
        for each in loss.stated_constraints(variable):
            if [own.id for own in each.variables()] == [variable.id]:
                smaller_side = min(np.abs(side.value).max() for side in each.args)
                misses.append(np.max(each.violation()) > LEEWAY * max(size, smaller_side))
    if any(misses):
        raise ValueError("the theta that it returns breaks the problem's constraints")


def erm(task: Task, data: Array) -> Solution:
    return solve(task.loss, data, progress=False, subject_to=task.limits)


def _differs_in_radius_only(ball: Ball, other: Ball) -> bool:
    """Then one path serves both, which is far faster."""
    own, others = ({**vars(each), "radius": 0} for each in (ball, other))
    is_same = (np.array_equal(value, others.get(name)) for name, value in own.items())  # type: ignore[arg-type]
    return type(ball) is type(other) and all(is_same)
