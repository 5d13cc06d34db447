"""Tables of categories: rows repeat, small groups separate, and the minimiser is not unique."""

import numpy as np
import pytest
from oracles import assert_evidence, dro_value, make_ball, make_loss, weighted_minimum

import kerneldro as kd

pytestmark = pytest.mark.filterwarnings("error::kerneldro.PrecisionWarning")

ROWS = 60
UNIFORM = np.full(ROWS, 1 / ROWS)


def survey(seed, choices=(12, 6)):
    """Indicators of the answers to some questions, many of them rare, and a label."""
    rng = np.random.default_rng(seed)
    answers = [rng.multinomial(1, rng.dirichlet(np.full(k, 0.5)), ROWS) for k in choices]
    score = answers[0] @ (2 * rng.normal(size=choices[0])) + rng.normal(size=ROWS)
    return np.column_stack([*answers, np.where(score > 0, 1.0, -1.0)])


@pytest.mark.parametrize("seed", range(3))
def test_hinge_pays_twice_for_each_categorys_minority(seed):
    data = survey(seed, choices=[6])
    minorities = np.minimum(data[data[:, -1] > 0, :-1].sum(0), data[data[:, -1] < 0, :-1].sum(0))
    assert kd.solve(kd.Hinge(), data).value == pytest.approx(2 * minorities.sum() / ROWS, abs=1e-9)


@pytest.mark.parametrize("loss_name", ["hinge", "absolute", "pinball"])
def test_erm_is_certified_without_a_penalty(loss_name):
    for data in map(survey, range(50)):
        solution = kd.solve(make_loss(loss_name, l2=0), data)
        expected = weighted_minimum(loss_name, data, UNIFORM, l2=0)
        assert (solution.lower_bound, solution.value) == pytest.approx((expected,) * 2, abs=1e-6)


@pytest.mark.parametrize("ball_name", ["mmd", "support", "pearson", "kl"])
@pytest.mark.parametrize("seed", range(3))
def test_dro_is_certified_without_a_penalty(ball_name, seed):
    data = survey(seed)
    solution = kd.solve(kd.Hinge(), data, make_ball(ball_name, 0.03))
    expected = dro_value("hinge", ball_name, 0.03, data, UNIFORM, l2=0)
    assert solution.value == pytest.approx(expected, abs=1e-6)
    assert_evidence(solution, kd.Hinge(), ball_name, data)


@pytest.mark.parametrize("loss_name", ["absolute", "pinball"])
def test_a_perfect_fit_in_a_small_ball_needs_no_generic_solver(loss_name):
    loss, p = make_loss(loss_name, l2=0), np.full(5, 1 / 5)
    for rng in map(np.random.default_rng, range(20)):
        data = np.column_stack([np.eye(5), rng.normal(size=5)])
        extra = data + 0.2 * rng.normal(size=data.shape)
        solution = kd.solve(loss, data, make_ball("mmd", 0.003, extra))
        expected = dro_value(loss_name, "mmd", 0.003, np.vstack([data, extra]), p, l2=0)
        assert solution.solver == "interior_point"
        assert solution.value == pytest.approx(expected, abs=1e-6)
