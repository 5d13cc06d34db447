"""The radii and excess-risk bounds of Zeng and Lam (2022).

DRO at `X_radius` has an excess risk of at most `X_bound`, with probability 1 − `delta` over the `n`
samples. Constants that the paper leaves open are arguments. Where a theorem's condition on `n`
fails, the formula's value comes with a `ConditionWarning`.

>>> round(mmd_radius(50, 0.05), 4), round(mmd_bound(50, 0.05, norm=0.1), 4)
(0.4876, 0.0975)
"""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerneldro.inputs.checks import as_points, as_vector, count, fraction, non_negative, positive
from kerneldro.kernels import Kernel, fit_kernel
from kerneldro.kernels.distances import row_blocks

__all__ = [
    "ConditionWarning",
    "bootstrap_mmd_radius",
    "chi_square_bound",
    "chi_square_radius",
    "divergence_bound",
    "divergence_radius",
    "mmd_bound",
    "mmd_radius",
    "sobolev_bound",
    "sobolev_radius",
    "wasserstein_bound",
    "wasserstein_radius",
]


class ConditionWarning(UserWarning):
    """A theorem's stated condition is not met, so the number returned is not a guarantee.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     radius = chi_square_radius(100, 0.05, m=2)
    >>> caught[0].category is ConditionWarning
    True
    """


def _size(n: Any) -> int:
    # Theorem 5.2's sizes are naturally written like 1e14.
    return count("n", int(n) if isinstance(n, float) and n.is_integer() else n)


def _require(n: int, least: float, condition: str) -> None:
    if n < least:
        warnings.warn(f"{condition} = {least:.3g}; got n = {n:g}", ConditionWarning, stacklevel=3)


def mmd_radius(n: int, delta: float, *, kernel_bound: float = 1.0, shift: float = 0.0) -> float:
    """Return the radius of Theorems 4.1 and E.2, shift + K·(1 + sqrt(2 ln(1/δ)))/√n.

    The kernel must be fixed before the data is seen.

    Parameters
    ----------
    n, delta
        The number of samples, and the chance that the theorem may fail.
    kernel_bound
        K = sup sqrt(k(z, z)), which is 1 for the built-in kernels.
    shift
        The MMD from the training distribution to the test distribution.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> round(mmd_radius(n=100, delta=0.05), 3)
    0.345
    """
    spread = 1 + math.sqrt(-2 * math.log(fraction("delta", delta)))
    sampling = positive("kernel_bound", kernel_bound) * spread / math.sqrt(_size(n))
    return non_negative("shift", shift) + sampling


def bootstrap_mmd_radius(
    data: ArrayLike,
    delta: float,
    *,
    kernel: Kernel | None = None,
    resamples: int = 1000,
    random_state: Any = None,
) -> float:
    """Return the 1 − δ quantile of sqrt(n/(n − 1))·MMD(resample, sample).

    It is a large-sample rule, not a proof, and is about a third of `mmd_radius`.

    Parameters
    ----------
    data
        Shape (n, d), with n at least 2.
    delta
        The chance, strictly between 0 and 1, that the ball may miss the true distribution.
    kernel
        The ball's kernel; Gaussian with the median bandwidth by default.
    resamples, random_state
        How many to draw, and a seed or a NumPy generator.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> data = np.random.default_rng(0).uniform(-1, 1, (50, 5))
    >>> round(bootstrap_mmd_radius(data, 0.05, random_state=0), 1)
    0.1
    """
    rows, level = as_points("data", data), 1 - fraction("delta", delta)
    n = count("the number of rows in data", len(rows), least=2)
    fitted = fit_kernel(kernel, rows, rows)
    draws = np.random.default_rng(random_state).multinomial(
        n, np.full(n, 1 / n), count("resamples", resamples)
    )
    changes, squares = (draws - 1) / n, np.zeros(resamples)
    for band in row_blocks(n, n):
        squares += np.einsum("ri,ri->r", changes[:, band], changes @ fitted(rows[band], rows).T)
    return math.sqrt(n / (n - 1) * max(np.quantile(squares, level, method="inverted_cdf"), 0))


