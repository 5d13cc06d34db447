"""Solve the problem as given. If that is not certified, change the coordinates and go again."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kerneldro.certificate import bounds
from kerneldro.certificate.precision import hard_columns
from kerneldro.losses.base import Differentiable
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE, LEAST_SLOPE, TOL
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.adversary import against
from kerneldro.solvers.conic import ConicSolver
from kerneldro.solvers.coordinates import refitted
from kerneldro.solvers.existence import is_attained
from kerneldro.solvers.judging import Certificate
from kerneldro.solvers.problem import Problem, Solver
from kerneldro.solvers.result import checked_solution, tol_advice
from kerneldro.solvers.search import UncertifiedError, any_certificate, choose, log, search
from kerneldro.solvers.weighted import minimise

MOST_REFITS = 3


def solve_rising(problem: Problem, radii: Sequence[float], backend: str) -> Iterator[Solution]:
    """Yield a certified solution for each of the radii, which must rise."""
    route = _Route(problem, backend)
    _require_minimum(problem, radii[0])
    for radius in radii:
        failures: list[tuple[Problem, SolverError]] = []
        for attempt, solvers, resorts in _attempts(route, radius, backend):
            try:
                solution, route = attempt.solution(radius, solvers, resorts), attempt
                break
            except SolverError as error:
                failures.append((attempt.problem, error))
        else:
            raise _explained(failures, radius)
        yield solution


class _Route:
    """The solvers of one problem, which keep what they learn from one radius to the next."""

    def __init__(self, problem: Problem, backend: str) -> None:
        self.problem, self.solvers = problem, choose(problem, backend)
        self.is_generic = backend != "auto" or not isinstance(problem.objective, Differentiable)
        needs_cvxpy = self.is_generic or problem.region.may_need_cvxpy
        self.allowance = CONIC_ALLOWANCE if needs_cvxpy else 1
        #: Where there are fast solvers, other coordinates are a better hope than CVXPY.
        self.reserve: list[Solver] = []
        if not needs_cvxpy and isinstance(self.solvers[-1], ConicSolver):
            self.reserve.append(self.solvers.pop())
        #: The best certificate of the last search, tight or not.
        self.closest: Certificate | None = None
        self._final: tuple[Certificate, Solution] | None = None

    def solution(self, radius: float, solvers: list[Solver], resorts: bool) -> Solution:
        problem = self.problem
        if self._final is not None:
            found, last = self._final
            value, fixed, dual = found.upper
            # Its weights are in the larger ball too, so only the upper bound could change.
            if fixed and bounds.upper_bound_of(fixed, problem.region, radius, dual)[0] <= value:
                weights = copy.copy(last.weights)
                return replace(last, radius=radius, theta=last.theta.copy(), weights=weights)
        try:
            closest = self.closest if solvers is self.reserve else None
            found, name = search(problem, solvers, radius, self.allowance, resorts, closest)
        except UncertifiedError as error:
            self.closest = error.closest
            raise
        self.closest = found
        solution = checked_solution(
            problem, found, radius, name, self.allowance, partial(any_certificate, radius)
        )
        self._final = (found, solution) if found.candidate.final else None
        return solution


def _attempts(
    first: _Route, radius: float, backend: str
) -> Iterator[tuple[_Route, list[Solver], bool]]:
    """Each route's solvers, and then its reserve. Also whether the last resorts follow them."""
    routes = []
    for route in _routes(first, radius, backend):
        routes.append(route)
        yield route, route.solvers, route.is_generic
    for route in [] if first.is_generic else routes:
        yield route, route.reserve, route is routes[-1]


def _routes(route: _Route, radius: float, backend: str) -> Iterator[_Route]:
    """The present coordinates; whitened ones; and then some that suit the last worst case."""
    yield route
    loss, region, tol = route.problem.loss, route.problem.region, route.problem.tol
    if not route.problem.objective.size:
        return
    whitened = Problem(region.bind(loss, radius, whitened=True), region, tol, radius)
    if not np.array_equal(whitened.objective.frame.basis, route.problem.objective.frame.basis):
        log.debug("solve at radius %g: again, with whitened columns", radius)
        yield (route := _Route(whitened, backend))
    for _ in range(MOST_REFITS):
        if (closest := route.closest) is None or not math.isfinite(closest.unrounded):
            return
        log.debug("solve at radius %g: again, in axes that suit the worst case", radius)
        try:
            with np.errstate(all="ignore"):
                moved = refitted(route.problem.objective, closest.candidate.x, closest.lower.move)
                route = _Route(Problem(moved, region, tol, None), backend)
        except (np.linalg.LinAlgError, SolverError):
            return
        yield route


def _explained(failures: list[tuple[Problem, SolverError]], radius: float) -> SolverError:
    """One error for all the attempts, with the columns that may be its cause."""
    gaps = []
    for problem, error in failures:
        if not isinstance(error, UncertifiedError):
            return error
        if error.closest is not None:
            gaps.append(error.closest.gap / problem.scale_at(error.closest.lower.value))
    relative = min((gap for gap in gaps if 0 < gap < 0.03), default=None)
    advice = "" if relative is None else f" The closest was {relative:.1e}.{tol_advice(relative)}"
    tried = dict.fromkeys(name for _, error in failures for name in getattr(error, "tried", []))
    return SolverError(
        f"could not certify a relative gap of {problem.tol:g} at radius {radius:g} (tried "
        f"{', '.join(tried)}).{hard_columns(problem.region.support)}{advice}"
    )


def _require_minimum(problem: Problem, radius: float) -> None:
    """If the smallest ball has a solution, so do the others."""
    if problem.erm_is_attained:
        return
    objective, region = problem.objective, problem.region
    loss: Any = objective.loss
    with np.errstate(all="ignore"):
        if hasattr(loss, "recession"):
            # The same ball decides whether the worst case falls for ever along some direction.
            far = Problem(region.bind(loss.recession(region.support), radius), region, TOL)
            has_minimum = True
            with suppress(SolverError):
                has_minimum = any_certificate(radius, far).upper.value > -LEAST_SLOPE * far.scale
        else:
            move = region.move(loss, None, radius)._replace(weights=region.reach())
            adversary = against(objective, move)
            has_minimum = radius > 0 and is_attained(adversary, minimise(adversary))
    if not has_minimum:
        doubt = objective.caveat_at(problem.erm.x, region.centre)
        raise ValueError(
            loss.why_unattained() + (f". Or it only seems so. {doubt}" if doubt else "")
        )
