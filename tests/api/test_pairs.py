"""Every loss with every ball, against independent CVXPY programs and closed forms."""

import numpy as np
import pytest
from oracles import (
    BALLS,
    LOSSES,
    PAIRS,
    assert_evidence,
    dro_value,
    make_ball,
    make_data,
    make_loss,
    weighted_minimum,
)

import kerneldro as kd


def setting(loss_name, ball_name, radius, l2=0.05):
    rows = make_data(loss_name, 40)
    data, extra = rows[:30], rows[30:] if ball_name in ("mmd", "support") else None
    p = np.random.default_rng(1).dirichlet(np.full(30, 5.0))
    support = data if extra is None else rows
    return make_loss(loss_name, l2), make_ball(ball_name, radius, extra), data, support, p


@pytest.mark.parametrize(("radius", "l2"), [(0.05, 0.0), (0.3, 0.05), (3.0, 0.05)])
@pytest.mark.parametrize(("loss_name", "ball_name"), PAIRS)
def test_against_cvxpy(loss_name, ball_name, radius, l2):
    loss, ball, data, support, p = setting(loss_name, ball_name, radius, l2)
    solution = kd.solve(loss, data, ball, sample_weight=7 * p)
    expected = dro_value(loss_name, ball_name, radius, support, p, l2)
    assert solution.value == pytest.approx(expected, rel=2e-6, abs=2e-7)
    assert solution.solver != "clarabel"
    assert solution.lower_bound_proved
    assert_evidence(solution, loss, ball_name, data, p)
    if ball_name != "space":
        least = weighted_minimum(loss_name, support, solution.weights, l2)
        assert solution.lower_bound == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize(("loss_name", "ball_name"), PAIRS)
def test_the_cvxpy_route_and_worst_case_agree_with_the_default(loss_name, ball_name):
    loss, ball, data, _, p = setting(loss_name, ball_name, 0.1)
    best = kd.solve(loss, data, ball, sample_weight=p)
    conic = kd.solve(loss, data, ball, sample_weight=p, solver="CLARABEL")
    assert conic.solver == "clarabel"
    assert conic.value == pytest.approx(best.value, abs=2e-6)
    assert_evidence(conic, loss, ball_name, data, p, tol=1e-6)
    at_best = kd.worst_case(loss, best.theta, data, ball, sample_weight=p)
    assert at_best.value == pytest.approx(best.value, abs=1e-7)
    moved = [
        kd.worst_case(loss, best.theta + 0.3, data, ball, sample_weight=p, solver=solver)
        for solver in ("auto", "clarabel")
    ]
    assert moved[0].theta.tolist() == (best.theta + 0.3).tolist()
    assert moved[0].value > best.value + 1e-3
    assert moved[0].value == pytest.approx(moved[1].value, rel=2e-6)
    assert_evidence(moved[0], loss, ball_name, data, p)


@pytest.mark.parametrize("loss_name", LOSSES)
def test_erm(loss_name):
    loss, _, data, _, p = setting(loss_name, "kl", 0)
    value = kd.solve(loss, data, sample_weight=p).value
    assert value == pytest.approx(weighted_minimum(loss_name, data, p), abs=1e-7)


@pytest.mark.parametrize("radius", [0.1, 5.0])
def test_wasserstein_shrinks_the_mean(radius):
    data = make_data("quadratic", 20)
    mean, loss = data.mean(axis=0), kd.QuadraticLinear(np.ones(3))
    solution = kd.solve(loss, data, kd.WassersteinBall(radius))
    assert solution.theta == pytest.approx(1 - mean * max(0, 1 - radius / np.linalg.norm(mean)))
    assert solution.weights @ solution.support == pytest.approx(1 - solution.theta)


def test_a_small_pearson_ball_adds_the_standard_deviation():
    data, theta, loss = make_data("squared", 50), [0.3, 0.1, 0.0], kd.SquaredError()
    losses = loss(theta, data)
    value = kd.worst_case(loss, theta, data, kd.ChiSquareBall(1e-4, form="pearson")).value
    assert value == pytest.approx(losses.mean() + 1e-2 * losses.std(), rel=1e-10)


@pytest.mark.parametrize(("name", "attained"), [("absolute", 1), ("hinge", 1), ("logistic", 0)])
def test_a_whole_space_worst_case_is_given_only_where_attained(name, attained):
    solution = kd.solve(make_loss(name), make_data(name, 30), kd.WassersteinBall(0.05))
    assert (solution.weights is not None) == attained


@pytest.mark.parametrize("ball_name", BALLS)
@pytest.mark.parametrize("loss_name", ["absolute", "squared"])
def test_a_perfect_fit(loss_name, ball_name):
    x = np.random.default_rng(0).normal(size=(12, 2))
    data = np.column_stack([x, x @ [2.0, -1.0] + 3])
    ball = make_ball("support" if ball_name == "space" else ball_name, 0.2)
    assert kd.solve(make_loss(loss_name, 0), data, ball).theta == pytest.approx([2, -1, 3])


def test_a_row_of_zero_weight_is_out_of_a_divergence_balls_reach():
    data = make_data("squared", 20)
    data[0, -1] = 100
    for name in ("neyman", "pearson", "kl"):
        ball = make_ball(name, 0.5)
        weighted = kd.solve(kd.SquaredError(), data, ball, sample_weight=[0] + [1] * 19)
        assert weighted.value == pytest.approx(kd.solve(kd.SquaredError(), data[1:], ball).value)


@pytest.mark.parametrize(
    "kernel",
    [kd.LaplaceKernel(2.0), kd.MaternKernel(1.0, nu=2.5), lambda x, y: 50 * (1 + x @ y.T) ** 2],
)
def test_other_kernels(kernel):
    data = make_data("squared", 30)
    value = kd.solve(make_loss("squared"), data, kd.MMDBall(0.2, kernel=kernel)).value
    expected = dro_value("squared", "mmd", 0.2, data, np.ones(30) / 30, gram=kernel(data, data))
    assert value == pytest.approx(expected, rel=1e-5)
