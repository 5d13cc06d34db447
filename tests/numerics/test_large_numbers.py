"""An offset, a big M or large rows give the right value or an error that names the cause."""

from contextlib import nullcontext, suppress

import cvxpy as cp
import numpy as np
import pytest
from soak import large_numbers

import kerneldro as kd


def near_mean(q, p, rows, radius):
    return [cp.norm(rows.T @ (q - p)) <= radius]


def at_most(count, big):
    def constraints(theta):
        held = cp.Variable(theta.size - 1, boolean=True)
        return [theta[:-1] <= big * held, cp.sum(held) <= count]

    return constraints


@pytest.mark.parametrize("offset", [0, 1e5, 1e6, 20240101, 1.7e9])
def test_an_offset_leaves_a_convex_ball_the_same(offset):
    found = kd.worst_weights([0, 1, 2], kd.ConvexBall(near_mean, 0.1), offset + np.arange(3))
    assert [found.lower_bound, found.value] == pytest.approx([1.1, 1.1], rel=1e-6)
    assert found.weights @ np.arange(3) <= 1.1 + 1e-6


def test_a_date_column_leaves_a_fit_the_same():
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.arange(28.0), rng.normal(size=(28, 2))])
    ball = kd.ConvexBall(near_mean, 0.1)
    dated = kd.solve(kd.AbsoluteError(), rows + np.array([20240101, 0, 0]), ball)
    assert dated.value == pytest.approx(kd.solve(kd.AbsoluteError(), rows, ball).value, rel=2e-6)


def test_an_offset_that_swallows_the_constraint_is_refused():
    with pytest.raises(ValueError, match="subtract its mean"):
        kd.worst_weights([0, 1, 2], kd.ConvexBall(near_mean, 0.1), 1e15 + np.arange(3))


@pytest.mark.parametrize("big", [1, 1e7, 1e10, 1e12, 1e20])
def test_a_big_m_that_the_budget_makes_needless(big):
    rows = [[0.04, -0.02, 0], [-0.02, 0.04, 0], [0.01, 0.01, -0.01], [-0.01, 0, 0.05]]
    found = kd.solve(kd.MeanCVaR(0.5, 1, constraints=at_most(1, big)), rows)
    assert [found.lower_bound, found.value] == pytest.approx([-0.005, -0.005])
    returns = np.random.default_rng(3).normal(0.0005, 0.01, (40, 5))
    found = kd.solve(kd.MeanCVaR(0.2, 1, constraints=at_most(2, big)), returns, kd.KLBall(0.05))
    assert [found.lower_bound, found.value] == pytest.approx([0.0087055] * 2, rel=1e-4)
    assert np.count_nonzero(found.theta[:-1]) == 2


def test_a_big_m_that_nothing_bounds_is_named():
    demands = np.random.default_rng(0).uniform(1, 9, (20, 4))
    with pytest.raises(kd.SolverError, match=r"coefficient 1e\+10.*big M"):
        kd.solve(kd.Newsvendor(1, 4, constraints=at_most(1, 1e10)), demands)


@pytest.mark.parametrize("size", [1e2, 1e6, 1e9, 1e12])
def test_large_rows_that_do_not_bind_a_second_stage(size):
    def stage(theta, z):
        sold = cp.Variable(len(z))
        return 2 * theta[0] - 30 * cp.log(1 + sold), [sold <= theta[0], sold <= z[:, 0]]

    given = kd.ConvexLoss(stage, 1), size * np.array([5, 9, 14]), kd.CVaRBall(0.5)
    found, least = kd.solve(*given), 28 - 30 * np.log(15)
    assert found.lower_bound <= least <= found.value + 1e-8
    assert found.gap <= 1e-6 * abs(least)
    assert kd.worst_case(given[0], [14], *given[1:]).value == pytest.approx(least, rel=1e-8)


def test_a_curved_second_stage_whose_best_is_to_do_nothing():
    def stage(theta, z):
        sold = cp.Variable(len(z), nonneg=True)
        return 2 * theta[0] - cp.log(1 + sold), [sold <= theta[0], sold <= z[:, 0]]

    found = kd.solve(kd.ConvexLoss(stage, 1, lambda t: [t >= 0]), [5, 9, 14], kd.CVaRBall(0.5))
    assert [found.lower_bound, found.value] == pytest.approx([0, 0], abs=1e-8)


@pytest.mark.parametrize("offset", [0, 1e11])
def test_an_open_gap_does_not_pass_for_a_perfect_fit(offset):
    def stage(theta, z):
        short = cp.Variable(len(z), nonneg=True)
        return cp.pos(theta[0] - z[:, 0]) + cp.square(short), [short >= z[:, 0] - theta[0]]

    loss = kd.ConvexLoss(stage, 1)
    assert kd.solve(loss, [7.0, 7.0]).value == pytest.approx(0, abs=1e-7)
    with suppress(kd.SolverError) if offset else nullcontext():
        found = kd.solve(loss, offset + np.array([0.0, 10.0]))
        assert [found.lower_bound, found.value] == pytest.approx([4.875] * 2, rel=1e-5)


@pytest.mark.parametrize("seed", [1019, 1421, 1505])
def test_a_tangent_from_far_away_stays_below_the_loss(seed):
    case = large_numbers.LargeRows(seed)
    assert not case.faults(case.solve())


@pytest.mark.parametrize("seed", [*range(40), 102547])
def test_the_soak(seed):
    assert not large_numbers.run(seed).faults