def mmd_bound(
    n: int, delta: float, *, norm: float, kernel_bound: float = 1.0, shift: float = 0.0
) -> float:
    """Return the bound of Theorems 4.1 and E.2, which is 2·M·η with η from `mmd_radius`.

    Parameters
    ----------
    norm
        M, the RKHS norm of the best (test) loss.
    n, delta, kernel_bound, shift
        As in `mmd_radius`.

    Returns
    -------
    float
        The bound on the excess risk of DRO at that radius.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> round(mmd_bound(n=100, delta=0.05, norm=0.5), 3)
    0.345
    """
    radius = mmd_radius(n, delta, kernel_bound=kernel_bound, shift=shift)
    return 2 * non_negative("norm", norm) * radius


def sobolev_radius(n: int, delta: float) -> float:
    """Return the radius of Theorem 4.3, which is Theorem 4.1's for a Gaussian kernel on [0, 1]^d.

    Parameters
    ----------
    n, delta
        The number of samples, and the chance that the theorem may fail.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> round(sobolev_radius(n=100, delta=0.05), 3)
    0.345
    """
    return mmd_radius(n, delta)


def sobolev_bound(n: int, delta: float, *, d: int, constant: float) -> float:
    """Return the bound of Theorem 4.3, for a best loss in the Sobolev space H^d.

    It is twice the infimum over R ≥ 1 of C·(ln R)^(−d/16) + R·η, with η from `sobolev_radius`.

    Parameters
    ----------
    n, delta
        The number of samples, and the chance that the theorem may fail.
    d
        The number of columns.
    constant
        C, which the paper leaves open.

    Returns
    -------
    float
        The bound on the excess risk of DRO at that radius.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> round(sobolev_bound(10**6, 0.05, d=16, constant=1), 2)
    0.79
    """
    from scipy.special import wrightomega

    radius, power = sobolev_radius(n, delta), count("d", d) / 16
    if not non_negative("constant", constant):
        return 2 * radius
    # In u = ln R the sum is convex, and least where u + (power + 1)·ln u = ln(C·power/η).
    level = math.log(constant * power / radius) / (power + 1)
    u = (power + 1) * float(wrightomega(level - math.log(power + 1)))
    return 2 * (constant * u**-power + math.exp(u) * radius)


def wasserstein_radius(
    n: int, delta: float, *, d: int, c1: float, c2: float, shift: float = 0.0
) -> float:
    """Return the radius of Theorems 5.1 and E.3, shift + (ln(c1/δ)/(c2·n))^(1/max(d, 2)).

    Parameters
    ----------
    n, delta
        The number of samples, and the chance that the theorem may fail.
    d
        The number of columns.
    c1, c2
        Constants that depend on d and on the distribution's tails, which must be light.
    shift
        The 1-Wasserstein distance from the training distribution to the test distribution.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.
    ConditionWarning
        A warning, if n < ln(c1/δ)/c2.

    Examples
    --------
    >>> round(wasserstein_radius(100, 0.05, d=2, c1=1, c2=1), 3)
    0.173
    """
    if positive("c1", c1) <= fraction("delta", delta):
        raise ValueError(f"c1 must be above delta = {delta}; got {c1}")
    least, size = math.log(c1 / delta) / positive("c2", c2), _size(n)
    radius = non_negative("shift", shift) + float((least / size) ** (1 / max(count("d", d), 2)))
    _require(size, least, "Theorems 5.1 and E.3 need n ≥ ln(c1/delta)/c2")
    return radius


def wasserstein_bound(
    n: int, delta: float, *, d: int, c1: float, c2: float, lipschitz: float, shift: float = 0.0
) -> float:
    """Return the bound of Theorems 5.1 and E.3, 2·Lip·η with η from `wasserstein_radius`.

    Parameters
    ----------
    lipschitz
        Lip, the best (test) loss's constant in z.
    n, delta, d, c1, c2, shift
        As in `wasserstein_radius`.

    Returns
    -------
    float
        The bound on the excess risk of DRO at that radius.

    Raises
    ------
    ValueError
        For an argument out of range.
    ConditionWarning
        A warning, if n < ln(c1/δ)/c2.

    Examples
    --------
    >>> round(wasserstein_bound(100, 0.05, d=2, c1=1, c2=1, lipschitz=1), 3)
    0.346
    """
    slope = non_negative("lipschitz", lipschitz)
    return 2 * slope * wasserstein_radius(n, delta, d=d, c1=c1, c2=c2, shift=shift)


