import sys
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from oracles import BALLS, assert_evidence, expression, make_ball, make_data, make_loss

import kerneldro as kd

DATA = make_data("squared", 25)
FINITE_BALLS = [name for name in BALLS if name != "space"]


def distance_loss(gradient_factor=2, **options):
    return kd.SmoothLoss(
        lambda theta, z: ((z - theta) ** 2).sum(axis=1),
        lambda theta, z: gradient_factor * (theta - z),
        lambda theta, z, weights: 2 * weights.sum() * np.eye(3),
        3,
        **options,
    )


def squared(theta, z):
    return expression("squared", theta, z)


@pytest.mark.parametrize("ball_name", FINITE_BALLS)
@pytest.mark.parametrize("name", ["squared", "absolute"])
def test_a_convex_loss_matches_its_built_in_twin(name, ball_name):
    own, ball = kd.ConvexLoss(lambda t, z: expression(name, t, z), 3), make_ball(ball_name, 0.1)
    solution, twin = kd.solve(own, DATA, ball), kd.solve(make_loss(name), DATA, ball)
    assert solution.value == pytest.approx(twin.value, rel=2e-6)
    assert not solution.lower_bound_proved
    assert_evidence(solution, own, ball_name, DATA, tol=1e-6)
    assert kd.worst_case(own, twin.theta, DATA, ball).value == pytest.approx(twin.value, rel=1e-7)


def test_constraints_bind():
    # Within a box, the nearest point to every row is one corner.
    loss = kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1, lambda t: [t <= -10, t >= -20])
    assert kd.solve(loss, DATA, kd.KLBall(0.1)).theta == pytest.approx([-10], abs=1e-6)


@pytest.mark.parametrize("ball_name", FINITE_BALLS)
def test_a_smooth_loss_takes_the_fast_solvers(ball_name):
    ball = make_ball(ball_name, 0.1)
    fast = kd.solve(distance_loss(strong_convexity=2), DATA, ball)
    twin = kd.ConvexLoss(lambda t, z: cp.hstack([cp.sum_squares(t - row) for row in z]), 3)
    assert fast.solver == "interior_point"
    assert fast.value == pytest.approx(kd.solve(twin, DATA, ball).value, rel=2e-6)
    assert fast.lower_bound_proved
    assert not kd.solve(distance_loss(), DATA, ball).lower_bound_proved


@pytest.mark.parametrize(
    ("loss", "ball", "solver", "message"),
    [
        (kd.ConvexLoss(lambda t, z: cp.sum(z @ t), 3), None, "auto", r"shape \(25,\)"),
        (kd.ConvexLoss(lambda t, z: -cp.abs(z @ t), 3), None, "auto", "convex"),
        (kd.ConvexLoss(lambda t, z: z @ t, 3), None, "auto", "no minimum"),
        (kd.ConvexLoss(squared, 3, lambda t: [t >= 1, t <= 0]), None, "auto", "no theta meets"),
        (kd.ConvexLoss(squared, 3, lambda t: t >= 1), None, "auto", "a list"),
        (kd.ConvexLoss(squared, 3), kd.WassersteinBall(0.1), "auto", "domain='support'"),
        (distance_loss(1), None, "auto", "gradients does not match"),
        (distance_loss(), kd.KLBall(0.1), "clarabel", "no CVXPY form"),
    ],
)
def test_what_cannot_be_solved_says_why(loss, ball, solver, message):
    with pytest.raises(ValueError, match=message):
        kd.solve(loss, DATA, ball, solver=solver)


def test_the_majorant_tells_which_new_points_matter():
    loss, candidates = kd.SquaredError(), 1.5 * make_data("squared", 60, seed=1)
    solution = kd.solve(loss, DATA, kd.MMDBall(0.1))
    covered = solution.majorant(candidates) >= loss(solution.theta, candidates)
    assert 0 < covered.sum() < len(covered)
    kept, raised = (
        kd.solve(loss, DATA, kd.MMDBall(0.1, extra_support=candidates[rows])).value
        for rows in (covered, ~covered)
    )
    assert kept == pytest.approx(solution.value, rel=1e-7)
    assert raised > 1.01 * solution.value


@pytest.mark.parametrize("ball_name", FINITE_BALLS)
def test_leftover_memory_in_cvxpy_raises_no_warning(ball_name, monkeypatch):
    # CVXPY finds the shape of a sum by summing np.empty, which may hold anything.
    dirty = SimpleNamespace(**vars(np) | {"empty": lambda shape: np.full(shape, 1e308)})
    monkeypatch.setattr(sys.modules[cp.sum.__module__], "np", dirty)
    loss = kd.ConvexLoss(
        lambda t, z: cp.sum(cp.square(z - cp.outer(np.ones(len(z)), t)), axis=1),
        3,
        lambda t: [cp.sum(t) <= 100],
    )
    ball = make_ball(ball_name, 0.1)
    twin = kd.solve(distance_loss(), DATA, ball)
    assert loss(twin.theta, DATA) == pytest.approx(((DATA - twin.theta) ** 2).sum(axis=1))
    assert kd.solve(loss, DATA, ball).value == pytest.approx(twin.value, rel=2e-6)
