"""Figure 2's loss under distributions on the eight corners of a cube.

On a finite space every loss is in the RKHS, and every distance, norm and DRO problem is exact. So
all three theorems apply to the same loss and the same samples.
"""

import math
import warnings
from itertools import product

import numpy as np
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import kerneldro as kd
from kerneldro.inputs.checks import Array
from kerneldro.studies.loop import Row, generator

D, MEAN = 3, 0.3
SIGNS = np.array(list(product([-1.0, 1.0], repeat=D)))
CORNERS, M = SIGNS + MEAN, len(SIGNS)
LOSS = kd.QuadraticLinear(np.zeros(D))
KERNEL = kd.GaussianKernel(2.0)
GRAM = KERNEL(CORNERS, CORNERS)
BALLS = {
    "mmd": kd.MMDBall(kernel=KERNEL),
    "wasserstein": kd.WassersteinBall(),
    "chi2": kd.ChiSquareBall(),
}
CALIBRATION_SIZES, CALIBRATION_DRAWS = (10, 100, 1000), 200


def distribution(shift: float = 0.0) -> Array:
    """Return the corners' probabilities when each coordinate's mean is MEAN + shift."""
    return np.prod((1 + shift * SIGNS) / 2, axis=1)


def sample(seed: int, n: int, index: int) -> Array:
    return generator(seed, n, index).multinomial(n, distribution()) / n


def distance(ball: str, truth: Array, centre: Array) -> float:
    change = truth - centre
    if ball == "mmd":
        return math.sqrt(change @ GRAM @ change)
    if ball == "chi2":
        # The paper's ball holds no distribution that has mass where its centre has none.
        return float(change**2 @ (1 / truth)) if centre.all() else math.inf
    size = np.abs(change).sum()
    if not size:
        return 0.0
    balance = np.kron(np.eye(M), np.ones(M)) - np.kron(np.ones(M), np.eye(M))
    plan = linprog(cdist(CORNERS, CORNERS).ravel(), A_eq=balance[1:], b_eq=change[1:] / size)
    return float(size * plan.fun)


def calibrated_c2(delta: float) -> float:
    """Return the largest c2 whose radius covers the truth in 1 − δ of simulations, at c1 = 1."""
    rng, largest = generator(0), math.inf
    for n in CALIBRATION_SIZES:
        centres = (
            rng.multinomial(n, distribution(), max(CALIBRATION_DRAWS, math.ceil(2 / delta))) / n
        )
        distances = [distance("wasserstein", distribution(), centre) for centre in centres]
        radius = kd.bounds.divergence_radius(distances, 2 * delta)
        largest = min(largest, math.log(1 / delta) / (n * radius**D))
    return largest


def guarantee(ball: str, n: int, delta: float, c2: float, shift: float = 0.0) -> Row:
    """Return the theorem's radius and bound at this `shift`, and whether its condition holds."""
    best = np.full(D, -(MEAN + shift))
    best_loss = LOSS(best, CORNERS)
    apart = distance(ball, distribution(shift), distribution())
    with warnings.catch_warnings(record=True) as unmet:
        warnings.simplefilter("always", kd.bounds.ConditionWarning)
        if ball == "mmd":
            norm = math.sqrt(best_loss @ np.linalg.solve(GRAM, best_loss))
            eta = kd.bounds.mmd_radius(n, delta, shift=apart)
            bound = kd.bounds.mmd_bound(n, delta, norm=norm, shift=apart)
        elif ball == "wasserstein":
            eta = kd.bounds.wasserstein_radius(n, delta, d=D, c1=1, c2=c2, shift=apart)
            bound = kd.bounds.wasserstein_bound(
                n, delta, d=D, c1=1, c2=c2, lipschitz=math.hypot(*best), shift=apart
            )
        else:
            eta = kd.bounds.chi_square_radius(n, delta, m=M)
            bound = kd.bounds.chi_square_bound(n, delta, m=M, loss_bound=np.abs(best_loss).max())
    constant = c2 if ball == "wasserstein" else math.nan
    return {"eta": eta, "bound": bound, "condition_met": not unmet, "calibrated_c2": constant}


def solve(ball: str, centre: Array, radii: list[float]) -> list[kd.Solution]:
    return kd.solve_path(LOSS, CORNERS, BALLS[ball], radii, sample_weight=centre, progress=False)


def outcome(theta: Array, gap: float, solver: str, shift: float = 0.0) -> Row:
    return {"excess_risk": np.sum((theta + (MEAN + shift)) ** 2) / 2, "gap": gap, "solver": solver}
