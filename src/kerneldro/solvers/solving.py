"""Solve problems together. One that is not certified is preconditioned and solved again by itself,
then tried in CVXPY, and then refused.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kerneldro.balls.base import ConicRegion, Reweighting
from kerneldro.balls.convex import ConvexRegion
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.mixtures import Hull
from kerneldro.balls.mmd_region import MMDRegion
from kerneldro.certificate.precision import hard_columns
from kerneldro.losses.objective import Differentiable
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE
from kerneldro.progress import report
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers import conic, existence, preconditioning, routes
from kerneldro.solvers.certifying import Certificate, certify
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.result import solutions, tol_advice

log = logging.getLogger("kerneldro")

MOST_CUTS = 500


def solve_all(problems: Sequence[Problem], backend: str = "auto") -> list[Solution]:
    """The problems of one data set must come with rising radii."""
    existence.require_finite_fits(problems)
    found = certificates(problems, backend)
    return solutions(found, [_allowance(each, backend) for each in problems], certificate)


def certificate(problem: Problem) -> Certificate:
    """For a problem that is only a step toward another."""
    return certificates([problem], "auto", CONIC_ALLOWANCE)[0]


def certificates(
    problems: Sequence[Problem], backend: str, least_allowance: float = 1
) -> list[Certificate]:
    first = _by_routes(problems) if backend == "auto" else [None] * len(problems)
    return [
        found
        if found and found.ends_search()
        else _Rescue(problem, backend, least_allowance).after(found)
        for problem, found in zip(problems, first, strict=True)
    ]


def _allowance(problem: Problem, backend: str) -> float:
    is_generic = backend != "auto" or not isinstance(problem.objective, Differentiable)
    return CONIC_ALLOWANCE if is_generic or problem.region.may_need_cvxpy else 1


def _by_routes(problems: Sequence[Problem]) -> list[Certificate | None]:
    """The best bounds of each, from the routes that take it."""
    best: list[Certificate | None] = [None] * len(problems)
    open_places = list(range(len(problems)))
    for route in routes.ROUTES:
        if not (places := [place for place in open_places if route.takes(problems[place])]):
            continue
        with np.errstate(all="ignore"):
            proposed = zip(
                places, route.propose([problems[place] for place in places]), strict=True
            )
        candidates = {place: each for place, each in proposed if each is not None}
        found = certify(
            [problems[place] for place in candidates], [*candidates.values()], route.solver
        )
        for place, each in zip(candidates, found, strict=True):
            best[place] = _noted(each.joined(best[place]))
        open_places = [place for place in open_places if _is_open(best[place])]
        if not open_places:
            break
    return best


def _is_open(found: Certificate | None) -> bool:
    return found is None or not found.ends_search()


def _noted(found: Certificate) -> Certificate:
    if log.isEnabledFor(logging.DEBUG):
        task = "solve" if found.problem.given is None else "worst case"
        ending = "accepted" if found.ends_search() else "not certified"
        log.debug(
            "%s at radius %g, %s: %s, with a gap of %.1e",
            task,
            found.problem.radius,
            found.solver,
            ending,
            found.gap,
        )
    return found


class _Rescue:
    """The further attempts at one problem."""

    def __init__(self, problem: Problem, backend: str, least_allowance: float) -> None:
        self.problem, self.backend = problem, backend
        self.allowance = max(_allowance(problem, backend), least_allowance)
        self.attempts: list[Certificate] = []

    def after(self, first: Certificate | None) -> Certificate:
        problem = self.problem
        if first is not None:
            if first.ends_search(self.allowance):
                return first
            existence.require_bounded(problem, certificate)
            self.attempts.append(first)
        for solve in (self._by_routes, self._by_cvxpy, self._by_cuts):
            for found in solve():
                self.attempts.append(found)
                if found.ends_search(self.allowance):
                    return found
        raise self._refusal()

    def _by_routes(self) -> Iterator[Certificate]:
        if self.attempts:
            yield from preconditioning.in_new_coordinates(
                self.attempts[0], lambda moved: _by_routes([moved])[0]
            )

    def _by_cvxpy(self) -> Iterator[Certificate]:
        problem, name = self.problem, "clarabel" if self.backend == "auto" else self.backend
        if not (problem.objective.has_cvxpy_form and isinstance(problem.region, ConicRegion)):
            return
        if problem.region.conic_obstacle() is not None:
            return

        def solve(moved: Problem) -> Certificate | None:
            # Where the bounds are only estimates, more digits would prove nothing.
            best, aim = None, self.allowance if problem.region.is_estimated else 1
            for candidate in conic.candidates(moved, name):
                if (
                    best := _noted(certify([moved], [candidate], name)[0].joined(best))
                ).ends_search(aim):
                    break
            return best

        start = preconditioning.fitted(problem)
        if not start.memory["is_bounded"]:
            existence.require_bounded(start, certificate)
        if (first := solve(start)) is not None:
            yield first
            yield from preconditioning.in_new_coordinates(first, solve)

    def _by_cuts(self) -> Iterator[Certificate]:
        """Solve against every mixture of the worst weights so far, which all lie in the ball."""
        problem, region = self.problem, self.problem.region
        is_only_way = isinstance(region, ConvexRegion) or not isinstance(
            problem.objective, Differentiable
        )
        if not (is_only_way and problem.radius and problem.given is None and _has_hull(region)):
            return
        if self.backend != "auto" and not self.attempts:
            return
        objective, members = preconditioning.fitted(problem).objective, [region.centre]
        for count in range(MOST_CUTS):
            report(f"cuts: round {count + 1}")
            try:
                found = certificate(
                    Problem(objective, Hull(region.support, np.array(members)), 1.0, problem.tol)
                )
                assert found.upper.fixed is not None
                worst = certificate(
                    Problem(found.upper.fixed, region, problem.radius, 0.1 * problem.tol)
                )
            except SolverError:
                return
            whole = problem.in_coordinates(found.problem.objective)
            yield _noted(Certificate(whole, found.candidate, "cuts", worst.upper, found.lower))
            if worst.lower.value <= found.upper.value:
                return
            members.append(worst.lower.move.weights)

    def _refusal(self) -> Exception:
        problem, region, attempts = self.problem, self.problem.region, self.attempts
        has_cvxpy_form = problem.objective.has_cvxpy_form and isinstance(region, ConicRegion)
        if self.backend != "auto" and not has_cvxpy_form:
            lacking = (
                "this ball" if problem.objective.has_cvxpy_form else type(problem.loss).__name__
            )
            return ValueError(f"{lacking} has no CVXPY form; use solver='auto'")
        obstacle = isinstance(region, ConicRegion) and region.conic_obstacle()
        if obstacle and (
            self.backend != "auto" or not isinstance(problem.objective, Differentiable)
        ):
            return ValueError(
                f"CVXPY takes {obstacle}. For more, use solver='auto' "
                "with a built-in loss or a SmoothLoss."
            )
        gaps = [each.gap / each.scale for each in attempts if 0 < each.gap < 0.03 * each.scale]
        advice = f" The closest was {min(gaps):.1e}.{tol_advice(min(gaps))}" if gaps else ""
        tried = ", ".join(dict.fromkeys(each.solver for each in attempts))
        return SolverError(
            f"could not certify a relative gap of {problem.tol:g} at radius {problem.radius:g}"
            f"{f' (tried {tried})' * bool(tried)}.{problem.memory.get('advice', '')}"
            f"{hard_columns(region.support)}{advice}"
        )


def _has_hull(region: Any) -> bool:
    """Whether it is a set of weights, whose worst case needs no CVXPY."""
    is_small = not isinstance(region, ConicRegion) or region.conic_obstacle() is None
    return is_small and isinstance(region, Reweighting | ConvexRegion | MMDRegion | FiniteSupport)
