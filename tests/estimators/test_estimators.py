import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerneldro as kd
from kerneldro import catalogue

BALLS = [name for name in catalogue.BALLS if name != "group"]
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
        (kd.DROClassifier("hinge"), X, "Only binary"),
    ],
)
def test_bad_input(model, features, message):
    with pytest.raises(ValueError, match=message):
        model.fit(features, Y)


def test_several_classes_match_scikit_learn():
    features, labels = load_iris(return_X_y=True)
    features, weights = StandardScaler().fit_transform(features), {0: 1, 1: 3, 2: 1}
    ours = kd.DROClassifier(radius=0, l2=0.1).fit(features, labels)
    theirs = LogisticRegression(C=1 / 15, tol=1e-10).fit(features, labels)
    assert ours.predict_proba(features) == pytest.approx(theirs.predict_proba(features), abs=1e-6)
    weighted = kd.DROClassifier(ball="kl", class_weight=weights).fit(features, labels)
    repeated = kd.DROClassifier(ball="kl").fit(features, labels, [weights[y] for y in labels])
    assert weighted.coef_ == pytest.approx(repeated.coef_)


def test_balanced_classes_weigh_alike():
    model = kd.DROClassifier(radius=0, class_weight="balanced").fit(X, Y > 220)
    assert model.worst_case_weights_[Y > 220].sum() == pytest.approx(0.5)


def test_no_intercept():
    features = np.column_stack([X[:, :3] + 1, np.full(80, 5.0)])
    for columns in (3, 4):
        ours = kd.DRORegressor(radius=0, fit_intercept=False).fit(features[:, :columns], Y)
        theirs = LinearRegression(fit_intercept=False).fit(features[:, :columns], Y)
        assert ours.intercept_ == 0
        assert ours.coef_ == pytest.approx(theirs.coef_)
    classes = kd.DROClassifier(ball="tv", fit_intercept=False).fit(X, np.digitize(Y, [100, 180]))
    assert classes.intercept_.tolist() == [0, 0, 0]


@pytest.mark.parametrize("kernel", [None, "laplace", kd.MaternKernel(nu=2.5)])
def test_the_bandwidth_can_be_searched(kernel):
    grid = {"kernel__bandwidth": [1, 10.0, "median"]}
    model = kd.DRORegressor(kernel=kernel, radius=0.05, random_state=0)
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 3
    assert search.best_estimator_.kernel.bandwidth == search.best_params_["kernel__bandwidth"]
    assert model.kernel is kernel


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("squared", kd.SquaredError()),
        ("absolute", kd.AbsoluteError()),
        ("huber", kd.Huber(Y.std())),
    ],
)
def test_the_worst_case_loss_is_in_the_datas_units(name, loss):
    model = kd.DRORegressor(name, ball="cvar", radius=3, l2=0.1).fit(X, Y)
    losses = loss([*model.coef_, model.intercept_], np.column_stack([X, Y]))
    assert model.worst_case_loss_ == pytest.approx(np.sort(losses)[-20:].mean())


def test_wassersteins_options():
    def fitted(name="absolute", **options):
        return kd.DRORegressor(name, ball="wasserstein", radius=0.2, **options).fit(X, Y)

    assert fitted(norm=1, domain="box").worst_case_loss_ <= fitted(norm=1).worst_case_loss_ + 1e-6
    lasso = fitted("squared", order=2, norm=np.inf)
    assert 0 < np.sum(np.abs(lasso.coef_) > 1e-3) < 10
    assert lasso.worst_case_weights_ is None
    with pytest.raises(ValueError, match="outside the box in row 0"):
        fitted(domain=kd.Box(-1, 1))
