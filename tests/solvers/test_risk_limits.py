"""Risk limits, against programs by hand, closed forms and RSOME."""

import cvxpy as cp
import numpy as np
import pytest
from oracles import expression, make_data, make_loss
from soak import stated

import kerneldro as kd

DEMANDS = np.random.default_rng(0).gamma(4, 2.5, (20, 2))
COST = kd.PiecewiseLinear(lambda theta, z: [theta.sum()], 2, bounds=(0, 40))
SHORT = kd.PiecewiseLinear(lambda theta, z: list((z - theta).T), 2)
BALLS = [
    kd.KLBall(0.05),
    kd.TVBall(0.05),
    kd.MMDBall(0.02),
    kd.WassersteinBall(0.3),
    kd.WassersteinBall(0.3, norm=1, domain=kd.Box(0, 30)),
    kd.WassersteinBall(0.3, domain="support"),
]


@pytest.mark.parametrize("ball", BALLS, ids=repr)
@pytest.mark.parametrize("tail", [1, 0.3])
def test_worst_case_confirms_the_limit_and_it_binds(ball, tail):
    limits = [kd.RiskLimit(SHORT, 0.5, tail)]
    found = kd.solve(COST, DEMANDS, ball, subject_to=limits)
    again = kd.worst_case(COST, found.theta, DEMANDS, ball, subject_to=limits).limits
    assert 0.5 - 1e-4 <= found.limits[0] <= 0.5
    assert 0.5 - 1e-4 <= again[0] <= 0.5
    if tail == 1:
        assert kd.worst_case(SHORT, found.theta, DEMANDS, ball).value <= 0.5


def test_on_the_whole_space_it_is_the_tail_mean_plus_a_margin():
    short = kd.PiecewiseLinear(lambda theta, z: [z[:, 0] - theta[0]], 1)
    limit, ball = kd.RiskLimit(short, 0, 0.25), kd.WassersteinBall(0.1)
    found = kd.solve(kd.Newsvendor(1, 0), DEMANDS[:, 0], ball, subject_to=[limit])
    assert found.theta[0] == pytest.approx(np.sort(DEMANDS[:, 0])[-5:].mean() + 0.1 / 0.25)


@pytest.mark.parametrize("name", ["squared", "logistic", "hinge", "quadratic"])
def test_two_limits_on_a_model(name):
    loss, data, even = make_loss(name), make_data(name, 25), np.full(25, 0.04)
    free = kd.solve(loss, data, kd.CVaRBall(0.5)).theta
    gs = [lambda t, z: z[:, 0] * t[0] + t[1], lambda t, z: z[:, 1] * t[1] + t[2]]
    limits = [
        kd.RiskLimit(kd.PiecewiseLinear(lambda t, z, g=g: [g(t, z)], 3), g(free, data).mean())
        for g in gs
    ]
    theta = cp.Variable(3)
    value, rules = stated.worst("cvar", 0.5, expression(name, theta, data), data, even)
    for g, limit in zip(gs, limits, strict=True):
        risk, more = stated.worst("cvar", 0.5, g(theta, data), data, even)
        rules += [*more, risk <= limit.limit]
    found = kd.solve(loss, data, kd.CVaRBall(0.5), subject_to=limits)
    assert found.value == pytest.approx(stated.least(value, rules), rel=3e-6)


def test_an_impossible_limit_says_how_near_it_gets():
    ball = kd.KLBall(0.1)
    nearest = kd.worst_case(SHORT, [40, 40], DEMANDS, ball).value
    with pytest.raises(ValueError, match=f"limit 1 of subject_to.* can get is {nearest:.7g}"):
        kd.solve(COST, DEMANDS, ball, subject_to=[kd.RiskLimit(SHORT, 0), kd.RiskLimit(SHORT, -35)])


def test_a_limit_with_no_room_inside_it():
    never_short = kd.PiecewiseLinear(lambda theta, z: [0, *(z - theta).T], 2)
    found = kd.solve(COST, DEMANDS, kd.KLBall(0.1), subject_to=[kd.RiskLimit(never_short, 0)])
    assert found.theta == pytest.approx(DEMANDS.max(axis=0))


def test_only_the_limit_bounds_the_problem():
    returns = np.random.default_rng(0).normal(0.01, 0.03, (40, 3))
    loss = kd.PiecewiseLinear(lambda theta, z: [-z @ theta], 3)
    found = kd.solve(loss, returns, kd.KLBall(0.01), subject_to=[kd.RiskLimit(loss, 1, 0.1)])
    assert found.limits[0] == pytest.approx(1, rel=1e-5)
    assert found.value < 0


@pytest.mark.parametrize("huge", [1e9, 1e20, np.inf])
def test_a_huge_limit_changes_nothing_and_is_reported(huge):
    loss, ball = kd.Newsvendor(1, 4), kd.KLBall(0.1)
    found = kd.solve(loss, DEMANDS, ball, subject_to=[kd.RiskLimit(SHORT, huge)])
    assert found.value == pytest.approx(kd.solve(loss, DEMANDS, ball).value, rel=1e-6)
    assert found.limits[0] == pytest.approx(kd.worst_case(SHORT, found.theta, DEMANDS, ball).value)


def test_choose_radius_takes_one_that_meets_the_limit_on_the_rows_left_out():
    limits, radii = [kd.RiskLimit(SHORT, 0, 0.1)], [0, 0.01, 1, 100]
    choice = kd.choose_radius(
        COST, DEMANDS, kd.WassersteinBall(), radii, subject_to=limits, random_state=0
    )
    assert choice.radius == 1
    assert choice.scores.argmin() == 0
    assert choice.scores[-1] == np.inf
    with pytest.warns(UserWarning, match="no radius met the limits"):
        kd.choose_radius(
            COST, DEMANDS, kd.WassersteinBall(), radii[:2], subject_to=limits, random_state=0
        )


def test_bad_limits():
    for make in (
        lambda: kd.RiskLimit(len),
        lambda: kd.RiskLimit(SHORT, np.nan),
        lambda: kd.RiskLimit(SHORT, 0, 5),
    ):
        with pytest.raises(ValueError, match=r"g must|limit must|tail"):
            make()
    with pytest.raises(ValueError, match="length 2, but the loss's has 1"):
        kd.solve(
            kd.PiecewiseLinear(lambda t, z: [t[0]], 1), DEMANDS, subject_to=[kd.RiskLimit(SHORT)]
        )


def test_a_chance_constraint_agrees_with_rsome():
    import rsome as rso
    from rsome import E, dro

    model = dro.Model(len(DEMANDS))
    demand, distance, balls = model.rvar(2), model.rvar(), model.ambiguity()
    order, tau, beyond = model.dvar(2), model.dvar(), model.dvar()
    for row, seen in enumerate(DEMANDS):
        balls[row].suppset(demand >= 0, demand <= 30, rso.norm(demand - seen, 1) <= distance)
    balls.exptset(E(distance) <= 0.3), balls.probset(model.p == 1 / len(DEMANDS))
    model.minsup(E(order.sum() + 0 * distance), balls)
    tail = rso.maxof(0, demand[0] - order[0] - tau, demand[1] - order[1] - tau)
    model.st(E(tail) <= beyond, tau + beyond * 10 <= 0, order >= 0, order <= 40)
    model.solve(display=False)
    found = kd.solve(COST, DEMANDS, BALLS[4], subject_to=[kd.RiskLimit(SHORT, 0, 0.1)])
    assert found.value == pytest.approx(model.get(), rel=1e-7)
