"""Try the solvers whose needs are met, fastest first, until one is certified."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from kerneldro.balls.base import ConicRegion
from kerneldro.losses import differenced
from kerneldro.losses.base import Conic, Differentiable, ShiftedQuadratic
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers import closed_form
from kerneldro.solvers.barrier.box import BoxNewton
from kerneldro.solvers.barrier.divergence import (
    DivergenceInteriorPoint,
)
from kerneldro.solvers.barrier.reweighting import CappedNewton, DivergenceNewton
from kerneldro.solvers.barrier.transport import TransportNewton
from kerneldro.solvers.best_response import best_responses
from kerneldro.solvers.certificate import Certificate, certify
from kerneldro.solvers.conic import ConicSolver
from kerneldro.solvers.existence import is_attained
from kerneldro.solvers.linear import simplex
from kerneldro.solvers.mmd.interior_point import FactoredInteriorPoint, InteriorPoint
from kerneldro.solvers.mmd.landmarks import Landmarks
from kerneldro.solvers.mmd.path import PathSolver
from kerneldro.solvers.mmd.pivoting import Pivoting
from kerneldro.solvers.mmd.sparse_path import SparsePath
from kerneldro.solvers.mmd.working_set import WorkingSet
from kerneldro.solvers.problem import Candidate, Problem, Solver
from kerneldro.solvers.result import checked_solution, tol_advice
from kerneldro.solvers.weighted import minimise

AUTOMATIC: tuple[type[Solver], ...] = (
    closed_form.EmpiricalRisk,
    closed_form.PerfectFit,
    closed_form.Greedy,
    closed_form.Shrinkage,
    simplex.WholeSpaceSimplex,
    closed_form.LipschitzPenalty,
    PathSolver,
    SparsePath,
    simplex.BoxSimplex,
    BoxNewton,
    simplex.CappedSimplex,
    CappedNewton,
    Landmarks,
    Pivoting,
    WorkingSet,
    InteriorPoint,
    FactoredInteriorPoint,
    DivergenceInteriorPoint,
    DivergenceNewton,
    TransportNewton,
    ConicSolver,
)

#: Where only a generic solver is in play, it may miss the tolerance by this factor.
CONIC_ALLOWANCE = 100
#: If a solve fails, columns this near to collinear are taken as collinear.
COARSE_ANGLE = 1e-4


def solve_rising(problem: Problem, radii: Sequence[float], backend: str) -> Iterator[Solution]:
    """Yield a certified solution for each of the radii, which must rise."""
    route = _Route(problem, backend)
    _require_minimum(problem, radii[0])
    for radius in radii:
        try:
            yield route.solution(radius)
        except SolverError as error:
            for other in _other_coordinates(problem, radius, is_first=radius == radii[0]):
                with suppress(SolverError):
                    yield _Route(other, backend).solution(radius)
                    break
            else:
                if doubt := problem.objective.caveat_at(problem.erm.x, problem.region.centre):
                    raise SolverError(f"{error} {doubt}") from None
                raise


class _Route:
    """The solvers of one problem, which keep what they learn from one radius to the next."""

    def __init__(self, problem: Problem, backend: str) -> None:
        self.problem, self.solvers = problem, _choose(problem, backend)
        generic = backend != "auto" or not isinstance(problem.objective, Differentiable)
        self.allowance = CONIC_ALLOWANCE if generic or problem.region.may_need_cvxpy else 1
        self._final: tuple[Certificate, Solution] | None = None

    def solution(self, radius: float) -> Solution:
        problem = self.problem
        if self._final is not None:
            (candidate, upper, *_), last = self._final
            # Its weights are in the larger ball too, so only the upper bound could change.
            if (
                problem.region.upper_bound(problem.objective, candidate.x, candidate.dual, radius)
                <= upper
            ):
                return replace(
                    last, radius=radius, theta=last.theta.copy(), weights=copy.copy(last.weights)
                )
        certificate, name = _search(problem, self.solvers, radius, self.allowance)
        problem.last_x = certificate.candidate.x
        solution = checked_solution(
            problem, certificate, radius, name, self.allowance, partial(_worst_case, radius)
        )
        self._final = (certificate, solution) if certificate.candidate.final else None
        return solution


def _other_coordinates(problem: Problem, radius: float, is_first: bool) -> Iterator[Problem]:
    """Those fitted to this radius; those without the faintest directions, which warn of it; and
    those centred where the search failed."""
    objective, region = problem.objective, problem.region
    if not objective.size:
        return
    if not is_first:
        yield Problem(region.bind(objective.loss, radius), region, problem.tol, radius)
    coarse = copy.copy(objective.loss)
    coarse.least_angle = COARSE_ANGLE
    bound = region.bind(coarse, radius)
    if bound.caveat != objective.caveat:
        yield Problem(bound, region, problem.tol, radius)
    if (
        problem.last_x is not None
        and (moved := objective.recentred(problem.last_x)) is not objective
    ):
        yield Problem(moved, region, problem.tol, radius)


@cache
def _equipped(solvers: tuple[type[Solver], ...], loss: type, ball: type) -> list[type[Solver]]:
    return [solver for solver in solvers if solver.takes(loss, ball)]


def _choose(problem: Problem, backend: str) -> list[Solver]:
    objective, region = problem.objective, problem.region
    kinds: tuple[Any, Any] = type(objective), type(region)
    if backend == "auto":
        solvers = [kind(problem) for kind in _equipped(AUTOMATIC, *kinds)]
    else:
        solvers = [ConicSolver(problem, backend)] if ConicSolver.takes(*kinds) else []
    solvers = [solver for solver in solvers if solver.suits()]
    if any(not isinstance(solver, closed_form.PerfectFit) for solver in solvers):
        return solvers
    loss = type(objective.loss).__name__
    if isinstance(objective, Conic) and isinstance(region, ConicRegion):
        raise ValueError(
            f"CVXPY takes {region.conic_obstacle()}. For more, use solver='auto' with a built-in "
            "loss or a SmoothLoss."
        )
    if backend != "auto":
        lacking = "this ball" if isinstance(objective, Conic) else loss
        raise ValueError(f"{lacking} has no CVXPY form; use solver='auto'")
    raise ValueError(
        f"no solver takes {loss} with a ball that has no CVXPY form. Use a built-in loss or a "
        "SmoothLoss, or give the ball a method conic_value."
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
            far, has_minimum = (
                Problem(region.bind(loss.recession(region.support), radius), region, 1e-8),
                True,
            )
            with suppress(SolverError):
                slope = _search(far, _choose(far, "auto"), radius, CONIC_ALLOWANCE)[0].upper
                has_minimum = slope > -1e-9 * far.scale
        else:
            adversary = region.adversary(objective, None, radius)._replace(weights=region.reach())
            has_minimum = radius > 0 and is_attained(adversary, minimise(adversary))
    if not has_minimum:
        doubt = objective.caveat_at(problem.erm.x, region.centre)
        raise ValueError(
            loss.why_unattained() + (f". Or it only seems so. {doubt}" if doubt else "")
        )


def _search(
    problem: Problem, solvers: list[Solver], radius: float, allowance: float
) -> tuple[Certificate, str]:
    closest: Certificate | None = None
    for solver in solvers:
        best = None
        # Overflow in a failing solver is no news: the certificate rejects what comes of it.
        with np.errstate(all="ignore"), suppress(ArithmeticError, np.linalg.LinAlgError):
            for candidate in solver.candidates(radius):
                certificate = certify(problem, candidate, radius)
                best = certificate if best is None else best.joined(certificate)
                if best.is_tight(problem):
                    return best if allowance > 1 else _sharpened(problem, best, radius), solver.name
        if best is not None:
            closest = best if closest is None else best.joined(closest)
            if closest.is_tight(problem, allowance if solver is solvers[-1] else 1):
                return closest, solver.name
    for name, certificates in _last_resorts(problem, closest, radius):
        with np.errstate(all="ignore"), suppress(SolverError, ValueError):
            for certificate in certificates:
                closest = certificate if closest is None else closest.joined(certificate)
                if closest.is_tight(problem, allowance):
                    return closest, name
    problem.last_x = closest.candidate.x if closest and math.isfinite(closest.upper) else None
    tried = ", ".join(dict.fromkeys(solver.name + solver.failure_reason for solver in solvers))
    relative = math.inf if closest is None else closest.gap / problem.scale_at(closest.lower)
    advice = f" The closest was {relative:.1e}.{tol_advice(relative)}" if relative < 0.03 else ""
    raise SolverError(
        f"could not certify a relative gap of {problem.tol:g} at radius {radius:g} (tried "
        f"{tried}).{advice}"
    )


def _last_resorts(
    problem: Problem, closest: Certificate | None, radius: float
) -> Iterator[tuple[str, Iterator[Certificate]]]:
    objective = problem.objective
    if not objective.size or not radius:
        return
    for start in [problem.erm.x] if closest is None else [closest.candidate.x, problem.erm.x]:
        yield "best_response", best_responses(problem, start, radius, partial(_worst_case, radius))
    if getattr(objective, "sees_nothing_else", False) and objective.size <= differenced.MOST_SIZE:
        yield "differences", _by_differences(problem, radius)


def _by_differences(problem: Problem, radius: float) -> Iterator[Certificate]:
    """Let the Newton-type solvers propose, as if the loss were smooth. CVXPY still judges."""
    smooth = copy.copy(problem)
    smooth.objective = differenced.Differenced(problem.objective)
    candidate = _search(smooth, _choose(smooth, "auto"), radius, CONIC_ALLOWANCE / 3)[0].candidate
    yield certify(problem, candidate._replace(multipliers=None), radius)


def _worst_case(radius: float, fixed: Problem) -> Certificate:
    return _search(fixed, _choose(fixed, "auto"), radius, CONIC_ALLOWANCE)[0]


def _sharpened(problem: Problem, certificate: Certificate, radius: float) -> Certificate:
    """Replace an iterate that ends near an exact saddle point by that point."""
    objective = problem.objective
    if (
        certificate.candidate.final
        or abs(certificate.lower) > problem.allowed_gap(0.0)
        or not radius
    ):
        return certificate
    if (
        not isinstance(objective, ShiftedQuadratic)
        or certificate.adversary.objective is not objective
    ):
        return certificate
    saddle = objective.exact_saddle(certificate.adversary.weights)
    if saddle is None or not problem.region.contains(saddle[1], radius):
        return certificate
    return certify(problem, Candidate(*saddle, None, final=True), radius)
