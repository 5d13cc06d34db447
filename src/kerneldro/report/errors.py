"""Standard errors of a mean over splits that share their rows.

Each is for the mean test loss on new data of the same kind. One that rests on few numbers is
widened, so that ±1.96 of it is a 95% interval.
"""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from kerneldro.report.statistics import Z_95


def _widened(variance: float, freedom: int) -> float:
    return math.sqrt(variance) * float(scipy.special.stdtrit(freedom, 0.975)) / Z_95


def of_random_splits(
    tested: ArrayLike, on_fixed_rows: ArrayLike, row_variance: float, fitted: int, pool: int
) -> float:
    """Return the error for random splits, of which each fits `fitted` of the `pool` rows.

    More splits average their own noise away, but not the luck of the rows. `row_variance` is that
    of the test rows. That of the training rows is the jackknife's, from what each split's decision
    gives `on_fixed_rows`, the same for all.
    """
    if (splits := np.size(tested)) < 2:
        return math.nan
    training = np.var(np.asarray(on_fixed_rows), ddof=1) * fitted / (pool - fitted)
    between = _widened(np.var(np.asarray(tested), ddof=1) / splits + training, splits - 1)
    return math.sqrt(between**2 + row_variance)


def of_fixed_test_rows(tested: ArrayLike, row_variance: float) -> float:
    """Return the error where each trial draws new training rows, and all share their test rows."""
    if (trials := np.size(tested)) < 2:
        return math.nan
    between = _widened(np.var(np.asarray(tested), ddof=1) / trials, trials - 1)
    return math.sqrt(between**2 + row_variance)


def of_groups(tested: ArrayLike) -> float:
    """Return the error where each split leaves one group out.

    The term of Nadeau and Bengio (2003) counts the training rows that the splits share.
    """
    if (groups := np.size(tested)) < 2:
        return math.nan
    return _widened(
        np.var(np.asarray(tested), ddof=1) * (1 / groups + 1 / (groups - 1)), groups - 1
    )


def of_windows(tested: ArrayLike, overlap: float) -> float:
    """Return the error for windows in time, of which about `overlap` in a row share training rows.

    Only their slowest waves tell the variance of the mean (Lazarus, Lewis, Stock and Watson, 2018).
    """
    values = np.asarray(tested, dtype=float)
    if (windows := len(values)) < 2:
        return math.nan
    waves = min(max(round(min(0.4 * windows ** (2 / 3), windows / overlap)), 2), windows - 1)
    amplitudes = scipy.fft.dct(values)[1 : waves + 1] / 2
    return _widened(2 * np.mean(amplitudes**2) / windows**2, waves)
