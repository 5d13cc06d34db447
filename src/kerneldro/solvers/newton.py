"""Damped Newton steps in a few variables, and their continuation as a smoothing μ shrinks.

Hessians travel as square roots (H = rootᵀ·root): near a kink H spans 1/μ to μ, which is more
than a double can hold, while its root spans only the square root of that.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import numpy as np
from scipy.linalg import lapack

from kerneldro.checks import Array

Extra = TypeVar("Extra")

SHRINK = 0.1


class Local(NamedTuple, Generic[Extra]):
    """A convex function at one point. `expand()` gives its gradient, root and the caller's own."""

    value: float
    expand: Callable[[], tuple[Array, Array, Extra]]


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


def matrix_root(hessian: Array) -> Array:
    values, vectors = np.linalg.eigh(hessian)
    # Round-off in a zero eigenvalue would pass for real curvature once its root is taken.
    values[values < 2e-15 * values.max(initial=0.0)] = 0
    return np.sqrt(values)[:, None] * vectors.T


def solve_with_root(root: Array, right_side: Array) -> Array:
    """Solve rootᵀ·root·x = right_side, leaving out directions with no curvature."""
    size = len(right_side)
    if not size or not np.isfinite(root).all():
        return np.zeros(size)
    triangle = np.triu(lapack.dgeqrf(root)[0][:size])
    _, singular, axes = np.linalg.svd(triangle, full_matrices=False)
    kept = singular > 1e-14 * singular[0]
    return (axes[kept] @ right_side / singular[kept] ** 2) @ axes[kept]


def descend(
    evaluate: Callable[[Array], Local[Extra]],
    x: Array,
    accuracy: float,
    mu: float = 0.0,
    unit: float = 0.0,
) -> Centred[Extra]:
    """Minimise until the squared Newton decrement is below `accuracy`, or round-off stops it.

    Round-off is judged by the value, or by `unit` if the value comes from larger terms.
    """
    here, blind_steps = evaluate(x), 0
    for steps_left in range(200, -1, -1):
        gradient, root, extra = here.expand()
        step = -solve_with_root(root, gradient)
        decrement = float(-gradient @ step)
        noise = 1e-14 * max(abs(here.value), 0.1 * unit)
        # Below the noise, values no longer show progress, though a few steps still make some.
        blind_steps += decrement < 10 * noise
        if not decrement > accuracy or blind_steps > 4 or not steps_left:
            break
        length = 1.0
        while length > 1e-14:
            there = evaluate(x + length * step)
            if there.value <= here.value - 0.1 * length * decrement + noise:
                break
            length *= 0.4
        else:
            break
        x, here = x + length * step, there
    return Centred(x, step, decrement, mu, extra)


def follow(
    evaluate: Callable[[Array, float], Local[Extra]], x: Array, mu: float, last_mu: float, free: int
) -> Iterator[Centred[Extra]]:
    """Yield the minimiser of `evaluate(·, μ)` as μ falls from `mu` to `last_mu`.

    The function may be flat in the first `free` variables, which must be of order one.
    """
    previous, unit = None, mu
    while True:
        centred = descend(partial(_proximal, evaluate, x[:free], mu), x, 1e-5 * mu, mu, unit)
        yield centred
        if mu <= last_mu * 1.01:
            return
        mu, x = mu * SHRINK, centred.x
        if previous is not None:
            # The path is nearly straight in μ, so its secant lands close to the next point.
            ahead = x + SHRINK * (x - previous)
            if evaluate(ahead, mu).value < evaluate(x, mu).value:
                x = ahead
        previous = centred.x


def _proximal(
    evaluate: Callable[[Array, float], Local[Extra]], anchor: Array, mu: float, x: Array
) -> Local[Extra]:
    """Add a weak pull toward `anchor`, since a barrier alone drifts along flat directions."""
    local, offset, proximal_weight = evaluate(x, mu), x[: len(anchor)] - anchor, 1e-3 * mu

    def expand() -> tuple[Array, Array, Extra]:
        gradient, root, extra = local.expand()
        selector = np.eye(len(anchor), len(x))
        pulled = gradient + proximal_weight * offset @ selector
        return pulled, np.vstack([root, np.sqrt(proximal_weight) * selector]), extra

    return Local(local.value + proximal_weight * float(offset @ offset) / 2, expand)


def soft_absolute(size: Array, mu: float | Array) -> tuple[Array, Array, Array]:
    """|size| under a logarithmic barrier: what that adds, the slope over size, the curvature."""
    hypotenuse = np.sqrt(mu**2 + size**2)
    ratio = 1 / (mu + hypotenuse)
    added = mu**2 / (hypotenuse + np.abs(size)) - mu * np.log1p(hypotenuse / mu)
    return added, ratio, mu * ratio / hypotenuse
