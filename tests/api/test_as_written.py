"""Labels, weights, bounds and limits mean what the user wrote."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from examples import at_most
from soak import stated

import kerneldro as kd
from kerneldro.numerics import progress
from kerneldro.numerics.highs import LinearProgram
from kerneldro.numerics.scaled_program import ScaledProgram

TABLE = pd.DataFrame({"d": [30, 10, 20], "w": [8, 1, 1], "group": ["a", "b", "b"]})
SORTED = TABLE[["d"]].sort_values("d")
RETURNS = np.random.default_rng(0).normal([0.002, 0.01, 0.03], [0.01, 0.02, 0.06], (60, 3))


def test_integer_labels_of_rows():
    assert kd.solve(kd.SquaredError(), SORTED, sample_weight=TABLE.w).theta == pytest.approx([27])
    worst = kd.worst_case(kd.AbsoluteError(), [0], SORTED, kd.GroupBall(1, TABLE.group))
    assert worst.value == pytest.approx(30)
    with pytest.raises(ValueError, match="matched to the data by name"):
        kd.solve(kd.SquaredError(), SORTED.set_axis([1, 2, 3]), sample_weight=TABLE.w)


def test_integer_labels_of_columns():
    demands = pd.DataFrame({1: [1.0, 9.0], 0: [1.0, 9.0]})
    order = kd.solve(kd.Newsvendor(1, pd.Series([0.1, 10])), demands).decision
    assert (order[0], order[1]) == (1, 9)


def test_labelled_losses_follow_their_rows():
    ball = kd.WassersteinBall(1, domain="support")
    plain = kd.worst_weights([1, 4, 9], ball, [10, 20, 30])
    found = kd.worst_weights(TABLE.d**2 / 100, ball, SORTED)
    assert found.value == pytest.approx(plain.value)
    weighted = kd.worst_weights(SORTED.d, kd.KLBall(0), sample_weight=TABLE.w)
    assert weighted.value == pytest.approx(27)
    assert kd.worst_weights(SORTED.d, kd.GroupBall(1, TABLE.group)).value == pytest.approx(30)


def test_two_pairs_of_bounds_are_refused_with_both_readings():
    with pytest.raises(ValueError, match=r"\(\[0, 15\], \[10, 30\]\).*\(\[0, 10\], \[15, 30\]\)"):
        kd.Newsvendor(1, 4, bounds=[(0, 10), (15, 30)])
    order = kd.solve(kd.Newsvendor(1, 4, bounds=([0, 15], [10, 30])), [[50, 0]]).theta
    assert order.tolist() == [10, 15]


@pytest.mark.parametrize(
    "ball",
    [kd.MMDBall(0.1, extra_support=[[0, 1]]), kd.WassersteinBall(0.1, domain="support")],
    ids=["mmd", "wasserstein"],
)
def test_a_weight_of_zero_drops_its_row(ball):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    is_kept = np.arange(30) % 3 > 0
    rows[~is_kept] *= 50
    dropped = kd.solve_path(kd.SquaredError(), rows[is_kept], ball, [0, 0.1])
    weighted = kd.solve_path(kd.SquaredError(), rows, ball, [0, 0.1], sample_weight=is_kept)
    for found, wanted in zip(weighted, dropped, strict=True):
        assert found.value == wanted.value
        assert (found.support[:30] == rows).all()
        assert np.delete(found.weights, np.flatnonzero(~is_kept)).tolist() == list(wanted.weights)


def test_holdings_are_no_portfolio_weights():
    with pytest.raises(ValueError, match="sums to 100"):
        kd.MeanCVaR(previous=[10, 20, 70], cost=0.01)


def test_prices_are_no_returns():
    with pytest.raises(ValueError, match="pct_change"):
        kd.solve(kd.MeanCVaR(), 100 * np.exp(RETURNS.cumsum(axis=0)))


@pytest.mark.parametrize("ball", ["erm", "kl", "space", "box"])
@pytest.mark.parametrize("limit", [10.0, 0.012])
@pytest.mark.parametrize("alpha", [0.05, 1])
def test_a_limit_has_its_own_tau_and_no_default_bounds(ball, limit, alpha):
    shares, p, radius = cp.Variable(3), np.full(60, 1 / 60), 1e-4 if ball != "kl" else 0.01

    def by_hand(shares, alpha, weight):
        tau, steep = cp.Variable(), 1 + weight / alpha
        pieces = [(-shares, weight * tau), (-steep * shares, (weight - weight / alpha) * tau)]
        if ball in ("space", "box"):
            return stated.transported(
                radius, pieces, RETURNS, p, 2, (-1, 1) if ball == "box" else None
            )
        losses = cp.maximum(*(RETURNS @ slope + rest for slope, rest in pieces))
        return stated.worst(ball, radius, losses, RETURNS, p)

    (value, rules), (risk, more) = by_hand(shares, 0.5, 0.2), by_hand(shares, alpha, 1)
    sides = [shares >= -1, shares <= 2, cp.sum(shares) == 1]
    least = stated.least(value, [*rules, *more, *sides, risk <= limit])
    balls = {
        "erm": None,
        "kl": kd.KLBall(radius),
        "space": kd.WassersteinBall(radius),
        "box": kd.WassersteinBall(radius, domain=kd.Box(-1, 1)),
    }
    limits = [kd.RiskLimit(kd.MeanCVaR(alpha, 1), limit)]
    found = kd.solve(kd.MeanCVaR(0.5, 0.2, bounds=(-1, 2)), RETURNS, balls[ball], subject_to=limits)
    assert found.value == pytest.approx(least, abs=1e-7)
    reached = stated.least(*by_hand(cp.Constant(found.theta[:-1]), alpha, 1))
    assert found.limits[0] == pytest.approx(reached, abs=1e-7)


def test_a_limit_keeps_only_the_bounds_that_were_written():
    loss, demands = kd.Newsvendor(bounds=(-9, 9)), [-5.0, -4.0, -3.0]
    for g, order in [(kd.Newsvendor(), -4), (kd.Newsvendor(bounds=(-2, None)), -2)]:
        assert kd.solve(loss, demands, subject_to=[kd.RiskLimit(g, 100)]).theta == [order]


def test_a_stopped_search_holds_its_best_theta(monkeypatch):
    # The clock runs out once the search has found some integers.
    clock, convert = SimpleNamespace(now=0.0), ScaledProgram._in_own_units
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def noting(program, found):
        columns, clock.now = convert(program, found), 2.0
        return columns

    monkeypatch.setattr(ScaledProgram, "_in_own_units", noting)
    returns = np.random.default_rng(0).normal(0.001, 0.03, (300, 60))
    loss = kd.MeanCVaR(constraints=at_most(6, 60))
    with pytest.raises(kd.TimeLimitError) as stop:
        kd.solve(loss, returns, time_limit=1, progress=False)
    assert np.count_nonzero(stop.value.theta[:-1]) <= 6
    assert loss(stop.value.theta, returns).mean() == pytest.approx(stop.value.value)


def test_one_time_limit_covers_all_the_solves_of_a_choice():
    def slow(theta, z):
        time.sleep(0.01)
        return cp.abs(z[:, 0] - theta[0])

    with pytest.raises(kd.TimeLimitError, match="time_limit=2 seconds"):
        kd.choose_radius(
            kd.ConvexLoss(slow, 1), range(20), kd.KLBall(), [0], "bootstrap", resamples=500,
            time_limit=2,
        )  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_an_error_numbers_its_row_among_all_the_data(seed):
    def stage(theta, z):
        made = cp.Variable(len(z))
        return theta[0] + made, [made >= z[:, 0], made <= 100, made <= theta[0] + 100]

    demands, weights = np.where(np.arange(20) == 17, 500, 1.0), np.arange(20) > 1
    loss = kd.ConvexLoss(stage, 1, lambda theta: [theta >= 0])
    with pytest.raises(ValueError, match="row 17 "):
        kd.choose_radius(loss, demands, kd.KLBall(), [0], sample_weight=weights, random_state=seed)


def test_threads_leave_the_warning_filters_alone():
    def solve(_):
        kd.solve(kd.Newsvendor(integrality=1), RETURNS + 3, kd.KLBall(0.1))
        kd.solve(kd.SquaredError(), RETURNS, kd.KLBall(0.1), solver="clarabel")

    solve(0)
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(solve, range(24)))
    assert warnings.filters == before


def test_a_model_that_highs_refuses_is_no_answer():
    program = LinearProgram(np.ones(1), np.array([[1e300]]), (1.0, 1.0), (0.0, 1.0))
    assert program.solve() is None
    assert not program.is_infeasible
