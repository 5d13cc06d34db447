"""Large MMD problems, solved exactly on the few points that the worst case uses.

The centre joins the working set's Gram matrix as one more row, its mean embedding, so the ball
is the true one. Points whose loss lies above the majorant enter until there are none.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kerneldro.balls.mmd_region import MOST_DENSE_POINTS, Expansion, MMDRegion
from kerneldro.checks import Array, Index
from kerneldro.losses.base import Differentiable
from kerneldro.numerics import cone
from kerneldro.progress import report
from kerneldro.solvers.barrier.primal_dual import Saddle
from kerneldro.solvers.mmd.interior_point import GramSide, starting_x
from kerneldro.solvers.problem import Candidate, Problem, Solver

#: Below this, one solve on all the points is faster.
LEAST_POINTS = 700
MOST_ROUNDS = 50


class WorkingSet(Solver):
    name = "working_set"
    objective: Differentiable
    region: MMDRegion

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.most = len(self.region.centre) // 2 if self.region.is_dense else MOST_DENSE_POINTS

    def suits(self) -> bool:
        return self.region.is_exact and len(self.region.centre) >= LEAST_POINTS

    def candidates(self, radius: float) -> Iterator[Candidate]:
        self.failure_reason = (
            f", which holds at most {self.most:,} points; a larger radius needs fewer"
        )
        core = self._herd(radius)
        if core is None:
            return
        problem, objective = self.problem, self.objective
        batch = max(100, 4 * objective.size)
        rows = np.union1d(core, objective.values(problem.erm.x).argsort()[-batch:])
        # The core keeps the ball within reach. Others may leave, but only once, so nothing cycles.
        settled = np.zeros(len(self.region.centre), dtype=bool)
        settled[core] = True
        final_aim = 0.05 * problem.tol
        aim = max(final_aim, 1e-4)
        # A round costs the cube of its size. It is not worth more than half a solve on all points.
        budget = len(settled) ** 3 / 2 if self.region.is_dense else np.inf
        for _ in range(MOST_ROUNDS):
            if len(rows) > self.most or (budget := budget - len(rows) ** 3) < 0:
                return
            centre = np.append(np.zeros(len(rows)), 1.0)
            part, start = objective.restricted(rows), np.full(len(rows), 1 / len(rows))
            saddle = Saddle(problem, part, GramSide(self._gram(rows), centre, len(rows), radius))
            for iterate in saddle.iterates(starting_x(problem, part, start), start, aim):
                alpha = -cone.body(iterate.dual)
                dual = Expansion(self._scattered(rows, alpha[:-1]), alpha[-1])
                excess = objective.values(iterate.x) - self.region.evaluate(dual)[0]
                excess -= excess[rows].max()
                entering = np.flatnonzero(excess > final_aim * iterate.scale)
                report(f"working set: {len(rows):,} points, {len(entering):,} above the majorant")
                if len(entering):
                    break
                if iterate.seems_within(final_aim) or not iterate.seems_within(aim):
                    multipliers = iterate.multipliers._replace(
                        shares=self._scattered(rows, iterate.multipliers.shares)
                    )
                    yield Candidate(
                        iterate.x,
                        self._scattered(rows, iterate.weights),
                        dual,
                        multipliers=multipliers,
                    )
            else:
                break
            leaving = ~settled[rows] & (
                iterate.weights < -1e-3 * excess[rows] / iterate.scale / len(rows)
            )
            settled[rows[leaving]] = True
            entering = entering[excess[entering].argsort()[-max(batch, len(rows) // 2) :]]
            rows = np.union1d(rows[~leaving], entering)
        self.failure_reason = ""

    def _scattered(self, rows: Index, values: Any) -> Array:
        full = np.zeros((*values.shape[:-1], len(self.region.centre)))
        full[..., rows] = values
        return full

    def _gram(self, rows: Index) -> Array:
        """The Gram matrix of these points and, last, of the centre's mean embedding."""
        embedding = self.region.centre_embedding
        gram = np.empty((len(rows) + 1, len(rows) + 1))
        gram[:-1, :-1] = self.region.block(rows, rows)
        gram[-1, :-1] = gram[:-1, -1] = embedding[rows]
        gram[-1, -1] = self.region.centre @ embedding
        return gram

    def _herd(self, radius: float) -> Index | None:
        """Points that carry a distribution well inside the ball, or None if it takes too many.

        Frank-Wolfe steps on the MMD pick points, and now and then their weights are refitted.
        """
        region, embedding = self.region, self.region.centre_embedding
        weights = self._scattered(embedding.argmax(axis=0, keepdims=True), np.ones(1))
        for _ in range(MOST_ROUNDS):
            witness, distance = region.evaluate(Expansion(weights, -1.0))
            rows = np.flatnonzero(weights)
            report(f"herding: {len(rows):,} points at distance {distance:.3g}")
            if distance <= 0.85 * radius:
                return rows
            if 1.5 * len(rows) > self.most:
                break
            for _ in range(10 + len(rows) // 2):
                best = int(witness.argmin())
                change = region.block(np.array([best]), slice(None))[0] - embedding - witness
                descent = weights @ witness - witness[best]
                length = min(1.0, descent / max(change[best] - weights @ change, 1e-300))
                witness += length * change
                weights *= 1 - length
                weights[best] += length
            rows = np.flatnonzero(weights)
            weights = self._scattered(rows, self._nearest_weights(rows))
        return None

    def _nearest_weights(self, rows: Index) -> Array:
        """Minimise qᵀGq + (Σq − 1)² over q ≥ 0, with G centred; rescaled, it minimises the MMD."""
        from scipy.linalg import cholesky, solve_triangular
        from scipy.optimize import nnls

        gram = self._gram(rows)
        centred = (gram[:-1, :-1] - gram[-1, :-1] - gram[:-1, -1:] + gram[-1, -1]) / gram.max()
        factor = cholesky(centred + 1 + 1e-11 * np.eye(len(rows)))
        target = solve_triangular(factor, np.ones(len(rows)), trans="T")
        weights = nnls(factor, target, maxiter=30 * len(rows))[0]
        return weights / weights.sum()
