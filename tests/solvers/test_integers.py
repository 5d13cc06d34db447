"""Integer variables, against brute force."""

from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pytest
from examples import at_most
from scipy.optimize import LinearConstraint

import kerneldro as kd

RNG = np.random.default_rng(0)
DEMANDS = RNG.exponential(3, (20, 2))
RETURNS = RNG.normal(0, 0.02, (30, 1)) + RNG.normal(np.linspace(0, 0.01, 6), 0.03, (30, 6))
BALLS = [
    kd.KLBall(0.1),
    kd.CVaRBall(0.5),
    kd.MMDBall(0.05),
    kd.WassersteinBall(0.01),
    kd.WassersteinBall(0.01, norm=1),
    kd.WassersteinBall(0.01, norm=np.inf, domain=kd.Box(-1, 30)),
    kd.WassersteinBall(0.01, domain=kd.Box(-1, 30)),
]


@pytest.mark.parametrize("ball", BALLS, ids=repr)
def test_orders_within_a_budget(ball):
    loss = kd.Newsvendor(
        1, [4, 2], constraints=LinearConstraint([2, 3], ub=10.5), integrality=[1, 1]
    )
    found = kd.solve(loss, DEMANDS, ball)
    orders = [each for each in product(range(6), range(4)) if np.dot(each, [2, 3]) <= 10.5]
    values = [kd.worst_case(loss, each, DEMANDS, ball).value for each in orders]
    assert tuple(found.theta) == orders[np.argmin(values)]
    assert found.value * (1 - 1e-4) <= found.lower_bound <= min(values) * (1 + 1e-8)


@pytest.mark.parametrize("ball", BALLS[:5], ids=repr)
def test_at_most_two_assets(ball):
    found = kd.solve(kd.MeanCVaR(0.2, 1, constraints=at_most(2, 6)), RETURNS, ball, tol=1e-6)
    highs = [np.isin(np.arange(6), pair) * 1.0 for pair in combinations(range(6), 2)]
    least = min(
        kd.solve(kd.MeanCVaR(0.2, 1, bounds=(0, high)), RETURNS, ball).value for high in highs
    )
    assert found.value == pytest.approx(least, rel=2e-6)
    assert np.count_nonzero(found.theta[:-1]) <= 2
    assert found.theta[:-1].sum() == pytest.approx(1, abs=1e-12)


def test_a_convex_loss_along_a_path():
    loss = kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1, integrality=1)
    for found in kd.solve_path(loss, DEMANDS, kd.KLBall(), [0, 0.1, 1]):
        ball = kd.KLBall(found.radius)
        least = min(kd.worst_case(loss, [order], DEMANDS, ball).value for order in range(12))
        assert found.value == pytest.approx(least)


def test_what_highs_cannot_take_needs_a_named_solver():
    loss = kd.ConvexLoss(lambda t, z: (z[:, 0] - t[0]) ** 2, 1, integrality=[1])
    with pytest.raises(ValueError, match="solver='scip'"):
        kd.solve(loss, DEMANDS, kd.CVaRBall(1))
    found = kd.solve(loss, DEMANDS, kd.CVaRBall(1), solver="scip")
    values = [kd.worst_case(loss, [order], DEMANDS, kd.CVaRBall(1)).value for order in range(12)]
    assert found.theta[0] == np.argmin(values)
    assert found.lower_bound <= min(values) <= found.value * (1 + 1e-9)


def test_no_integer_fits():
    with pytest.raises(ValueError, match="infeasible"):
        kd.solve(kd.Newsvendor(bounds=(0.2, 0.8), integrality=1), DEMANDS, kd.KLBall(0.1))


@pytest.mark.parametrize("marks", [[1, 2], [1, 1, 1], "yes"])
def test_bad_integrality(marks):
    with pytest.raises(ValueError, match="integrality"):
        kd.solve(kd.Newsvendor(integrality=marks), DEMANDS)


def test_a_time_limit_gives_no_fractional_theta():
    wide = RNG.normal(0.001, 0.03, (100, 60))
    with pytest.raises(kd.TimeLimitError) as stop:
        kd.solve(kd.MeanCVaR(constraints=at_most(5, 60)), wide, kd.KLBall(0.1), time_limit=0.5)
    assert stop.value.theta is None or np.count_nonzero(stop.value.theta[:-1]) <= 5
