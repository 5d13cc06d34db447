"""Installed outside the checkout, used as a module, and run in conda environments."""

import runpy
import shutil
import subprocess
import sys

import pytest
import yaml
from running import RIVALS, ROOT, SMOKE, TINY, require, write_rivals

from kerneldro.pipeline.tables import read_table

SUMMARY = "runs/smoke/results/figure2/summary.csv"


def call(*command, cwd, ok=True):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "workflow", "config", "envs", "profiles"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("Snakefile", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_makes_figure_2(source, repository, tmp_path):
    call(sys.executable, "-m", "venv", "new env", cwd=tmp_path)
    pip, kerneldro = (tmp_path / "new env" / "bin" / name for name in ("pip", "kerneldro"))
    package = f"git+{repository.as_uri()}"
    if source == "wheel":
        call(pip, "wheel", "--no-deps", repository, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    call(pip, "install", package, "-c", ROOT / "envs" / "requirements.txt", cwd=tmp_path)
    work = tmp_path / "work"
    work.mkdir()
    call(kerneldro, "run", "--cores", 2, "--preset", "smoke", cwd=work)
    assert read_table(work / SUMMARY)["trials"].tolist() == [8] * 6
    assert (work / "runs/smoke/figures/figure2b.pdf").exists()

    (shop := tmp_path / "shop").mkdir()
    call(kerneldro, "init", "--study", "shop", cwd=shop)
    small = "studies={shop: {trials: 2, n: 10, parameters: {scale: 1}}}"
    call(kerneldro, "run", "shop", "--cores", 2, "--config", small, cwd=shop)
    assert set(read_table(shop / "results/shop/summary.csv")["method"]) == {
        "erm",
        "wasserstein",
        "kl",
    }
    assert "@" in (shop / "results/shop/references.bib").read_text()

    call(kerneldro, "init", cwd=work)
    written = (work / "config.yaml").read_text()
    assert written == (ROOT / "config" / "config.yaml").read_text()
    (work / "config.yaml").write_text(written.replace("B: [1, 10, 100]", "B: [7]"))
    assert "File exists" in call(kerneldro, "init", cwd=work, ok=False)
    assert "jobs/B7_d5_n10" in call(kerneldro, "run", "--dry-run", cwd=work)
    refusal = call(kerneldro, "run", "arks", "--cores", 1, cwd=work, ok=False)
    assert "pip install torch" in refusal
    assert "Traceback" not in refusal


def test_another_snakefile_uses_it_as_a_module(workflow):
    manual = (ROOT / "docs" / "configuration.md").read_text()
    (workflow.folder / "Snakefile").write_text(manual.split("```snakemake\n")[1].split("```")[0])
    workflow.root = workflow.folder
    workflow.run()
    assert set(workflow.table("dro/results/figure2/summary.csv")["n"]) == {10, 50}
    assert (workflow.folder / "dro/figures/figure2a.png").exists()


def test_a_module_runs_a_users_ball_and_function(workflow):
    write_rivals(workflow.folder)
    config = {"outdir": "dro", "studies": {"line": RIVALS}}
    (workflow.folder / "Snakefile").write_text(
        "import kerneldro\n"
        "module dro:\n"
        "    snakefile: kerneldro.snakefile()\n"
        f"    config: {config}\n"
        "use rule * from dro as dro_*\n"
    )
    workflow.root = workflow.folder
    workflow.run("dro_line")
    methods = set(workflow.table("dro/results/line/summary.csv")["method"])
    assert methods == {"erm", "mmd", "hellinger", "shrunk"}


def test_the_conda_files_follow_the_pins():
    writer = runpy.run_path(ROOT / "envs" / "write_conda.py")
    for name in writer["SOURCES"]:
        assert (ROOT / "envs" / name).read_text() == writer["environment"](name)


def test_conda_runs_the_smoke_grid(workflow):
    require(shutil.which("conda"), "conda on the PATH")
    (workflow.folder / "condarc").write_text("channels: [conda-forge]\ndefault_channels: []\n")
    workflow.environment["CONDARC"] = str(workflow.folder / "condarc")
    workflow.run("--sdm", "conda", "--configfile", SMOKE)
    in_conda = workflow.table(SUMMARY)
    versions = yaml.safe_load((workflow.folder / SUMMARY).with_name("versions.yaml").read_text())
    pins = (ROOT / "envs" / "kerneldro.yaml").read_text()
    assert all(f"{name}=={versions[name]}" in pins for name in ("numpy", "scipy", "pandas"))
    assert "Activating conda environment" in workflow.run(
        "--sdm", "conda", "-F", figure2=TINY, progress=False
    )
    workflow.run(SUMMARY, "--forceall", "--configfile", SMOKE)
    # Another build of BLAS may round differently.
    risks = workflow.table(SUMMARY)["mean_excess_risk"]
    assert in_conda["mean_excess_risk"].tolist() == pytest.approx(risks, rel=1e-7, abs=0)
