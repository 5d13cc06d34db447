"""A huge number written for "no limit" does what infinity does."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import kerneldro as kd

pytestmark = pytest.mark.filterwarnings("error")

HUGE = pytest.mark.parametrize("huge", [1e10, 1e20, 1e100, np.finfo(float).max])
BALLS = [None, kd.KLBall(0.1), kd.CVaRBall(1), kd.MMDBall(0.1), kd.WassersteinBall(0.01, norm=1)]
DATA = np.random.default_rng(0).normal(0.02, 0.1, (25, 3))


@HUGE
def test_a_huge_lower_limit_does_not_move_the_optimum(huge):
    loss = kd.SquaredError(bounds=(0, np.inf), constraints=LinearConstraint([[1, 1]], -huge, 1))
    solution = kd.solve(loss, [[0, 0], [1, 1]])
    assert (solution.lower_bound, solution.value) == (0, pytest.approx(0, abs=1e-20))


@HUGE
def test_an_equality_holds_beside_huge_limits(huge):
    rows = [LinearConstraint([[1, 1]], 1, 1), LinearConstraint([[1, -1]], -huge, huge)]
    solution = kd.solve(kd.SquaredError(bounds=(0, np.inf), constraints=rows), [[0, 0], [1, 0.5]])
    assert solution.theta.sum() == pytest.approx(1, abs=1e-14)
    assert solution.value == pytest.approx(0.125)


def own_loss(most):
    return kd.ConvexLoss(
        lambda t, z: cp.abs(z[:, :2] @ t - z[:, 2]), 2, lambda t: [t <= most, t[0] + t[1] == 1]
    )


LOSSES = {
    "portfolio": lambda most: kd.MeanCVaR(
        bounds=(0, most), constraints=LinearConstraint([[1, -1, 0]], -most, most)
    ),
    "newsvendor": lambda most: kd.Newsvendor(
        1, 4, bounds=(-most, most), constraints=LinearConstraint(np.ones(3), -most, 0.1)
    ),
    "absolute": lambda most: kd.AbsoluteError(bounds=([0.5, -most, -most], most)),
    "own": own_loss,
}


@HUGE
@pytest.mark.parametrize(
    ("name", "ball"),
    [(name, ball) for name in LOSSES for ball in BALLS[: 4 if name == "own" else 5]],
    ids=str,
)
def test_huge_limits_give_the_value_of_no_limit(name, ball, huge):
    found, expected = (kd.solve(LOSSES[name](most), DATA, ball) for most in (huge, np.inf))
    assert found.value == pytest.approx(expected.value, rel=2e-6 if name == "own" else 1e-7)
    assert name != "portfolio" or found.theta[:3].sum() == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("huge", [1e10, 1e20])
def test_a_huge_limit_that_binds_is_kept(huge):
    loss = kd.PiecewiseLinear(lambda t, z: [z[:, 0] * t[0]], 1, bounds=(-huge, huge))
    solution = kd.solve(loss, [1.0, 3.0], kd.CVaRBall(1))
    assert solution.value == pytest.approx(-huge, rel=1e-7)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_infeasible_rows_are_refused_at_any_scale(scale):
    rows = LinearConstraint([[1, 1], [1, -1]], [2.001 * scale, -1e20], 1e20)
    with pytest.raises(ValueError, match="infeasible"):
        kd.solve(kd.SquaredError(bounds=(0, scale), constraints=rows), [[0, 0], [1, 1]])
