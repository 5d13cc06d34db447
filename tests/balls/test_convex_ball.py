"""The user's own set of weights."""

import cvxpy as cp
import numpy as np
import pytest
from examples import DEMANDS, stock
from oracles import make_data
from soak import ambiguity, stated

import kerneldro as kd

DATA = make_data("squared", 25)
TWINS = {
    "kl": (kd.KLBall, lambda q, p, z, r: [cp.sum(cp.rel_entr(q, p)) <= r]),
    "cvar": (kd.CVaRBall, lambda q, p, z, r: [q <= (1 + r) * p]),
    "tv": (kd.TVBall, lambda q, p, z, r: [cp.norm1(q - p) <= 2 * r]),
    "neyman": (kd.ChiSquareBall, lambda q, p, z, r: [p**2 @ cp.inv_pos(q) <= 1 + r]),
    "pearson": (
        lambda r: kd.ChiSquareBall(r, form="pearson"),
        lambda q, p, z, r: [cp.sum_squares((q - p) / np.sqrt(p)) <= r],
    ),
}
SMOOTH = kd.SmoothLoss(
    lambda t, z: ((z - t) ** 2).sum(axis=1),
    lambda t, z: 2 * (t - z),
    lambda t, z, w: 2 * w.sum() * np.eye(3),
    3,
    strong_convexity=2,
)
SHORT = kd.PiecewiseLinear(lambda t, z: list((z - t).T), 3)
PROBLEMS = {
    "squared": (kd.SquaredError(), DATA, {}),
    "weighted": (kd.AbsoluteError(), DATA, {"sample_weight": np.arange(25) % 3}),
    "logistic": (kd.Logistic(l2=0.01), make_data("logistic", 25), {}),
    "smooth": (SMOOTH, DATA, {}),
    "own": (kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1), DATA, {}),
    "two stages": (kd.ConvexLoss(stock, 1), DEMANDS, {}),
    "whole": (kd.Newsvendor(1, 4, integrality=1), DEMANDS, {}),
    "limit": (kd.Newsvendor(), DEMANDS, {"subject_to": [kd.RiskLimit(SHORT, 0.5, 0.5)]}),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_it_gives_the_built_in_balls_value(name, problem):
    (kind, fn), (loss, data, options) = TWINS[name], PROBLEMS[problem]
    own = kd.solve(loss, data, kd.ConvexBall(fn, 0.1), **options)
    assert own.value == pytest.approx(kd.solve(loss, data, kind(0.1), **options).value, rel=3e-6)
    assert not own.lower_bound_proved
    assert not own.upper_bound_proved


@pytest.mark.parametrize("unit", [1, 1e5, 1e-5])
def test_second_moments_against_their_dual(unit):
    def moments(q, p, z, radius):
        return [z.T @ cp.diag(q) @ z << (1 + radius) * z.T @ (p[:, None] * z)]

    theta, curve = cp.Variable(3), cp.Variable((3, 3), PSD=True)
    below = cp.abs(DATA[:, :2] @ theta[:2] + theta[2] - DATA[:, 2])
    heights = cp.sum(cp.multiply(DATA @ curve, DATA), axis=1)
    least = stated.least(cp.max(below - heights) + 1.2 * cp.mean(heights))
    found = kd.solve(kd.AbsoluteError(), unit * DATA, kd.ConvexBall(moments, 0.2))
    assert found.value / unit == pytest.approx(least, rel=2e-6)


def test_a_power_cone():
    def cubic(q, p, z, radius):
        return [p @ cp.power(q / p, 3, approx=False) <= 1 + radius]

    losses, q = np.arange(6.0), cp.Variable(6, nonneg=True)
    most = -stated.least(-losses @ q, [cp.sum(q) == 1, cp.mean((6 * q) ** 3) <= 1.5])
    assert kd.worst_weights(losses, kd.ConvexBall(cubic, 0.5)).value == pytest.approx(
        most, rel=1e-6
    )
    found = kd.solve(kd.Newsvendor(0, 1, bounds=(0, 0)), losses, kd.ConvexBall(cubic, 0.5))
    assert found.value == pytest.approx(most, rel=1e-6)


def test_a_set_need_not_hold_the_data_nor_grow_with_the_radius():
    ball = kd.ConvexBall(lambda q, p, z, r: [z[:, 0] @ q <= 1 / r])
    path = kd.solve_path(kd.Newsvendor(0, 1, bounds=(0, 0)), [0.0, 4.0], ball, [0, 0.4, 1, 2])
    assert [each.value for each in path] == pytest.approx([2, 2.5, 1, 0.5], rel=1e-6)
    assert all(each.lower_bound <= each.value for each in path)


def test_extra_support_can_get_weight():
    ball = kd.ConvexBall(TWINS["tv"][1], 0.5, extra_support=[9.0])
    found = kd.worst_case(kd.AbsoluteError(), [0], [1.0, 3.0], ball)
    assert found.weights == pytest.approx([0, 0.5, 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (lambda q, p, z, r: [q <= p / 2], "is empty"),
        (lambda q, p, z, r: [cp.norm(q - p) >= r], "must be convex"),
        (lambda q, p, z, r: [q <= cp.Variable(len(p), boolean=True)], "must be convex"),
        (lambda q, p, z, r: cp.norm(q), "a list of convex"),
    ],
)
def test_a_bad_set(fn, cause):
    with pytest.raises(ValueError, match=cause):
        kd.solve(kd.SquaredError(), DATA, kd.ConvexBall(fn, 0.1))


@pytest.mark.parametrize("seed", range(2 * len(ambiguity.PAIRS)))
def test_the_soak(seed):
    outcome = ambiguity.run(seed)
    assert not outcome.faults
    assert outcome.status != "SolverError"
