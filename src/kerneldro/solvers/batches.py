"""Solve many requests at once. Each gets the same numbers as it would alone."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from kerneldro.balls.base import AmbiguitySet
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.mmd_set import MMDSet
from kerneldro.inputs.checks import Array, numbered_as
from kerneldro.losses.base import Loss
from kerneldro.losses.convex import ConvexLoss
from kerneldro.losses.risk_limits import RiskLimit
from kerneldro.losses.smooth import SmoothLoss
from kerneldro.numerics.cvxpy_bridge import require_backend
from kerneldro.numerics.progress import report
from kerneldro.numerics.tolerances import NO_LIMIT, TOL, WHOLE_BOX_TOL
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.cuts.decision import solve_by_cuts
from kerneldro.solvers.cuts.risks import Risk
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.request import Request
from kerneldro.solvers.solving import solve_all
from kerneldro.solvers.timeout import Incumbent
from kerneldro.solvers.whole_box.excess import Domain
from kerneldro.solvers.whole_box.exchange import Exchange

#: A batch is solved once it has this many problems, or their tables have this many entries.
MOST_PROBLEMS, MOST_ENTRIES = 600, 1_000_000


class RadiusPath(NamedTuple):
    """One data set's solves."""

    request: Request
    radii: Sequence[float]
    solver: str = "auto"
    tol: float | None = None
    #: If only its worst case is asked for.
    theta: Array | None = None
    #: False if only θ and the bounds are read, which saves finding the worst distribution.
    with_distribution: bool = True


def solve_alone(path: RadiusPath, incumbent: Incumbent) -> list[Solution]:
    with numbered_as(path.request.used):
        return _solve_batch([_Prepared(path, incumbent)])[0]


Outcome = list[Solution] | ValueError | SolverError


def can_wait(loss: Loss, limits: Sequence[RiskLimit]) -> bool:
    """Return whether a solve may be queued.

    The user's functions may read state that changes meanwhile, and stacks do little for them.
    """
    return not (limits or isinstance(loss, ConvexLoss | SmoothLoss) or callable(loss.constraints))


