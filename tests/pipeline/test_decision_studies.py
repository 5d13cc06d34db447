"""Studies with limits, second stages, labels and trading costs."""

import numpy as np
import pandas as pd
import pytest
from running import study_tables

import kerneldro as kd
from kerneldro.studies.loop import generator
from kerneldro.studies.lot_sizing import LotSizing
from kerneldro.studies.service_level import ServiceLevel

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
    found = study_tables("service_level", 1, ["summary.metrics"], n=20, trials=4, balls=balls)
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
    given = {"parameters": {"sites": 3}, "n": 8, "trials": 2, "test_size": 50, "choose": "holdout"}
    row = study_tables("lot_sizing", balls={"kl": {"radius": 0.1}}, **given)["trials"].iloc[-1]
    study, stock = LotSizing(sites=3), row.filter(like="decision: ").to_numpy(float)
    losses = [study.loss()(stock, [each])[0] for each in study.sample(generator(0, -1), 50)]
    assert row["risk"] == pytest.approx(np.mean(losses))


def test_a_studys_labels_count(here):
    (here / "shop.py").write_text(LABELLED)
    given = {"n": 5, "trials": 2, "test_size": 10, "balls": {"kl": {"radius": 0.1}}}
    trials = study_tables("shop", study="shop.py", **given)["trials"]
    assert trials["risk"].to_numpy() == pytest.approx(trials["decision: theta[1]"].to_numpy())


def test_each_series_trades_from_its_own_shares(here):
    days = pd.date_range("2020-01-01", periods=100, name="day")
    returns = pd.DataFrame(np.random.default_rng(1).normal(0.002, 0.02, (100, 3)), days, [*"ABC"])
    returns.to_csv("returns.csv")
    given = {"n": 40, "horizon": 20, "balls": {"kl": {"radius": [0.01, 0.3]}}}
    parameters = {"path": "returns.csv", "cost": 0.02}
    found = study_tables("backtest", 2, ["outcomes.backtest"], parameters=parameters, **given)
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
            earned = returns[now : now + 20].to_numpy() @ shares
            earned[0] -= 0 if held is None else 0.02 * np.abs(shares - held).sum()
            held, wealth = shares, wealth * np.prod(1 + earned)
        (stored,) = results.query(f"method == 'kl' and {query}")["wealth"]
        assert stored == pytest.approx(wealth, rel=1e-6)
    assert (found["summary"]["trials"] == 3).all()
    assert (found["chosen"]["trials"] == 3).all()
