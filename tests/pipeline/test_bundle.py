"""A bundle holds no path of this machine, verifies elsewhere, and fails after any edit."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import yaml
from running import RIVALS, ROOT, TINY, Workflow, require, write_rivals

from kerneldro.bundles import archive, steps
from kerneldro.bundles.archive import BundleError
from kerneldro.bundles.verifying import verify
from kerneldro.bundles.writing import bundle

TARGETS = ["figure2", "rivals", "backtest", "own_data"]


def command(folder, *arguments):
    line = [sys.executable, "-c", "from kerneldro.cli import main; main()", *map(str, arguments)]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The study is beside the run, and the data outside it, by an absolute path."""
    top = tmp_path_factory.mktemp("private")
    workflow, days = Workflow(top / "run"), pd.date_range("2020-01-01", periods=70, name="day")
    write_rivals(workflow.folder, "\nopen('prices.txt').close()\n")
    code = workflow.folder / "rivals.py"
    code.write_text(code.read_text().replace("return (1 - r", "print('hi')\n    return (1 - r"))
    (workflow.folder / "prices.txt").write_text("4")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.02, (70, 3)), days, [*"ABC"])
    returns.round(4).to_csv(top / "returns.csv")
    path, kl = str(top / "returns.csv"), {"kl": {"radius": 0.1}}
    config = {
        "figure2": TINY | {"n": 10},
        "studies": {
            "rivals": RIVALS | {"inputs": ["prices.txt"], "balls": kl},
            "backtest": {
                "parameters": {"path": path, "cost": 0.01},
                "n": 30,
                "horizon": 10,
                "balls": kl,
            },
        },
        "own_data": {"path": path, "target": "A", "features": ["B", "C"], "task": "regression"}
        | {"balls": ["kl"], "radius": [0.1], "splits": 2, "folds": 2},
    }
    workflow.output = workflow.run(*TARGETS, **config)
    workflow.config, workflow.zip = config, top / "paper.zip"
    workflow.said = command(workflow.folder, "bundle", "--output", workflow.zip)
    assert workflow.said.returncode == 0, workflow.said.stderr
    return workflow


@pytest.fixture(scope="module")
def alone(made):
    """The bundle cut down to each target, so that a test of one waits for no other."""
    paths = {target: made.zip.with_stem(target) for target in TARGETS}
    for target, path in paths.items():
        manifest, _ = archive.unpack(made.zip, root := path.with_suffix(""))
        (root / archive.CHECKSUMS).unlink()
        for other in set(TARGETS) - {target}:
            shutil.rmtree(root / "results" / other)
        archive.pack(root, manifest._replace(targets={target: manifest.targets[target]}), path)
    return paths


def repacked(source, target, edit, anew=True):
    with zipfile.ZipFile(source) as stored:
        files = {name: stored.read(name) for name in stored.namelist()}
    edit(files)
    if anew:
        lines = (
            f"{hashlib.sha256(c).hexdigest()}  {n}\n" for n, c in files.items() if n != "SHA256SUMS"
        )
        files["SHA256SUMS"] = "".join(lines).encode()
    with zipfile.ZipFile(target, "w") as stored:
        for name, content in files.items():
            stored.writestr(name, content)
    return target


def test_it_says_what_it_shares_and_holds_no_path(made):
    assert "prices.txt" in made.said.stdout
    assert "returns.csv" in made.said.stdout
    with zipfile.ZipFile(made.zip) as stored:
        names = stored.namelist()
        assert {"index.html", "rivals.py", "prices.txt", "outside/1/returns.csv"} <= set(names)
        assert not any(b"private" in name.encode() + stored.read(name) for name in names)


def test_it_verifies_in_another_folder_and_writes_nothing_there(made, tmp_path):
    done = command(tmp_path, "verify", made.zip, "--trials", "all")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("This runs the Python code")
    assert len(re.findall(r": (\d+) of \1 trials ran again", done.stdout)) == len(TARGETS)
    assert not list(tmp_path.iterdir())


def test_no_run_runs_no_code(made, alone, tmp_path):
    def trap(files):
        files["rivals.py"] = files["rivals.py"].replace(
            b"open('prices.txt')", b"open('absent.txt')"
        )
        page = "results/rivals/overview.html"
        files[page] = files[page].replace(b"open(&#x27;prices", b"open(&#x27;absent")
        for name in (page, "results/rivals/versions.yaml"):
            before = hashlib.sha256((made.folder / "rivals.py").read_bytes()).hexdigest()
            files[name] = files[name].replace(
                before.encode(), hashlib.sha256(files["rivals.py"]).hexdigest().encode()
            )

    path, said = repacked(alone["rivals"], tmp_path / "b.zip", trap), []
    verify(path, 0, said.append)
    assert "--no-run was given" in said[-1]
    with pytest.raises(BundleError, match=r"absent\.txt"):
        verify(path, 1, said.append)


