"""Solve problems together.

One that is not certified is preconditioned and solved alone, then tried in CVXPY, then refused.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kerneldro.balls.base import ConicSet, Reweighting
from kerneldro.balls.convex import ConvexSet
from kerneldro.balls.finite_transport import FiniteSupport
from kerneldro.balls.mixtures import Hull
from kerneldro.balls.mmd_set import MMDSet
from kerneldro.certificate.precision import hard_columns
from kerneldro.losses.objective import Differentiable
from kerneldro.numerics.progress import report
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers import conic, existence, preconditioning, routes
from kerneldro.solvers.certifying import DualityCertificate, certify
from kerneldro.solvers.problem import Problem
from kerneldro.solvers.result import polished, solution, tol_advice

log = logging.getLogger("kerneldro")

MOST_CUTS = 500


def solve_all(
    problems: Sequence[Problem], backend: str = "auto", with_distribution: bool = True
) -> list[Solution]:
    """Solve and certify the problems. Those of one data set must come with rising radii."""
    existence.require_finite_fits(problems)
    allowances = [_allowance(each, backend) for each in problems]
    found = polished(certificates(problems, backend), allowances, certificate)
    return [solution(*each, with_distribution) for each in zip(found, allowances, strict=True)]


def certificate(problem: Problem) -> DualityCertificate:
    """Solve and certify a problem that is only a step toward another."""
    return certificates([problem], "auto", CONIC_ALLOWANCE)[0]


def certificates(
    problems: Sequence[Problem], backend: str, least_allowance: float = 1
) -> list[DualityCertificate]:
    first = _by_routes(problems) if backend == "auto" else [None] * len(problems)
    return [
        found
        if found and found.ends_search()
        else _Fallbacks(problem, backend, least_allowance).after(found)
        for problem, found in zip(problems, first, strict=True)
    ]


def _allowance(problem: Problem, backend: str) -> float:
    is_generic = backend != "auto" or not isinstance(problem.objective, Differentiable)
    return CONIC_ALLOWANCE if is_generic or problem.ambiguity_set.may_need_cvxpy else 1


def _by_routes(problems: Sequence[Problem]) -> list[DualityCertificate | None]:
    """Return the best bounds of each, from the routes that take it."""
    best: list[DualityCertificate | None] = [None] * len(problems)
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


def _is_open(found: DualityCertificate | None) -> bool:
    return found is None or not found.ends_search()


def _noted(found: DualityCertificate) -> DualityCertificate:
    if log.isEnabledFor(logging.DEBUG):
        task = "solve" if found.problem.given is None else "worst case"
        status = "accepted" if found.ends_search() else "not certified"
        log.debug(
            "%s at radius %g, %s: %s, with a gap of %.1e",
            task,
            found.problem.radius,
            found.solver,
            status,
            found.gap,
        )
    return found


class _Fallbacks:
    """The further attempts at one problem."""

    def __init__(self, problem: Problem, backend: str, least_allowance: float) -> None:
        self.problem, self.backend = problem, backend
        self.allowance = max(_allowance(problem, backend), least_allowance)
        self.attempts: list[DualityCertificate] = []

    def after(self, first: DualityCertificate | None) -> DualityCertificate:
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

    def _by_routes(self) -> Iterator[DualityCertificate]:
        if self.attempts:
            yield from preconditioning.in_new_coordinates(
                self.attempts[0], lambda moved: _by_routes([moved])[0]
            )

    def _by_cvxpy(self) -> Iterator[DualityCertificate]:
        problem, name = self.problem, "clarabel" if self.backend == "auto" else self.backend
        if not (problem.objective.has_cvxpy_form and isinstance(problem.ambiguity_set, ConicSet)):
            return
        if problem.ambiguity_set.conic_obstacle() is not None:
            return

        def solve(moved: Problem) -> DualityCertificate | None:
            # Where the bounds are only estimates, more digits would prove nothing.
            best, aim = None, self.allowance if problem.ambiguity_set.is_estimated else 1
            for candidate in conic.candidates(moved, name):
                best = _noted(certify([moved], [candidate], name)[0].joined(best))
                if best.ends_search(aim):
                    break
            return best

        start = preconditioning.fitted(problem)
        if not start.memory["is_bounded"]:
            existence.require_bounded(start, certificate)
        if (first := solve(start)) is not None:
            yield first
            yield from preconditioning.in_new_coordinates(first, solve)

    def _by_cuts(self) -> Iterator[DualityCertificate]:
        """Solve against every mixture of the worst weights so far, which all lie in the ball."""
        problem, ambiguity_set = self.problem, self.problem.ambiguity_set
        has_pieces = isinstance(problem.objective, Differentiable)
        is_only_way = isinstance(ambiguity_set, ConvexSet) or not has_pieces
        if not (
            is_only_way and problem.radius and problem.given is None and _has_hull(ambiguity_set)
        ):
            return
        if self.backend != "auto" and not self.attempts:
            return
        objective, members = preconditioning.fitted(problem).objective, [ambiguity_set.centre]
        for count in range(MOST_CUTS):
            report(f"cuts: round {count + 1}")
            try:
                found = certificate(
                    Problem(
                        objective, Hull(ambiguity_set.support, np.array(members)), 1.0, problem.tol
                    )
                )
                assert found.upper.fixed is not None
                worst = certificate(
                    Problem(found.upper.fixed, ambiguity_set, problem.radius, 0.1 * problem.tol)
                )
            except SolverError:
                return
            whole = problem.in_coordinates(found.problem.objective)
            yield _noted(
                DualityCertificate(whole, found.candidate, "cuts", worst.upper, found.lower)
            )
            if worst.lower.value <= found.upper.value:
                return
            members.append(worst.lower.distribution.weights)

    def _refusal(self) -> Exception:
        problem, ambiguity_set, attempts = self.problem, self.problem.ambiguity_set, self.attempts
        has_cvxpy_form = problem.objective.has_cvxpy_form and isinstance(ambiguity_set, ConicSet)
        if self.backend != "auto" and not has_cvxpy_form:
            lacking = (
                "this ball" if problem.objective.has_cvxpy_form else type(problem.loss).__name__
            )
            return ValueError(f"{lacking} has no CVXPY form; use solver='auto'")
        obstacle = isinstance(ambiguity_set, ConicSet) and ambiguity_set.conic_obstacle()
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
            f"{hard_columns(ambiguity_set.support)}{advice}"
        )


def _has_hull(ambiguity_set: Any) -> bool:
    """Return whether it is a set of weights, whose worst case needs no CVXPY."""
    is_small = not isinstance(ambiguity_set, ConicSet) or ambiguity_set.conic_obstacle() is None
    return is_small and isinstance(ambiguity_set, Reweighting | ConvexSet | MMDSet | FiniteSupport)
