"""Damped Newton steps in a few variables, and their continuation as a smoothing μ shrinks.

Hessians travel as square roots (H = rootᵀ·root): near a kink H spans 1/μ to μ, which is more
than a double can hold, while its root spans only the square root of that.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import numpy as np
import scipy

from kerneldro.checks import Array
from kerneldro.numerics.rows import Root
from kerneldro.progress import report

Extra = TypeVar("Extra")

SHRINK = 0.1
#: In evaluations of the function.
EASY_LEVEL = 3
#: The longest step, in Newton steps.
MOST_EXTENSION = 128
#: The most evaluations of the function at one μ, and in a whole continuation.
MOST_AT_ONE_LEVEL, MOST_EVALUATIONS = 500, 2500


class Local(NamedTuple, Generic[Extra]):
    """A convex function at one point. `expand()` gives its gradient, root and the caller's own."""

    value: float
    expand: Callable[[], tuple[Array, Root, Extra]]


def _no_derivatives() -> NoReturn:
    raise FloatingPointError("Newton's method must start inside the function's domain")


#: A point outside the domain, which the line search backs away from.
OUTSIDE: Local[Any] = Local(np.inf, _no_derivatives)


@dataclass
class Centred(Generic[Extra]):
    """Where Newton's method stopped, and the step that it would take next."""

    x: Array
    step: Array
    decrement: float
    mu: float
    extra: Extra
    evaluations: int


class NormalEquations:
    """Solve (rowsᵀ·rows + diag(diagonal))·x = right side, whatever the columns' scales."""

    def __init__(self, root: Root) -> None:
        gram, self._rows = root.gram(), root.rows
        sizes, self._triangle, self._reflectors = gram.diagonal().copy(), None, None
        self.is_finite = bool(np.isfinite(sizes).all())
        if not len(sizes) or not self.is_finite:
            return
        self._triangle, failed = scipy.linalg.lapack.dpotrf(gram.T, overwrite_a=1, clean=0)
        # Forming the product is faster, but squares the condition number.
        if len(root.rows) and (failed or (self._triangle.diagonal() ** 2 < 1e-9 * sizes).any()):
            above = np.diag(np.sqrt(root.diagonal + 1e-30 * sizes + 1e-300)).T
            self._triangle, *self._reflectors, _ = scipy.linalg.lapack.dtpqrt(
                0, min(len(sizes), 32), above, root.rows, overwrite_a=1
            )

    @property
    def is_ill_conditioned(self) -> bool:
        return self._reflectors is not None

    def solve(self, right_side: Array) -> Array:
        if self._triangle is None:
            return np.zeros(len(right_side))
        return scipy.linalg.lapack.dpotrs(self._triangle, right_side)[0]

    def balance(self, offsets: Array, right_side: Array) -> tuple[Array, Array]:
        """x, and r = offsets + rows·x, such that rowsᵀ·r + diagonal·x = right side."""
        if self._reflectors is None:
            x = self.solve(right_side - offsets.dot(self._rows))
            return x, offsets + self._rows.dot(x)
        zeros = np.zeros((len(right_side), 1))
        head, tail, _ = scipy.linalg.lapack.dtpmqrt(
            0, *self._reflectors, zeros, offsets[:, None], trans="T"
        )
        wanted = scipy.linalg.lapack.dtrtrs(self._triangle, right_side, trans=1)[0]
        x = scipy.linalg.lapack.dtrtrs(self._triangle, wanted - head[:, 0])[0]
        return x, scipy.linalg.lapack.dtpmqrt(0, *self._reflectors, wanted[:, None], tail)[1][:, 0]


