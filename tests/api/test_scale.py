"""The routes for large n give the exact answer, without an n × n matrix."""

import tracemalloc

import numpy as np
import pytest
from oracles import assert_evidence, distance, make_ball, make_data, make_loss

import kerneldro as kd
from kerneldro.balls import mmd_set as mmd_region
from kerneldro.numerics import progress
from kerneldro.solvers.mmd import working_set


@pytest.mark.parametrize("name", ["squared", "absolute", "logistic", "hinge"])
def test_the_matrix_free_solvers_match_the_dense_solver(name, monkeypatch, only):
    rows, loss = make_data(name, 750), make_loss(name)
    data, ball = rows[:600], kd.MMDBall(0.05, extra_support=rows[600:])
    with monkeypatch.context() as patch:
        patch.setattr(mmd_region, "MOST_DENSE_POINTS", 10)
        patch.setattr(mmd_region.MMDSet, "gram", None)
        sparse = kd.solve(loss, data, ball)
        only("working_set")
        assert kd.solve(loss, data, ball).value == pytest.approx(sparse.value, rel=2e-8)
    assert sparse.solver == "pivoting"
    assert_evidence(sparse, loss, "mmd", data)
    only("interior_point")
    assert sparse.value == pytest.approx(kd.solve(loss, data, ball).value, rel=2e-8)


def test_a_working_set_that_overflows_says_so(monkeypatch, only):
    monkeypatch.setattr(mmd_region, "MOST_DENSE_POINTS", 20)
    monkeypatch.setattr(working_set, "MOST_DENSE_POINTS", 20)
    only("working_set")
    with pytest.raises(kd.SolverError, match="at most 20 points; a larger radius"):
        kd.solve(kd.AbsoluteError(), make_data("squared", 800), kd.MMDBall(2e-3))


@pytest.mark.parametrize("ball_name", ["neyman", "pearson", "kl"])
def test_divergence_balls_take_linear_memory(ball_name):
    data, n = make_data("squared", 100_000), 100_000
    tracemalloc.start()
    solution = kd.solve(kd.SquaredError(), data, make_ball(ball_name, 0.02))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * data.nbytes
    used = distance(ball_name, data, np.full(n, 1 / n), data, solution.weights)
    assert used == pytest.approx(0.02, rel=1e-5)


def test_only_long_solves_show_progress(monkeypatch, capsys):
    problem = kd.SquaredError(), make_data("squared", 30), kd.MMDBall(0.1)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e9)
    kd.solve(*problem)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    kd.solve(*problem, progress=False)
    assert capsys.readouterr().err == ""
    kd.solve(*problem)
    assert "interior point: step 1" in capsys.readouterr().err