@pytest.mark.parametrize(
    "name",
    [
        "results/figure2/summary.csv",
        "results/figure2/trials.csv",
        "results/figure2/jobs/B1_d5_n10_etaall_seed0.csv",
        "results/rivals/chosen.csv",
        "results/rivals/chosen.tex",
        "results/rivals/headline.txt",
        "results/backtest/backtest.csv",
        "results/own_data/summary.csv",
    ],
)
def test_one_edited_number_fails(alone, tmp_path, name):
    def edit(files):
        files[name] = re.sub(rb"\d\.\d{2,}", lambda found: b"9" + found[0], files[name], count=1)

    source = alone[name.split("/")[1]]
    with pytest.raises(BundleError, match=f"{name} does not have its checksum"):
        verify(repacked(source, tmp_path / "b.zip", edit, anew=False), 0, print)
    with pytest.raises(BundleError, match=r"does not follow.* line \d+.* should have"):
        verify(repacked(source, tmp_path / "b.zip", edit), 0, print)


def forged(alone, tmp_path, change):
    """With all that follows from the change made again."""
    manifest, _ = archive.unpack(alone["rivals"], root := tmp_path / "forged")
    own = change(root, manifest.targets["rivals"])
    with steps.inside(root):
        for step in own:
            if step.function in steps.SUMMARIES | steps.TEXTS:
                steps.perform(step, root, root)
    (root / archive.CHECKSUMS).unlink()
    archive.pack(
        root, manifest._replace(targets=manifest.targets | {"rivals": own}), tmp_path / "b.zip"
    )
    return tmp_path / "b.zip"


def test_a_forged_trial_is_found_by_running_it(alone, tmp_path):
    def change(root, own):
        table = pd.read_csv(path := root / own[0].paths[-1])
        table.loc[3, "risk"] *= 0.999
        table.to_csv(path, index=False)
        return own

    verify(path := forged(alone, tmp_path, change), 0, print)
    with pytest.raises(BundleError, match="running it again: line 5, column 'risk'"):
        verify(path, None, print)


def test_a_method_that_was_left_out_is_missed(alone, tmp_path):
    def change(root, own):
        (root / (lost := own[1].paths[-1])).unlink()
        own[2].inputs["jobs"].remove(lost)
        return [own[0], *own[2:]]

    with pytest.raises(BundleError, match="not those that its settings ask for"):
        verify(forged(alone, tmp_path, change), 1, print)


def in_manifest(**keys):
    return lambda files: files.update(
        {"manifest.json": json.dumps(json.loads(files["manifest.json"]) | keys).encode()}
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (in_manifest(format_version=2), "Upgrade kerneldro"),
        (in_manifest(targets=[1]), "is damaged"),
        (in_manifest(folder="../.."), "is damaged"),
        (lambda files: files.pop("manifest.json"), "no kerneldro bundle"),
        (lambda files: files.update({"../outside.txt": b""}), "a path that leaves it"),
        (
            lambda files: files.update({"results/rivals/more.csv": b""}),
            "no step of the bundle made",
        ),
        (
            lambda files: files.update(
                {
                    "manifest.json": files["manifest.json"].replace(
                        b"summary.summarise", b"summary.other"
                    )
                }
            ),
            "unknown step",
        ),
    ],
)
def test_an_odd_bundle(alone, tmp_path, edit, cause):
    with pytest.raises(BundleError, match=cause):
        verify(repacked(alone["rivals"], tmp_path / "b.zip", edit), 0, print)


def test_a_damaged_or_oversized_zip(made, tmp_path, monkeypatch):
    whole = made.zip.read_bytes()
    for content in (b"", whole[:-100], whole[:5000] + bytes(99) + whole[5099:]):
        (tmp_path / "b.zip").write_bytes(content)
        with pytest.raises(BundleError, match="is damaged"):
            verify(tmp_path / "b.zip", 0, print)
    monkeypatch.setattr(archive, "MOST_BYTES", len(whole))
    with pytest.raises(BundleError, match="too large"):
        verify(made.zip, 0, print)