def descend(
    evaluate: Callable[[Array], Local[Extra]],
    x: Array,
    accuracy: float,
    damping: float,
    mu: float = 0.0,
    unit: float = 0.0,
) -> Centred[Extra]:
    """Minimise until the squared Newton decrement is below `accuracy`, or round-off stops it.

    Round-off is judged by the value, or by `unit` if the value comes from larger terms.
    """
    here, blind_steps, stalls, evaluations, last = evaluate(x), 0, 0, 1, math.inf
    while True:
        report(f"Newton: value {here.value:.8g}")
        gradient, root, extra = here.expand()
        step = -NormalEquations(Root(root.rows, root.diagonal + damping)).solve(gradient)
        decrement = float(-gradient.dot(step))
        noise = 1e-14 * max(abs(here.value), 0.1 * unit)
        # Below the noise, values no longer show progress, though the decrement still can.
        blind_steps, last = (
            blind_steps + (0.75 * last < decrement < 10 * noise),
            min(last, decrement),
        )
        if (
            not decrement > accuracy
            or blind_steps > 2
            or stalls > 3
            or evaluations > MOST_AT_ONE_LEVEL
        ):
            break
        length = 1.0
        while length > 1e-18:
            there, evaluations = evaluate(x + length * step), evaluations + 1
            if there.value <= here.value - 0.1 * length * decrement + noise:
                break
            length *= 0.4 if length > 0.01 else 0.1
        else:
            break
        # Among many rows' kinks, a step that must be cut short and gains nothing will recur.
        stalls += length < 0.01 and here.value - there.value < noise
        if length == 1 and here.value - there.value > max(0.6 * decrement, 10 * noise):
            # A parabola gains half the decrement. An exponential tail gains more, and its
            # curvature would keep every step short, and hide what lies beyond it.
            while length < MOST_EXTENSION:
                farther, evaluations = evaluate(x + 2 * length * step), evaluations + 1
                if not farther.value <= there.value + noise:
                    break
                length, there = 2 * length, farther
        x, here = x + length * step, there
    return Centred(x, step, decrement, mu, extra, evaluations)


def follow(
    evaluate: Callable[[Array, float], Local[Extra]],
    x: Array,
    mu: float,
    last_mu: float,
    free: int,
    unit: float,
) -> Iterator[Centred[Extra]]:
    """Yield the minimiser of `evaluate(·, μ)` as μ falls from `mu` to `last_mu`.

    The function may be flat in the first `free` variables. A change of 1 in them changes it by
    about `unit`.
    """
    previous: Centred[Extra] | None = None
    evaluations, start = 0, float(x[:free].dot(x[:free]))
    if not math.isfinite(evaluate(x, mu).value):
        return
    size = min(mu, unit)
    while True:
        # A barrier alone drifts along flat directions, so add a weak pull toward the last point.
        pull = 1e-3 * mu / max(1.0, (mu / unit) ** 2, 1e-4 * start)
        proximal = partial(_proximal, evaluate, x[:free], pull, mu)
        centred = descend(proximal, x, 1e-5 * mu, 0.0, mu, size)
        yield centred
        evaluations += centred.evaluations
        if (
            mu <= last_mu * 1.01
            or evaluations > MOST_EVALUATIONS
            or not np.abs(centred.x[:free]).max(initial=0) < 1e40
        ):
            return
        # Where the last level took a step or two, the path is straight enough to skip one.
        shrink = SHRINK**2 if previous and centred.evaluations <= EASY_LEVEL else SHRINK
        mu, x = max(mu * shrink, min(last_mu, mu * SHRINK)), centred.x
        if previous is not None:
            # The path is nearly straight in μ, so its secant lands close to the next point.
            ahead = x + (centred.mu - mu) / (previous.mu - centred.mu) * (x - previous.x)
            if evaluate(ahead, mu).value < evaluate(x, mu).value:
                x = ahead
        previous = centred


def _proximal(
    evaluate: Callable[[Array, float], Local[Extra]],
    anchor: Array,
    weight: float,
    mu: float,
    x: Array,
) -> Local[Extra]:
    local, offset = evaluate(x, mu), x[: len(anchor)] - anchor

    def expand() -> tuple[Array, Root, Extra]:
        gradient, root, extra = local.expand()
        pulls = np.zeros(len(x))
        pulls[: len(anchor)] = weight
        gradient[: len(anchor)] += weight * offset
        return gradient, Root(root.rows, root.diagonal + pulls), extra

    return Local(local.value + weight * float(offset @ offset) / 2, expand)
