"""Studies with limits, second stages, labels, groups and costs."""

import numpy as np
import pandas as pd
import pytest
from running import study_tables

import kerneldro as kd
from kerneldro.studies.bundled.logistic import LogisticModel
from kerneldro.studies.bundled.lot_sizing import LotSizing
from kerneldro.studies.bundled.service_level import ServiceLevel
from kerneldro.studies.loop import generator

LABELLED = """
import pandas as pd
import kerneldro as kd


class Shop(kd.Study):
    def loss(self):
        return kd.Newsvendor(1, {"bread": 99, "milk": 0})

    def sample(self, rng, n):
        return pd.DataFrame(rng.uniform(1, 2, (n, 2)), columns=["milk", "bread"])

    def test_sample(self, rng, n):
        return pd.DataFrame({"bread": [0.0] * n, "milk": 50.0})
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_study_says_how_often_its_limit_is_broken():
    balls = {"wasserstein": {"radius": [0.01, 3], "norm": 1}}
    found = study_tables("service_level", n=20, trials=4, balls=balls)
    trials, test = found["trials"], ServiceLevel().sample(generator(0, -1), 20_000)
    for _, row in trials.iterrows():
        short = (test - row.filter(like="decision: ").to_numpy(float)).max(axis=1)
        assert row["is_broken"] == (np.sort(short)[-1000:].mean() > 0)
        assert row["metric: limit: rows over it"] == (short > 0).mean()
    assert found["summary"]["test_broken"].tolist() == [1, 1, 0]
    # The cheapest decision breaks the limit, so neither hindsight nor the rule takes it.
    assert found["chosen"].set_index("choose")["median_radius"]["hindsight"] == 3
    assert "limit broken" in set(found["metrics"]["metric"])


def test_lot_sizing_is_scored_on_new_second_stages():
    given = {"parameters": {"sites": 3}, "n": 8, "trials": 2, "test_size": 100, "choose": "holdout"}
    row = study_tables("lot_sizing", balls={"kl": {"radius": 0.1}}, **given)["trials"].iloc[-1]
    study, stock = LotSizing(sites=3), row.filter(like="decision: ").to_numpy(float)
    losses = [study.loss()(stock, [each])[0] for each in study.sample(generator(0, -1), 100)]
    assert row["risk"] == pytest.approx(np.mean(losses))


def test_a_studys_labels_count(here):
    (here / "shop.py").write_text(LABELLED)
    given = {"n": 5, "trials": 2, "test_size": 100, "balls": {"kl": {"radius": 0.1}}}
    trials = study_tables("shop", study="shop.py", **given)["trials"]
    assert trials["risk"].to_numpy() == pytest.approx(trials["decision: theta[1]"].to_numpy())


def test_each_series_trades_from_its_own_weights(here):
    days = pd.date_range("2020-01-01", periods=100, name="day")
    returns = pd.DataFrame(np.random.default_rng(1).normal(0.002, 0.02, (100, 3)), days, [*"ABC"])
    returns.to_csv("returns.csv")
    given = {"n": 40, "horizon": 20, "balls": {"kl": {"radius": [0.01, 0.3]}}}
    parameters = {"path": "returns.csv", "cost": 0.02}
    found = study_tables("backtest", 2, parameters=parameters, **given)
    trials, results = found["trials"].query("method == 'kl'"), found["backtest"]
    series = {
        "choose == 'cv'": trials.query("is_rule")["radius"].tolist(),
        "choose == 'fixed' and radius == 0.3": [0.3] * 3,
    }
    for query, radii in series.items():
        held, wealth = None, 1.0
        for window, radius in enumerate(radii):
            now, trading = (
                40 + 20 * window,
                {} if held is None else {"previous": held, "cost": 0.001},
            )
            loss = kd.MeanCVaR(0.05, 1, **trading)
            shares = kd.solve(loss, returns[now - 40 : now], kd.KLBall(radius)).theta[:-1]
            wealth *= 1 if held is None else 1 - 0.02 * np.abs(shares - held).sum()
            grown = shares * (1 + returns[now : now + 20]).prod().to_numpy()
            held, wealth = grown / grown.sum(), wealth * grown.sum()
        (stored,) = results.query(f"method == 'kl' and {query}")["wealth"]
        assert stored == pytest.approx(wealth, rel=1e-6)
    assert (found["summary"]["trials"] == 3).all()
    assert (found["chosen"]["trials"] == 3).all()


GROUPED = """
import numpy as np
import pandas as pd
import kerneldro as kd


class Table(kd.Study):
    cost = 3.0

    def loss(self):
        return kd.SquaredError()

    def data(self):
        return pd.DataFrame({"y": [0.0] * 20 + [6.0] * 10}, list("a" * 20 + "b" * 10))

    def groups(self, rows):
        return rows.index


class Law(kd.Study):
    loss = Table.loss

    def sample(self, rng, n):
        return rng.permutation([0.0] * (n - 5) + [6.0] * 5)

    def groups(self, rows):
        return rows > 1
"""


@pytest.mark.parametrize("name", ["Table", "Law"])
def test_a_studys_groups_follow_their_rows(here, name):
    (here / "own.py").write_text(GROUPED)
    given = {
        "n": 20,
        "trials": 3,
        "test_size": 100,
        "choose": "cv",
        "balls": {"group": {"radius": 1}},
    }
    trials = study_tables("own", study=f"own.py:{name}", **given)["trials"].query("radius == 1")
    assert trials["decision: theta[0]"].tolist() == pytest.approx([3] * 3, abs=1e-4)


def test_a_balls_cost_gives_way_to_the_studys(here):
    (here / "own.py").write_text(GROUPED)
    balls = {"wasserstein": {"radius": 0.1, "order": 2, "cost": [[2], ["inf"]]}}
    table = study_tables("own", study="own.py:Table", n=20, trials=2, balls=balls)["summary"]
    erm, moved, still = table["mean_value"]
    assert (table["cost"] == 3).all()
    assert table["method_cost"].nunique() == 2
    assert still == pytest.approx(erm)
    assert moved == pytest.approx((erm**0.5 + 0.05) ** 2, rel=1e-3)


def test_the_logistic_study():
    study, theta = LogisticModel(d=3), np.array([4, 1, -1, 0.3])
    losses = study.loss()(theta, study.sample(generator(0), 1_000_000))
    assert study.risk(theta) == pytest.approx(losses.mean(), abs=4 * losses.std() / 1000)
    balls = {
        "wasserstein": {"radius": 0.01, "label_cost": [1, "inf"], "cost": [1, 1, 2]},
        "mmd": {"radius": 0.01, "bandwidth": [[2, 2, 2, 2], 2]},
    }
    table = study_tables("logistic", parameters={"d": 3}, n=30, trials=2, balls=balls)["summary"]
    erm, flipped, kept, each, one = table["mean_value"]
    assert erm < kept < flipped
    assert each == pytest.approx(one)
    assert (table["mean_excess_risk"] > 0).all()
