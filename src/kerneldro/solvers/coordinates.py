"""Choose a solver's coordinates. A poor choice can cost time or an error, never a wrong answer."""

import numpy as np

from kerneldro.balls.base import Move, Region
from kerneldro.checks import Array
from kerneldro.losses.base import MOST_MISMATCH, Differentiable, Objective
from kerneldro.numerics.tolerances import FARTHEST_LIMIT
from kerneldro.solution import SolverError
from kerneldro.solvers.adversary import Adversary, against
from kerneldro.solvers.weighted import Minimum, minimise

MOST_RECENTRINGS = 4
#: One refit makes no axis longer than this.
MOST_STRETCH = 1e6


def runs_off(fit: Minimum) -> bool:
    """A fit that stopped nearby, though it has not settled, still shows the size of the losses."""
    return not fit.has_settled and not 0 < np.abs(fit.x).max(initial=0) < MOST_MISMATCH


def suits(objective: Objective, fit: Minimum) -> bool:
    if runs_off(fit):
        return True
    if objective.is_constrained and np.abs(fit.x).max(initial=0) > FARTHEST_LIMIT / 100:
        return False
    return objective.suits(fit.x)


def recentred(
    objective: Objective, region: Region, radius: float, erm: Minimum, tol: float
) -> tuple[Objective, Minimum, Minimum]:
    """Move the coordinates until their unit suits a fit that, unlike ERM's, cannot be wild.

    Returns the objective in them, that fit, and ERM's.
    """
    stand_in = region.stand_in(objective.loss, radius)
    is_erm = stand_in.penalty is None and stand_in.weights is region.centre
    fit = erm if is_erm else minimise(against(objective, stand_in), tol=tol)
    for _ in range(MOST_RECENTRINGS):
        if suits(objective, fit):
            break
        moved = objective.recentred(fit.x)
        # Near a perfect fit the unit shrinks until round-off hides the minimum. Stop short of that.
        try:
            closer = minimise(against(moved, stand_in), tol=tol)
        except (SolverError, ValueError):
            break
        if fit.has_settled and not closer.has_settled and objective.has_guessed_units:
            break
        objective, fit = moved, closer
    return objective, fit, fit if is_erm else minimise(Adversary(objective, region.centre), tol=tol)


def refitted(objective: Objective, x: Array, move: Move) -> Objective:
    """At x, with axes that suit the rows that pull on θ there, under the move.

    The first axes suit all the rows. Huge rows that cost nothing, or that have no weight, can then
    hide the variation of those that matter.
    """
    moved = objective.recentred(x)
    if not isinstance(moved, Differentiable):
        return moved
    if moved is objective:
        moved = moved.in_frame(moved.frame.moved(x, np.eye(len(x))))
    x, rows = np.zeros(moved.size), [np.eye(moved.size) / MOST_STRETCH]
    part, weights, penalty = against(moved, move)
    assert isinstance(part, Differentiable)
    pieces = part.pieces(x)
    leaders = np.take_along_axis(
        part.layout.dense(part.jacobian(x)), pieces.argmax(axis=0)[None, ..., None], 0
    )[0]
    # A row at a kink may hold θ from one side only, so a piece counts by its lead.
    leads = pieces.max(axis=0) - (np.sort(pieces, axis=0)[-2] if len(pieces) > 1 else -np.inf)
    pulls = (np.sqrt(weights) * np.minimum(leads / moved.unit, 1))[..., None] * leaders
    rows.append(pulls.reshape(-1, moved.size) / moved.unit)
    rows.append(part.hessian_root(x, weights).stacked() / moved.unit**0.5)
    if penalty is not None:
        unit = moved.unit ** (1 / penalty.power)
        rows.append(penalty.matrix / unit)
    return moved.in_frame(moved.frame.whitened(np.vstack(rows)))
