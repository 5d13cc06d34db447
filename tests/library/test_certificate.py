"""The bounds must hold for any candidate, however poor."""

import numpy as np
import pytest
from oracles import PAIRS, distance, make_ball, make_data, make_loss

import kerneldro as kd
from kerneldro.balls.finite_transport import Plan
from kerneldro.balls.mmd_region import Expansion
from kerneldro.solvers.certificate import certify
from kerneldro.solvers.problem import Candidate, Problem


@pytest.mark.parametrize(("loss_name", "ball_name"), PAIRS)
def test_random_candidates_bracket_the_optimum(loss_name, ball_name):
    rng, n = np.random.default_rng(0), 15
    data, loss, ball = make_data(loss_name, n), make_loss(loss_name), make_ball(ball_name, 0.1)
    p, best = np.full(n, 1 / n), kd.solve(loss, data, ball)
    region = ball.bind(data, p, n)
    problem = Problem(region.bind(loss, 0.1), region, 1e-8)
    for _ in range(4):
        primal, dual = rng.normal(1, 0.8, n), Expansion(rng.normal(size=n))
        if ball_name == "support":
            primal, dual = Plan(rng.integers(n, size=(n, 2)), rng.random((n, 2))), rng.normal()
        certificate = certify(problem, Candidate(rng.normal(size=3), primal, dual), 0.1)
        assert certificate.lower <= best.value + 1e-12
        assert certificate.upper > best.value + 1e-3
        assert distance(ball_name, data, p, data, certificate.adversary.weights) <= 0.1 + 1e-9


def test_nan_is_never_certified():
    data, p = make_data("quadratic", 5), np.full(5, 0.2)
    problem = Problem(make_loss("quadratic").bind(data), kd.MMDBall().bind(data, p, 5), 1e-8)
    assert certify(problem, Candidate(np.full(3, np.nan), p, None), 0.1).gap == np.inf
