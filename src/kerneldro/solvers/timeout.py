"""What is known of a problem when its time is up."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kerneldro.inputs.checks import Array
from kerneldro.losses.objective import Differentiable
from kerneldro.numerics.progress import OutOfTimeError, timing
from kerneldro.solution import TimeLimitError
from kerneldro.solvers.certifying import certify
from kerneldro.solvers.problem import Candidate, Problem


@dataclass
class Incumbent:
    """A solve fills this in as it goes."""

    radius: float = 0.0
    #: Those that are being solved, unless that is by cuts or on a whole box.
    problems: Sequence[Problem] = ()
    least: float = -math.inf
    #: With cuts, the only θ that is known to be feasible, and its value.
    best: tuple[float, Array | None] = math.inf, None
    #: Maps the loss's θ to the user's.
    back: Callable[[Array], Array] = lambda theta: theta

    def note(self, lower: float, best: tuple[float, Array] | None) -> None:
        self.least, self.best = max(self.least, lower), best or (math.inf, None)

    def error(self, stop: OutOfTimeError) -> TimeLimitError:
        with timing(shown=False):
            self._certify_incumbent(stop)
        (value, theta), lower = self.best, min(self.least, self.best[0])
        error = TimeLimitError(
            f"time_limit={stop.limit:g} seconds ran out at radius {self.radius:g}. So far, the "
            f"optimal value is between {lower:.8g} and {value:.8g}."
        )
        error.lower_bound, error.value = lower, value
        error.theta = None if theta is None else self.back(theta)
        return error

    def _certify_incumbent(self, stop: OutOfTimeError) -> None:
        """Certify the last iterate that a solver reported, or else its starting point."""
        if not self.problems:
            return
        problem = self.problems[-1]
        candidate = Candidate(problem.objective.preconditioner.polyhedron.inside)
        if stop.incumbent is not None:
            last = stop.incumbent()
            if last[1] and any(
                last[0].ambiguity_set is each.ambiguity_set and last[0].given is each.given
                for each in self.problems
            ):
                problem, candidate = last
        self.radius = problem.radius
        # Constraints in CVXPY are checked only on a solver's last answer.
        if isinstance(problem.objective, Differentiable):
            (found,) = certify([problem], [candidate], "", may_search=False)
            value, fixed, *_ = found.upper
            self.note(found.lower.value, (value, fixed.theta(candidate.x)) if fixed else None)


@contextmanager
def limited(incumbent: Incumbent, shown: bool, limit: float | None) -> Iterator[None]:
    try:
        with timing(shown, limit):
            yield
    except OutOfTimeError as stop:
        raise incumbent.error(stop) from None
