"""Each theorem at values worked out by hand, or by brute force."""

import math

import numpy as np
import pytest

from kerneldro import bounds

pytestmark = pytest.mark.filterwarnings("error")
WASSERSTEIN = {"delta": math.exp(-2), "c1": math.exp(2), "c2": 0.5}


def test_mmd():
    assert bounds.mmd_radius(100, math.exp(-2)) == pytest.approx(0.3)
    options = {"kernel_bound": 2, "shift": 0.1, "norm": 5}
    assert bounds.mmd_bound(100, math.exp(-2), **options) == pytest.approx(7)


@pytest.mark.parametrize("constant", [0, 1e-3, 1, 1e4])
@pytest.mark.parametrize("d", [1, 16, 100])
def test_sobolev_is_the_infimum(constant, d):
    u, eta = np.geomspace(1e-9, 50, 400_000), bounds.sobolev_radius(1000, 0.1)
    brute = 2 * (constant * u ** (-d / 16) + np.exp(u) * eta).min()
    assert bounds.sobolev_bound(1000, 0.1, d=d, constant=constant) == pytest.approx(brute, rel=1e-7)


def test_wasserstein():
    assert bounds.wasserstein_radius(800, d=1, **WASSERSTEIN) == pytest.approx(0.1)
    bound = bounds.wasserstein_bound(8000, d=3, lipschitz=3, shift=0.4, **WASSERSTEIN)
    assert bound == pytest.approx(3)
    with pytest.warns(bounds.ConditionWarning, match="= 8; got n = 2"):
        assert bounds.wasserstein_radius(2, d=2, **WASSERSTEIN) == pytest.approx(2)


def test_chi_square():
    delta = 4 * math.exp(-4)
    assert bounds.chi_square_radius(1e12, delta, m=4) == pytest.approx(20e-12, abs=0)
    expected = 3e-6 * (math.sqrt(20) + math.sqrt(8 - 2 * math.log(2)))
    assert bounds.chi_square_bound(10**12, delta, m=4, loss_bound=3) == pytest.approx(expected)
    with pytest.warns(bounds.ConditionWarning, match=r"Theorem 5\.2"):
        bounds.chi_square_bound(10**12, delta, m=4, loss_bound=3, p_min=0.1)


def test_a_calibrated_radius_covers_a_fresh_draw():
    draws = np.random.default_rng(0).exponential(size=(4000, 20))
    covered = [row[0] <= bounds.divergence_radius(row[1:], 0.2) for row in draws]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)
    with pytest.warns(bounds.ConditionWarning):
        assert bounds.divergence_radius([2, 1], 0.2) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.mmd_radius(0, 0.1), "n must be"),
        (lambda: bounds.mmd_radius(10, 1), "delta must be"),
        (lambda: bounds.mmd_bound(10, 0.1, norm=math.nan), "norm must be"),
        (lambda: bounds.wasserstein_radius(10, 0.1, d=3, c1=0.05, c2=1), "c1 must be above delta"),
        (lambda: bounds.chi_square_radius(10, 0.1, m=4, p_min=0.3), "at most 1/m"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
