"""In one set of coordinates, try the solvers whose needs are met, until one is certified."""

import logging
import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from kerneldro.balls.base import ConicRegion
from kerneldro.losses.base import Conic, OutsideDomainError, ShiftedQuadratic
from kerneldro.losses.differenced import Differenced
from kerneldro.numerics.tolerances import CONIC_ALLOWANCE
from kerneldro.solution import SolverError
from kerneldro.solvers import closed_form
from kerneldro.solvers.barrier.box import BoxNewton
from kerneldro.solvers.barrier.capped import CappedInteriorPoint
from kerneldro.solvers.barrier.divergence import DivergenceInteriorPoint
from kerneldro.solvers.barrier.label_flips import FlipsMinimum
from kerneldro.solvers.barrier.reweighting import CappedNewton, DivergenceNewton, MixtureNewton
from kerneldro.solvers.barrier.transport import TransportNewton
from kerneldro.solvers.conic import ConicSolver, OwnProgram
from kerneldro.solvers.judging import Certificate, judged
from kerneldro.solvers.last_resorts import best_responses, by_cuts, by_differences, needs_cuts
from kerneldro.solvers.linear import simplex
from kerneldro.solvers.mmd.interior_point import FactoredInteriorPoint, InteriorPoint
from kerneldro.solvers.mmd.landmarks import Landmarks
from kerneldro.solvers.mmd.path import PathSolver
from kerneldro.solvers.mmd.pivoting import Pivoting
from kerneldro.solvers.mmd.sparse_path import SparsePath
from kerneldro.solvers.mmd.working_set import WorkingSet
from kerneldro.solvers.problem import Candidate, Problem, Solver

log = logging.getLogger("kerneldro")

#: Fastest first.
AUTOMATIC: tuple[type[Solver], ...] = (
    closed_form.EmpiricalRisk,
    closed_form.PerfectFit,
    closed_form.Greedy,
    closed_form.Tilting,
    closed_form.BestFlips,
    closed_form.Shrinkage,
    simplex.WholeSpaceSimplex,
    closed_form.LipschitzPenalty,
    PathSolver,
    SparsePath,
    closed_form.RoomyBox,
    simplex.BoxSimplex,
    BoxNewton,
    simplex.CappedSimplex,
    simplex.GroupSimplex,
    CappedInteriorPoint,
    CappedNewton,
    MixtureNewton,
    Landmarks,
    Pivoting,
    WorkingSet,
    InteriorPoint,
    FactoredInteriorPoint,
    DivergenceInteriorPoint,
    DivergenceNewton,
    TransportNewton,
    FlipsMinimum,
    OwnProgram,
    ConicSolver,
)
LAST_RESORTS = {"best_response": best_responses, "differences": by_differences, "cuts": by_cuts}


class UncertifiedError(SolverError):
    """No solver closed the gap in these coordinates."""

    def __init__(self, tried: list[str], closest: Certificate | None = None) -> None:
        super().__init__(f"could not certify the gap (tried {', '.join(tried)})")
        self.tried, self.closest = tried, closest


@cache
def _equipped(solvers: tuple[type[Solver], ...], loss: type, ball: type) -> list[type[Solver]]:
    return [solver for solver in solvers if solver.takes(loss, ball)]


def choose(problem: Problem, backend: str) -> list[Solver]:
    objective, region = problem.objective, problem.region
    kinds: tuple[Any, Any] = type(objective), type(region)
    if backend == "auto":
        solvers = [kind(problem) for kind in _equipped(AUTOMATIC, *kinds)]
    else:
        solvers = [ConicSolver(problem, backend)] if ConicSolver.takes(*kinds) else []
    solvers = [solver for solver in solvers if solver.suits()]
    if any(not isinstance(solver, closed_form.PerfectFit) for solver in solvers):
        return solvers
    if backend == "auto" and needs_cuts(objective, region):
        return solvers
    loss = type(objective.loss).__name__
    if isinstance(objective, Conic) and isinstance(region, ConicRegion):
        raise ValueError(
            f"CVXPY takes {region.conic_obstacle()}. For more, use solver='auto' with a built-in "
            "loss or a SmoothLoss."
        )
    lacking = "this ball" if isinstance(objective, Conic) else loss
    raise ValueError(f"{lacking} has no CVXPY form; use solver='auto'")


