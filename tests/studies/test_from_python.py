"""`run_study` and `load_results`, beside the pipeline and in a notebook's kernel."""

import runpy
import shutil
import zipfile

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from running import ROOT, Workflow, undocumented_columns

import kerneldro as kd
from kerneldro.bundles.verifying import verify
from kerneldro.bundles.writing import bundle

BAKERY = """
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import kerneldro as kd


class Bakery(kd.Study):
    growth = 1.0

    def loss(self):
        return kd.Newsvendor(holding=1, backorder=4)

    def days(self, seed, count):
        rng = np.random.default_rng(seed)
        heat = rng.uniform(0, 30, count)
        return pd.DataFrame({"bread": (5 + heat) * rng.gamma(9, 1 / 9, count), "heat": heat})

    def data(self):
        return self.days(0, 60)

    def test_data(self):
        return self.days(1, 20)[["heat", "bread"]] * [1, self.growth]

    def covariates(self):
        return ["heat"]

    def metrics(self, theta, rows):
        return {"sold out": np.mean(rows > theta)}


def forest(loss, data, covariates, depth):
    return RandomForestRegressor(5, max_depth=depth).fit(covariates, data[:, 0])
"""
KEYS = {
    "n": [20, 30],
    "trials": 4,
    "choose": ["holdout"],
    "test_parameters": {"growth": [1, 1.5]},
    "balls": {"kl": {"radius": [0, 0.1], "neighbours": [5, 10], "tune": ["radius", "neighbours"]}},
}


def forest(method):
    return {"forest": {"method": method, "depth": [1, None], "tune": ["depth"]}}


@pytest.fixture(scope="module")
def solved(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("bakery"))
    (workflow.folder / "bakery.py").write_text(BAKERY)
    study = KEYS | {"study": "bakery.py", "methods": forest("bakery.py:forest")}
    workflow.run("bakery", studies={"bakery": study})
    return workflow.folder


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_numbers_are_the_pipelines_and_no_file_is_written(solved, jobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, state = runpy.run_path(solved / "bakery.py"), np.random.get_state()[1]  # noqa: NPY002
    ours = kd.run_study(code["Bakery"](), methods=forest(code["forest"]), jobs=jobs, **KEYS)
    stored = kd.load_results(solved / "results" / "bakery")
    assert set(ours.tables) == set(stored.tables)
    for name, table in ours.tables.items():
        columns = [each for each in table if not each.endswith("_seconds")]
        assert list(table) == list(stored.tables[name])
        pd.testing.assert_frame_equal(
            table[columns], stored.tables[name][columns], check_exact=True
        )
    assert ours.headline == stored.headline
    drawn = {path.stem for path in solved.glob("figures/bakery/*.png")}
    assert set(ours.figures) == set(stored.figures) == drawn
    assert not list(tmp_path.iterdir())
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_models_and_policies_are_bundled_and_verified(solved, monkeypatch):
    monkeypatch.chdir(solved)
    bundle(["bakery"], {}, solved / "paper.zip", print)
    verify(solved / "paper.zip", None, (said := []).append)
    assert said[-1].startswith("Verified.")


def test_the_manual_explains_every_column_but_the_users_own(solved):
    tuned = {"chosen_radius", "chosen_neighbours", "chosen_depth", "neighbours", "depth"}
    assert undocumented_columns(solved / "results" / "bakery") == {"growth", *tuned}


def test_in_a_notebook_with_classes_from_a_cell_and_two_jobs(tmp_path):
    run = f"results = kd.run_study(Bakery(), jobs=2, methods={forest('F')}, **{KEYS})\nresults"
    sources = [BAKERY, run.replace("'F'", "forest"), "results.plot('risk_by_shift')"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    (*bars, shown), (picture,) = (cell.outputs for cell in notebook.cells[1:])
    assert "so far" in bars[0].text
    assert "<table>" in shown.data["text/html"]
    assert "forest" in shown.data["text/html"]
    assert picture.data["image/png"]


def test_a_study_keeps_the_parameters_that_it_was_made_with():
    class Shop(kd.Study):
        scale, items = 1.0, 1

        def loss(self):
            return kd.Newsvendor(1, 4)

        def sample(self, rng, n):
            return np.full((n, self.items), self.scale)

    keys = {"n": np.array([5]), "trials": 2, "test_size": 100, "balls": {"kl": {"radius": 1}}}
    trials = kd.run_study(Shop(scale=7.0), parameters={"items": range(1, 3)}, **keys).trials
    assert set(trials["scale"]) == {7}
    assert trials["decision: theta[0]"].tolist() == pytest.approx([7] * 8)


def test_the_first_releases_results_load_and_draw(tmp_path):
    first = ROOT / "tests" / "data" / "format_1"
    shutil.unpack_archive(first / "smoke_results.tar.gz", tmp_path, filter="data")
    zipfile.ZipFile(first / "bundle.zip").extractall(tmp_path / "bundle")
    for folder in [*tmp_path.glob("results/*"), *tmp_path.glob("bundle/results/*")]:
        results = kd.load_results(folder)
        assert set(results.tables) == {path.stem for path in folder.glob("*.csv")}
        assert results.figures
        assert all(results.plot(name).axes for name in results.figures)
        assert results._repr_html_()
    with pytest.raises(ValueError, match=r"no tables of results\. Try .*own_data"):
        kd.load_results(tmp_path)
