"""By simulation, how often ±1.96 stated errors hold the mean test loss on new data.

The methods are the sample mean and half of it, under squared error, so that the truth is known.
"""

import numpy as np
import pytest
from scipy.signal import lfilter

from kerneldro.report import errors

MEAN, REPEATS = 1.0, 400


def gains(fitted, tested):
    """For each test row, the shrunk mean's loss less the plain mean's."""
    centre = fitted.mean(axis=-1, keepdims=True)
    return (tested - centre / 2) ** 2 - (tested - centre) ** 2


def truth(variance, test_mean=MEAN):
    """`variance` is the fitted mean's."""
    return test_mean * MEAN - 0.75 * (MEAN**2 + variance)


def at_random(rng):
    rows = rng.normal(MEAN, 1, 100)
    order = rng.permuted(np.tile(rows, (30, 1)), axis=1)
    tested, whole = gains(order[:, :50], order[:, 50:]), gains(order[:, :50], rows)
    row_variance = tested.var(axis=1, ddof=1).mean() / 100
    error = errors.of_random_splits(tested.mean(axis=1), whole.mean(axis=1), row_variance, 50, 100)
    return tested.mean() - truth(1 / 50), error


def shifted(rng):
    rows, test = rng.normal(MEAN, 1, 100), rng.normal(-3, 1, 2000)
    tested = gains(rng.permuted(np.tile(rows, (20, 1)), axis=1)[:, :80], test)
    means, row_variance = tested.mean(axis=1), tested.var(axis=1, ddof=1).mean() / 2000
    return means.mean() - truth(1 / 80, -3), errors.of_random_splits(
        means, means, row_variance, 80, 100
    )


def by_groups(rng):
    rows = rng.normal(MEAN, 1, (8, 1)) + rng.normal(size=(8, 10))
    tested = [gains(np.delete(rows, g, axis=0).ravel(), rows[g]).mean() for g in range(8)]
    return np.mean(tested) - truth(1.1 / 7), errors.of_groups(tested)


def forward(rng, memory=0.5):
    rows = MEAN + lfilter([1], [1, -memory], rng.normal(size=1400))[100:]
    windows = np.lib.stride_tricks.sliding_window_view(rows, 120)[::20]
    tested = gains(windows[:, :100], windows[:, 100:]).mean(axis=1)
    covariance = memory ** np.abs(np.subtract.outer(*[np.arange(120)] * 2)) / (1 - memory**2)
    expected = truth(covariance[:100, :100].mean()) + covariance[:100, 100:].mean()
    return tested.mean() - expected, errors.of_windows(tested, 5)


# Without a shift, the training rows' luck here cancels half of the test rows', while the errors add
# their squares. That alone makes them √(1 + ¼) over ½, or 2.24 times too wide.
@pytest.mark.parametrize(
    ("experiment", "widest"), [(at_random, 2.5), (shifted, 1.2), (by_groups, 3.5), (forward, 2)]
)
def test_an_interval_covers_and_errs_on_the_wide_side(experiment, widest):
    rng = np.random.default_rng(0)
    misses, stated = np.transpose([experiment(rng) for _ in range(REPEATS)])
    coverage, width = np.mean(np.abs(misses) <= 1.96 * stated), np.median(stated) / misses.std()
    print(f"coverage {coverage:.1%}, and the stated error is {width:.2f} times the true one")
    # 92% is three standard errors below 95%.
    assert coverage >= 0.92
    assert width < widest