def search(
    problem: Problem,
    solvers: list[Solver],
    radius: float,
    allowance: float,
    resorts: bool = True,
    closest: Certificate | None = None,
) -> tuple[Certificate, str]:
    """The first certificate that is tight enough, and its solver's name."""
    # Where the bounds are only estimates, a second solve for more digits would prove nothing.
    aim = allowance if problem.region.is_estimated else 1
    for solver in solvers:
        certificates = _judged_candidates(problem, solver, radius)
        closest = _attempt(problem, radius, type(solver).__name__, certificates, closest, aim)
        # An allowance is used only once the solvers have done their best.
        if closest and closest.ends_search(problem, allowance if solver is solvers[-1] else aim):
            _note(problem, radius, type(solver).__name__, "accepted", closest)
            return closest if allowance > 1 else _sharpened(problem, closest, radius), solver.name
    objective = problem.objective
    if radius and resorts and objective.size and not isinstance(objective, Differenced):
        for name, resort in LAST_RESORTS.items():
            certificates = resort(problem, closest, radius, partial(any_certificate, radius))
            closest = _attempt(problem, radius, name, certificates, closest, allowance)
            if closest and closest.ends_search(problem, allowance):
                _note(problem, radius, name, "accepted", closest)
                return closest, name
    raise UncertifiedError([solver.name + solver.failure_reason for solver in solvers], closest)


def _attempt(
    problem: Problem,
    radius: float,
    name: str,
    certificates: Iterator[Certificate],
    closest: Certificate | None,
    allowance: float,
) -> Certificate | None:
    """Run a solver until it is certified, or log why it was not. Returns the best bounds."""
    ending = "it proposed nothing"
    try:
        # Overflow in a failing solver is no news: the certificate rejects what comes of it.
        with np.errstate(all="ignore"):
            for found in certificates:
                closest = found if found.ends_search(problem) else found.joined(closest)
                if closest.ends_search(problem, allowance):
                    return closest
                ending = "it ran out of candidates"
    except (ArithmeticError, np.linalg.LinAlgError, UncertifiedError, OutsideDomainError) as error:
        ending = f"it stopped at {error!r}"
    _note(problem, radius, name, ending, closest)
    return closest


def _note(problem: Problem, radius: float, name: str, end: str, best: Certificate | None) -> None:
    task = "solve" if problem.given is None else "worst case"
    gap = math.inf if best is None else best.gap
    log.debug("%s at radius %g, %s: %s, with a gap of %.1e", task, radius, name, end, gap)


def _judged_candidates(problem: Problem, solver: Solver, radius: float) -> Iterator[Certificate]:
    for candidate in solver.candidates(radius):
        yield judged(problem, candidate, radius)


def any_certificate(radius: float, problem: Problem) -> Certificate:
    """For a problem that is only a step toward another."""
    return search(problem, choose(problem, "auto"), radius, CONIC_ALLOWANCE)[0]


def _sharpened(problem: Problem, found: Certificate, radius: float) -> Certificate:
    """Replace an iterate that ends near an exact saddle point by that point."""
    objective, move = problem.objective, found.lower.move
    if found.candidate.final or not radius or not isinstance(objective, ShiftedQuadratic):
        return found
    if abs(found.lower.value) > problem.allowed_gap(0.0) or move.shifts is not None:
        return found
    saddle = objective.exact_saddle(move.weights)
    if saddle is None or not problem.region.contains(saddle[1], radius):
        return found
    return judged(problem, Candidate(*saddle, None, final=True), radius)
