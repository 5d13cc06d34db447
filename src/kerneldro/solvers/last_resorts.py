"""Solvers for what a conic solver cannot state, and for a small ball, where it loses its way.

Each hands a simpler problem to the other solvers.
"""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kerneldro.balls.base import ConicRegion, Region, Reweighting
from kerneldro.balls.convex import ConvexRegion
from kerneldro.balls.mixtures import Hull
from kerneldro.losses import differenced
from kerneldro.losses.base import Differentiable, Objective
from kerneldro.progress import report
from kerneldro.solvers.judging import Certificate, judged
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.result import Search

MOST_ROUNDS = 4
MOST_CUTS = 500


def best_responses(
    problem: Problem, closest: Certificate | None, radius: float, search: Search
) -> Iterator[Certificate]:
    """Let the decision and the adversary answer each other in turn."""
    objective, region = problem.objective, problem.region
    for x in [problem.erm.x] if closest is None else [closest.candidate.x, problem.erm.x]:
        for _ in range(MOST_ROUNDS):
            fixed = region.fix(objective.loss, objective.theta(x))
            worst = search(Problem(fixed, region, 0.1 * problem.tol)).candidate
            found = judged(problem, Candidate(x, worst.primal, worst.dual), radius)
            yield found
            if found.reply is None:
                break
            x = found.reply


def by_differences(
    problem: Problem, closest: Certificate | None, radius: float, search: Search
) -> Iterator[Certificate]:
    """Let the Newton-type solvers propose, as if a `ConvexLoss` were smooth."""
    objective = problem.objective
    if getattr(objective, "sees_nothing_else", False) and objective.size <= differenced.MOST_SIZE:
        smooth = copy.copy(problem)
        smooth.objective = differenced.Differenced(objective)
        yield judged(problem, search(smooth).candidate._replace(multipliers=None), radius)


def needs_cuts(objective: Objective, region: Region) -> bool:
    """True if no solver is made for this pair."""
    has_solver = isinstance(objective, Differentiable) or isinstance(region, ConicRegion)
    return isinstance(region, ConvexRegion) or (isinstance(region, Reweighting) and not has_solver)


def by_cuts(
    problem: Problem, closest: Certificate | None, radius: float, search: Search
) -> Iterator[Certificate]:
    """Solve against every mixture of the worst weights so far, which all lie in the ball."""
    region, members = problem.region, [problem.region.centre]
    for count in range(MOST_CUTS if needs_cuts(problem.objective, region) else 0):
        report(f"cuts: round {count + 1}")
        found = search(problem.in_region(Hull(region.support, np.array(members))))
        if found.upper.fixed is None:
            return
        worst = search(Problem(found.upper.fixed, region, 0.1 * problem.tol))
        yield replace(found, upper=worst.upper, unrounded=worst.upper.value)
        if worst.lower.value <= found.upper.value:
            return
        members.append(worst.lower.move.weights)
