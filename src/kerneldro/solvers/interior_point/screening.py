"""Many rows with fixed weights, and a loss of two linear pieces.

Only the rows near their kink decide θ. A fit to a sample, or the fits at nearby radii, show which
those are. The others are merged into one mean row for each piece. That can only lower the loss,
and it changes nothing at a θ that leaves them all on their piece. See Portnoy and Koenker (1997),
"The Gaussian hare and the Laplacian tortoise".
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.losses.pieces import LinearPieces
from kerneldro.numerics.rows import row_lengths
from kerneldro.solvers.interior_point.programs import under_distribution
from kerneldro.solvers.interior_point.statements import AIM, Rounds, Statement, in_step
from kerneldro.solvers.problem import Candidate, Problem

MOST_ROUNDS = 4
#: The fit to the sample is solved to this tolerance.
ROUGH_TOL = 0.1
#: Below this many rows, the method's time goes on its steps and not on the rows.
LEAST_ROWS = 1000
#: The rows that are kept at first, as a share of the sample: after its fit, and between two radii.
AFTER_SAMPLE, BETWEEN_RADII = 0.7, 0.15
#: At most about this many radii of a path start from a sample.
SAMPLED_RADII = 8


def _sample_size(problem: Problem) -> int:
    """Return a sample size whose fit puts fewer rows than that on the wrong side of their kink."""
    return int(1.2 * len(problem.ambiguity_set.centre) ** (2 / 3) * problem.objective.size**0.5)


def suits(problem: Any) -> bool:
    weights = problem.ambiguity_set.centre
    if len(weights) < LEAST_ROWS or not 0 < _sample_size(problem) < len(weights) / 3:
        return False
    form = problem.objective.form
    is_plain = not form.is_curved and form.layout.entries is None and weights.all()
    return is_plain and form.values(np.zeros(problem.objective.size)).shape[:2] == (2, 1)


def propose(problems: Sequence[Problem]) -> list[Candidate | None]:
    """Solve some radii of each path from a sample, and then those between them."""
    spans = []
    for _, (*path,) in groupby(problems, lambda each: id(each.memory)):
        ends = [*range(0, len(path) - 1, 1 + len(path) // SAMPLED_RADII), len(path) - 1]
        spans += [path[first : last + 1] for first, last in pairwise(ends)] or [path]
    found = in_step({end: _rounds(end) for span in spans for end in (span[0], span[-1])})
    between = {}
    for first, *inner, last in (span for span in spans if len(span) > 2):
        below, above = found[first], found[last]
        for place, problem in enumerate(inner, start=1):
            share = place / (1 + len(inner))
            guess = below and above and (1 - share) * below.x + share * above.x
            between[problem] = _rounds(problem, guess)
    return list(map((found | in_step(between)).get, problems))


def _rounds(problem: Problem, guess: Array | None = None) -> Rounds:
    weights, size = problem.ambiguity_set.centre, _sample_size(problem)
    pieces, distances = _coefficients(problem)
    count = int(size * (AFTER_SAMPLE if guess is None else BETWEEN_RADII))
    if guess is None:
        # Multiples of the golden ratio follow no period that the rows may have.
        rows = np.cumsum(weights).searchsorted(np.arange(size) * 0.6180339887498949 % 1)
        on_sample = _stated(problem, pieces[:, rows], np.full(size, 1 / size))
        on_sample.program.aim = AIM * ROUGH_TOL
        guess = (yield on_sample).x
    leads = distances @ np.append(guess, 1.0)
    sides, nearest = leads > 0, np.abs(leads)
    for _ in range(MOST_ROUNDS):
        kept = np.argpartition(nearest, min(count, len(weights) - 1))[:count]
        members = np.array([~sides, sides]) * weights
        members[:, kept] = 0
        totals = members.sum(axis=1)
        # Each merged row has a share of every row.
        members, totals = members[totals > 0] / totals[totals > 0, None], totals[totals > 0]
        merged = np.concatenate([pieces[:, kept], members @ pieces], axis=1)
        statement = _stated(problem, merged, np.append(weights[kept], totals))
        statement.start_near(guess)
        found = yield statement
        leads = distances @ np.append(found.x, 1.0)
        has_crossed = sides != (leads > 0)
        has_crossed[kept] = False
        if not has_crossed.any():
            masses = found.masses[..., len(kept) :] @ members
            masses[..., kept] = found.masses[..., : len(kept)]
            return Candidate(found.x, multipliers=found.multipliers.replaced(shares=masses))
        # With too few rows kept, x runs far off, and says nothing of which to add.
        if np.count_nonzero(has_crossed) < len(kept) / 4:
            nearest = np.fmin(nearest, np.abs(leads)) * ~has_crossed
        count *= 2
    return None


def _coefficients(problem: Any) -> tuple[Array, Array]:
    """Return each piece's coefficients of (x, 1), and those of each row's distance to its kink."""
    if "screen" not in problem.memory:
        origin, form = np.zeros(problem.objective.size), problem.objective.form
        both = np.concatenate([form.jacobian(origin), form.values(origin)[..., None]], -1)[:, 0]
        leads = both[1] - both[0]
        problem.memory["screen"] = both, leads / (row_lengths(leads[:, :-1])[:, None] + 1e-300)
    return problem.memory["screen"]


def _stated(problem: Problem, pieces: Array, weights: Array) -> Statement:
    form = LinearPieces(pieces[:, None, :, :-1], pieces[:, None, :, -1])
    distribution = problem.ambiguity_set.distribution(problem.loss, None, problem.radius)
    return under_distribution(problem, distribution.replaced(weights=weights), form)
