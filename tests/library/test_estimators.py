import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerneldro as kd
from kerneldro.catalogue import BALLS

X, Y = (part[:80] for part in load_diabetes(return_X_y=True))


@parametrize_with_checks([kd.DRORegressor(), kd.DROClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs", "load"),
    [
        (kd.DRORegressor(random_state=0), LinearRegression(), load_diabetes),
        (
            kd.DROClassifier(random_state=0),
            make_pipeline(StandardScaler(), LogisticRegression()),
            load_breast_cancer,
        ),
    ],
)
def test_the_defaults_score_like_the_plain_fit(ours, theirs, load):
    scores = [cross_val_score(model, *load(return_X_y=True)).mean() for model in (ours, theirs)]
    assert abs(scores[0] - scores[1]) < 0.02


def test_radius_zero_is_least_squares():
    ours, theirs = kd.DRORegressor(radius=0).fit(X, Y), LinearRegression().fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


@pytest.mark.parametrize("ball", BALLS)
def test_units_offsets_and_row_order_do_not_matter(ball):
    model = kd.DRORegressor(ball=ball, radius=0.05, random_state=0)
    plain = model.fit(X, Y).predict(X)
    weights = model.worst_case_weights_
    other = X * np.array([1e-5, 1e3] + [1] * 8) + np.array([0, 0, 50] + [0] * 7)
    moved = model.fit(other[::-1], 3 * Y[::-1] + 1e4).predict(other)
    assert (moved - 1e4) / 3 == pytest.approx(plain, abs=1e-3)
    assert model.worst_case_weights_[::-1] == pytest.approx(weights, abs=1e-5)
    assert weights.sum() == pytest.approx(1)


def test_the_random_state_alone_decides_the_extra_support():
    first, again, other = (kd.DRORegressor(random_state=s).fit(X, Y).coef_ for s in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_classifiers_extra_support_has_real_labels_and_the_datas_scale():
    support = kd.DROClassifier(random_state=0).fit(1e4 * X, Y > 140).solution_.support
    data, extra = support[:80], support[80:]
    assert sorted(extra[:, -1]) == sorted(data[:, -1])
    assert extra.std(axis=0) == pytest.approx(data.std(axis=0), rel=0.1)


def test_a_grid_search_over_a_pipeline_with_a_frame_and_string_labels():
    frame, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    frame, names = frame[::4], np.array(["malignant", "benign"])[labels[::4]]
    grid = {"droclassifier__ball": list(BALLS), "droclassifier__loss": ["logistic", "hinge"]}
    pipeline = make_pipeline(StandardScaler(), kd.DROClassifier(random_state=0))
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(frame, names)
    assert search.cv_results_["mean_test_score"].min() > 0.88
    assert set(search.predict(frame)) == {"malignant", "benign"}


@pytest.mark.parametrize(
    ("model", "features", "message"),
    [
        (kd.DRORegressor(), np.where(np.arange(80)[:, None] == 5, np.nan, X), "X has NaN in row 5"),
        (kd.DRORegressor(loss="hinge"), X, "loss must be one of"),
        (kd.DRORegressor(ball="box"), X, "ball must be one of"),
        (kd.DRORegressor(radius=-1), X, "radius"),
        (kd.DROClassifier(), X, "Only binary"),
    ],
)
def test_bad_input(model, features, message):
    with pytest.raises(ValueError, match=message):
        model.fit(features, Y)
