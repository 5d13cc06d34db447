"""Many rows with fixed weights, and a loss of two linear pieces.

Only the rows near their kink decide θ. A fit to a sample shows which those are, and the others are
merged into one mean row for each piece. That can only lower the loss, and it changes nothing at a
θ that leaves them all on their piece. See Portnoy and Koenker (1997), "The Gaussian hare and the
Laplacian tortoise".
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.pieces import LinearPieces
from kerneldro.numerics.rows import row_lengths
from kerneldro.solvers.interior_point.programs import (
    AIM,
    Iterate,
    Statement,
    iterates,
    under_distribution,
)
from kerneldro.solvers.problem import Candidate, Problem

MOST_ROUNDS = 4
#: The fit to the sample is solved to this tolerance.
ROUGH_TOL = 0.1
#: Below this many rows, the method's time goes on its steps and not on the rows.
LEAST_ROWS = 1000


def _sample_size(problem: Problem) -> int:
    """Return a sample size whose fit puts fewer rows than that on the wrong side of their kink."""
    return int(1.2 * len(problem.ambiguity_set.centre) ** (2 / 3) * problem.objective.size**0.5)


def suits(problem: Any) -> bool:
    form, rows = problem.objective.form, len(problem.ambiguity_set.centre)
    if form.is_curved or rows < LEAST_ROWS or not 0 < _sample_size(problem) < rows / 3:
        return False
    is_plain = form.layout.entries is None and problem.ambiguity_set.centre.all()
    return is_plain and form.values(np.zeros(problem.objective.size)).shape[:2] == (2, 1)


def propose(problems: Sequence[Problem]) -> list[Candidate | None]:
    screens, found = list(map(_Screen, problems)), dict[_Screen, Candidate]()
    statements = {each: each.on_sample() for each in screens}
    for _ in range(1 + MOST_ROUNDS):
        for screen, iterate in zip(statements, iterates([*statements.values()]), strict=True):
            if screen.is_settled_by(iterate.x):
                found[screen] = screen.candidate(iterate)
        statements = {each: each.merged() for each in statements if each not in found}
    return list(map(found.get, screens))


class _Screen:
    def __init__(self, problem: Problem) -> None:
        objective: Any = problem.objective
        self.problem, self.weights = problem, problem.ambiguity_set.centre
        if "screen" not in problem.memory:
            origin, form = np.zeros(objective.size), objective.form
            both = np.concatenate([form.jacobian(origin), form.values(origin)[..., None]], -1)[:, 0]
            leads = both[1] - both[0]
            problem.memory["screen"] = both, leads / (row_lengths(leads[:, :-1])[:, None] + 1e-300)
        #: Each piece's coefficients of (x, 1), and those of each row's distance past its kink.
        self.pieces, self.distances = problem.memory["screen"]
        self.nearest, self.sides = np.full(len(self.weights), np.inf), np.zeros(0, dtype=bool)
        self.kept = np.zeros(0, dtype=np.intp)

    def _stated(self, pieces: Array, weights: Array) -> Statement:
        form = LinearPieces(pieces[:, None, :, :-1], pieces[:, None, :, -1])
        distribution = self.problem.ambiguity_set.distribution(
            self.problem.loss, None, self.problem.radius
        )
        return under_distribution(self.problem, distribution.replaced(weights=weights), form)

    def on_sample(self) -> Statement:
        # Multiples of the golden ratio follow no period that the rows may have.
        shares = np.arange(_sample_size(self.problem)) * 0.6180339887498949 % 1
        rows = np.cumsum(self.weights).searchsorted(shares)
        statement = self._stated(self.pieces[:, rows], np.full(len(rows), 1 / len(rows)))
        statement.program.aim = AIM * ROUGH_TOL
        return statement

    def is_settled_by(self, x: Array) -> bool:
        """Return whether each merged row is still on its piece, and note how near its kink is."""
        distances = self.distances @ np.append(x, 1.0)
        if not len(self.kept):
            self.sides, self.nearest = distances > 0, np.abs(distances)
            return False
        has_crossed = self.sides != (distances > 0)
        has_crossed[self.kept] = False
        # With too few rows kept, x runs far off, and says nothing of which to add.
        if np.count_nonzero(has_crossed) < len(self.kept) / 4:
            self.nearest = np.fmin(self.nearest, np.abs(distances)) * ~has_crossed
        return not has_crossed.any()

    def merged(self) -> Statement:
        count = int(1.7 * len(self.kept) or 0.7 * _sample_size(self.problem))
        self.kept = np.argpartition(self.nearest, min(count, len(self.weights) - 1))[:count]
        members = np.array([~self.sides, self.sides]) * self.weights
        members[:, self.kept] = 0
        totals = members.sum(axis=1)
        #: Each merged row's share of every row.
        self.members = members[totals > 0] / totals[totals > 0, None]
        pieces = np.concatenate([self.pieces[:, self.kept], self.members @ self.pieces], axis=1)
        return self._stated(pieces, np.append(self.weights[self.kept], totals[totals > 0]))

    def candidate(self, found: Iterate) -> Candidate:
        masses = found.masses[..., len(self.kept) :] @ self.members
        masses[..., self.kept] = found.masses[..., : len(self.kept)]
        return Candidate(found.x, multipliers=found.multipliers.replaced(shares=masses))
