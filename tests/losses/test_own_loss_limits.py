"""A loss of the user's own: its constraints hold, and a doubtful lower bound says so."""

import cvxpy as cp
import numpy as np
import pytest

import kerneldro as kd

pytestmark = pytest.mark.filterwarnings("error::kerneldro.PrecisionWarning")

X, U, E = np.random.default_rng(0).normal(size=(3, 20))
KL = kd.KLBall(0.1)


def score(t, z):
    return z[:, :-1] @ t[:-1] + t[-1]


def squared(t, z):
    return (score(t, z) - z[:, -1]) ** 2


def absolute(t, z):
    return cp.abs(score(t, z) - z[:, -1])


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_linear_constraints_hold_to_the_last_bits(unit):
    data = np.c_[unit * X, U + 1e4, 2 * U - X + E]
    loss = kd.ConvexLoss(squared, 3, lambda t: [t[:2] >= 0, -2 * t[1] >= -1, t[0] + t[1] == 0.5])
    found = kd.solve(loss, data, KL)
    assert (found.theta[:2] >= 0).all()
    assert found.theta[1] <= 0.5
    assert found.theta[:2].sum() == pytest.approx(0.5, abs=1e-14)
    best = kd.worst_case(loss, [0, 0.5, found.theta[2]], data, KL).value
    assert found.value == pytest.approx(best, rel=2e-6)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda t: [t[0] == 1, t[1] <= 0.5, t <= np.inf],
        lambda t: [t <= [1, 0.5, np.inf], t[0] >= 1],
        lambda t: [
            cp.reshape(t[:2], (2, 1), order="C") <= cp.Parameter((2, 1), value=np.c_[[1, 0.5]]),
            t[0] >= 1,
        ],
        lambda t: [t[0] == 1, cp.abs(t[1]) <= 0.5],
        lambda t: [t[0] == 1, t[1] + cp.Variable(nonneg=True) == 0.5],
        lambda t: [t[0] == 1, cp.SOC(cp.Constant(0.5), t[1:2])],
    ],
)
def test_each_way_to_write_a_constraint_gives_the_same_fit(constraints):
    data = np.c_[X, U, X + U + E]
    twin = kd.SquaredError(bounds=([1, -np.inf, -np.inf], [1, 0.5, np.inf]))
    found = kd.solve(kd.ConvexLoss(squared, 3, constraints), data, KL)
    assert found.value == pytest.approx(kd.solve(twin, data, KL).value, rel=2e-6)


def test_constraints_may_leave_no_choice():
    loss, data = kd.ConvexLoss(squared, 2, lambda t: [t == [1, 2]]), np.c_[X, U]
    found = kd.solve(loss, data, KL)
    assert found.theta.tolist() == [1, 2]
    assert found.value == pytest.approx(kd.worst_case(loss, [1, 2], data, KL).value, rel=2e-6)


@pytest.mark.parametrize("units", [(1e-6, 1), (1e-5, 1e5), (1e-4, 1e-6)])
def test_a_curved_constraint_holds_whatever_the_columns_units(units):
    loss = kd.ConvexLoss(squared, 3, lambda t: [cp.norm(t[:2]) <= 0.1])
    theta = kd.solve(loss, np.c_[np.c_[X, U] * units, X + U + E], KL).theta
    assert np.linalg.norm(theta[:2]) <= 0.1 * (1 + 3e-7)


@pytest.mark.parametrize("ball", [None, KL, kd.CVaRBall(0.02), kd.TVBall(0.5)])
@pytest.mark.parametrize("fn", [absolute, lambda t, z: cp.huber(score(t, z) - z[:, -1])])
def test_a_perfect_fit_is_solved(fn, ball):
    found = kd.solve(kd.ConvexLoss(fn, 3), np.c_[X, U, 0.3 * X - 1.7 * U + 0.1], ball)
    assert found.theta == pytest.approx([0.3, -1.7, 0.1], abs=1e-9)


def test_columns_that_only_extra_points_tell_apart_are_named():
    data = np.c_[X, X + 1e-10 * U, U + 0.1 * E]
    extra = data[:3] + np.c_[E[:3], U[:3], np.zeros(3)]
    ball = kd.WassersteinBall(1e-8, order=2, domain="support", extra_support=extra)
    with pytest.raises(kd.SolverError, match="coordinates 0, 1 "):
        kd.solve(kd.ConvexLoss(absolute, 3), data, ball)


def test_one_huge_row_is_named():
    data = np.c_[U, X, np.sign(X + E)]
    data[0, 1] = 1e6 * data[0, 2]
    hinge = kd.ConvexLoss(lambda t, z: cp.pos(1 - cp.multiply(z[:, -1], score(t, z))), 3)
    with pytest.raises(kd.SolverError, match="In column 1 "):
        kd.solve(hinge, data)


@pytest.mark.parametrize("ball", [kd.CVaRBall(4), kd.TVBall(0.3), kd.KLBall(2), kd.MMDBall(0.1)])
def test_a_loss_may_hold_an_array_with_an_entry_for_each_row(ball):
    data = np.c_[X, U]
    loss = kd.ConvexLoss(lambda t, z: (score(t, z) - U) ** 2, 2)
    expected = kd.solve(kd.SquaredError(), data, ball).value
    assert kd.solve(loss, data, ball).value == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("ball", [None, KL, kd.MMDBall(0.05)])
@pytest.mark.parametrize("target", [X - U + E, -X - U - 5])
def test_a_curved_constraint_may_have_a_limit_of_zero(target, ball):
    data = np.c_[X, U, target]
    found = kd.solve(kd.ConvexLoss(squared, 3, lambda t: [cp.min(t) >= 0]), data, ball)
    expected = kd.solve(kd.SquaredError(bounds=(0, np.inf)), data, ball).value
    assert found.value == pytest.approx(expected, rel=2e-6)
