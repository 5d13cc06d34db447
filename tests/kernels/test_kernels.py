import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.gaussian_process.kernels import RBF, Matern

import kerneldro as kd
from kerneldro.kernels import distances
from kerneldro.kernels.sums import SparseSums

POINTS = np.random.default_rng(0).normal(size=(200, 3))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (kd.GaussianKernel(2.0), RBF(2.0 / np.sqrt(2))),
        (kd.GaussianKernel(0.3), RBF(0.3 / np.sqrt(2))),
        (kd.LaplaceKernel(2.0), Matern(2.0, nu=0.5)),
        *[(kd.MaternKernel(2.0, nu=nu), Matern(2.0, nu=nu)) for nu in (0.5, 1.5, 2.5)],
    ],
)
def test_kernels_match_scikit_learn(ours, theirs):
    assert ours(POINTS, POINTS[:50]) == pytest.approx(theirs(POINTS, POINTS[:50]), abs=1e-14)


@pytest.mark.parametrize("at_once", [3000, 10])
@pytest.mark.parametrize("points", [POINTS, POINTS[:199], POINTS.round(), POINTS + 1e8])
def test_the_median_is_exact(points, at_once, monkeypatch):
    monkeypatch.setattr(distances, "MOST_ROWS_AT_ONCE", at_once)
    monkeypatch.setattr(distances, "BLOCK_ENTRIES", 3000)
    assert distances.median_distance(points) == pytest.approx(np.median(pdist(points)), rel=1e-15)


@pytest.mark.parametrize("kind", [kd.GaussianKernel, kd.LaplaceKernel, kd.MaternKernel])
def test_the_gram_matrix_is_the_kernel_on_all_pairs(kind):
    assert kind(2.0).gram(POINTS) == pytest.approx(kind(2.0)(POINTS, POINTS), rel=1e-13)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("far", [1, 1e3, 1e25])
def test_screening_in_single_precision_keeps_the_median_exact(scale, far, monkeypatch):
    monkeypatch.setattr(distances, "MOST_ROWS_AT_ONCE", 10)
    monkeypatch.setattr(distances, "TILE", 50)
    points = scale * (POINTS + 1e4)
    points[[3, 170]] += scale * far
    expected = np.median(pdist(points))
    assert distances.median_distance(points) == pytest.approx(expected, rel=1e-15, abs=0)


def test_kept_rows_give_the_same_sums_as_the_points_come_and_go():
    kernel, rng = kd.GaussianKernel(2.0), np.random.default_rng(1)
    sums = SparseSums(kernel, POINTS, most_entries=20 * len(POINTS))
    for used in (0, 5, 18, 20, 21, 3, 20):
        coefficients = np.zeros(len(POINTS))
        coefficients[rng.choice(30, used, replace=False)] = rng.normal(size=used)
        assert sums(coefficients) == pytest.approx(kernel(POINTS, POINTS) @ coefficients)


@pytest.mark.parametrize("at_once", [3000, 10])
def test_a_median_of_zero_gives_way_to_that_of_the_non_zero_distances(at_once, monkeypatch):
    monkeypatch.setattr(distances, "MOST_ROWS_AT_ONCE", at_once)
    binary = np.repeat([[3.0], [0.0]], [50, 200], axis=0)
    assert kd.GaussianKernel().fitted(binary).bandwidth == 3


def test_mmd_matches_its_definition_and_pools_the_bandwidth():
    x, y = POINTS[:80], POINTS[80:] + 0.5
    k = RBF(np.median(pdist(np.vstack([x, y]))) / np.sqrt(2))
    assert kd.mmd(x, y) ** 2 == pytest.approx(k(x).mean() + k(y).mean() - 2 * k(x, y).mean())


@pytest.mark.parametrize("sample", [POINTS, np.ones((4, 2)), POINTS[:1]])
def test_the_mmd_of_a_sample_with_itself_is_zero(sample):
    assert kd.mmd(sample, sample[::-1]) == kd.mmd(sample, np.vstack([sample] * 3)) == 0
