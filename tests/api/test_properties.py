import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import PAIRS, assert_evidence, make_ball, make_data, make_loss

import kerneldro as kd

pairs = st.sampled_from(PAIRS)
regression_pairs = st.sampled_from([p for p in PAIRS if p[0] in ("squared", "absolute", "pinball")])
seeds, sizes = st.integers(0, 10**6), st.integers(6, 30)
radii = st.sampled_from([0.003, 0.03, 0.2, 2.0])


@given(pairs, seeds, sizes)
def test_a_path_starts_at_erm_rises_and_stays_feasible(pair, seed, n):
    loss, data = make_loss(pair[0]), make_data(pair[0], n, seed)
    path = kd.solve_path(loss, data, make_ball(pair[1], None), [0, 0.01, 0.1, 1])
    assert path[0].theta.tolist() == kd.solve(loss, data).theta.tolist()
    assert (np.diff([s.value for s in path]) >= -1e-7).all()
    for solution in path:
        assert_evidence(solution, loss, pair[1], data)


@given(pairs, seeds, sizes, radii)
def test_row_order_does_not_matter(pair, seed, n, radius):
    loss, data, ball = make_loss(pair[0]), make_data(pair[0], n, seed), make_ball(pair[1], radius)
    shuffled = np.random.default_rng(seed).permutation(data)
    value = kd.solve(loss, data, ball).value
    assert kd.solve(loss, shuffled, ball).value == pytest.approx(value, abs=1e-7)


@given(regression_pairs, seeds, radii, st.sampled_from([1e-5, 1e3]))
def test_rescaling_all_columns_rescales_the_answer(pair, seed, radius, scale):
    data, degree = make_data(pair[0], 25, seed), 2 if pair[0] == "squared" else 1
    plain = kd.solve(make_loss(pair[0], 0.05), data, make_ball(pair[1], radius))
    ball = make_ball(pair[1], radius * scale if pair[1] in ("space", "support") else radius)
    scaled = kd.solve(make_loss(pair[0], 0.05 * scale**degree), scale * data, ball)
    assert scaled.value / scale**degree == pytest.approx(plain.value, rel=1e-7)
    assert scaled.theta / [1, 1, scale] == pytest.approx(plain.theta, abs=1e-4)


@given(regression_pairs, seeds, radii, st.sampled_from([-50.0, 1e7]))
def test_a_constant_added_to_the_targets_moves_only_the_intercept(pair, seed, radius, shift):
    loss, data, ball = make_loss(pair[0]), make_data(pair[0], 25, seed), make_ball(pair[1], radius)
    moved = kd.solve(loss, data + np.array([0, 0, shift]), ball).theta - [0, 0, shift]
    assert moved == pytest.approx(kd.solve(loss, data, ball).theta, abs=1e-4)
