"""Second stages, against programs by hand, closed forms and RSOME."""

import cvxpy as cp
import numpy as np
import pytest
from data.rivals import Hellinger
from examples import DEMANDS, stock
from soak import decisions, stated

import kerneldro as kd
from kerneldro.studies.bundled.lot_sizing import LotSizing

EVEN = np.full(15, 1 / 15)
LOTS = LotSizing(sites=3, capacity=4.0)


def served(theta, demand):
    """No row may be left short."""
    sent = cp.Variable(len(demand))
    return theta[0] + sent, [sent >= demand[:, 0], sent <= theta[0]]


def curved(theta, demand):
    bought = cp.Variable(demand.shape)
    return theta[0] + cp.sum(bought**2, axis=1), [bought + theta[0] >= demand]


def penalised(theta, demand):
    losses, rules = stock(theta, demand)
    return losses + cp.abs(theta[0] - 3), rules


BALLS = {
    "erm": None,
    "kl": kd.KLBall(0.2),
    "cvar": kd.CVaRBall(0.2),
    "tv": kd.TVBall(0.2),
    "pearson": kd.ChiSquareBall(0.2, form="pearson"),
    "mmd": kd.MMDBall(0.2, kernel=kd.GaussianKernel(stated.BANDWIDTH)),
    "support": kd.WassersteinBall(0.2, domain="support"),
}


@pytest.mark.parametrize("ball", BALLS)
@pytest.mark.parametrize("fn", [stock, served, curved, penalised])
def test_against_one_program(fn, ball):
    losses, own = fn(cp.Variable(1, nonneg=True), DEMANDS)
    value, rules = stated.worst(ball, 0.2, losses, DEMANDS, EVEN)
    loss = kd.ConvexLoss(fn, 1, lambda theta: [theta >= 0])
    found = kd.solve(loss, DEMANDS, BALLS[ball])
    assert found.value == pytest.approx(stated.least(value, own + rules), rel=1e-6)
    assert (
        0 <= found.gap <= 1e-6 * np.abs(loss(found.theta, DEMANDS)).mean() + 1e-6 * abs(found.value)
    )
    assert found.weights @ loss(found.theta, DEMANDS) == pytest.approx(found.value, rel=1e-6)
    assert not found.lower_bound_proved


def test_new_rows_get_their_own_second_stage():
    # With 4 units, sell the dearest first: 3 at 5, and 1 at 3.
    assert kd.ConvexLoss(stock, 1)([4.0], [[2, 3, 9], [0, 0, 1]]) == pytest.approx([-10, 7])


def test_it_is_the_newsvendor_along_a_path_and_in_choose_radius():
    def fn(theta, z):
        over, short = (cp.Variable(len(z), nonneg=True) for _ in range(2))
        return over + 4 * short, [over - short == theta[0] - z[:, 0]]

    data, radii = np.random.default_rng(1).exponential(size=(30, 1)), [0.3, 0, 0.03]
    found = [
        kd.choose_radius(loss, data, kd.KLBall(), radii, random_state=0)
        for loss in (kd.ConvexLoss(fn, 1), kd.Newsvendor(1, 4))
    ]
    assert found[0].solution.value == pytest.approx(found[1].solution.value, rel=1e-7)
    assert found[0].scores[[0, 2]] == pytest.approx(found[1].scores[[0, 2]], rel=1e-3)


def test_round_off_in_a_tangent_is_not_taken_for_a_big_m():
    assert decisions.run(10308).status == "highs"


def test_a_second_stage_of_whole_trucks():
    def fn(theta, z):
        trucks = cp.Variable(len(z), integer=True)
        return theta[0] + 3 * trucks, [trucks >= 0, 2 * trucks + theta[0] >= z[:, 0]]

    data = np.array([[1.0], [2.5], [4.0], [7.0]])
    found = kd.solve(kd.ConvexLoss(fn, 1, lambda t: [t >= 0]), data, kd.CVaRBall(1))
    orders = np.arange(0, 8, 0.5)
    costs = orders[:, None] + 3 * np.ceil(np.maximum(data.T - orders[:, None], 0) / 2)
    assert found.value == pytest.approx(np.sort(costs)[:, 2:].mean(axis=1).min())


