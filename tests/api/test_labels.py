"""Data with labels, and decisions as people write them."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds
from soak import stated

import kerneldro as kd

D = pd.DataFrame({"milk": [10, 20, 30, 40, 50.0], "bread": [10, 20, 30, 40, 50.0]})
RETURNS = pd.DataFrame(np.random.default_rng(0).normal(0.01, 0.03, (40, 4)), columns=list("abcd"))


@pytest.mark.parametrize("kind", [pd.Series, dict])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda k: kd.Newsvendor(1, k({"bread": 9, "milk": 0.1})), [10, 50]),
        (lambda k: kd.Newsvendor(1, 9, bounds=(0, k({"bread": 45, "milk": 5}))), [5, 45]),
        (lambda k: kd.Newsvendor(1, 9, constraints=(k({"bread": 1, "milk": 0}), 0, 7)), [50, 7]),
        (
            lambda k: kd.Newsvendor(1, 9, bounds=(0, 7.5), integrality=k({"bread": 1, "milk": 0})),
            [7.5, 7],
        ),
    ],
)
def test_a_loss_is_matched_by_name(make, expected, kind):
    loss = make(kind)
    assert kd.solve(loss, D).decision.to_dict() == dict(zip(D, expected, strict=True))
    assert kd.solve(loss, D[["bread", "milk"]]).theta.tolist() == expected[::-1]
    assert (
        kd.choose_radius(loss, D, kd.CVaRBall(), [0], random_state=0).solution.theta.tolist()
        == expected
    )


def test_rows_balls_and_theta_are_matched_too():
    data, loss = D.assign(bread=D["bread"] / 10).set_axis(list("vwxyz")), kd.Newsvendor(1, 1)
    weights = pd.Series([9, 1, 1, 1, 1], list("zyxwv"))
    assert kd.solve(loss, data, sample_weight=weights).theta.tolist() == [50, 5]
    extra, box = pd.DataFrame({"bread": [7.0], "milk": [70.0]}), kd.Box(0, {"bread": 5, "milk": 60})
    assert kd.solve(loss, data, kd.MMDBall(0.1, extra_support=extra)).support[-1].tolist() == [
        70,
        7,
    ]
    assert kd.solve(loss, data, kd.WassersteinBall(99, domain=box)).theta == pytest.approx(
        [30, 2.5]
    )
    assert kd.mmd(data, data[["bread", "milk"]]) == 0
    assert loss({"bread": 1, "milk": 10}, data)[0] == 0


def test_a_model_leaves_its_intercept_free():
    loss = kd.SquaredError(bounds=({"c": -9, "b": -9, "a": 5}, None))
    found = kd.solve(loss, RETURNS).decision
    assert list(found.index) == ["a", "b", "c", "intercept"]
    assert found["a"] == pytest.approx(5)
    assert found["intercept"] < 0


def test_labels_that_do_not_match_are_named_and_default_ones_count_by_position():
    with pytest.raises(ValueError, match=r"backorder .* lacks 'milk', and has the unknown 'Milk'"):
        kd.solve(kd.Newsvendor(1, pd.Series({"bread": 9, "Milk": 0.1})), D)
    assert kd.solve(kd.Newsvendor(1, pd.Series([9, 0.1])), D).theta.tolist() == [50, 10]
    with pytest.raises(ValueError, match="Give the data as a DataFrame"):
        kd.solve(kd.Newsvendor({"a": 1, "b": 2}, {"b": 1, "a": 2}), D.to_numpy())


@pytest.mark.parametrize("data", [np.ma.masked_equal([5, 6, 7, 999, 999], 999), [5, 6, 7, np.nan]])
def test_a_missing_entry_is_named(data):
    with pytest.raises(ValueError, match="row 3, column 0"):
        kd.solve(kd.Newsvendor(1, 1), data)


@pytest.mark.parametrize("ball", [None, kd.KLBall(1e-3), kd.MMDBall(1e-3), kd.WassersteinBall(0.1)])
def test_a_vertex_is_returned_as_the_vertex(ball):
    for seed in range(5):
        data = np.random.default_rng(seed).poisson(5, (11, 2)) * [1, 0.37]
        order = kd.solve(kd.Newsvendor(1.1, 3.3), data, ball).theta
        assert (order == data).any(axis=0).all()
    shares = kd.solve(
        kd.MeanCVaR(0.2, 1),
        RETURNS - [0, 0, 0.1, 0.1],
        ball if ball and ball.radius < 0.1 else None,
    ).theta
    assert shares[2:4].tolist() == [0, 0]


def test_bounds_as_pairs():
    assert kd.solve(kd.Newsvendor(1, 9, bounds=Bounds([0, 20], [10, 50])), D).theta.tolist() == [
        10,
        50,
    ]
    three = kd.Newsvendor(1, 9, bounds=[(0, 10), (20, 30), (60, None)])
    assert kd.solve(three, D.assign(eggs=1.0)).theta.tolist() == [10, 30, 60]


@pytest.mark.parametrize("ball", [kd.KLBall(0.1), kd.WassersteinBall(0.01, norm=1)])
def test_portfolio_weights_alone_get_their_best_tau(ball):
    found = kd.worst_case(kd.MeanCVaR(0.05, 1), [0.25] * 4, RETURNS, ball)
    held = kd.solve(kd.MeanCVaR(0.05, 1, bounds=(0.25, 0.25)), RETURNS, ball)
    assert found.value == pytest.approx(held.value, rel=1e-7)
    assert found.decision.index[-1] == "tau"


@pytest.mark.parametrize("cost", [1e-5, 0.003, 1.0])
@pytest.mark.parametrize("name", ["erm", "kl", "cvar"])
def test_a_trading_cost(name, cost):
    ball = {"erm": None, "kl": kd.KLBall(0.1), "cvar": kd.CVaRBall(0.1)}[name]
    previous, rows = pd.Series({"d": 0.7, "c": 0.3, "b": 0, "a": 0}), RETURNS.to_numpy()
    x, tau = cp.Variable(4, nonneg=True), cp.Variable()
    losses = (
        -rows @ x + tau + cp.pos(-rows @ x - tau) / 0.05 + cost * cp.norm1(x - [0, 0, 0.3, 0.7])
    )
    value, rules = stated.worst(name, 0.1, losses, rows, np.full(40, 1 / 40))
    loss = kd.MeanCVaR(0.05, 1, previous=previous, cost=cost)
    found = kd.solve(loss, RETURNS, ball)
    assert found.value == pytest.approx(stated.least(value, [*rules, cp.sum(x) == 1]), rel=1e-6)
    assert found.lower_bound_proved
    for theta in (found.theta, found.theta[:-1], found.decision[::-1]):
        assert kd.worst_case(loss, theta, RETURNS, ball or kd.KLBall(0)).value == pytest.approx(
            found.value
        )
    if cost == 1:
        assert found.theta[:-1].tolist() == [0, 0, 0.3, 0.7]


@pytest.mark.parametrize("held", [[0, 0, 0.3, 0.7], [0, 1, 0, 0], [0.25, 0, 0.25, 0.5]])
def test_a_prohibitive_cost_trades_exactly_nothing(held):
    loss = kd.MeanCVaR(0.05, 1, previous=held, cost=1.0)
    for returns in np.random.default_rng(0).normal(0.01, 0.03, (8, 40, 4)):
        assert kd.solve(loss, returns, kd.KLBall(0.1)).theta[:-1].tolist() == held
