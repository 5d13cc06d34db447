"""Choose the last bits of a linear model's θ so that its predictions lose the least by rounding.

One entry moves a huge row's prediction in coarse steps. Several, with steps of no simple ratio,
can together make a fine change. Finding them is the closest-vector problem of a lattice.
"""

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.accurate import triangle
from kerneldro.numerics.design import predictions

#: The coarsest entries that take part, besides the intercept.
MOST_ENTRIES = 8
MOST_SWAPS = 2000


def best_rounding(
    theta: Array, features: Array, excess: Array, free: Array, unit: float, stakes: Array
) -> Array:
    """Change θ's `free` entries, to remove `excess` from predictions of size `unit`.

    Each row's excess counts `stakes` times, which are at most 1.
    """
    rows = np.column_stack([features, np.ones(len(features))])
    largest = np.abs(rows).max(axis=0)
    free = free & (largest > 0)
    # An entry near 0 has far finer steps than any prediction needs.
    steps = np.spacing(np.maximum(np.abs(theta), 1e-2 * unit / np.where(free, largest, 1.0)))
    coarsest = np.argsort(-(free * steps * largest)[:-1])[:MOST_ENTRIES]
    entries = np.array([j for j in (*coarsest, len(theta) - 1) if free[j]], dtype=int)
    if not len(entries):
        return theta
    # A slight cost on each step keeps θ near where it was.
    cost = 1e-19 * unit * np.eye(len(entries))
    lattice = np.vstack([stakes[:, None] * rows[:, entries] * steps[entries], cost])
    moves = np.zeros((len(theta), len(entries)))
    moves[entries] = steps[entries, None] * _short_combinations(triangle(lattice))
    images = stakes[:, None] * predictions(features, moves)
    images, excess = np.vstack([images, cost @ (moves / steps[:, None])[entries]]), stakes * excess
    upper = triangle(np.column_stack([images, np.append(-excess, np.zeros(len(entries)))]))
    moved = theta + moves @ _nearest(upper[: len(entries), :-1], upper[: len(entries), -1])
    left = excess + stakes * predictions(features, (moved - theta)[:, None])[:, 0]
    return moved if np.linalg.norm(left) < np.linalg.norm(excess) else theta


def _nearest(upper: Array, target: Array) -> Array:
    """Return integers k with upper·k near the target, by Babai's method."""
    counts = np.zeros(len(target))
    for j in reversed(range(len(target))):
        counts[j] = np.round((target[j] - upper[j] @ counts) / upper[j, j])
    return counts


def _short_combinations(upper: Array) -> Array:
    """Return integer combinations of the columns that are short and nearly orthogonal, by LLL."""
    combinations, j = np.eye(len(upper)), 1
    for _ in range(MOST_SWAPS):
        if j == len(upper):
            break
        counts = _nearest(upper[:j, :j], upper[:j, j])
        upper[:, j] -= upper[:, :j] @ counts
        combinations[:, j] -= combinations[:, :j] @ counts
        if upper[j - 1, j] ** 2 + upper[j, j] ** 2 >= 0.75 * upper[j - 1, j - 1] ** 2:
            j += 1
            continue
        for matrix in (upper, combinations):
            matrix[:, [j - 1, j]] = matrix[:, [j, j - 1]]
        upper, j = triangle(upper), max(j - 1, 1)
    return combinations
