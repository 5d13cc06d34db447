"""Let the decision and the adversary answer each other in turn.

That converges only where the ball is small, which is just where a conic solver loses its way.
"""

from collections.abc import Callable, Iterator

from kerneldro.checks import Array
from kerneldro.solvers.certificate import Certificate, certify
from kerneldro.solvers.problem import Problem

MOST_ROUNDS = 4


def best_responses(
    problem: Problem, x: Array, radius: float, worst_case: Callable[[Problem], Certificate]
) -> Iterator[Certificate]:
    objective, region = problem.objective, problem.region
    for _ in range(MOST_ROUNDS):
        fixed = Problem(region.fix(objective.loss, objective.theta(x)), region, 0.1 * problem.tol)
        certificate = certify(
            problem, worst_case(fixed).candidate._replace(x=x, multipliers=None), radius
        )
        yield certificate
        x = certificate.reply
