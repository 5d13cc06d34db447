"""Problems that have a formula.

For a given θ, most balls find max over Q of E_Q l(θ, z) themselves. For Figure 2's loss, l = ½‖θ −
v‖² + zᵀ(θ − v), the best θ is v minus the mean of z. A Wasserstein ball moves that mean toward 0 by
up to its radius.
"""

import math

import numpy as np

from kerneldro.balls.base import NO_CHOICE, Centre
from kerneldro.balls.whole_space import WholeSpace
from kerneldro.inputs.checks import Array
from kerneldro.losses.quadratic_linear import QuadraticObjective
from kerneldro.solvers.problem import Candidate, Problem


def of_given_theta(problem: Problem) -> Candidate | None:
    assert problem.given is not None
    if (found := problem.ambiguity_set.worst(problem.given, problem.radius)) is not None:
        return Candidate(NO_CHOICE, *found)
    # No weights can change the mean of equal losses.
    return None if np.ptp(problem.given.losses) else Candidate(NO_CHOICE)


def shortest_mean(problem: Problem) -> Candidate:
    """Return θ as v minus the data's mean, moved as near to 0 as the radius allows."""
    objective, ambiguity_set, radius = problem.objective, problem.ambiguity_set, problem.radius
    assert isinstance(objective, QuadraticObjective)
    if isinstance(ambiguity_set, Centre):
        return Candidate(-ambiguity_set.centre.dot(objective.scaled_points))
    assert isinstance(ambiguity_set, WholeSpace)
    mean = ambiguity_set.centre @ ambiguity_set.support
    left = _shrunk(mean, radius, ambiguity_set.norm)
    return Candidate(-left / math.sqrt(objective.unit), left - mean)


def _shrunk(vector: Array, radius: float, norm: float) -> Array:
    """Return the shortest vector within this distance of the given one."""
    if (length := float(np.linalg.norm(vector, norm))) <= radius:
        return 0 * vector
    if norm == 2:
        return vector * (1 - radius / length)
    if norm == math.inf:
        return vector - vector.clip(-radius, radius)
    sizes = np.sort(np.abs(vector))[::-1]
    ceiling = ((sizes.cumsum() - radius) / np.arange(1, len(sizes) + 1)).max()
    return vector.clip(-ceiling, ceiling)