def divergence_radius(divergences: ArrayLike, delta: float) -> float:
    """Return a radius for Theorem D.4, which covers the truth with probability 1 − δ/2.

    The paper gives no formula. This takes the ⌈(N + 1)(1 − δ/2)⌉-th smallest of N simulated
    divergences.

    Parameters
    ----------
    divergences
        Those of the true distribution from N simulated centres.
    delta
        The chance that the theorem may fail.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.
    ConditionWarning
        A warning, if N < 2/δ − 1.

    Examples
    --------
    >>> divergence_radius(range(1, 100), delta=0.1)
    95.0
    """
    ordered, miss = sorted(as_vector("divergences", divergences)), fraction("delta", delta) / 2
    if not ordered or ordered[0] < 0:
        raise ValueError("divergences must hold at least one number, and none below 0")
    _require(len(ordered), 1 / miss - 1, "Theorem D.4's coverage needs n ≥ 2/delta − 1 divergences")
    above = max(math.floor((len(ordered) + 1) * miss), 1)
    return float(ordered[-above])


def divergence_bound(*, above_centre: float, centre_error: float) -> float:
    """Return the bound of Theorem D.4, which is C1 + C2.

    Parameters
    ----------
    above_centre
        C1, a bound on the best loss's worst case less its mean under the ball's centre.
    centre_error
        C2, a bound on that mean less the true one, with probability 1 − δ/2.

    Returns
    -------
    float
        The bound on the excess risk of DRO at a radius that covers the true distribution.

    Raises
    ------
    ValueError
        For an argument out of range.

    Examples
    --------
    >>> divergence_bound(above_centre=0.25, centre_error=0.5)
    0.75
    """
    return non_negative("above_centre", above_centre) + non_negative("centre_error", centre_error)


def chi_square_radius(n: int, delta: float, *, m: int, p_min: float | None = None) -> float:
    """Return the radius of Theorem 5.2 for Neyman's χ², (m + 2 ln(4/δ) + 2·sqrt(m·ln(4/δ)))/n.

    Parameters
    ----------
    n, delta
        The number of samples, and the chance that the theorem may fail.
    m
        The number of points that the distribution lies on.
    p_min
        Its least probability. If None, the condition is checked at the kindest value, 1/m.

    Returns
    -------
    float
        The radius η.

    Raises
    ------
    ValueError
        For an argument out of range.
    ConditionWarning
        A warning, if n < 1e6·m²/(p_min³·δ²).

    Examples
    --------
    >>> f"{chi_square_radius(1e12, 0.05, m=2):.2e}"
    '1.67e-11'
    """
    size, m, log = _size(n), count("m", m), math.log(4 / fraction("delta", delta))
    least = 1 / m if p_min is None else positive("p_min", p_min)
    if least * m > 1 + 1e-12:
        raise ValueError(f"p_min must be at most 1/m = {1 / m:g}; got {p_min}")
    needed = 1e6 * m**2 / least / least / least / delta / delta
    _require(size, needed, "Theorem 5.2 needs n ≥ 1e6·m²/(p_min³·delta²)")
    return (m + 2 * log + 2 * math.sqrt(m * log)) / size


def chi_square_bound(
    n: int, delta: float, *, m: int, loss_bound: float, p_min: float | None = None
) -> float:
    """Return the bound of Theorem 5.2, b·(√η + sqrt(2 ln(2/δ)/n)) with η from `chi_square_radius`.

    Parameters
    ----------
    loss_bound
        B = sup |best loss|.
    n, delta, m, p_min
        As in `chi_square_radius`.

    Returns
    -------
    float
        The bound on the excess risk of DRO at that radius.

    Raises
    ------
    ValueError
        For an argument out of range.
    ConditionWarning
        A warning, if n < 1e6·m²/(p_min³·δ²).

    Examples
    --------
    >>> f"{chi_square_bound(1e12, 0.05, m=2, loss_bound=1):.2e}"
    '6.80e-06'
    """
    size = non_negative("loss_bound", loss_bound)
    radius = chi_square_radius(n, delta, m=m, p_min=p_min)
    return divergence_bound(
        above_centre=size * math.sqrt(radius),
        centre_error=size * math.sqrt(2 * math.log(2 / delta) / n),
    )
