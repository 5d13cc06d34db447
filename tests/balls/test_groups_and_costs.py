"""Groups, transport costs and bandwidths, in solves and in the estimators."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from oracles import make_data
from sklearn.base import clone
from sklearn.model_selection import KFold
from soak import stated

import kerneldro as kd

DATA, LABELLED = make_data("squared", 40), make_data("logistic", 40)
GROUPS = np.array(list("ab" * 15 + "c" * 10))


def test_at_radius_one_the_value_is_the_worst_groups():
    found = kd.solve(kd.SquaredError(), DATA, kd.GroupBall(1, GROUPS))
    losses = kd.SquaredError()(found.theta, DATA)
    assert found.value == pytest.approx(max(losses[name == GROUPS].mean() for name in "abc"))
    assert found.lower_bound_proved
    assert np.ptp(found.weights[GROUPS == "a"]) == 0


@pytest.mark.parametrize("loss", [kd.Huber(), kd.Newsvendor(1, 3), kd.QuadraticLinear([0, 0, 1])])
def test_with_a_group_for_each_row_it_is_total_variation(loss):
    weights = np.arange(40) % 4
    values = [
        kd.solve(loss, DATA, ball, sample_weight=weights).value
        for ball in (kd.GroupBall(0.2, range(40)), kd.TVBall(0.2))
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-7)


def test_a_path_of_kinked_losses_agrees_with_a_linear_program():
    radii, t = [0.05, 0.4, 1], cp.Variable(3)
    path = kd.solve_path(kd.AbsoluteError(), DATA, kd.GroupBall(groups=GROUPS), radii)
    errors = cp.abs(DATA[:, :2] @ t[:2] + t[2] - DATA[:, 2])
    means, shares = cp.hstack([cp.mean(errors[name == GROUPS]) for name in "abc"]), [3, 3, 2]
    for radius, found in zip(radii, path, strict=True):
        level = cp.Variable()
        kept = (1 - radius) * level + shares @ cp.pos(means - level) / 8
        assert found.value == pytest.approx(stated.least(kept + radius * cp.max(means)), rel=1e-7)
        assert (found.solver, found.lower_bound_proved) == ("interior_point", True)


def test_groups_follow_their_rows():
    table, loss = pd.DataFrame(DATA, 100 + np.arange(40)), kd.SquaredError()
    shuffled, splits = pd.Series(GROUPS, table.index)[::-1], KFold(2, shuffle=True, random_state=0)
    scores = kd.choose_radius(
        loss, table, kd.GroupBall(groups=shuffled), [0.5], splits=splits
    ).scores
    by_hand = [
        loss(kd.solve(loss, DATA[a], kd.GroupBall(0.5, GROUPS[a])).theta, DATA[b]).mean()
        for a, b in splits.split(DATA)
    ]
    assert scores[0] == pytest.approx(np.mean(by_hand), rel=1e-5)


@pytest.mark.parametrize(
    "groups", [None, GROUPS[1:], [np.nan, *GROUPS[1:]], pd.array([None, *range(39)], "Int64")]
)
def test_each_row_needs_a_group(groups):
    with pytest.raises(ValueError, match="groups"):
        kd.solve(kd.SquaredError(), DATA, kd.GroupBall(0.5, groups))


@pytest.mark.parametrize("radius", [0.05, 0.5, 5])
def test_the_square_root_lasso(radius):
    ball = kd.WassersteinBall(radius, norm=np.inf, order=2, cost=[1, 1, np.inf])
    found, t = kd.solve(kd.SquaredError(), DATA, ball), cp.Variable(3)
    root = cp.norm(DATA[:, :2] @ t[:2] + t[2] - DATA[:, 2]) / np.sqrt(40)
    assert found.value == pytest.approx(
        stated.least(root + radius * cp.norm1(t[:2])) ** 2, rel=1e-7
    )
    assert set(found.support[found.weights > 0, -1]) == set(DATA[:, -1])


@pytest.mark.parametrize("classes", [2, 3])
def test_label_flips_with_many_classes(classes):
    labels = np.arange(40) % classes
    rows = np.column_stack([DATA[:, :2] + labels[:, None], labels])
    found = kd.solve(
        kd.Multinomial(classes, l2=0.1), rows, kd.WassersteinBall(0.05, label_cost=0.7)
    )
    blocks, price = cp.Variable((classes, 3)), cp.Variable()
    scores = np.column_stack([rows[:, :2], np.ones(40)]) @ blocks.T
    changed = -scores - price * (0.7 * (labels[:, None] != np.arange(classes)))
    losses = cp.log_sum_exp(scores, axis=1) + cp.max(changed, axis=1)
    rules = [
        cp.norm(blocks[j, :2] - blocks[k, :2]) <= price for j in range(classes) for k in range(j)
    ]
    least = stated.least(
        0.05 * price + cp.mean(losses) + 0.05 * cp.sum_squares(blocks[:, :2]), rules
    )
    assert found.value == pytest.approx(least, rel=1e-7)
    assert found.lower_bound_proved


def test_a_dear_label_stays_and_a_cheap_one_leaves_a_coin():
    def value(**options):
        return kd.solve(kd.Logistic(l2=0.01), LABELLED, kd.WassersteinBall(0.05, **options)).value

    assert value(label_cost=1e3) == pytest.approx(value(), rel=1e-7)
    assert value(label_cost=0.05) == pytest.approx(np.log(2), rel=1e-7)
    assert value(domain="support", norm=1) == pytest.approx(
        value(domain="support", norm=1, label_cost=2)
    )


def test_costs_choose_the_steepest_slope_and_go_by_name():
    loss = kd.PiecewiseLinear(lambda t, z: [3 * z[:, 0] - t[0], t[0] + z[:, 1]], 1)
    table, cost = pd.DataFrame(DATA[:, :2], columns=["a", "b"]), {"b": 0.5, "a": 6}
    robust = kd.solve(loss, table, kd.WassersteinBall(0.1, cost=cost)).value
    assert robust == pytest.approx(kd.solve(loss, table).value + 0.1 * 2)


@pytest.mark.parametrize(
    ("loss", "options", "cause"),
    [
        (kd.Huber(), {"norm": np.array([1, 2, 3])}, "use `cost`"),
        (kd.Huber(), {"cost": [1, 2]}, "cost has 2 entries"),
        (kd.Huber(), {"cost": [1, 0, 1]}, "above 0"),
        (kd.Huber(), {"label_cost": 1}, "no class labels"),
        (kd.Hinge(), {"cost": [1, 1, 1]}, "give label_cost"),
        (kd.Hinge(), {"label_cost": 1, "domain": kd.Box(-9, 9)}, "no domain"),
    ],
)
def test_bad_costs(loss, options, cause):
    with pytest.raises(ValueError, match=cause):
        kd.solve(loss, LABELLED, kd.WassersteinBall(0.1, **options))


@pytest.mark.parametrize("kind", [kd.GaussianKernel, kd.LaplaceKernel, kd.MaternKernel])
@pytest.mark.parametrize("radius", [1e-7, 0.1])
def test_a_bandwidth_for_each_column_undoes_its_unit(kind, radius):
    units = np.array([1e3, 1e-3, 1.0])
    plain = kd.solve(kd.SquaredError(), DATA, kd.MMDBall(radius, kernel=kind(2.0)))
    scaled = kd.solve(kd.SquaredError(), DATA * units, kd.MMDBall(radius, kernel=kind(2 * units)))
    assert scaled.value == pytest.approx(plain.value, rel=1e-7)


def test_and_on_a_whole_box():
    def solve(units):
        ball = kd.MMDBall(
            0.1, kernel=kd.GaussianKernel(3 * units), domain=kd.Box(-5 * units, 5 * units)
        )
        return kd.solve(kd.AbsoluteError(), DATA[:10, 1:] * units, ball)

    scaled = solve(np.array([100.0, 1.0]))
    assert scaled.upper_bound_proved
    assert scaled.value == pytest.approx(solve(np.ones(2)).value, rel=2e-4)


def test_an_estimator_takes_groups_by_name_or_as_a_ball():
    x, y, groups = (
        np.tile(DATA[:, :2], (2, 1)),
        np.tile(DATA[:, 2], 2),
        np.append(GROUPS, GROUPS[::-1]),
    )
    value = kd.solve(kd.SquaredError(), np.column_stack([x, y]), kd.GroupBall(0.5, groups)).value
    for options in ({"ball": "group", "radius": 0.5}, {"ball": kd.GroupBall(0.5)}):
        model = clone(kd.DRORegressor(**options)).fit(x, y, groups=groups)
        assert model.worst_case_loss_ == pytest.approx(value, rel=1e-7)
        assert model.worst_case_weights_ @ (model.predict(x) - y) ** 2 == pytest.approx(
            value, rel=1e-6
        )


def test_an_estimator_takes_costs_bandwidths_and_own_balls():
    x, y = pd.DataFrame(DATA[:, :2], columns=["a", "b"]), DATA[:, 2]
    cost = {"target": np.inf, "b": 0.01, "a": np.inf}
    model = kd.DRORegressor(ball="wasserstein", order=2, radius=0.1, cost=cost).fit(x, y)
    assert abs(model.coef_[1]) < 1e-6 < model.coef_[0]
    capped = kd.DRORegressor(ball=kd.ConvexBall(lambda q, p, z, r: [q <= (1 + r) * p], 1)).fit(x, y)
    assert capped.worst_case_loss_ == pytest.approx(
        kd.DRORegressor(ball="cvar", radius=1).fit(x, y).worst_case_loss_
    )
    wide, one = (
        kd.DRORegressor(kernel=kd.GaussianKernel(each), random_state=0) for each in ([2, 2, 2], 2)
    )
    assert clone(wide).fit(x, y).coef_ == pytest.approx(one.fit(x, y).coef_, rel=1e-4)
    coin = kd.DROClassifier(ball="wasserstein", radius=0.1, label_cost=0.1).fit(x, y > 0)
    assert coin.worst_case_loss_ == pytest.approx(np.log(2), rel=1e-6)
