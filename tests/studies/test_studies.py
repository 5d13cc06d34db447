"""A user's study, from its file to its tables."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import yaml
from running import ROOT, Workflow, require, settings, study_tables

from kerneldro.report.display import as_stored
from kerneldro.report.latex import tabular
from kerneldro.targets import starter
from kerneldro.targets.configuration import configured
from kerneldro.targets.study import plots

SHOP = """
import kerneldro as kd
from prices import BACKORDER


class Shop(kd.Study):
    scale = 1.0

    def loss(self):
        return kd.Newsvendor(holding=1, backorder=BACKORDER)

    def sample(self, rng, n):
        return rng.exponential(self.scale, (n, 1))
"""
SMALL = {"study": "shop.py", "n": 10, "trials": 4, "balls": {"kl": {"radius": [0.01, 1]}}}


def write_shop(folder, text=SHOP):
    (folder / "shop.py").write_text(text)
    (folder / "prices.py").write_text("BACKORDER = 4\n")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path)
    return tmp_path


def tables(name="shop", threads=1, **study):
    return study_tables(name, threads, **study)


def test_the_test_sample_agrees_with_the_closed_form(here):
    trials = tables(**SMALL)["trials"]
    order = trials.filter(like="theta[0]").iloc[:, 0]
    assert (abs(trials["risk"] - (order - 1 + 5 * np.exp(-order))) < 4 * trials["test_se"]).all()


def test_every_ball_sees_the_same_samples_on_any_number_of_threads(here):
    balls = {"wasserstein": {"radius": 0.5, "norm": 1}, "kl": {"radius": [0.01, 1]}}
    both = tables(**SMALL | {"balls": balls}, threads=2)
    alone = tables(**SMALL)["summary"]
    table = both["summary"].set_index("method")
    assert (
        table.loc["kl", "mean_risk"].tolist() == alone.query("method == 'kl'")["mean_risk"].tolist()
    )
    # Wasserstein keeps ERM's order, and adds the radius times the steeper slope.
    assert table.loc["wasserstein", "mean_value"] == pytest.approx(
        table.loc["erm", "mean_value"] + 2
    )
    assert table.loc["wasserstein", "minus_erm_se"] == pytest.approx(0, abs=1e-9)


def test_a_referees_requests_need_configuration_alone():
    balls = {"mmd": {"radius": 0.1, "kernel": ["laplace", "gaussian"]}, "kl": {"radius": 0.1}}
    given = {"parameters": {"distribution": "gaussian"}, "n": 20, "trials": 3, "balls": balls}
    table = tables("referee", study="quadratic", **given)["summary"]
    assert table["method"].tolist() == ["erm", "mmd", "mmd", "kl"]
    assert table["mean_risk"].iloc[[0, 1, 3]].is_unique


def test_the_portfolio_matches_a_separate_implementation():
    theirs = pd.read_csv(ROOT / "tests" / "data" / "portfolio_prototype.csv")
    theirs = theirs.query("n == 30 and radius in [0, 0.01, 0.1]")
    balls = {"wasserstein": {"radius": [0.01, 0.1], "norm": 1}}
    ours = tables("portfolio", n=30, trials=150, choose=[], balls=balls)["summary"]
    both = ours.merge(theirs, on="radius", suffixes=("", "_theirs"))
    noise = 4 * np.sqrt(1 / both["trials"] + 1 / both["trials_theirs"])
    assert len(both) == 3
    assert (abs(both["mean_risk"] - both["risk"]) < noise * both["risk_sd"]).all()
    assert (abs(both["mean_value"] - both["value"]) < noise * both["value_sd"]).all()
    assert (abs(both["reliability"] - both["reliability_theirs"]) < noise / 2).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(kd.Study):", "(kd.Study)", "SyntaxError"),
        ("(n, 1))", "(1, n))", "must return n rows"),
        ("(n, 1))", "(n, 1)) * float('nan')", "NaN"),
        ("self.scale,", "self.size,", "size"),
        ("from prices", "from costs", "costs"),
        ("(kd.Study)", "", "kd.Study"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_the_file(here, old, new, message):
    write_shop(here, SHOP.replace(old, new))
    with pytest.raises(ValueError, match=rf"(?s)shop\.py.*{message}"):
        tables(**SMALL)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("shop", {"parameters": {"scael": 1}}, "no parameter 'scael'"),
        ("theory", {}, "already the name of a target"),
        ("a b", {}, "letters, digits"),
        ("shop", {"balls": {"kl": {"radius": 1, "norm": 1}}}, "takes no 'norm'"),
        (
            "shop",
            {"balls": {"wasserstein": {"radius": 1, "domain": "box"}}},
            "must return a kd.Box",
        ),
        ("shop", {"n": 3, "choose": "cv"}, "n of at least 5"),
    ],
)
def test_a_mistake_in_the_settings_is_named(here, name, given, message):
    with pytest.raises(ValueError, match=message):
        tables(name, **SMALL | given)


def test_init_keeps_the_users_settings_and_comments(here):
    (here / "config.yaml").write_text("outdir: mine  # keep me\n")
    for name in ("first", "second"):
        starter.write_study(name)
    text = (here / "config.yaml").read_text()
    assert "# keep me" in text
    assert {"first", "second"} <= set(configured(yaml.safe_load(text), ROOT)["studies"])
    with pytest.raises(ValueError, match="already has"):
        starter.write_study("first")


@pytest.mark.parametrize(("width", "inches"), [("one", 3.3), ("two", 6.9), (5, 5)])
def test_a_figure_has_the_width_that_was_asked(here, width, inches):
    style = settings("style", width=width, caption=False, font="serif")
    files = plots.risk_by_radius(style=style, summary=tables(**SMALL)["summary"])
    assert float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", files["pdf"])[1]) == pytest.approx(
        72 * inches
    )
    assert b"reliability" in files["caption"]


def test_latex_takes_any_text(tmp_path):
    require(shutil.which("pdflatex"), "pdflatex")
    texts = ["[1] 50% & $x_1$ #~^", r"*\input{nothing}", "a\n\nb <|>"]
    stored = pd.DataFrame({"my_label": texts, "mean_risk": [1e-9, -2, np.inf], "se": 5e-10})
    table = tabular(as_stored("Any text", stored))
    start = rb"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_bytes(start + b"\n" + table + rb"\end{document}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True
    )
    assert rb"(1.00 \pm 0.50)\times10^{-9}" in table


@pytest.fixture(scope="module")
def solved_shop(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("shop"))
    write_shop(workflow.folder)
    workflow.run("results/shop/summary.csv", studies={"shop": SMALL})
    return workflow


@pytest.mark.parametrize(
    ("file", "added", "solved"), [("shop.py", "# Why.", 0), ("prices.py", "BACKORDER = 5", 1)]
)
def test_an_edit_reruns_only_if_it_can_change_a_table(solved_shop, file, added, solved):
    with (solved_shop.folder / file).open("a") as module:
        module.write(added)
    planned = solved_shop.planned("shop", studies={"shop": SMALL})
    write_shop(solved_shop.folder)
    assert planned["study_trials"] == solved


def test_a_failed_job_shows_its_cause(workflow):
    late = "        assert n > 10 or rng.random() < 0.9, 'out of stock'\n        return rng."
    write_shop(workflow.folder, SHOP.replace("        return rng.", late))
    assert "out of stock" in workflow.run(
        "shop", studies={"shop": SMALL | {"trials": 99}}, ok=False
    )
