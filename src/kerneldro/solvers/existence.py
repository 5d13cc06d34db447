"""Whether a weighted loss has a minimum, or only approaches its infimum."""

from typing import Any

import numpy as np

from kerneldro.certificate.balance import independent_columns
from kerneldro.checks import Array
from kerneldro.numerics.accurate import triangle
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.tolerances import FADED_LOSS, FREE_ANGLE, LEAST_FALL, ROUNDED_ANGLE
from kerneldro.solvers.adversary import Adversary
from kerneldro.solvers.weighted import Minimum


def is_attained(adversary: Adversary, found: Minimum) -> bool:
    """A loss with exponential tails has none if some margins can fall while no other rises."""
    objective: Any = adversary.objective
    if not found.has_settled:
        return False
    if not hasattr(objective, "tails") or not objective.size:
        return True
    used = np.flatnonzero(adversary.weights)
    is_penalised = adversary.penalty is not None or objective.loss.l2
    if is_penalised and np.isin(objective.loss.labels, objective.points[used, -1]).all():
        return True  # Only intercepts are free, and each class's rows hold its own.
    margins, losses = objective.restricted(used).tails(found.x, adversary.weights[used])
    # Newton's method has followed any such direction until those margins' losses vanished.
    faded = losses < FADED_LOSS
    if not faded.any():
        return True
    held = [margins[~faded], objective.ridge.matrix]
    if adversary.penalty is not None:
        held.append(adversary.penalty.matrix)
    _, singular, axes = np.linalg.svd(triangle(_unit_rows(np.vstack(held))))
    free = axes[np.sum(singular > FREE_ANGLE) :].T
    if not free.size:
        return True
    falling = _unit_rows(margins[faded]) @ free
    rows = np.vstack([falling, objective.frame.polyhedron.matrix @ free])
    vertex = LinearProgram(falling.sum(axis=0), rows, (-np.inf, 0.0), (-1.0, 1.0)).solve()
    if vertex is None or (falling @ vertex.columns).min() > -LEAST_FALL:
        return True
    # Coordinates that suit huge rows can hide what the others see, so ask the rows themselves.
    rows = objective.loss.margin_rows(objective.points[used])
    ranks = [len(independent_columns(each, ROUNDED_ANGLE)[0]) for each in (rows[~faded], rows)]
    return ranks[0] == ranks[1]


def _unit_rows(matrix: Array) -> Array:
    lengths = np.linalg.norm(matrix, axis=1)
    return matrix[lengths > 0] / lengths[lengths > 0, None]