@pytest.mark.parametrize(
    ("name", "added", "cause"),
    [
        ("prices.txt", "0", r"prices\.txt has changed"),
        ("rivals.py", "X = 1\n", r"rivals\.py.* has changed"),
        ("results/rivals/summary.csv", "\n", "was changed by hand"),
        (
            "rivals.py",
            "# From {folder}/old.py\n",
            r"rivals\.py, line \d+ has a path of this machine",
        ),
    ],
)
def test_a_change_since_the_run_is_refused(made, tmp_path, name, added, cause):
    folder = shutil.copytree(made.folder, tmp_path / "copy")
    with (folder / name).open("a") as file:
        file.write(added.format(folder=folder))
    with chdir(folder), pytest.raises(BundleError, match=cause):
        bundle(["rivals"], {}, tmp_path / "b.zip", print)
    assert not (tmp_path / "b.zip").exists()


def test_other_settings_a_missing_target_and_a_file_in_the_way(made, tmp_path):
    (tmp_path / "notes.zip").write_text("mine")
    with chdir(made.folder):
        bundle(["figure2"], made.config, tmp_path / "b.zip", print)
        with pytest.raises(BundleError, match=r"another figure2\.trials"):
            bundle(
                ["figure2"],
                {"figure2": made.config["figure2"] | {"trials": 9}},
                tmp_path / "b.zip",
                print,
            )
        with pytest.raises(BundleError, match="no finished results of theory"):
            bundle(["theory"], {}, tmp_path / "b.zip", print)
        with pytest.raises(BundleError, match="exists and is no bundle"):
            bundle(["figure2"], {}, tmp_path / "notes.zip", print)


def test_a_bundle_of_format_1_verifies():
    said = []
    verify(ROOT / "tests" / "data" / "format_1" / "bundle.zip", None, said.append)
    assert sum("gave the same numbers" in line for line in said) == 3


def test_only_another_release_may_word_a_claim_in_another_way(made, tmp_path):
    def edit(files):
        name = "results/figure2/claims.csv"
        files[name] = files[name].replace(b"untested", b"agrees", 1)

    with pytest.raises(BundleError, match=r"claims\.csv does not follow"):
        verify(repacked(made.zip, tmp_path / "b.zip", edit), 0, print)
    said, stored = [], ROOT / "tests" / "data" / "format_1" / "bundle.zip"
    verify(repacked(stored, tmp_path / "c.zip", edit), 0, said.append)
    assert any("claims.csv, which differs" in line for line in said)


def test_the_page_opens_with_the_finding_and_loads_nothing(made):
    page = (made.folder / "results/rivals/overview.html").read_text("utf-8")
    parts = ["ERM&#x27;s true risk is", "<img", "<table", "summary.csv", "trials: 4", "def shrunk"]
    assert (places := [page.index(each) for each in parts]) == sorted(places)
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert (
        "prices.txt"
        in yaml.safe_load((made.folder / "results/rivals/versions.yaml").read_text())["files"]
    )


def test_a_run_shows_a_bar_then_its_result(made):
    assert len(made.output.partition("0 of ")[0].splitlines()) <= 3
    assert "Finished jobid" not in made.output
    assert "chosen by cv" in made.output
    assert len(paths := re.findall(r"\S+/rivals/\S+\.(?:pdf|html)", made.output)) == 6
    assert all((made.folder / path).exists() for path in paths)
    assert set(made.table("results/rivals/chosen.csv")["choose"]) == {"hindsight", "cv"}


def test_a_label_reaches_the_tables_and_a_print_reaches_the_log(made):
    results = made.folder / "results" / "rivals"
    assert r"50\% \& co" in (results / "summary.tex").read_text()
    assert "50% & co" in made.output
    assert "hi" not in made.output.split()
    assert any("hi" in log.read_text().split() for log in results.rglob("*shrunk*.log"))


def test_a_backtest_draws_wealth_and_speaks_of_test_losses(made):
    figures = made.folder / "figures" / "backtest"
    captions = "".join(path.read_text() for path in figures.glob("*.txt"))
    assert (figures / "wealth.png").exists()
    assert "test loss" in captions
    (said,) = re.findall(r"(?m)^backtest\n(?:  .*\n)+", made.output)
    assert "true risk" not in captions + said


def test_every_table_compiles_and_fits_a_column(made, tmp_path):
    require(shutil.which("pdflatex"), "pdflatex")
    paths = sorted(made.folder.glob("results/*/*.tex"))
    boxes = "".join(
        rf"\sbox0{{\input{{{path}}}}}\typeout{{WIDTH \the\wd0}}\usebox0\par " for path in paths
    )
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{start}{boxes}\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, check=True
    )
    widths = dict(zip(paths, map(float, re.findall(rb"WIDTH ([\d.]+)", done.stdout)), strict=True))
    assert not {path: width for path, width in widths.items() if width > 3.3 * 72.27}
