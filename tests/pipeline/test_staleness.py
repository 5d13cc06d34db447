"""A job's record decides whether it is current, and a study's tables say what happened."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.collections import LineCollection
from running import Workflow, study_tables

from kerneldro.pipeline.tables import write_table
from kerneldro.report import comparison
from kerneldro.targets.study import headline as study_headline
from kerneldro.targets.study import plots

STUDY = """
from pathlib import Path

import numpy as np
import pyarrow.csv

import kerneldro as kd


class Shop(kd.Study):
    model = "1"

    def loss(self):
        return kd.SquaredError()

    def sample(self, rng, n):
        scale = pyarrow.csv.read_csv("scale.csv")["scale"][0].as_py()  # Python never opens it.
        return scale * rng.normal(len(self.model), size=(n, 1))


def mean(loss, data):
    # With two threads, only a job's workers call this.
    return data.mean(axis=0) * float(Path("factor.txt").read_text())


def median(loss, data):
    return np.median(data, axis=0)
"""
METHODS = {name: {"method": f"shop.py:{name}"} for name in ("mean", "median")}
SHOP = {"study": "shop.py", "n": 10, "trials": 4, "test_size": 500, "methods": METHODS}
KL = {"kl": {"radius": [0.5, 1.0]}}


def write_shop(folder, code=STUDY):
    for name, text in {"shop.py": code, "scale.csv": "scale\n2\n", "factor.txt": "1"}.items():
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("shop"))
    write_shop(workflow.folder)
    workflow.run("shop", "--set-threads", "study_trials=2", studies={"shop": SHOP})
    return workflow


@pytest.fixture
def copy(finished, tmp_path):
    """With none of Snakemake's metadata, as after a git clone."""
    ignored = shutil.ignore_patterns(".snakemake")
    return Workflow(shutil.copytree(finished.folder, tmp_path / "copy", ignore=ignored))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path)
    return tmp_path


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize(("change", "solved"), [({}, 0), ({"trials": 5}, 2), ({"balls": KL}, 1)])
def test_new_settings_in_a_copy(copy, change, solved, is_absolute):
    outdir = str(copy.folder) if is_absolute else "."
    planned = copy.planned("shop", outdir=outdir, studies={"shop": SHOP | change})
    assert (planned["study_trials"], planned["study_summary"]) == (solved, bool(solved))


@pytest.mark.parametrize(
    ("name", "text", "solved"),
    [
        ("shop.py", STUDY.replace("SquaredError", "AbsoluteError"), 2),
        ("scale.csv", "scale\n3\n", 2),
        ("factor.txt", "0.5", 1),
    ],
    ids=["code", "a file that compiled code reads", "a file that a worker opens"],
)
def test_new_code_or_an_unlisted_file(copy, name, text, solved):
    (copy.folder / name).write_text(text)
    assert copy.planned("shop", studies={"shop": SHOP})["study_trials"] == solved


def test_a_prefix_of_a_module(finished, workflow):
    shutil.copytree(finished.folder / "results", workflow.folder / "deep" / "results")
    write_shop(workflow.folder)
    snakefile, workflow.root = workflow.root / "Snakefile", workflow.folder
    for trials, solved in [(4, 0), (5, 2)]:
        config = {"studies": {"shop": SHOP | {"trials": trials}}}
        (workflow.folder / "Snakefile").write_text(
            f"module dro:\n    snakefile: {str(snakefile)!r}\n    config: {config}\n"
            "    prefix: 'deep'\nuse rule * from dro as dro_*\n"
        )
        assert workflow.planned("dro_shop")["dro_study_trials"] == solved


def test_a_new_order_of_methods_solves_nothing(copy, monkeypatch):
    monkeypatch.setattr(yaml, "safe_dump", lambda config: yaml.dump(config, sort_keys=False))
    studies = {"shop": SHOP | {"methods": dict(reversed(METHODS.items()))}}
    assert not copy.planned("shop", studies=studies)["study_trials"]
    copy.run("results/shop/summary.csv", studies=studies)
    assert copy.table("results/shop/summary.csv")["method"].tolist() == ["erm", "median", "mean"]


