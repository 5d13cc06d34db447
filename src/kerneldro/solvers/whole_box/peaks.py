"""Find local maxima of the excess l − f on a box, by projected Newton steps from many starts.

They are the next points of the exchange method. They prove no bound, which is left to `proof.py`.
"""

from collections.abc import Callable

import numpy as np
import scipy

from kerneldro.inputs.checks import Array
from kerneldro.kernels import GaussianKernel
from kerneldro.solvers.whole_box.excess import Excess

MOST_STEPS = 25
#: Of the finite differences, in units of `scales`.
STEP = 1e-4
#: Nearer peaks than this are one.
APART = 5e-3
STARTS_AT_ONCE = 300


def peaks(excess: Excess, starts: Array, accuracy: float) -> tuple[Array, Array]:
    """Return distinct local maxima, highest first, and their heights."""
    domain = excess.domain
    widths = (domain.high - domain.low)[domain.moving]
    scales = np.minimum(widths, excess.bandwidths[domain.moving])
    parts = np.array_split(starts, 1 + len(starts) // STARTS_AT_ONCE)
    points = np.vstack([_climb(excess, part.copy(), scales, accuracy) for part in parts])
    heights = excess(points)
    order = (-heights).argsort()
    scaled = points[order]
    scaled[:, domain.moving] /= scales
    repeated = np.tril(scipy.spatial.distance.cdist(scaled, scaled) < APART, -1).any(axis=1)
    return points[order[~repeated]], heights[order[~repeated]]


def _climb(excess: Excess, points: Array, scales: Array, accuracy: float) -> Array:
    moving = excess.domain.moving
    low, high = excess.domain.low[moving], excess.domain.high[moving]
    heights, reach, live = excess(points), np.full(len(points), 0.3), np.arange(len(points))
    for _ in range(MOST_STEPS if len(moving) else 0):
        here = points[live]
        gradient, hessian = _derivatives(excess, here, scales)
        free = ~np.where(gradient > 0, here[:, moving] >= high, here[:, moving] <= low)
        gradient *= free
        curvatures, axes = np.linalg.eigh(-hessian * free[:, None] * free[..., None])
        # This damping keeps a step within reach, and vanishes at the peak.
        damping = np.linalg.norm(gradient, axis=1) / reach[live] + 1e-300
        along = np.einsum("sij,si->sj", axes, gradient) / (
            np.maximum(curvatures, 0) + damping[:, None]
        )
        step = np.einsum("sij,sj->si", axes, along) * free
        here[:, moving] = (here[:, moving] + step * scales).clip(low, high)
        reached = excess(here)
        rose = reached > heights[live]
        points[live[rose]], heights[live[rose]] = here[rose], reached[rose]
        reach[live] = np.where(
            rose, np.minimum(2 * reach[live], 1), np.linalg.norm(step, axis=1) / 3
        )
        live = live[np.einsum("si,si->s", gradient, step) > accuracy]
        if not len(live):
            break
    return points


def _derivatives(excess: Excess, points: Array, scales: Array) -> tuple[Array, Array]:
    """Return the gradient and the Hessian in the moving columns, in units of `scales`."""
    if type(excess.kernel) is not GaussianKernel:
        return _differences(excess, excess, points, scales)
    gradient, hessian = _differences(excess.losses, excess, points, scales)
    moving, width = excess.domain.moving, excess.bandwidths[excess.domain.moving]
    x, y = (
        (rows[:, moving] - excess.domain.low[moving]) / width for rows in (points, excess.centres)
    )
    terms = excess.kernel(points, excess.centres) * excess.alpha
    total, first = terms.sum(axis=1), terms @ y
    second = (terms @ (y[:, None] * y[..., None]).reshape(len(y), -1)).reshape(hessian.shape)
    pull, ratio = first - total[:, None] * x, scales / width
    spread = second - x[:, None] * first[..., None] - pull[:, None] * x[..., None]
    curvature = 4 * spread - 2 * total[:, None, None] * np.eye(len(moving))
    return gradient - 2 * pull * ratio, hessian - curvature * np.outer(ratio, ratio)


def _differences(
    function: Callable[[Array], Array], excess: Excess, points: Array, scales: Array
) -> tuple[Array, Array]:
    """Take finite differences inside the box, since the user's loss may not exist outside it."""
    domain, size = excess.domain, len(scales)
    moving, (first, second) = domain.moving, np.triu_indices(size, 1)
    low, high, steps = domain.low[moving], domain.high[moving], np.diag(STEP * scales)
    middle = points[:, moving].clip(low + STEP * scales, high - STEP * scales)
    offsets = np.vstack([np.zeros(size), steps, -steps, steps[first] + steps[second]])
    stencil = np.repeat(points[None], len(offsets), axis=0)
    stencil[..., moving] = (middle + offsets[:, None]).clip(low, high)
    values = function(stencil.reshape(-1, points.shape[1])).reshape(len(offsets), -1).T
    up, down, both = np.split(values[:, 1:] - values[:, :1], [size, 2 * size], axis=1)
    hessian = (up + down)[:, None] * np.eye(size)
    hessian[:, first, second] = hessian[:, second, first] = both - up[:, first] - up[:, second]
    hessian /= STEP**2
    shift = np.einsum("sij,sj->si", hessian, (points[:, moving] - middle) / scales)
    return (up - down) / (2 * STEP) + shift, hessian
