"""L-BFGS, for a smooth function whose Hessian costs far more than its gradient."""

from collections import deque
from collections.abc import Callable

import numpy as np

from kerneldro.checks import Array
from kerneldro.progress import report

MEMORY = 20


def approach(
    value: Callable[[Array], float],
    gradient: Callable[[Array], Array],
    x: Array,
    unit: float,
    most_steps: int,
) -> tuple[Array, bool]:
    """The last x, and whether a step there promises less than the value's last bits."""
    pairs: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)
    height, slope, stretch = value(x), gradient(x), 1 / unit
    for count in range(most_steps):
        report(f"L-BFGS: step {count}")
        step = _step(slope, pairs, stretch)
        fall = -float(slope.dot(step))
        if fall <= 1e-15 * abs(height):
            return x, fall >= 0
        for length in 0.3 ** np.arange(10):
            lower = value(moved := x + length * step)
            if lower <= height - 1e-4 * length * fall + 1e-14 * abs(height):
                break
        else:
            break
        turn = (later := gradient(moved)) - slope
        if (bend := float(turn.dot(moved - x))) > 0:
            pairs.append((moved - x, turn, bend))
            stretch = bend / float(turn.dot(turn))
        x, height, slope = moved, lower, later
    return x, False


def _step(slope: Array, pairs: deque[tuple[Array, Array, float]], stretch: float) -> Array:
    step, shares = -slope, []
    for move, turn, bend in reversed(pairs):
        shares.append(move.dot(step) / bend)
        step -= shares[-1] * turn
    step *= stretch
    for move, turn, bend in pairs:
        step += (shares.pop() - turn.dot(step) / bend) * move
    return step
