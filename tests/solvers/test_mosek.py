import cvxpy as cp
import pytest
from oracles import PAIRS, make_ball, make_data, make_loss

import kerneldro as kd
from kerneldro.numerics.cvxpy_bridge import attempts, require_backend
from kerneldro.solvers import batches

mosek = pytest.importorskip("mosek")


def is_licensed():
    try:
        require_backend("mosek")
    except ValueError:
        return False
    return True


@pytest.fixture
def no_licence(monkeypatch):
    """Record each task that reaches MOSEK, and answer as it does without a licence."""
    tasks = []

    def optimize(task, *_):
        tasks.append((task.getnumvar(), task.getnumcon()))
        raise mosek.Error(mosek.rescode.err_missing_license_file, "License cannot be located.")

    monkeypatch.setattr(mosek.Task, "optimize", optimize)
    require_backend.cache_clear()
    return tasks


def test_only_asking_for_mosek_notices_a_missing_licence(no_licence):
    data, ball = make_data("absolute", 10), kd.MMDBall(0.1)
    kd.solve(kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1), data, ball)
    kd.solve(kd.AbsoluteError(), data, ball, solver="clarabel")
    assert no_licence == []
    with pytest.raises(ValueError, match="no valid licence"):
        kd.solve(kd.AbsoluteError(), data, ball, solver="Mosek")


def test_the_dual_program_and_its_settings_reach_mosek(no_licence, monkeypatch):
    monkeypatch.setattr(batches, "require_backend", lambda backend: None)
    with pytest.raises(kd.SolverError, match=r"MOSEK stopped.*License"):
        kd.solve(make_loss("quadratic"), make_data("", 30), kd.MMDBall(0.1), solver="mosek")
    assert min(no_licence[0]) > 30
    for name, value in attempts("mosek")[-1]["mosek_params"].items():
        mosek.Task().putnadouparam(name, value)


@pytest.mark.skipif(not is_licensed(), reason="needs a MOSEK licence")
def test_mosek_agrees_with_the_tuned_solvers():
    for loss_name, ball_name in PAIRS:
        problem = make_loss(loss_name), make_data(loss_name, 30), make_ball(ball_name, 0.1)
        solution = kd.solve(*problem, solver="mosek")
        assert solution.solver == "mosek"
        assert solution.value == pytest.approx(kd.solve(*problem).value, abs=2e-6)
