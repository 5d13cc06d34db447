"""What was written against the first release, or by it, still works."""

import json
import runpy
import shutil

import pytest
import yaml
from running import ROOT, SMOKE, TINY

import kerneldro as kd

FIRST = ROOT / "tests" / "data" / "format_1"


def test_an_old_program_gives_the_same_answers():
    expected = json.loads((FIRST / "answers.json").read_text())
    assert runpy.run_path(FIRST / "program.py")["answers"] == pytest.approx(expected, rel=1e-5)


def test_an_old_results_folder_is_reused_with_nothing_solved_again(workflow):
    jobs = shutil.copytree(FIRST / "jobs", workflow.folder / "results" / "figure2" / "jobs")
    stamps = {path: path.stat().st_mtime_ns for path in jobs.iterdir()}
    workflow.run("--rerun-triggers", "mtime", figure2=TINY)
    assert {path: path.stat().st_mtime_ns for path in jobs.iterdir()} == stamps
    assert workflow.table("results/figure2/summary.csv")["trials"].tolist() == [6] * 6
    # Nothing says what made those jobs, so the page claims no settings for them.
    results = workflow.folder / "results" / "figure2"
    assert yaml.safe_load((results / "config.yaml").read_text()) is None
    assert "The settings are not known" in (results / "overview.html").read_text("utf-8")
    assert workflow.planned(figure2=TINY)["figure2_trials"] == 2


def test_old_results_of_the_other_targets_need_only_the_new_experiments(workflow):
    shutil.unpack_archive(FIRST / "smoke_results.tar.gz", workflow.folder, filter="data")
    results = workflow.folder / "results"
    old = [*results.glob("*/jobs/*"), results / "own_data" / "coefficients.csv"]
    stamps = [path.stat().st_mtime_ns for path in old]
    before = workflow.table("results/own_data/summary.csv").set_index("method")
    config = yaml.safe_load(SMOKE.read_text()) | {"outdir": "."}
    # The second run finds ERM's table, which is newer than the old jobs.
    for _ in range(2):
        workflow.run("theory", "least_squares", "own_data", "--rerun-triggers", "mtime", **config)
        assert [path.stat().st_mtime_ns for path in old] == stamps
    new = {path.name for path in results.glob("*/jobs/*") if path not in old}
    assert new == {"erm_seed0.csv", "ridge_seed0.csv", "whole_box_n5_seed0.csv"}
    after = workflow.table("results/own_data/summary.csv").set_index("method")
    assert after.loc["mmd", "minus_erm"] == before.loc["mmd", "minus_erm"]


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == kd.__version__
