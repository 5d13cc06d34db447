"""A new loss is one file outside the package. This one has three pieces."""

import cvxpy as cp
import numpy as np
import pytest
from oracles import BALLS, assert_evidence, make_ball, make_data

import kerneldro as kd


class Insensitive(kd.LinearLoss):
    """Support-vector regression's max(|r| − epsilon, 0)."""

    slope_range = (-1.0, 1.0)

    def __init__(self, epsilon, **options):
        super().__init__(**options)
        self.epsilon = epsilon

    def pieces(self, scores):
        return np.array([0 * scores, scores - self.epsilon, -scores - self.epsilon])

    def slopes(self, scores):
        return np.outer([0, 1, -1], np.ones(len(scores)))

    def curvature(self, scores):
        return np.zeros(len(scores))


DATA = make_data("squared", 25)


def twin(t, z):
    return cp.pos(cp.abs(z[:, :-1] @ t[:-1] + t[-1] - z[:, -1]) - 0.3) + 0.05 * cp.sum_squares(
        t[:-1]
    )


@pytest.mark.parametrize("ball_name", BALLS)
def test_it_is_certified_on_the_fast_solvers(ball_name):
    loss, ball = Insensitive(0.3, l2=0.1), make_ball(ball_name, 0.1)
    solution = kd.solve(loss, DATA, ball)
    assert solution.solver == "interior_point"
    assert solution.lower_bound_proved
    assert_evidence(solution, loss, ball_name, DATA)
    if ball_name == "space":
        t = cp.Variable(3)
        value = cp.mean(twin(t, DATA)) + 0.1 * cp.norm(cp.hstack([t[:-1], 1]))
        expected = cp.Problem(cp.Minimize(value)).solve(solver="CLARABEL")
    else:
        expected = kd.solve(kd.ConvexLoss(twin, 3), DATA, ball).value
    assert solution.value == pytest.approx(expected, rel=2e-6)


def test_it_takes_constraints_and_prints():
    theta = kd.solve(Insensitive(0.3, bounds=(0, 0.5)), DATA, kd.CVaRBall(1)).theta
    assert (theta.min(), theta.max()) == pytest.approx((0, 0.5), abs=1e-7)
    assert repr(Insensitive(0.3)) == "Insensitive(epsilon=0.3)"


def test_a_missing_cvxpy_form_is_named():
    with pytest.raises(ValueError, match="Insensitive has no CVXPY form"):
        kd.solve(Insensitive(0.3), DATA, kd.KLBall(0.1), solver="clarabel")
