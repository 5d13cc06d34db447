"""The time limit and Ctrl-C. The clock is a counter, so that no test depends on speed."""

import itertools
import signal
import threading
import time
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest

import kerneldro as kd
from kerneldro.numerics import cvxpy_bridge, highs, progress

DATA = np.random.default_rng(0).normal(size=(40, 3))
OWN = kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1, lambda t: [cp.square(t - 3) <= 1])


@pytest.fixture
def ticking(monkeypatch):
    """Each look at the clock takes a second."""
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))


@pytest.mark.parametrize(
    ("loss", "ball"),
    [
        (kd.AbsoluteError(), None),
        (kd.AbsoluteError(bounds=(0.1, 1)), kd.KLBall(0.1)),
        (kd.Huber(), kd.WassersteinBall(0.1)),
        (kd.MeanCVaR(), kd.MMDBall(0.1)),
        (kd.SquaredError(), kd.WassersteinBall(0.1, domain="support")),
        (kd.AbsoluteError(), kd.MMDBall(0.3, domain=kd.Box(-4, 4))),
        (OWN, kd.CVaRBall(1)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_the_bounds_so_far_hold_whenever_the_time_runs_out(loss, ball, ticking):
    best, errors = kd.solve(loss, DATA, ball, progress=False), []
    for limit in (0.5, 3, 8, 13, 20, 40):
        try:
            kd.solve(loss, DATA, ball, time_limit=limit, progress=False)
        except kd.TimeLimitError as error:
            errors.append(error)
    assert "time_limit=0.5 seconds" in str(errors[0])
    for error in errors:
        assert error.lower_bound <= best.value + 1e-12 <= error.value + best.gap + 2e-12
        assert f"{error.lower_bound:.8g} and {error.value:.8g}" in str(error)
        if error.theta is not None and ball is not None:
            assert kd.worst_case(loss, error.theta, DATA, ball).lower_bound <= error.value + 1e-12
    has_upper_bound = loss is not OWN and not isinstance(getattr(ball, "domain", None), kd.Box)
    assert (errors[-1].value - errors[-1].lower_bound < np.inf) == has_upper_bound


def test_a_path_and_a_worst_case_take_a_time_limit(ticking):
    with pytest.raises(kd.SolverError, match=r"ran out at radius 0\.[1-9]"):
        kd.solve_path(kd.SquaredError(), DATA, kd.KLBall(), np.arange(10) / 10, time_limit=8)
    with pytest.raises(kd.TimeLimitError) as caught:
        kd.worst_case(kd.SquaredError(), [0, 0, 0], DATA, kd.KLBall(0.1), time_limit=0.5)
    assert caught.value.value == pytest.approx(
        kd.worst_case(kd.SquaredError(), [0, 0, 0], DATA, kd.KLBall(0.1)).value
    )


@pytest.mark.parametrize("limit", [0, -1, np.nan, "soon"])
def test_a_bad_time_limit_is_refused(limit):
    with pytest.raises(ValueError, match="time_limit must be a finite number above 0"):
        kd.solve(kd.SquaredError(), DATA, time_limit=limit)


def long_simplex():
    matrix = np.random.default_rng(0).normal(size=(1200, 2400))
    highs.LinearProgram(matrix[0], matrix[1:], (-1.0, 1.0), (-1.0, 1.0)).solve()


def long_clarabel():
    matrix, x = np.random.default_rng(0).normal(size=(1500, 600)), cp.Variable(600)
    cvxpy_bridge.run(cp.Problem(cp.Minimize(cp.norm1(matrix @ x - 1))), "clarabel", {})


@pytest.mark.parametrize("work", [long_simplex, long_clarabel])
@pytest.mark.usefixtures("heeding_ctrl_c")
def test_ctrl_c_stops_compiled_code(work, monkeypatch):
    """Both would run for hundreds of polls. Their thread must end, and give no result."""
    attended, results, threads = progress.attended, [], []

    def watched(name, work):
        def run(stop):
            threads.append(threading.current_thread())
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            results.append(work(stop))

        return attended(name, run)

    monkeypatch.setattr(highs, "attended", watched)
    monkeypatch.setattr(cvxpy_bridge, "attended", watched)
    with pytest.raises(KeyboardInterrupt):
        work()
    threads[0].join()
    assert "Interrupt" in str(results) or "CallbackTerminated" in str(results[0].status)
