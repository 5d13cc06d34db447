"""What a reader sees: digits, bold, axes and verdicts."""

import pandas as pd
import pytest
from running import study_tables

from kerneldro.report import comparison, display, latex, numbers
from kerneldro.targets.study import comparison_plot, plots, portfolio_claims, summary


@pytest.fixture(scope="module")
def tables():
    balls = {"wasserstein": {"radius": [0.01, 0.1, 1], "norm": 1}, "kl": {"radius": [0.01, 0.1]}}
    given = {"parameters": {"assets": 12}, "choose": ["holdout", "cv"], "folds": 2}
    return study_tables("portfolio", n=20, trials=3, balls=balls, **given)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (4579, 680.3, "4,580 ± 680"),
        (0.003893, 0.00131, "0.0039 ± 0.0013"),
        (-0.00004, 0.0996, "-0.00 ± 0.10"),
        (3.14159e-22, 2.1e-24, "(3.142 ± 0.021)e-22"),
        (0.0, 0.0, "0"),
        (2e-22, 0.0, "2e-22"),
    ],
)
def test_digits_end_where_the_error_does(value, error, text):
    assert numbers.with_error(value, error) == text


def test_a_share_is_not_rounded_to_none_or_all():
    assert [numbers.percent(each) for each in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]


@pytest.mark.parametrize(
    ("gains", "trials", "best"),
    [
        ((-1.0, -0.1), 100, ["Wasserstein"]),
        ((-1.0, -0.9), 100, []),
        ((-0.1, 1.0), 100, []),
        ((1.0, 1.0), 100, ["ERM"]),
        ((-1.0, -0.1), 2, []),
    ],
)
def test_only_a_significant_lead_is_bold(tables, gains, trials, best):
    chosen = tables["chosen"].query("choose == 'cv'")
    differences = chosen["method"].map(dict(zip(["wasserstein", "kl"], gains, strict=True)))
    chosen = chosen.assign(minus_erm=differences, minus_erm_se=0.1, trials=trials)
    table = display.of_study({"summary": tables["summary"], "chosen": chosen})["comparison"]
    names = [row[0] for row in table.rows if not isinstance(row, str)]
    assert [cell.text.split(",")[0] for cell in names if cell.is_bold] == best


def test_a_shown_error_counts_the_test_sample_as_the_verdict_does(tables):
    errors = {"minus_erm": -0.9, "minus_erm_se": 0.3, "minus_erm_test_se": 0.4, "trials": 1000}
    noisy = {name: tables[name].assign(**errors, test_se=0.1) for name in ("summary", "chosen")}
    for table in display.of_study(noisy).values():
        assert table.rows[-1][table.header.index("Difference")].text == "-0.90 ± 0.50"
    assert not comparison.of_study(**noisy).query("method != 'erm'")["is_significant"].any()


@pytest.fixture(scope="module")
def shifted_trials():
    given = {"parameters": {"mean": [0.0, 0.3]}, "balls": {"kl": {"radius": [0.1, 1]}}}
    return study_tables("quadratic", n=10, trials=3, choose="holdout", **given)["jobs"]


@pytest.mark.parametrize("name", ["mean", "good", "done", "margin", "label", "setting", "heading"])
def test_a_parameters_name_changes_no_table(shifted_trials, name):
    def shown(name):
        trials = shifted_trials.rename(columns={"mean": name})
        found = summary.summarise(trials, parameters=["B", "d", name], options=[], labels={})
        assert found["chosen"][name].tolist() == [0, 0, 0.3, 0.3]
        return repr(display.of_study(found)).replace(f"{name} = ", "")

    assert shown(name) == shown("neutral")


def test_a_method_that_changes_nothing_gets_no_interval(tables):
    chosen = tables["chosen"].assign(minus_erm=0.0, minus_erm_se=0.0)
    rows = comparison.of_study(tables["summary"], chosen)
    assert not rows[["margin", "is_significant", "is_best"]].any(axis=None)


def test_the_papers_table_has_words_and_erms_row(tables):
    for table in display.of_study(tables).values():
        text = latex.tabular(table).decode()
        assert "\nERM &" in text.replace(r"{\bfseries\boldmath ERM}", "ERM")
        assert "\nKL &" in text
        assert r"\_" not in text


def test_balls_share_an_axis_and_one_figure_has_them_all(tables):
    risk, _ = plots.risk_by_radius.__wrapped__(tables["summary"]).axes
    drawn = {y for line in risk.lines for y in line.get_ydata()}
    assert drawn >= set(tables["summary"]["mean_risk"])
    (axes,) = comparison_plot.comparison.__wrapped__(tables["summary"], tables["chosen"]).axes
    drawn = [x for bars in axes.containers for x in bars.lines[0].get_xdata()]
    assert sorted(drawn) == sorted(tables["chosen"]["minus_erm"])


def test_twelve_assets_are_stacked(tables):
    figure = plots.decision_by_radius.__wrapped__(tables["decisions"], tables["summary"])
    stack = figure.axes[0].collections
    assert len(stack) >= 12
    assert stack[-1].get_paths()[0].vertices[:, 1].max() == pytest.approx(1)


def test_the_comparison_says_how_often_a_limit_broke():
    balls = {"wasserstein": {"radius": [2], "norm": 1}}
    found = study_tables("service_level", n=10, trials=3, test_size=500, balls=balls, choose=[])
    (axes,) = comparison_plot.comparison.__wrapped__(found["summary"], found["chosen"]).axes
    assert [each.get_text() for each in axes.texts] == ["0% broken"]
    assert axes.get_title("right") == "ERM: 100% broken"
    assert not comparison.of_study(found["summary"], found["chosen"])["is_best"].any()


@pytest.mark.parametrize(
    ("differences", "trials", "verdict"),
    [
        ((0.19, -1.0), 200, "undecided"),
        ((-1.0, -1.0), 200, "agrees"),
        ((-1.0, -1.0), 3, "undecided"),
        ((1.0, -1.0), 200, "differs"),
    ],
)
def test_a_claim_needs_trials_and_keeps_both_selection_methods(
    tables, differences, trials, verdict
):
    by_selection = dict(zip(["holdout", "cv"], differences, strict=True))
    chosen = tables["chosen"].assign(
        minus_erm=lambda t: t["choose"].map(by_selection), minus_erm_se=0.1
    )
    summary = tables["summary"].assign(trials=trials)
    claim = portfolio_claims.compare(summary, chosen, tables["decisions"]).iloc[-1]
    assert claim["verdict"] == verdict
    assert "(holdout)" in claim["ours"]
    assert "(cv)" in claim["ours"]


def test_a_stored_table_joins_each_error_to_its_mean():
    table = pd.DataFrame({"method": ["erm", "kl"], "mean_risk": [4579, 1], "se": [680, 0.25]})
    rows = display.as_stored("", table).rows
    assert [[cell.text for cell in row] for row in rows] == [
        ["ERM", "4,580 ± 680"],
        ["KL", "1.00 ± 0.25"],
    ]