@pytest.mark.parametrize(
    "fn",
    [
        lambda t, z: ((y := cp.Variable()) + z[:, 0] + t[0], [y >= z[:, 0] - t[0]]),
        lambda t, z: (-(y := cp.Variable(len(z))), [y <= z[:, 0], cp.sum(y) <= t[0]]),
        lambda t, z: cp.square(z[:, 0] - cp.Variable()) + t[0],
    ],
)
def test_a_shared_variable_is_refused(fn):
    with pytest.raises(ValueError, match="rows 0 and 1 share"):
        kd.solve(kd.ConvexLoss(fn, 1, lambda t: [t >= 0, t <= 9]), DEMANDS, kd.KLBall(0.1))


def test_a_row_with_no_second_stage_is_named():
    loss, data = kd.ConvexLoss(served, 1, lambda t: [t <= 5]), [1.0, 2.0, 3.0, 8.0, 4.0]
    with pytest.raises(ValueError, match=r"row 3 .*\[8.\], has no feasible second stage at any"):
        kd.solve(loss, data, kd.KLBall(0.1), sample_weight=[0, 1, 1, 1, 1])
    with pytest.raises(ValueError, match=r"row 2 .* no feasible second stage at this theta"):
        kd.worst_case(loss, [2.5], data, kd.KLBall(0.1))


def test_no_minimum_is_refused():
    with pytest.raises(ValueError, match="unbounded"):
        kd.solve(kd.ConvexLoss(lambda t, z: (z[:, 0] - t[0], [t >= 0]), 1), DEMANDS)


@pytest.mark.parametrize(
    "ball",
    [
        kd.WassersteinBall(0.1),
        kd.WassersteinBall(0.1, order=2),
        kd.MMDBall(0.1, domain=kd.Box(0, 4)),
    ],
)
def test_other_balls_name_the_nearest(ball):
    with pytest.raises(ValueError, match="domain='support'"):
        kd.solve(kd.ConvexLoss(stock, 1), DEMANDS, ball)


def test_a_loss_that_reads_a_rows_position_cannot_leave_rows_out():
    loss = kd.ConvexLoss(lambda t, z: cp.abs(t[1 : 1 + len(z)] - z[:, 0]) + cp.abs(t[0]), 16)
    with pytest.raises(ValueError, match="depends on its position"):
        kd.choose_radius(loss, DEMANDS, kd.KLBall(), [0, 0.1], random_state=0)


def test_a_ball_with_no_cvxpy_form_takes_a_convex_loss():
    own = kd.ConvexLoss(lambda t, z: (z[:, :-1] @ t[:-1] + t[-1] - z[:, -1]) ** 2, 3)
    built_in = kd.solve(kd.SquaredError(), DEMANDS, Hellinger(0.05)).value
    assert kd.solve(own, DEMANDS, Hellinger(0.05)).value == pytest.approx(built_in, rel=1e-6)


def test_lot_sizing_agrees_with_rsome():
    from rsome import E, dro

    model = dro.Model(len(DEMANDS))
    demand, balls = model.rvar(3), model.ambiguity()
    order, moved, short = model.dvar(3), model.dvar((3, 3)), model.dvar(3)
    for row, seen in enumerate(DEMANDS):
        balls[row].suppset(demand == seen)
        moved.adapt(row), short.adapt(row)
    balls.probset(model.p <= 1.5 * EVEN)
    later = (LOTS.distances() * moved).sum() + 30 * short.sum()
    model.minsup(E(10 * order.sum() + later), balls)
    model.st(order + moved.sum(axis=0) - moved.sum(axis=1) + short >= demand)
    model.st(order >= 0, order <= 4, moved >= 0, short >= 0)
    model.solve(display=False)
    assert kd.solve(LOTS.loss(), DEMANDS, kd.CVaRBall(0.5)).value == pytest.approx(
        model.get(), rel=1e-8
    )


@pytest.mark.parametrize("seed", range(30))
def test_the_soak(seed):
    outcome = decisions.run(seed)
    assert not outcome.faults
    assert outcome.status != "SolverError"
