import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import erf

import kerneldro as kd

DEMANDS = np.random.default_rng(0).exponential(size=(12, 1))
LOSS, RADII = kd.Newsvendor(holding=1, backorder=4), [0.5, 0, 0.05]


def test_leave_one_out_scores_match_a_loop_by_hand():
    choice = kd.choose_radius(LOSS, DEMANDS, kd.KLBall(), RADII, folds=12, random_state=0)
    expected = np.zeros(3)
    for row, demand in enumerate(DEMANDS[:, 0]):
        for place, radius in enumerate(RADII):
            (order,) = kd.solve(LOSS, np.delete(DEMANDS, row, 0), kd.KLBall(radius)).theta
            expected[place] += max(order - demand, 4 * (demand - order)) / 12
    assert choice.scores == pytest.approx(expected, rel=1e-5)
    assert choice.radius == choice.solution.radius == RADII[expected.argmin()]


def test_radii_with_one_decision_give_the_smallest():
    # Without a box, Wasserstein only adds a constant to the newsvendor's cost. These costs make
    # the best order unique.
    choice = kd.choose_radius(
        kd.Newsvendor(1, np.pi), DEMANDS, kd.WassersteinBall(), [1, 0.1], "holdout", random_state=0
    )
    assert choice.radius == 0.1


def test_the_bootstrap_warns_when_no_radius_is_reliable():
    with pytest.warns(UserWarning, match="no radius reached"):
        choice = kd.choose_radius(
            LOSS, DEMANDS, kd.KLBall(), [0, 1e-6], "bootstrap", random_state=0
        )
    assert choice.radius == 1e-6


@pytest.mark.parametrize("bad", [{"folds": 13}, {"folds": 1}, {"holdout": 1.5}, {"method": "best"}])
def test_a_bad_selection_method_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))}|rows"):
        kd.choose_radius(LOSS, DEMANDS, kd.KLBall(), RADII, **bad)


def test_the_bootstrap_mmd_radius_covers_the_true_distribution_as_often_as_asked():
    rng, kernel, held = np.random.default_rng(0), kd.GaussianKernel(1.0), []
    rate = -np.log(kernel(np.zeros((1, 1)), np.ones((1, 1)))[0, 0])

    def embedding(z):
        return np.sqrt(np.pi / rate) / 4 * (erf(rate**0.5 * (1 - z)) + erf(rate**0.5 * (1 + z)))

    nodes, weights = np.polynomial.legendre.leggauss(30)
    for _ in range(300):
        data = rng.uniform(-1, 1, (60, 1))
        square = np.exp(-rate * cdist(data, data) ** 2).mean() - 2 * embedding(data).mean()
        radius = kd.bounds.bootstrap_mmd_radius(data, 0.2, kernel=kernel, random_state=rng)
        held.append(square + weights @ embedding(nodes) / 2 <= radius**2)
    assert np.mean(held) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("method", ["cv", "holdout"])
def test_a_class_with_one_row_is_always_fitted(method):
    data = np.c_[np.arange(10.0), [1] + [-1] * 9]
    choice = kd.choose_radius(kd.Logistic(l2=0.01), data, kd.KLBall(), [0, 0.1], method)
    assert np.isfinite(choice.scores).all()


def test_a_scikit_learn_splitter_gives_its_own_scores():
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import TimeSeriesSplit, cross_val_score

    data, splits = np.random.default_rng(0).normal(size=(60, 3)), TimeSeriesSplit(4)
    choice = kd.choose_radius(kd.SquaredError(), data, kd.KLBall(), [0, 0.1], splits=splits)
    theirs = cross_val_score(
        LinearRegression(), data[:, :2], data[:, 2], cv=splits, scoring="neg_mean_squared_error"
    )
    assert choice.scores[0] == pytest.approx(-theirs.mean())
    with pytest.raises(ValueError, match="scikit-learn splitter, or pairs"):
        kd.choose_radius(kd.SquaredError(), data, kd.KLBall(), [0], splits=[([0, 99], [1])])
