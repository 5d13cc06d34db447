"""Studies on a table: at random, by groups and forward in time, and the backtest."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from examples import DAYS, RETURNS
from running import study_tables

STUDY = """
import pandas as pd
import kerneldro as kd


class Table(kd.Study):
    def loss(self):
        return kd.Newsvendor(1, 4)

    def data(self):
        return pd.read_csv("demand.csv", index_col=0, parse_dates=True)

    def groups(self, rows):
        return rows.index.month

    def extra_support(self, rng, n):
        return self.data().to_numpy().max() * rng.uniform(1, 2, (3, 1))


def mean(loss, data):
    return data.mean(axis=0)
"""
DEMAND = pd.DataFrame({"bread": np.random.default_rng(0).exponential(size=120)}, DAYS)
MEAN = {"mean": {"method": "table.py:mean"}}
BACKTEST = {"n": 40, "horizon": 20, "balls": {"kl": {"radius": [0.01, 0.3]}}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.py").write_text(STUDY)
    return tmp_path


def tables(demand=DEMAND, **given):
    demand.to_csv("demand.csv")
    return study_tables("table", study="table.py", **given)


def losses(order, demands):
    return np.maximum(order - demands, 4 * (demands - order))


def test_a_forward_trial_fits_the_rows_before_those_that_it_tests():
    found = tables(split="forward", n=[20, 30], horizon=7, methods=MEAN)
    bread, starts = DEMAND["bread"].to_numpy(), range(30, 114, 7)
    expected = np.array([losses(bread[t - 20 : t].mean(), bread[t : t + 7]) for t in starts])
    risks = found["trials"].query("method == 'mean' and n == 20")["risk"]
    np.testing.assert_allclose(risks, expected.mean(axis=1))
    rows = found["outcomes"].query("method == 'mean' and n == 20 and choose == 'fixed'")
    assert rows["date"].tolist() == DAYS[30:114].astype(str).tolist()
    np.testing.assert_allclose(rows["total_loss"], expected.cumsum())


def test_later_rows_change_no_earlier_decision():
    given = {"split": "forward", "n": 30, "horizon": 15, "choose": ["cv", "holdout", "bootstrap"]}
    given |= {"resamples": 3, "balls": {"mmd": {"radius": [0.01, 0.3]}, "kl": {"radius": 0.1}}}
    changed = DEMAND.mul(np.where(np.arange(120) < 75, 1, 50), axis=0)
    before, after = (
        tables(each, **given)["trials"].set_index("trial").filter(regex="^(value|chosen|decision)")
        for each in (DEMAND, changed)
    )
    # Trial 3 is tested from row 75 on.
    pd.testing.assert_frame_equal(
        before[before.index <= 3], after[after.index <= 3], check_exact=True
    )
    assert (before.loc[4, "value"] < after.loc[4, "value"]).all()


def test_each_group_is_left_out_once():
    trials = tables(split="groups", methods=MEAN)["trials"].query("method == 'mean'")
    bread, month = DEMAND["bread"], DAYS.month
    expected = [losses(bread[month != m].mean(), bread[month == m]).mean() for m in range(1, 5)]
    np.testing.assert_allclose(trials["risk"], expected)


def test_random_splits_have_a_larger_error_than_independent_trials():
    found = tables(n=60, trials=200, methods=MEAN)
    risks = found["trials"].query("method == 'mean'")["risk"]
    assert found["summary"]["se"].iloc[1] > 5 * risks.sem()


@pytest.mark.parametrize(
    ("demand", "given", "message"),
    [
        (DEMAND, {"n": 119}, "has 120 rows"),
        (DEMAND[::-1], {"n": 20, "split": "forward"}, "must rise"),
        (DEMAND.assign(shop="a"), {"n": 20}, "column 'shop'"),
        (DEMAND.shift(), {"n": 20}, "NaN"),
        (DEMAND[:20], {"split": "groups"}, "two groups"),
    ],
)
def test_a_table_that_cannot_be_split_is_refused(demand, given, message):
    with pytest.raises(ValueError, match=message):
        tables(demand, methods=MEAN, **given)


def backtest(returns=RETURNS, cost=0, **given):
    returns.to_csv("returns.csv")
    parameters = {"path": "returns.csv", "cost": cost}
    return study_tables("backtest", parameters=parameters, **BACKTEST | given)


def by_hand(choose, cost=0.0):
    """Day by day, in money. Returns the wealth after each day, and each rebalancing's turnover."""
    wealth, turnovers, money = [1.0], [], None
    for day in range(40, 120):
        if day % 20 == 0:
            weights = choose(RETURNS.to_numpy()[day - 40 : day])
            if money is not None:
                turnovers.append(np.abs(weights - money / money.sum()).sum())
            money = weights * wealth[-1] * (1 - cost * sum(turnovers[-1:]))
        money = money * (1 + RETURNS.to_numpy()[day])
        wealth.append(money.sum())
    return np.array(wealth), turnovers


def least_mean_cvar(past):
    shares = cp.Variable(3, nonneg=True)
    cost = -cp.mean(past @ shares) + cp.sum_largest(-past @ shares, 2) / 2
    cp.Problem(cp.Minimize(cost), [cp.sum(shares) == 1]).solve(cp.HIGHS)
    return shares.value


@pytest.mark.parametrize("cost", [0, 0.01])
def test_equal_weights_drift_and_pay_to_be_restored(cost):
    wealth, turnovers = by_hand(lambda past: np.full(3, 1 / 3), cost)
    equal = backtest(cost=cost)["backtest"].query("method == 'equal'").iloc[0]
    assert [equal.wealth, equal.turnover] == pytest.approx([wealth[-1], np.mean(turnovers)])
    assert equal.turnover > 0.01


def test_a_backtest_matches_one_written_by_hand():
    found, (wealth, turnovers) = backtest(), by_hand(least_mean_cvar)
    returns = wealth[1:] / wealth[:-1] - 1
    np.testing.assert_allclose(
        found["outcomes"].query("method == 'erm'")["return"], returns, atol=1e-8
    )
    table = found["backtest"].query("choose == 'fixed'").set_index("method")
    assert table.loc[
        "erm", ["wealth", "sharpe", "cvar", "drawdown", "turnover"]
    ].tolist() == pytest.approx(
        [
            wealth[-1],
            252**0.5 * returns.mean() / returns.std(ddof=1),
            -np.sort(returns)[:4].mean(),
            max(1 - wealth[j] / wealth[i] for j in range(81) for i in range(j + 1)),
            np.mean(turnovers),
        ],
        rel=1e-5,
    )


def test_an_asset_joins_once_it_has_a_full_window():
    trials = backtest(RETURNS.assign(C=RETURNS["C"][30:]))["trials"].query("method == 'equal'")
    assert trials["decision: A"].tolist() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 3])
