"""Every target on the smoke preset, and the report of them all."""

import json
import os
import re
import shutil
import subprocess
from contextlib import chdir

import numpy as np
import pytest
import yaml
from running import SMOKE, Workflow, require, undocumented_columns

from kerneldro.bundles.verifying import verify
from kerneldro.bundles.writing import bundle

TARGETS = ["figure2", "theory", "least_squares", "own_data", "arks", "suite"]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory, fashion_mnist):
    workflow = Workflow(tmp_path_factory.mktemp("smoke"))
    workflow.run(*TARGETS, "--configfile", SMOKE)
    return workflow


def test_every_target_leaves_its_figures_and_tables(smoke):
    out = smoke.folder / "runs" / "smoke"
    counts = {"theory": 6, "least_squares": 2, "own_data": 1, "arks": 4, "suite": 2}
    for target, figures in counts.items():
        for kind in ("pdf", "png"):
            assert len(list(out.glob(f"figures/{target}/*.{kind}"))) == figures
        assert (out / "results" / target / "versions.yaml").exists()
    assert len(smoke.table(out / "results/least_squares/summary.csv")) == 18
    assert smoke.table(out / "results/own_data/summary.csv")["se"].gt(0).all()
    assert not smoke.planned(*TARGETS, "--configfile", SMOKE)


@pytest.mark.parametrize("target", TARGETS)
def test_the_manual_explains_every_column(smoke, target):
    (folder,) = smoke.folder.glob(f"**/results/{target}")
    assert not undocumented_columns(folder)


def test_figure2_keeps_to_the_presets_folder_and_settings(smoke):
    out = smoke.folder / "runs" / "smoke"
    assert not (smoke.folder / "results").exists()
    assert len(list(out.glob("results/figure2/jobs/*.csv"))) == 4
    for panel in "ab":
        assert (out / f"figures/figure2{panel}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"figures/figure2{panel}.png").read_bytes().startswith(b"\x89PNG")
    summary = smoke.table(out / "results/figure2/summary.csv")
    assert summary["trials"].tolist() == [8] * 6
    assert summary["max_gap"].max() < 1e-9
    assert len(smoke.table(out / "results/figure2/trials.csv")) == 48
    saved = yaml.safe_load((out / "results/figure2/config.yaml").read_text())
    assert saved["figure2"] == yaml.safe_load(SMOKE.read_text())["figure2"]
    assert "numpy" in yaml.safe_load((out / "results/figure2/versions.yaml").read_text())


def test_arks_learns_and_stays_under_its_certificate(smoke):
    headline = smoke.table("runs/smoke/results/arks/headline.csv")
    assert headline["method"].tolist() == ["erm", "arks", "wrm", "pgd", "lipschitz"]
    assert (headline["clean"] < 0.5).all()
    assert (headline["white_box"] > headline["clean"]).all()
    arks = smoke.table("runs/smoke/results/arks/summary.csv").query("method == 'arks'")
    assert set(arks["certificate"]) == {"estimate"}
    assert (
        arks["mean_log_loss"] < np.log(arks["mean_smoothed"]) + arks["rho"] / arks["setting"]
    ).all()


def test_no_attack_beats_a_proof(smoke):
    rows = smoke.table("runs/smoke/results/arks/summary.csv").query("certificate == 'proved'")
    assert set(rows["method"]) == {"lipschitz"}
    assert (rows["error"] <= rows["error_bound"]).all()
    sized = rows.dropna(subset="proved_error")
    assert set(sized["attack"]) == {"pgd_l2", "foolbox_l2"}
    assert ((sized["error"] <= sized["proved_error"]) & (sized["proved_error"] < 1)).all()


def test_the_report_opens_offline_in_a_browser(smoke):
    smoke.run(*TARGETS, "--report", "report.html", "--configfile", SMOKE)
    page = (smoke.folder / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"""<(script|link|img)[^>]+(src|href)=["']https?:""", page)
    results = json.JSONDecoder().raw_decode(page.rpartition("var results = ")[2])[0].values()
    assert len(results) == 17 + len(TARGETS)
    assert all(len(result["caption"]) > 40 for result in results)
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    require(browser, "Chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command += [f"--user-data-dir={smoke.folder}/browser", (smoke.folder / "report.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    shown = re.sub(r"(?s)<script.*?</script>", "", shown)
    assert all(f">{word}<" in shown for word in [*TARGETS, "Statistics"])


def test_a_bundle_of_every_target_verifies_and_says_what_it_left(smoke, tmp_path):
    said = []
    with chdir(smoke.folder):
        bundle([], yaml.safe_load(SMOKE.read_text()), tmp_path / "all.zip", print)
    verify(tmp_path / "all.zip", 2, said.append)
    repeated = {line.partition(":")[0] for line in said if "ran again" in line}
    assert repeated == set(TARGETS) - {"arks"}
    assert said[-1].startswith("Verified. Not checked: ")
    assert "the jobs of arks" in said[-1]
