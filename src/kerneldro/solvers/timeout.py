"""What is known of a problem when its time is up."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from kerneldro.balls.base import Region
from kerneldro.certificate import bounds
from kerneldro.checks import Array
from kerneldro.losses.base import Differentiable, Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.progress import OutOfTimeError, timing
from kerneldro.solution import TimeLimitError
from kerneldro.solvers.judging import judged
from kerneldro.solvers.problem import Candidate, Problem


@dataclass
class SoFar:
    """A solve fills this in as it goes."""

    loss: Loss
    #: The given θ, if only its worst case is asked for.
    theta: Array | None
    radius: float = 0.0
    region: Region | None = None
    problem: Problem | None = None
    #: From a smaller ball.
    least: float = -math.inf
    #: With cuts, the only θ that is known to be feasible, and its value.
    best: tuple[float, Array | None] | None = None
    #: Maps the loss's θ to the user's.
    back: Callable[[Array], Array] = lambda theta: theta

    def note(self, lower: float, best: tuple[float, Array] | None) -> None:
        self.least, self.best = max(self.least, lower), best or (math.inf, None)

    def error(self, stop: OutOfTimeError) -> TimeLimitError:
        with timing(shown=False), np.errstate(all="ignore"):
            lower, (value, theta) = self._lower(), self._upper(stop)
        error = TimeLimitError(
            f"time_limit={stop.limit:g} seconds ran out at radius {self.radius:g}. So far, the "
            f"optimal value is between {min(lower, value):.8g} and {value:.8g}."
        )
        error.lower_bound, error.value = min(lower, value), value
        error.theta = None if theta is None else self.back(theta)
        return error

    def _lower(self) -> float:
        problem, least = self.problem, max(self.least, self.loss.infimum)
        if problem is None or not isinstance(problem.objective, Differentiable):
            return least
        # The data's own distribution is in every ball.
        at_erm = Candidate(problem.erm.x, None, None, multipliers=problem.erm.multipliers)
        found = judged(problem, at_erm, self.radius, may_search=False).lower
        return max(least, found.value) if found.is_proved else least

    def _upper(self, stop: OutOfTimeError) -> tuple[float, Array | None]:
        if self.best is not None:
            return self.best
        # On a sample of a box, the largest loss is no bound.
        if self.region is None or self.region.sampled_box is not None:
            return math.inf, None
        thetas = [self.theta]
        # Constraints in CVXPY are checked only on a solver's last answer.
        if self.theta is None and not isinstance(self.loss, ConvexLoss):
            thetas = [stop.theta() if stop.theta else None]
            thetas += [self.problem.objective.theta(self.problem.start)] if self.problem else []
        task = bounds.Task.of(self.loss, self.region)
        uppers = [bounds.upper_bound(task, self.radius, t, None) for t in thetas if t is not None]
        best = min(uppers, key=lambda each: each.value, default=None)
        if best is None or best.fixed is None:
            return math.inf, None
        return best.value, best.fixed.theta(np.zeros(0))


@contextmanager
def limited(so_far: SoFar, shown: bool, limit: float | None) -> Iterator[None]:
    try:
        with timing(shown, limit):
            yield
    except OutOfTimeError as stop:
        raise so_far.error(stop) from None
