"""Solvers for a small ball, which is just where a conic solver loses its way.

Each hands a simpler problem to the other solvers.
"""

import copy
from collections.abc import Iterator

from kerneldro.losses import differenced
from kerneldro.solvers.judging import Certificate, judged
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.result import Search

MOST_ROUNDS = 4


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
