"""Move θ by a little, so that what nearly holds as an equation holds exactly."""

import numpy as np

from kerneldro.inputs.checks import Array
from kerneldro.numerics.feasible import Limits
from kerneldro.numerics.tolerances import EPS

MOST_REPAIRS = 5
#: What a small linear solve may leave, as a share of its result.
ROUND_OFF = 64 * EPS
#: Those that doubles hold exactly.
POWERS_OF_TEN = np.array([float(10**count) for count in range(23)])


def shortened(theta: Array) -> Array:
    """Round away a linear solve's round-off, so that 3.9999999999999996 becomes 4."""
    places = (9 - np.floor(np.log10(np.abs(theta) + 1e-300))).clip(0, 22)
    short = np.round(theta * (power := POWERS_OF_TEN[places.astype(int)])) / power
    return np.where(np.abs(short - theta) <= ROUND_OFF * np.abs(theta), short, theta)


def corrected(theta: Array, rows: Array, excess: Array, is_free: Array) -> Array:
    """Return the least change of the free entries that lowers rows·θ by `excess`."""
    rows = rows[:, is_free]
    lengths = np.linalg.norm(rows, axis=1)
    used, moved = lengths > 0, theta.copy()
    if used.any():
        unit_rows = rows[used] / lengths[used, None]
        step = np.linalg.lstsq(unit_rows, excess[used] / lengths[used])[0]
        ends = theta[is_free] - step
        # The step's round-off in place of 0 would break a row that has no other term.
        is_cancelled = (step != 0) & (np.abs(ends) <= ROUND_OFF * np.abs(step).max())
        moved[is_free] = np.where(is_cancelled, 0.0, ends)
    return moved


def repaired(theta: Array, sets: list[Limits], is_held: Array) -> Array | None:
    """Move a θ that a solver left just outside these sets inside them.

    Each is on θ's first entries.
    """
    theta, is_free = theta.copy(), ~is_held
    is_tight = [np.full(len(each.right_sides), False) for each in sets]
    for _ in range(MOST_REPAIRS):
        for each in sets:
            own = theta[: len(each.low)]
            is_free[: len(own)] &= (each.low < own) & (own < each.high)
            own[:] = own.clip(each.low, each.high)
        if all(each.holds(theta[: len(each.low)]) for each in sets):
            return theta
        rows, excess = [], []
        for each, tight in zip(sets, is_tight, strict=True):
            slacks, round_off = each.slacks(theta[: len(each.low)])
            tight |= slacks <= round_off
            rows.append(np.pad(each.matrix[tight], ((0, 0), (0, len(theta) - len(each.low)))))
            excess.append(-slacks[tight])
        theta = corrected(theta, np.vstack(rows), np.concatenate(excess), is_free)
    return None
