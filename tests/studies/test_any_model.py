"""Models, policies, tuning and shifts in a study, against the same thing done by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC

import kerneldro as kd
from kerneldro.report.comparison import with_total_errors
from kerneldro.studies import methods
from kerneldro.studies.loop import generator

KL = {"kl": {"radius": [0.01, 0.3]}}


class Curve(kd.Study):
    l2 = 0.0
    noise = 0.3

    def loss(self):
        return kd.SquaredError(l2=self.l2)

    def sample(self, rng, n):
        x = rng.uniform(-2, 2, (n, 2))
        return np.c_[x, np.sin(2 * x[:, 0]) + self.noise * rng.normal(size=n)]


class Classes(kd.Study):
    count = 2
    hinge = False

    def loss(self):
        if self.count > 2:
            return kd.Multinomial(self.count, l2=0.1)
        return (kd.Hinge if self.hinge else kd.Logistic)(l2=0.1)

    def sample(self, rng, n):
        labels = np.arange(n) % self.count
        return np.c_[
            rng.normal(labels[:, None], 1, (n, 2)), labels if self.count > 2 else 2 * labels - 1
        ]

    def metrics(self, theta, rows, predictions):
        guesses = predictions.argmax(axis=1) if self.count > 2 else np.sign(predictions)
        return {"errors": np.mean(guesses != rows[:, -1])}


class Bakery(kd.Study):
    growth = 1.0

    def loss(self):
        return kd.Newsvendor(1, 4)

    def covariates(self):
        return ["heat", "rain"]

    def sample(self, rng, n):
        heat, rain = rng.uniform(0, 30, n), rng.uniform(0, 1, n)
        bread = self.growth * (5 + heat) * rng.gamma(9, 1 / 9, n)
        return pd.DataFrame({"heat": heat, "bread": bread, "rain": rain})


def nearest(loss, data, k, weights="uniform"):
    return KNeighborsRegressor(k, weights=weights).fit(data[:, :-1], data[:, -1])


def run(study, **keys):
    return kd.run_study(study, **{"n": 30, "trials": 3, "test_size": 100, "progress": False} | keys)


def rows_of(study, n=30, trials=3):
    """The training rows of each trial, and the test rows."""
    test = np.asarray(study.test_sample(generator(0, -1), 100))
    return [np.asarray(study.sample(generator(0, n, trial), n)) for trial in range(trials)], test


def risks(results, query):
    return results.trials.query(query)["risk"].to_numpy()


def test_a_model_is_scored_on_erms_rows_and_no_penalty_counts():
    def plain(loss, data):
        theta = kd.solve(loss, data).theta
        return lambda x: x @ theta[:-1] + theta[-1]

    given = {"knn": {"method": nearest, "k": 3}, "same": {"method": plain}}
    results, (samples, test) = run(Curve(l2=0.5), methods=given), rows_of(Curve())
    by_hand = [
        np.mean((nearest(None, each, 3).predict(test[:, :2]) - test[:, 2]) ** 2) for each in samples
    ]
    assert risks(results, "method == 'knn'") == pytest.approx(by_hand)
    assert risks(results, "method == 'same'") == pytest.approx(risks(results, "method == 'erm'"))
    assert results.figures == ["comparison"]
    assert results.summary["reliability"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "kind", [LogisticRegression, lambda: RandomForestClassifier(5, random_state=0)]
)
def test_a_classifier_gets_scikit_learns_log_loss_and_the_studys_metrics(count, kind):
    def fitted(loss, data):
        return kind().fit(data[:, :-1], data[:, -1])

    results = run(study := Classes(count=count), methods={"own": {"method": fitted}})
    samples, test = rows_of(study)
    models, own = [fitted(None, each) for each in samples], results.trials.query("method == 'own'")
    assert own["risk"].tolist() == pytest.approx(
        [log_loss(test[:, -1], m.predict_proba(test[:, :-1])) for m in models]
    )
    assert own["metric: errors"].tolist() == pytest.approx(
        [1 - m.score(test[:, :-1], test[:, -1]) for m in models]
    )


def test_the_hinge_loss_takes_a_decision_function():
    def machine(loss, data):
        return LinearSVC(random_state=0).fit(data[:, :-1], data[:, -1])

    results, (samples, test) = (
        run(Classes(hinge=True), methods={"svm": {"method": machine}}),
        rows_of(Classes()),
    )
    margins = [
        test[:, -1] * machine(None, each).decision_function(test[:, :-1]) for each in samples
    ]
    assert risks(results, "method == 'svm'") == pytest.approx(
        np.maximum(1 - np.array(margins), 0).mean(axis=1)
    )


def test_a_network_that_is_trained_with_robust_mean_repeats():
    torch = pytest.importorskip("torch")
    from kerneldro.nn import robust_mean

    def network(loss, data, radius):
        x, y = torch.tensor(data[:, :-1]).float(), torch.tensor(data[:, -1]).float()
        model = torch.nn.Sequential(torch.nn.Linear(2, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
        steps = torch.optim.Adam(model.parameters(), 0.05)
        for _ in range(120):
            steps.zero_grad()
            robust_mean((model(x)[:, 0] - y) ** 2, kd.CVaRBall(radius)).backward()
            steps.step()
        return model

    first, second = (
        run(Curve(), n=80, trials=2, methods={"net": {"method": network, "radius": 0.2}})
        for _ in range(2)
    )
    assert first.trials["risk"].tolist() == second.trials["risk"].tolist()
    assert first.summary["minus_erm"].iloc[1] < -0.1


def test_keys_are_tuned_together_and_keep_their_types():
    seen = set()

    def noted(loss, data, k, weights, share=1, depth=2):
        seen.add((type(k), type(share), depth))
        return nearest(loss, data, k, weights)

    keys = {"k": [1, 4, 20], "weights": ["uniform", "distance"], "share": 1.0, "depth": [None, 3]}
    method = {"method": noted, **keys, "tune": list(keys)}
    results = run(Curve(), n=60, trials=8, choose=["cv"], methods={"knn": method})
    assert seen == {(int, float, None), (int, float, 3)}
    chosen, trials = results.chosen.set_index("choose"), results.trials.query("method == 'knn'")
    picked = trials[trials["chosen_cv"]]
    assert picked["trial"].tolist() == list(range(8))
    assert chosen.loc["cv", "mean_risk"] == pytest.approx(picked["risk"].mean())
    assert json.loads(chosen.loc["cv", "chosen_k"]) == {
        str(k): (picked["k"] == k).sum() for k in keys["k"]
    }
    assert json.loads(chosen.loc["cv", "chosen_depth"]) == {"null": 8, "3": 0}
    assert chosen.loc["hindsight", "mean_risk"] == pytest.approx(results.summary["mean_risk"].min())
    assert len(results.summary) == 1 + 12
    assert "value of k" not in results.headline


def test_the_headline_says_when_the_choice_is_at_an_end_of_its_grid():
    method = {"method": nearest, "k": [8, 16, 24], "tune": "k"}
    results = run(Curve(noise=0.01), n=40, choose="cv", methods={"knn": method})
    assert (
        "For knn, the smallest value of k in the grid, 8, was chosen in most trials"
        in results.headline
    )


def test_a_balls_own_keys_can_be_tuned():
    ball = {"radius": [0.01, 0.3], "norm": [1, "inf"], "order": 2}
    apart = run(Curve(), balls={"wasserstein": ball}, choose="cv")
    together = run(Curve(), balls={"wasserstein": ball | {"tune": ["norm", "radius"]}}, choose="cv")
    assert together.summary["mean_risk"].tolist() == apart.summary["mean_risk"].tolist()
    assert (len(together.chosen), len(apart.chosen)) == (2, 4)
    assert (
        together.chosen["mean_risk"][0]
        == apart.chosen.query("choose == 'hindsight'")["mean_risk"].min()
    )


def newsvendor(orders, demands):
    return np.maximum(orders - demands, 4 * (demands - orders))


@pytest.mark.parametrize("radius", [0, 0.2])
def test_neighbours_solve_on_the_nearest_standardised_rows(radius):
    results = run(Bakery(), balls={"kl": {"radius": 0.2, "neighbours": 7}}, trials=1)
    (sample,), test = rows_of(Bakery(), trials=1)
    found = []
    for row in test:
        distances = (((sample - row) / sample.std(axis=0))[:, [0, 2]] ** 2).sum(axis=1)
        found.append(
            kd.solve(kd.Newsvendor(1, 4), sample[distances.argsort()[:7], 1], kd.KLBall(radius))
        )
    row = results.trials.query("method == 'kl' and radius == @radius").iloc[0]
    assert row["risk"] == pytest.approx(
        newsvendor(np.array([s.theta[0] for s in found]), test[:, 1]).mean()
    )
    assert row["value"] == pytest.approx(np.mean([each.value for each in found]))
    assert row["bound"] == "proved"
    erm = kd.solve(kd.Newsvendor(1, 4), sample[:, 1]).theta
    assert risks(results, "method == 'erm'") == pytest.approx(newsvendor(erm, test[:, 1]).mean())


def line(loss, data, covariates, more=0.0):
    model = LinearRegression().fit(covariates, data[:, 0])
    return lambda new: np.maximum(model.predict(new), 0) + more


def test_a_policy_is_fitted_once_and_tested_under_each_shift():
    fits = []

    def counted(loss, data, covariates):
        fits.append(data.sum())
        return line(loss, data, covariates)

    results = run(
        Bakery(), methods={"line": {"method": counted}}, test_parameters={"growth": [1, 2]}
    )
    assert len(fits) == 1 + 3  # One is the check before the trials.
    for growth in (1, 2):
        samples, test = rows_of(Bakery())[0], rows_of(Bakery(growth=growth))[1]
        orders = [line(None, each[:, [1]], each[:, [0, 2]])(test[:, [0, 2]]) for each in samples]
        found = risks(results, f"method == 'line' and growth == {growth}")
        assert found == pytest.approx(newsvendor(np.array(orders), test[:, 1]).mean(axis=1))
    assert results.figures == ["comparison", "risk_by_shift"]


def test_a_parameter_may_vary_in_training_and_in_the_test():
    shifts = {"parameters": {"scale": [1, 2]}, "test_parameters": {"scale": [1, 3]}}
    trials = run("newsvendor", balls=KL, **shifts).trials
    order, scale = trials["decision: order 1"], trials["test_scale"]
    np.testing.assert_allclose(trials["risk"], order - scale + 5 * scale * np.exp(-order / scale))
    assert (trials.groupby(["scale", "radius", "trial"])["decision: order 1"].nunique() == 1).all()


def test_a_tables_test_rows_are_shifted_and_its_training_rows_are_not():
    class Sales(kd.Study):
        growth = 1.0
        loss = Bakery.loss

        def data(self):
            return self.growth * np.arange(1.0, 41)[:, None]

    keys = {"split": "forward", "n": 10, "horizon": 10, "test_parameters": {"growth": [1, 2]}}
    trials = run(Sales(), balls=KL, **keys).trials.query("method == 'erm' and trial == 0")
    assert trials["risk"].tolist() == pytest.approx([4 * (15.5 - 8), 4 * (31 - 8)])


def test_a_study_carries_a_state_for_each_method():
    class Stock(kd.Study):
        def loss(self):
            return kd.Newsvendor(1, 4, bounds=(0, 5 + (self.carried or 0)))

        def data(self):
            return np.full((20, 1), 100.0)

        def carry(self, theta, rows):
            return theta[0]

    half = {"half": {"method": lambda loss, data: kd.solve(loss, data).theta / 2}}
    trials = run(Stock(), split="forward", n=5, horizon=5, methods=half).trials
    assert trials["decision: theta[0]"].tolist() == pytest.approx([5, 10, 15, 2.5, 3.75, 4.375])


def test_erm_is_fitted_once_a_trial(monkeypatch):
    asked, ask = [], methods.Robust.ask

    def noted(self, training, candidates):
        asked.extend(each["radius"] for each in candidates)
        return ask(self, training, candidates)

    monkeypatch.setattr(methods.Robust, "ask", noted)
    run("newsvendor", trials=5, balls=KL | {"cvar": {"radius": 1}})
    assert asked.count(0) == 1 + 5


class Fixed(kd.Study):
    """Under squared error, the true risk of θ on the test distribution is (θ + 1)² + 1."""

    draw = 0

    def loss(self):
        return kd.SquaredError()

    def test_data(self):
        return generator(1, self.draw).normal(-1, 1, (60, 1))

    def metrics(self, theta, rows):
        return {"below": np.mean(rows + 1 < theta)}


class FixedWithTable(Fixed):
    def data(self):
        return generator(2, self.draw).normal(1, 1, (60, 1))


class FixedWithSample(Fixed):
    def sample(self, rng, n):
        return rng.normal(1, 1, (n, 1))


@pytest.mark.parametrize("kind", [FixedWithTable, FixedWithSample])
def test_errors_with_fixed_test_rows_cover_the_truth(kind):
    from scipy.stats import norm

    half = {"half": {"method": lambda loss, data: data.mean(axis=0) / 2}}
    found = []
    for draw in range(3):
        # The seed changes the training rows of a study with `sample`.
        for seed in range(40):
            results = run(kind(draw=40 * draw + seed), trials=10, seed=seed, methods=half)
            own, metric = with_total_errors(results.summary).iloc[1], results.metrics.iloc[1]
            found.append(
                [
                    *own[["mean_risk", "se", "minus_erm", "minus_erm_se"]],
                    *metric[["mean_metric", "se"]],
                ]
            )
    means, errors = np.array(found, float)[:, ::2], np.array(found, float)[:, 1::2]
    risk, of_erm = 1.5**2 + 1 + 1 / 120, 2**2 + 1 + 1 / 30
    misses = means - [risk, risk - of_erm, norm.cdf(0.5 / np.sqrt(1 + 1 / 120))]
    coverage, width = (
        (np.abs(misses) <= 1.96 * errors).mean(axis=0),
        np.median(errors, axis=0) / misses.std(axis=0),
    )
    print(f"coverage {coverage}, and the stated errors are {width} times the true ones")
    # 89% is three standard errors below 95%.
    assert coverage.min() >= 0.89
    assert width.max() < 1.5


class Exact(Curve):
    def risk(self, theta):
        return 1.0


class Unknown(Bakery):
    def covariates(self):
        return ["sun"]


@pytest.mark.parametrize(
    ("study", "method", "message"),
    [
        (
            Curve,
            {"method": lambda loss, data: lambda x: x},
            r"must return shape \(1000,\); got \(1000, 2\)",
        ),
        (Curve, {"method": lambda loss, data: lambda x: np.nan * x[:, 0]}, "model returns.*NaN"),
        (
            Curve,
            {"method": nearest, "k": [1, 2], "tune": "depth"},
            "names 'depth', which the method lacks",
        ),
        (
            Curve,
            {"method": nearest, "k": 1, "depth": [1, 2], "tune": "depth"},
            "unexpected keyword.*depth",
        ),
        (
            Curve,
            {"method": nearest, "k": [1], "radius": [1, 2], "tune": "k"},
            "list `radius` in its `tune`",
        ),
        (Curve, {"method": line}, r"needs a method covariates\(\)"),
        (Curve, {"method": "erm", "neighbours": 3}, r"needs a study with a method covariates\(\)"),
        (Curve, {"method": nearest, "k": LinearRegression()}, "functools.partial"),
        (Classes, {"method": nearest, "k": 1}, "needs predict_proba or decision_function"),
        (Exact, {"method": nearest, "k": 1}, "no single theta for risk"),
        ("newsvendor", {"method": lambda loss, data: np.sum}, "needs a loss of a prediction"),
        (Bakery, {"method": line, "more": -20}, "its policy breaks the problem's constraints"),
        (
            Bakery,
            {"method": lambda loss, data: lambda new: new[0, :1]},
            r"policy must return shape",
        ),
        (Unknown, {"method": line}, "gives 'sun', which is not in the data"),
    ],
)
def test_a_mistake_gets_one_message_before_any_trial(study, method, message):
    with pytest.raises(ValueError, match=message) as caught:
        run(study, methods={"own": method})
    assert "trial" not in str(caught.value)


def test_neighbours_on_the_default_test_sample_are_refused_at_once():
    with pytest.raises(ValueError, match="once for each of `test_size` rows"):
        kd.run_study(Bakery(), balls={"kl": {"radius": [0.1, 1], "neighbours": 5}})


def test_figures_at_one_columns_width_keep_their_text_size():
    balls = {
        name: {"radius": [0.03, 0.3]} for name in ("kl", "cvar", "tv", "chi2", "pearson", "mmd")
    }
    results = run(
        "newsvendor", balls=balls, choose="holdout", test_parameters={"scale": [0.8, 1, 1.2, 1.5]}
    )
    assert "risk_by_n" not in results.figures
    for name in results.figures:
        figure = results.plot(name, width="one")
        assert figure.get_figwidth() == 3.3
        assert figure.get_figheight() < 9.5
        assert min(each.get_size() for axes in figure.axes for each in axes.get_xticklabels()) >= 7
        assert min(3.3 * axes.get_position().width for axes in figure.axes) > 0.9
