"""A new divergence ball is one file outside the package."""

import cvxpy as cp
import numpy as np
import pytest
from data.rivals import Hellinger
from oracles import LOSSES, expression, make_data, make_loss

import kerneldro as kd


def dual_value(name, data, radius):
    """With φ*(s) = 1/(1 − s) − 1."""
    level, price, losses = (
        cp.Variable(),
        cp.Variable(nonneg=True),
        expression(name, cp.Variable(3), data),
    )
    terms = [cp.quad_over_lin(price, price + level - losses[i]) for i in range(len(data))]
    return cp.Problem(cp.Minimize(level + price * (radius - 1) + cp.mean(cp.hstack(terms)))).solve(
        solver="CLARABEL"
    )


@pytest.mark.parametrize("radius", [0.01, 0.3])
@pytest.mark.parametrize("name", LOSSES)
def test_it_is_certified_on_the_fast_solvers(name, radius):
    data = make_data(name, 25)
    solution = kd.solve(make_loss(name), data, Hellinger(radius))
    assert solution.solver == "interior_point"
    assert solution.lower_bound_proved
    assert solution.gap <= 1e-8 * max(1, solution.value)
    assert solution.value == pytest.approx(dual_value(name, data, radius), abs=2e-6)
    assert np.sum((np.sqrt(solution.weights) - 0.2) ** 2) <= radius * (1 + 1e-12)


def test_methods_that_disagree_are_refused():
    class Wrong(Hellinger):
        def ratio(self, slopes):
            return 1 / (1 - slopes)

    with pytest.raises(ValueError, match="ratio the inverse of slope"):
        kd.solve(kd.SquaredError(), make_data("squared", 10), Wrong(0.1))


def test_a_small_radius_adds_the_deviation():
    losses, radius = np.random.default_rng(0).uniform(size=40), 1e-7
    worst = kd.worst_case(kd.AbsoluteError(), [0.0], losses, kd.KLBall(radius))
    assert kd.solve(kd.SquaredError(), losses, kd.KLBall(radius)).solver == "interior_point"
    second_order = np.sqrt(2 * radius * losses.var())
    assert worst.value - losses.mean() == pytest.approx(second_order, rel=1e-3)
