"""Studies on a table: at random, by groups and forward in time, and the backtest."""

import gzip

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from running import study_tables

from kerneldro.tabular.returns import read_returns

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
DAYS = pd.date_range("2020-01-01", periods=120, name="day")
DEMAND = pd.DataFrame({"bread": np.random.default_rng(0).exponential(size=120)}, DAYS)
RETURNS = pd.DataFrame(
    np.random.default_rng(1).normal(0.002, 0.02, (120, 3)), DAYS, [*"ABC"]
).round(5)
CLEAN = RETURNS.to_csv()
MEAN = {"mean": {"method": "table.py:mean"}}
BACKTEST = {"n": 40, "horizon": 20, "balls": {"kl": {"radius": [0.01, 0.3]}}}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.py").write_text(STUDY)
    return tmp_path


def tables(demand=DEMAND, more=(), **given):
    demand.to_csv("demand.csv")
    return study_tables("table", 1, more, study="table.py", **given)


def losses(order, demands):
    return np.maximum(order - demands, 4 * (demands - order))


def test_a_forward_trial_fits_the_rows_before_those_that_it_tests():
    found = tables(more=["outcomes.outcomes"], split="forward", n=[20, 30], horizon=7, methods=MEAN)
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


def backtest(returns=RETURNS, **given):
    returns.to_csv("returns.csv")
    more = ["outcomes.outcomes", "outcomes.backtest"]
    return study_tables("backtest", 1, more, parameters={"path": "returns.csv"}, **BACKTEST | given)


def test_a_backtest_matches_one_written_by_hand():
    found, earned, held = backtest(), [], []
    for start in range(40, 120, 20):
        past, shares = RETURNS.to_numpy()[start - 40 : start], cp.Variable(3, nonneg=True)
        cost = -cp.mean(past @ shares) + cp.sum_largest(-past @ shares, 2) / 2
        cp.Problem(cp.Minimize(cost), [cp.sum(shares) == 1]).solve(cp.HIGHS)
        earned += [*RETURNS.to_numpy()[start : start + 20] @ shares.value]
        held.append(shares.value)
    returns, wealth = np.array(earned), np.cumprod([1, *(1 + np.array(earned))])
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
            np.abs(np.diff(held, axis=0)).sum(axis=1).mean(),
        ],
        rel=1e-5,
    )
    assert table.loc["equal", "wealth"] == pytest.approx((1 + RETURNS[40:].mean(axis=1)).prod())


def test_an_asset_joins_once_it_has_a_full_window():
    trials = backtest(RETURNS.assign(C=RETURNS["C"][30:]))["trials"].query("method == 'equal'")
    assert trials["decision: A"].tolist() == pytest.approx([1 / 2, 1 / 2, 1 / 3, 1 / 3])


def read(content, name="r.csv", holds="auto"):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return read_returns(name, holds, None, [], separator=None, encoding="utf-8", skip_rows=0)


PRICES = 900 * pd.concat([RETURNS[:1].shift(-1, "D") * 0 + 1, (1 + RETURNS).cumprod()])


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (RETURNS.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y"), {}),
        (RETURNS.to_csv(date_format="%m/%d/%Y"), {}),
        (RETURNS.to_csv(date_format="%Y%m%d"), {}),
        (RETURNS[::-1].to_csv(), {}),
        (RETURNS.rename_axis(None).to_csv(), {}),
        ("\ufeffDaily returns\r\n\r\n" + CLEAN.replace("\n", "\r\n,,,\r\n"), {}),
        (gzip.compress(CLEAN.encode()), {"name": "r.CSV.GZ"}),
        ((100 * RETURNS).to_csv(), {"holds": "percent"}),
        (PRICES.to_csv(), {}),
        (PRICES.map("{:,.9f}".format).to_csv(), {}),
    ],
    ids=range(10),
)
def test_returns_as_people_save_them(content, given):
    found = read(content, **given)
    np.testing.assert_allclose(found, RETURNS, atol=1e-10)
    assert (found.index.tolist(), found.columns.tolist()) == (DAYS.tolist(), [*"ABC"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((100 * RETURNS).to_csv(), "returns in percent"),
        ((1 + RETURNS).to_csv(), "1 plus returns"),
        (RETURNS.to_csv(index=False), "must all be dates"),
        (RETURNS.to_csv(header=False), "header"),
        (RETURNS[:9].to_csv(date_format="%d/%m/%Y"), "day or the month first"),
        (CLEAN.replace("2020-01-02", "2020-01-01"), "line 3.*second time"),
        (RETURNS.mask(RETURNS > 0.05, -99.99).to_csv(), "no return is below -1"),
    ],
    ids=range(7),
)
def test_returns_that_could_be_misread_are_refused(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)