def test_kept_jobs_are_not_shown_under_other_settings(copy):
    copy.run("shop", "--rerun-triggers", "mtime", studies={"shop": SHOP | {"trials": 77}})
    page = (copy.folder / "results/shop/overview.html").read_text("utf-8")
    assert "The settings are not known" in page
    assert "trials: 77" not in page


@pytest.mark.parametrize("default", ['"1"', "None"])
def test_texts_that_look_like_one_number_are_two_settings(workflow, default):
    write_shop(workflow.folder, STUDY.replace('"1"', default))
    study = SHOP | {
        "parameters": {"model": ["1.1", "1.10"]},
        "methods": {"median": METHODS["median"]},
    }
    workflow.run("results/shop/summary.csv", studies={"shop": study})
    summary = workflow.table("results/shop/summary.csv").query("method == 'erm'")
    assert summary[["model", "trials"]].to_numpy().tolist() == [["1.1", 4], ["1.10", 4]]


TABLE = STUDY.replace(
    "def sample(self, rng, n):", "def data(self):\n        rng, n = np.random.default_rng(0), 30"
)


@pytest.mark.parametrize(
    ("code", "hook"),
    [
        (TABLE + "Shop.test_sample = lambda self, rng, n: np.ones((n, 1))", "test_sample"),
        (TABLE + "Shop.risk = lambda self, theta: 1.0", "risk"),
        (STUDY + "Shop.data = lambda self: np.ones((30, 1))", "data"),
        (STUDY + "Shop.risk = Shop.test_sample = lambda self, *given: 1.0", "test_sample"),
    ],
    ids=range(4),
)
def test_a_hook_that_would_go_unused_is_refused(here, code, hook):
    write_shop(here, code)
    with pytest.raises(ValueError, match=f"its method {hook} would never be called"):
        study_tables("shop", **SHOP)


def test_a_sample_may_draw_from_the_studys_own_table(here):
    write_shop(here, TABLE + "Shop.sample = lambda self, rng, n: rng.choice(self.data(), n)")
    assert study_tables("shop", **SHOP)["summary"]["trials"].tolist() == [4, 4, 4]


def test_each_fit_is_one_row_of_the_trials(here):
    found = study_tables("shop", **SHOP, balls=KL, choose="holdout")
    trials, summary = found["trials"], found["summary"]
    errors = trials.groupby(["method", "radius"], sort=False, dropna=False)["risk"].sem()
    assert len(trials) == 4 * len(summary)
    np.testing.assert_allclose(errors, summary["se"])


def test_a_band_is_the_interval_that_the_headline_judges_by(here):
    found = study_tables("shop", **SHOP | {"trials": 5, "methods": {}}, balls=KL, choose="holdout")
    figure = plots.risk_by_n.__wrapped__(found["summary"], found["chosen"])
    bars = [
        bar
        for axes in figure.axes
        for each in axes.collections
        if isinstance(each, LineCollection)
        for bar in each.get_segments()
    ]
    evaluated = comparison.of_study(found["summary"], found["chosen"]).query("method != 'erm'")
    assert sorted(np.ptp(bar[:, 1]) / 2 for bar in bars) == pytest.approx(
        sorted(evaluated["margin"])
    )


def test_a_ball_that_loses_at_every_radius(here):
    found = study_tables("shop", **SHOP | {"trials": 60, "methods": {}}, balls=KL)
    for name in ("summary", "chosen"):
        write_table(found[name], here / f"{name}.csv")
    best = pd.Series(found["summary"].query("method == 'kl'")["minus_erm"]).min()
    first = next(study_headline.lines(here))
    assert f"No listed radius of KL beat ERM: the best, 0.5, lost by {best:.1f}"[:-1] in first
    assert "the same in every trial" not in first
