"""Large MMD problems, solved exactly on the few points that the worst case uses.

On those points the ball needs only their Gram matrix, Kp and pᵀKp, so it is the true one. Points
whose loss lies above the majorant enter until there are none.
"""

from typing import Any

import numpy as np

from kerneldro.balls.base import Distribution
from kerneldro.balls.mmd_set import MOST_DENSE_POINTS, Expansion, MMDSet
from kerneldro.inputs.checks import Array, Index
from kerneldro.numerics.progress import report
from kerneldro.solvers.interior_point.kernel import GramCone
from kerneldro.solvers.interior_point.statements import AIM, Iterate, candidates, stated
from kerneldro.solvers.mmd.faces import highest_and_spread
from kerneldro.solvers.problem import Candidate, Problem
from kerneldro.solvers.weighted import minimise

#: Below this, one solve on all the points is faster.
LEAST_POINTS = 700
MOST_ROUNDS = 50
#: While points still enter, a round is solved to this tolerance.
ROUGH_TOL = 3e-3


def suits(problem: Any) -> bool:
    return bool(
        problem.ambiguity_set.is_exact and len(problem.ambiguity_set.centre) >= LEAST_POINTS
    )


def propose(problem: Problem, weights: Array | None = None) -> Candidate | None:
    """Solve on a working set, which starts with the worst points at the fit for these weights."""
    objective, ambiguity_set = problem.objective, problem.ambiguity_set
    assert isinstance(ambiguity_set, MMDSet)
    count = len(ambiguity_set.centre)
    most = count // 2 if ambiguity_set.is_dense else MOST_DENSE_POINTS
    problem.memory["advice"] = (
        f" The working set holds at most {most:,} points; a larger radius needs fewer."
    )
    if (inside := _herd(ambiguity_set, problem.radius, most)) is None:
        return None
    fit = minimise(
        problem,
        Distribution(ambiguity_set.support, ambiguity_set.centre if weights is None else weights),
        1e-2,
    )
    batch, tol = max(100, 4 * objective.size), max(ROUGH_TOL, problem.tol)
    # The herded points keep the ball within reach. Others may leave only once, so nothing cycles.
    settled = inside > 0
    rows = np.union1d(np.flatnonzero(settled), objective.values(fit.x).argsort()[-batch:])
    # A round costs the cube of its size. It is not worth more than half a solve on all points.
    budget = count**3 / 2 if ambiguity_set.is_dense else np.inf
    for _ in range(MOST_ROUNDS):
        if len(rows) > most or (budget := budget - len(rows) ** 3) < 0:
            return None
        found = _on_rows(problem, rows, tol)
        losses = objective.values(found.x)
        excess = losses - ambiguity_set.evaluate(found.dual)[0]
        scale = problem.scale(found.primal @ losses, losses)
        excess -= excess[rows].max()
        entering = np.flatnonzero(excess > AIM * problem.tol * scale)
        report(f"working set: {len(rows):,} points, {len(entering):,} above the majorant")
        if not len(entering) and tol == problem.tol:
            break
        tol = tol if len(entering) > len(rows) / 50 else problem.tol
        leaving = ~settled[rows] & (found.primal[rows] < -1e-3 * excess[rows] / scale / len(rows))
        settled[rows[leaving]] = True
        entering = entering[highest_and_spread(excess[entering], max(batch // 2, len(rows) // 4))]
        rows = np.union1d(rows[~leaving], entering)
    del problem.memory["advice"]
    return found


def _gram(ambiguity_set: MMDSet, rows: Index) -> Array:
    """Return the Gram matrix of these points and, last, of the centre's mean embedding."""
    embedding, gram = ambiguity_set.centre_embedding, np.empty((len(rows) + 1, len(rows) + 1))
    gram[:-1, :-1] = ambiguity_set.block(rows, rows)
    gram[-1, :-1] = gram[:-1, -1] = embedding[rows]
    gram[-1, -1] = ambiguity_set.centre @ embedding
    return gram


def _on_rows(problem: Any, rows: Index, tol: float) -> Candidate:
    ambiguity_set, radius = problem.ambiguity_set, problem.radius
    count = len(problem.ambiguity_set.centre)

    def read(found: Iterate) -> Candidate:
        alpha = found.own[1:] / -(radius**2)
        dual = Expansion(np.bincount(rows, alpha[:-1], count), alpha[-1])
        return Candidate(
            found.x, np.bincount(rows, found.weights, count), dual, found.gathered(rows, count)
        )

    centre = np.append(np.zeros(len(rows)), 1.0)
    ball = GramCone(np.full(len(rows), 1 / len(rows)), _gram(ambiguity_set, rows), centre, radius)
    statement = stated(problem, ball, read, problem.objective.form.restricted(rows))
    statement.program.aim = AIM * tol
    return candidates([statement])[0]


def _herd(ambiguity_set: MMDSet, radius: float, most: int) -> Array | None:
    """Return weights on few points that are well inside the ball, or None if that takes too many.

    Frank-Wolfe steps on the MMD pick points, and now and then their weights are refitted.
    """
    embedding = ambiguity_set.centre_embedding
    weights = 1.0 * (np.arange(len(embedding)) == embedding.argmax())
    for _ in range(MOST_ROUNDS):
        witness, distance = ambiguity_set.evaluate(Expansion(weights, -1.0))
        rows = np.flatnonzero(weights)
        report(f"herding: {len(rows):,} points at distance {distance:.3g}")
        if distance <= 0.85 * radius:
            return weights
        if 1.5 * len(rows) > most:
            break
        for _ in range(10 + len(rows) // 2):
            best = int(witness.argmin())
            change = ambiguity_set.block(np.array([best]), slice(None))[0] - embedding - witness
            descent = weights @ witness - witness[best]
            length = min(1.0, descent / max(change[best] - weights @ change, 1e-300))
            witness += length * change
            weights *= 1 - length
            weights[best] += length
        rows = np.flatnonzero(weights)
        weights = np.bincount(rows, _nearest_weights(ambiguity_set, rows), len(weights))
    return None


def _nearest_weights(ambiguity_set: MMDSet, rows: Index) -> Array:
    """Minimise qᵀGq + (Σq − 1)² over q ≥ 0, with G centred; rescaled, it minimises the MMD."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    gram = _gram(ambiguity_set, rows)
    centred = (gram[:-1, :-1] - gram[-1, :-1] - gram[:-1, -1:] + gram[-1, -1]) / gram.max()
    factor = cholesky(centred + 1 + 1e-11 * np.eye(len(rows)))
    target = solve_triangular(factor, np.ones(len(rows)), trans="T")
    weights = nnls(factor, target, maxiter=30 * len(rows))[0]
    return weights / weights.sum()
