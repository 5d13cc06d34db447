"""Try the solvers that apply, fastest first, until one is certified."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kerneldro.losses.base import Conic, ShiftedQuadratic
from kerneldro.parts import has
from kerneldro.solution import Solution, SolverError
from kerneldro.solvers.certificate import Certificate, certify, widened
from kerneldro.solvers.closed_form import EmpiricalRisk, LipschitzPenalty, PerfectFit
from kerneldro.solvers.conic import ConicSolver
from kerneldro.solvers.divergence import DivergenceNewton
from kerneldro.solvers.interior_point import InteriorPoint
from kerneldro.solvers.path import PathSolver
from kerneldro.solvers.problem import Candidate, Problem, Solver
from kerneldro.solvers.transport import TransportNewton
from kerneldro.solvers.working_set import WorkingSet

AUTOMATIC: tuple[type[Solver], ...] = (
    EmpiricalRisk,
    LipschitzPenalty,
    PathSolver,
    PerfectFit,
    WorkingSet,
    InteriorPoint,
    DivergenceNewton,
    TransportNewton,
    ConicSolver,
)

#: Where only a generic solver is in play, it may miss the tolerance by this factor.
CONIC_ALLOWANCE = 100


def solve_rising(problem: Problem, radii: Sequence[float], backend: str) -> Iterator[Solution]:
    """Yield a certified solution for each of the radii, which must rise."""
    problem.region.check(problem.objective, problem.erm, radii[0])
    solvers = _choose(problem, backend)
    certificate, name = None, ""
    for radius in radii:
        if certificate is not None and certificate.candidate.final:
            certificate = widened(problem, certificate, radius)
        else:
            certificate = None
        if certificate is None or not _is_tight(problem, certificate):
            try:
                certificate, name = _search(problem, solvers, radius)
            except SolverError:
                regularised = problem.region.regularised(radius)
                if regularised is None:
                    raise
                nearby = Problem(problem.objective, regularised[0], problem.tol)
                solution = next(solve_rising(nearby, [radius], backend))
                warnings.warn(regularised[1], RuntimeWarning, stacklevel=4)
                yield replace(solution, solver=f"{solution.solver}+jitter")
                continue
        yield _solution(problem, certificate, radius, name)


def _choose(problem: Problem, backend: str) -> list[Solver]:
    if backend == "auto":
        solvers = [solver(problem) for solver in AUTOMATIC if solver.applies(problem)]
    else:
        solvers = [ConicSolver(problem, backend)] if ConicSolver.applies(problem) else []
    if solvers:
        return solvers
    if not has(problem.objective, Conic):
        raise ValueError(
            f"{type(problem.objective.loss).__name__} has no CVXPY form; use solver='auto'"
        )
    raise ValueError(
        f"CVXPY takes {problem.region.conic_obstacle()}. For more, use solver='auto' with a "
        "built-in loss or a SmoothLoss."
    )


def _is_tight(problem: Problem, certificate: Certificate, allowance: float = 1) -> bool:
    return certificate.gap <= allowance * problem.allowed_gap(certificate.lower) < np.inf


def _search(problem: Problem, solvers: list[Solver], radius: float) -> tuple[Certificate, str]:
    closest, generic_only = np.inf, isinstance(solvers[0], ConicSolver)
    for solver in solvers:
        best = None
        # Overflow in a failing solver is no news: the certificate rejects what comes of it.
        with np.errstate(all="ignore"):
            for candidate in solver.candidates(radius):
                certificate = certify(problem, candidate, radius)
                best = certificate if best is None else best.joined(certificate)
                if _is_tight(problem, best):
                    return best if generic_only else _sharpened(problem, best, radius), solver.name
        if best is not None:
            if generic_only and _is_tight(problem, best, CONIC_ALLOWANCE):
                return best, solver.name
            closest = min(closest, best.gap / problem.scale_at(best.lower))
    tried = ", ".join(solver.name + solver.failure_reason for solver in solvers)
    advice = f" The closest was {closest:.1e}, which a larger tol would accept."
    raise SolverError(
        f"could not certify a relative gap of {problem.tol:g} at radius {radius:g} "
        f"(tried {tried}).{advice if closest < 0.1 else ''}"
    )


def _sharpened(problem: Problem, certificate: Certificate, radius: float) -> Certificate:
    """Replace an iterate that ends near an exact saddle point in the ball by that point."""
    if (
        certificate.candidate.final
        or abs(certificate.lower) > problem.allowed_gap(0.0)
        or not radius
        or not has(problem.objective, ShiftedQuadratic)
    ):
        return certificate
    saddle = problem.objective.exact_saddle(certificate.weights)
    if saddle is None or not problem.region.contains(saddle[1], radius):
        return certificate
    return certify(problem, Candidate(*saddle, None, final=True), radius)


def _solution(problem: Problem, certificate: Certificate, radius: float, name: str) -> Solution:
    objective, region, candidate = problem.objective, problem.region, certificate.candidate
    lower = min(certificate.lower, certificate.upper)
    support, weights = region.worst_distribution(
        objective, candidate.x, certificate.weights, radius, lower - problem.allowed_gap(lower)
    )
    return Solution(
        theta=objective.theta(candidate.x),
        value=certificate.upper,
        lower_bound=lower,
        radius=radius,
        solver=name,
        lower_bound_proved=objective.lower_bound_proved,
        support=support,
        weights=weights,
        _majorant=region.majorant(objective, candidate.x, candidate.dual),
    )