class Queue:
    """Paths that are asked for before any is read are solved together, a batch at a time."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], RadiusPath], list[Outcome]]] = deque()
        #: The mean time of a solve in the last batch.
        self.seconds = 0.0

    def add(self, make: Callable[[], RadiusPath]) -> Callable[[], list[Solution]]:
        """Call the result once. It gives the solutions, or raises what that path alone would."""
        self._waiting.append((make, slot := list[Outcome]()))
        return partial(self._read, slot)

    def alone(self, make: Callable[[], RadiusPath]) -> Callable[[], list[Solution]]:
        """Do as `add` does, for a path that must be solved just when it is read."""

        def read() -> list[Solution]:
            with self.timing(len((path := make()).radii)):
                return solve_alone(path, Incumbent())

        return read

    @contextmanager
    def timing(self, solves: int) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds = (time.perf_counter() - start) / max(solves, 1)

    def _read(self, slot: list[Outcome]) -> list[Solution]:
        while not slot:
            self._solve_next()
        if isinstance(outcome := slot.pop(), Exception):
            raise outcome
        return outcome

    def _solve_next(self) -> None:
        batch, slots, problems, entries, start = [], [], 0, 0, time.perf_counter()
        while self._waiting and problems < MOST_PROBLEMS and entries < MOST_ENTRIES:
            make, slot = self._waiting.popleft()
            try:
                path = make()
                with numbered_as(path.request.used):
                    batch.append(prepared := _Prepared(path, Incumbent()))
            except (ValueError, SolverError) as error:
                slot.append(error)
                break
            slots.append(slot)
            problems, entries = problems + len(path.radii), entries + prepared.entries()
            if not prepared.problems:
                break
        for slot, outcome in zip(slots, _outcomes(batch), strict=True):
            slot.append(outcome)
        self.seconds = (time.perf_counter() - start) / max(problems, 1)


def _outcomes(batch: list["_Prepared"]) -> Sequence[Outcome]:
    """Solve a batch. One that fails is halved until the path that caused it is alone."""
    try:
        with numbered_as(batch[0].path.request.used) if len(batch) == 1 else nullcontext():
            return _solve_batch(batch)
    except (ValueError, SolverError) as error:
        if len(batch) == 1:
            return [error]
    # A solver may have left a warm start behind, which would change the last digits.
    fresh, half = [_Prepared(each.path, Incumbent()) for each in batch], len(batch) // 2
    return [*_outcomes(fresh[:half]), *_outcomes(fresh[half:])]


def _solve_batch(batch: list["_Prepared"]) -> list[list[Solution]]:
    found = {}
    for options in dict.fromkeys(each.options for each in batch):
        problems = [one for each in batch if each.options == options for one in each.problems]
        report(f"solving {len(problems):,} problems")
        found[options] = iter(solve_all(problems, *options))
    return [each.solutions(found[each.options]) for each in batch]


class _Prepared:
    """A path's problems. Those for cuts or a whole box are solved one by one, so it has none."""

    def __init__(self, path: RadiusPath, incumbent: Incumbent) -> None:
        request, self.path, self.incumbent = path.request, path, incumbent
        self.loss, self.theta, incumbent.back = request.loss.restated(path.theta, request.rows)
        # An infinite limit is only reported.
        self.limits = [
            each for each in request.limits if path.theta is None and each.limit < NO_LIMIT
        ]
        self.by_cuts = self.theta is None and (
            bool(self.limits) or self.loss.needs_cuts(request.rows)
        )
        self.backend = _backend(path.solver, self.by_cuts)
        self.options = self.backend, path.with_distribution
        self.stages = _stages(request, sorted(set(path.radii)))
        self.problems = [each for stage in self.stages for each in self._problems(*stage)]
        incumbent.problems, incumbent.least = self.problems, self.loss.infimum
        incumbent.radius = max(path.radii, default=0.0)

    def entries(self) -> int:
        by_pairs = (r for r, _ in self.stages if isinstance(r, MMDSet | FiniteSupport))
        rows, count = self.path.request.rows, len(self.problems)
        # A worst distribution may hold a moved copy of the rows.
        each_holds = rows.size if self.path.with_distribution else len(rows)
        return rows.size + count * each_holds + sum(len(each.support) ** 2 for each in by_pairs)

    def _problems(self, ambiguity_set: AmbiguitySet, radii: list[float]) -> list[Problem]:
        if self.by_cuts or ambiguity_set.sampled_box is not None:
            return []
        loss, tol = self.loss, self.path.tol or TOL
        ambiguity_set.aim_for(tol, radii[0])
        objective = (
            ambiguity_set.bind(loss) if self.theta is None else ambiguity_set.fix(loss, self.theta)
        )
        first = Problem(objective, ambiguity_set, radii[0], tol)
        return [first, *map(first.at, radii[1:])]

    def solutions(self, stacked: Iterator[Solution]) -> list[Solution]:
        request, incumbent, solutions = self.path.request, self.incumbent, {}
        incumbent.problems = ()
        for ambiguity_set, radii in self.stages:
            if ambiguity_set.is_estimated:
                incumbent.least = -math.inf  # A smaller radius need not bound the user's own set.
            solved = self._one_by_one(ambiguity_set, radii) or stacked
            for incumbent.radius in radii:
                found = next(solved)
                incumbent.least = found.lower_bound if found.lower_bound_proved else incumbent.least
                solutions[incumbent.radius] = _as_asked(
                    request.on_all_rows(found), request, ambiguity_set, incumbent.back
                )
        return [solutions[radius] for radius in self.path.radii]

    def _one_by_one(
        self, ambiguity_set: AmbiguitySet, radii: list[float]
    ) -> Iterator[Solution] | None:
        loss, tol, backend = self.loss, self.path.tol, self.backend
        if self.by_cuts:
            return solve_by_cuts(
                loss, self.incumbent, ambiguity_set, self.limits, radii, backend, tol
            )
        if ambiguity_set.sampled_box is None:
            return None
        assert isinstance(ambiguity_set, MMDSet)
        domain = Domain(
            *ambiguity_set.sampled_box.sides(ambiguity_set.support, loss.has_labels), loss.labels
        )
        exchange = Exchange(
            loss, self.theta, self.incumbent, ambiguity_set, domain, backend, tol or WHOLE_BOX_TOL
        )
        return exchange.solve_rising(radii)


def _backend(solver: str, by_cuts: bool) -> str:
    if not isinstance(solver, str):
        raise ValueError(f"solver must be 'auto' or the name of a CVXPY solver; got {solver!r}")
    if solver.lower() not in ("auto", "highs" if by_cuts else "auto"):
        require_backend(solver.lower())
    return solver.lower()


def _stages(request: Request, rising: list[float]) -> list[tuple[AmbiguitySet, list[float]]]:
    """Return each ambiguity set, with the radii that it serves."""
    stages = [[radius] for radius in rising]
    if request.ball is not None and request.ball.is_nested:
        stages = [[each for each in rising if not each], [each for each in rising if each]]
    return [(request.ambiguity_set(stage[0]), stage) for stage in stages if stage]


def _as_asked(
    found: Solution, request: Request, ambiguity_set: AmbiguitySet, back: Callable[[Array], Array]
) -> Solution:
    """Return the solution with the user's own θ, its names, and the worst case of each limit."""
    theta, columns = back(found.theta), request.columns
    if theta is found.theta and columns is None and not request.limits:
        return found
    reached, known = [], iter(found.limits)
    for limit in request.limits:
        if found.limits and limit.limit < NO_LIMIT:
            reached.append(next(known))
        else:
            risk = Risk(limit.measure(request.rows.shape[1]), ambiguity_set)
            reached.append(risk.worst(theta, found.radius).value)
    names = None if columns is None else request.loss.theta_names(columns)
    return replace(found, theta=theta, limits=tuple(reached), _columns=columns, _names=names)
