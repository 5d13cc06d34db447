"""A problem's answer does not depend on what is solved beside it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import PAIRS, make_ball, make_data, make_loss

import kerneldro as kd
from kerneldro.solvers import batches
from kerneldro.solvers.cuts import decision
from kerneldro.solvers.interior_point import screening
from kerneldro.solvers.problem import Candidate

RADII = [0.0, 0.02, 0.3]
GROUPS = lambda rows: rows[:, 0] > 0  # noqa: E731
BALLS = [
    kd.CVaRBall(),
    kd.TVBall(),
    kd.KLBall(),
    kd.ChiSquareBall(),
    kd.MMDBall(),
    kd.GroupBall(groups=GROUPS),
    kd.WassersteinBall(norm=1),
    kd.WassersteinBall(),
    kd.WassersteinBall(domain="support"),
]


def same(found, expected):
    assert found.theta.tobytes() == expected.theta.tobytes()
    assert (found.value, found.lower_bound) == (expected.value, expected.lower_bound)


def same_in_any_company(loss, tables, ball):
    many = kd.solve_many(loss, tables, ball, RADII)
    backward = kd.solve_many(loss, tables[::-1], ball, RADII[::-1])
    for table, path, other in zip(tables, many, backward[::-1], strict=True):
        for found, again in zip(path, other[::-1], strict=True):
            same(found, again)
        for found, in_path in zip(path, kd.solve_path(loss, table, ball, RADII), strict=True):
            same(found, in_path)
    for found in many[1][1:]:
        same(found, kd.solve(loss, tables[1], ball.at(found.radius)))


@pytest.mark.parametrize(("loss", "ball"), [p for p in PAIRS if p != ("quadratic", "mmd")])
def test_a_linear_model_has_the_same_bits_alone_and_in_any_stack(loss, ball):
    tables = [make_data(loss, n, seed=seed) for seed, n in enumerate([20, 20, 25, 20])]
    same_in_any_company(make_loss(loss), tables, make_ball(ball, 0.1))


@pytest.mark.parametrize("ball", BALLS, ids=lambda ball: type(ball).__name__)
@pytest.mark.parametrize("loss", [kd.MeanCVaR(0.1, 1), kd.Newsvendor(1, 4)], ids=repr)
def test_a_decision_has_the_same_bits_alone_and_in_any_stack(loss, ball):
    same_in_any_company(loss, np.random.default_rng(0).normal(0.01, 0.1, (4, 20, 3)), ball)


def test_batches_change_nothing(monkeypatch):
    tables = np.random.default_rng(0).normal(size=(7, 15, 2))
    expected = kd.solve_many(kd.Huber(), tables, kd.KLBall(), RADII)
    monkeypatch.setattr(batches, "MOST_PROBLEMS", 5)
    found = kd.solve_many(kd.Huber(), iter(tables), kd.KLBall(), RADII)
    for path, other in zip(found, expected, strict=True):
        same(path[-1], other[-1])


@pytest.mark.parametrize("ball", [None, kd.WassersteinBall(0.1)], ids=repr)
@pytest.mark.parametrize("seed", range(5))
def test_a_tied_order_is_the_lower_quantile(ball, seed):
    demands = np.random.default_rng(seed).exponential(10, (10, 3))
    order = kd.solve(kd.Newsvendor(1, 4), demands, ball).theta
    assert order.tolist() == np.sort(demands, axis=0)[7].tolist()


def test_a_tied_tau_is_the_lower_quantile():
    returns = np.random.default_rng(0).normal(0.01, 0.05, (60, 4))
    for found in kd.solve_path(kd.MeanCVaR(0.1, 1), returns, kd.WassersteinBall(), [0, 0.01, 0.1]):
        losses = np.sort(-returns @ found.theta[:-1])
        assert found.theta[-1] == pytest.approx(losses[53], abs=1e-9)


def test_data_frames_and_weights_are_matched_for_each_data_set():
    rng = np.random.default_rng(0)
    first = pd.DataFrame(rng.exponential(1, (12, 2)), columns=["a", "b"])
    loss = kd.Newsvendor(pd.Series({"a": 1, "b": 9}), 3)
    tables, weights = [first, first[["b", "a"]], first], [None, None, rng.integers(0, 3, 12)]
    found = kd.solve_many(loss, tables, kd.KLBall(), [0.1], sample_weight=weights)
    for (own,), table, weight in zip(found, tables, weights, strict=True):
        same(own, kd.solve(loss, table, kd.KLBall(0.1), sample_weight=weight))
    assert found[0][0].theta == pytest.approx(found[1][0].theta[::-1])


def test_an_error_names_the_first_data_set_that_fails():
    rng = np.random.default_rng(0)
    tables = np.concatenate([rng.normal(size=(6, 40, 1)), rng.choice([-1, 1], (6, 40, 1))], axis=2)
    tables[3, :, 1] = np.sign(tables[3, :, 0])
    tables[5, 2, 0] = np.nan
    with pytest.raises(ValueError, match=r"data set 3 \(counting from 0\): .*separable"):
        kd.solve_many(kd.Logistic(), tables, kd.KLBall(), [0.1])
    with pytest.raises(ValueError, match=r"data set 1 \(counting from 0\): .*row 2"):
        kd.solve_many(kd.Logistic(), tables[4:], kd.KLBall(), [0.1])


@pytest.mark.parametrize("given", [np.ones((5, 2)), pd.DataFrame(np.ones((5, 2))), 3, {"a": [1]}])
def test_one_table_is_not_taken_for_many(given):
    with pytest.raises(ValueError, match="datasets must be a sequence of tables"):
        kd.solve_many(kd.Newsvendor(1, 1), given, kd.KLBall(), [0.1])


def test_no_data_sets_give_no_paths():
    assert kd.solve_many(kd.Newsvendor(1, 1), [], kd.KLBall(), [0.1]) == []


def test_working_memory_does_not_grow_with_the_data_sets(monkeypatch):
    monkeypatch.setattr(batches, "MOST_PROBLEMS", 20)
    tables, used = np.random.default_rng(0).normal(size=(120, 30, 2)), []
    for count in (20, 20, 120):
        tracemalloc.start()
        kept = kd.solve_many(kd.SquaredError(), tables[:count], kd.MMDBall(), [0.1])
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        used.append(peak - held)
    assert len(kept) == 120
    assert used[2] < 1.5 * used[1]


@pytest.mark.parametrize("tail", [0.1, 1.0])
def test_cuts_on_means_agree_with_cuts_on_rows(tail, monkeypatch):
    demands = np.random.default_rng(0).exponential(1, (200, 3))
    shortage = kd.PiecewiseLinear(lambda t, z: [z[:, i] - t[i] for i in range(3)], 3)
    limits, found = [kd.RiskLimit(shortage, 0.0, tail=tail)], []
    for rows in (0, np.inf):
        monkeypatch.setattr(decision, "ROWS_PER_SQUARED_ENTRY", rows)
        loss, ball = kd.Newsvendor(1, 0.2), kd.KLBall()
        found.append(kd.solve_path(loss, demands, ball, [0.01, 0.1], subject_to=limits))
    for ours, theirs in zip(*found, strict=True):
        assert ours.value == pytest.approx(theirs.value, rel=2e-6)
        assert max(ours.lower_bound, theirs.lower_bound) <= min(ours.value, theirs.value)
        assert ours.limits[0] <= 0


@pytest.mark.parametrize("ball", [None, kd.WassersteinBall(0.01, norm=1)], ids=repr)
@pytest.mark.parametrize("loss", [kd.Pinball(0.8), kd.Hinge(l2=0.01), kd.MeanCVaR()], ids=repr)
def test_screening_rows_changes_no_value(loss, ball, monkeypatch):
    rng = np.random.default_rng(0)
    data, weights = rng.standard_t(3, (2500, 3)), rng.integers(1, 4, 2500)
    data[:, -1] = np.sign(data.sum(axis=1)) if loss.has_labels else data.sum(axis=1)
    data, settled = data[data[:, -1].argsort()], []
    monkeypatch.setattr(
        screening, "Candidate", lambda *a, **k: settled.append(1) or Candidate(*a, **k)
    )
    found = kd.solve(loss, data, ball, sample_weight=weights)
    assert settled == [1]
    expected = kd.solve(loss, data, ball, sample_weight=weights, solver="clarabel")
    assert found.value == pytest.approx(expected.value, rel=1e-6)


@pytest.mark.parametrize("loss", [kd.Pinball(0.8), kd.MeanCVaR()], ids=repr)
def test_a_long_path_on_many_rows_has_the_values_of_single_solves(loss):
    data, radii = np.random.default_rng(0).normal(0.01, 0.1, (1500, 4)), np.geomspace(1e-4, 1, 20)
    path = kd.solve_path(loss, data, kd.WassersteinBall(norm=1), radii)
    for found in path[1::3]:
        alone = kd.solve(loss, data, kd.WassersteinBall(found.radius, norm=1))
        assert found.value == pytest.approx(alone.value, rel=2e-8)
