"""MMD balls over every distribution on a box."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest

import kerneldro as kd
from kerneldro.solvers.whole_box import exchange, proof
from kerneldro.solvers.whole_box.excess import Domain, Excess

BOX, KERNEL = kd.Box(-1, 1), kd.GaussianKernel(1.2)


def rows(n, d, labels=None):
    rng = np.random.default_rng(d)
    data = rng.uniform(-0.7, 0.9, (n, d))
    return data if labels is None else np.column_stack([data, np.resize(labels, n)])


def grid(d, side, labels=None):
    axes = [np.linspace(-1, 1, side)] * d + ([] if labels is None else [labels])
    return np.array(list(product(*axes)))


@pytest.mark.parametrize(
    ("loss", "d", "labels"),
    [
        (kd.Newsvendor(1, 4), 1, None),
        (kd.Logistic(), 1, [-1, 1]),
        (kd.Hinge(l2=0.1), 1, [1]),
        (kd.Multinomial(3, l2=0.1), 1, [0, 1, 2]),
        (kd.ConvexLoss(lambda t, z: cp.abs(z[:, 0] - t[0]), 1, convex_in_z=True), 1, None),
        (kd.QuadraticLinear([0, 0]), 2, None),
        (kd.AbsoluteError(), 2, None),
        (kd.MeanCVaR(), 2, None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_it_agrees_with_a_fine_grid(loss, d, labels):
    data, points = rows(15, d, labels), grid(d, 201 if d == 1 else 31, loss.labels)
    found = kd.solve(loss, data, kd.MMDBall(0.05, kernel=KERNEL, domain=BOX))
    on_grid = kd.solve(loss, data, kd.MMDBall(0.05, kernel=KERNEL, extra_support=points), tol=1e-6)
    assert found.upper_bound_proved
    assert on_grid.lower_bound <= found.value == pytest.approx(on_grid.value, rel=3e-3)
    change = found.weights - np.pad(np.full(15, 1 / 15), (0, len(found.weights) - 15))
    assert change @ KERNEL(found.support, found.support) @ change <= 0.05**2 * (1 + 1e-8)
    assert found.weights @ loss(found.theta, found.support) == pytest.approx(found.value, rel=5e-4)
    assert np.abs(found.support[:, :d]).max() <= 1


@pytest.mark.parametrize("loss", [kd.SquaredError(), kd.Pinball(0.8)], ids=repr)
def test_a_million_points_and_the_corners_stay_under_a_proved_majorant(loss):
    found = kd.solve(loss, rows(30, 3), kd.MMDBall(0.1, domain=BOX))
    points = np.random.default_rng(0).uniform(-1.3, 1.3, (1_000_000, 3)).clip(-1, 1)
    points = np.vstack([points, grid(3, 2)])
    assert found.upper_bound_proved
    assert -2e-4 < (loss(found.theta, points) - found.majorant(points)).max() <= 0


@pytest.mark.parametrize("seed", range(30))
def test_the_proof_never_passes_a_level_below_a_sampled_peak(seed):
    rng, d = np.random.default_rng(seed), 1 + seed % 3
    domain = Domain(-rng.uniform(0.1, 2, d), rng.uniform(0.1, 2, d), None)
    kernel = kd.GaussianKernel(10 ** rng.uniform(-1.5 + 0.3 * d, 0.5))
    centres, alpha = rng.uniform(domain.low, domain.high, (8, d)), rng.normal(size=8)
    excess = Excess(
        kd.AbsoluteError(), 0.1 * rng.normal(size=d), kernel, centres, 5 * alpha, domain
    )
    peak = excess(np.vstack([domain.sample(rng, 100_000), centres])).max()
    # With no refutation by a node, only the cells' bounds can stop a false proof.
    assert proof.prove(excess, peak - 1e-6, np.inf, 2000).bound is None
    assert peak <= proof.prove(excess, peak + 0.5, np.inf, 1e5).bound


def test_units_offsets_and_a_flat_side_change_nothing():
    data, loss = rows(12, 2), kd.AbsoluteError()
    plain = kd.solve(loss, data, kd.MMDBall(0.1, domain=BOX))
    moved = np.column_stack([np.full(12, 7.0), 1e3 * data + 1e6])
    box = kd.Box([7, 1e6 - 1e3, 1e6 - 1e3], [7, 1e6 + 1e3, 1e6 + 1e3])
    assert kd.solve(loss, moved, kd.MMDBall(0.1, domain=box)).value == pytest.approx(
        1e3 * plain.value, rel=2e-4
    )


def test_a_path_a_tighter_tol_and_the_worst_case_agree():
    data, loss, ball = rows(12, 2), kd.SquaredError(), kd.MMDBall(0.1, domain=BOX)
    wide, erm, loose = kd.solve_path(loss, data, ball, [3, 0, 0.1])
    tight = kd.solve(loss, data, ball, tol=1e-6)
    assert erm.value < loose.lower_bound <= tight.value <= tight.lower_bound * (1 + 1e-6)
    assert wide.value == pytest.approx(1, rel=1e-4)  # All mass goes to y = ±1.
    assert kd.worst_case(loss, tight.theta, data, ball).value == pytest.approx(
        tight.value, rel=1e-4
    )


@pytest.mark.parametrize(
    ("loss", "d", "kernel"),
    [
        (kd.QuadraticLinear(np.zeros(6)), 6, None),
        (kd.SquaredError(), 1, kd.MaternKernel(nu=2.5)),
        (kd.ConvexLoss(lambda t, z: cp.square(np.sin(3 * z[:, 0]) - t[0]), 1), 1, None),
    ],
)
def test_a_local_search_is_never_called_a_proof(loss, d, kernel):
    assert not kd.solve(
        loss, rows(8, d), kd.MMDBall(0.05, kernel=kernel, domain=BOX)
    ).upper_bound_proved


def test_refusals(monkeypatch):
    data, ball = rows(10, 3), kd.MMDBall(0.05, domain=BOX)
    with pytest.raises(ValueError, match="finite box"):
        kd.MMDBall(0.1, domain=kd.Box(0, np.inf))
    with pytest.raises(ValueError, match="outside the box in row"):
        kd.solve(kd.SquaredError(), 2 * data, ball)
    wavy = kd.ConvexLoss(lambda t, z: cp.square(np.sin(3 * z[:, 0]) - t[0]), 1, convex_in_z=True)
    with pytest.raises(ValueError, match="above a chord"):
        kd.solve(wavy, data[:, :1], ball)
    for limit in ("PROMISED_WORK", "MOST_SECONDS"):
        monkeypatch.setattr(exchange, limit, 0)
        with pytest.raises(kd.SolverError, match=r"at least 0\.\d+, and by a local search at most"):
            kd.solve(kd.SquaredError(), data, ball)


def test_an_estimator_takes_a_box_around_the_data():
    data = rows(25, 2)
    fits = [
        kd.DRORegressor(radius=0.1, domain=domain, jitter=0).fit(data[:, :1], data[:, 1])
        for domain in (None, "box")
    ]
    assert fits[0].worst_case_loss_ < fits[1].worst_case_loss_
    assert fits[1].solution_.upper_bound_proved
