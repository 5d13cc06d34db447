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

from kerneldro.bundles import archive, contents
from kerneldro.bundles.archive import BundleError
from kerneldro.bundles.verifying import verify
from kerneldro.bundles.writing import bundle
from kerneldro.pipeline.tables import read_table, write_table
from kerneldro.pipeline.target import Kind
from kerneldro.targets.study.target import TRIALS

TARGETS = ["figure2", "rivals", "backtest", "own_data"]
FORMAT_1 = ROOT / "tests" / "data" / "format_1" / "bundle.zip"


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
    (top / "w.txt").write_text("0.5")
    with code.open("a") as file:
        file.write(
            "\n\ndef from_file(loss, data, file):\n"
            "    return shrunk(loss, data, float(open(file).read()))\n"
        )
    from_file = {"from_file": {"method": "rivals.py:from_file", "file": str(top / "w.txt")}}
    path, kl = str(top / "returns.csv"), {"kl": {"radius": 0.1}}
    config = {
        "figure2": TINY | {"n": 10},
        "studies": {
            "rivals": RIVALS
            | {
                "inputs": ["prices.txt", str(top / "w.txt")],
                "balls": kl,
                "methods": RIVALS["methods"] | from_file,
            },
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
    """A bundle of each target, so that a test of one waits for no other."""
    paths = {target: made.zip.with_stem(target) for target in TARGETS}
    with chdir(made.folder):
        for target, path in paths.items():
            bundle([target], {}, path, print)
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
    assert done.stdout.splitlines()[-1] == "Verified. Not checked: the measured times."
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


def forged(source, tmp_path, change):
    """`change` edits the unpacked bundle, or its plan. The tables and texts are then made again."""
    manifest, _ = archive.unpack(source, root := tmp_path / "forged")
    with contents.inside(root):
        target = contents.planned("rivals", contents.stored_config(root, "rivals"))
        change(root, target)
        for step in target.steps:
            if step.rule.kind in (Kind.SUMMARY, Kind.TEXT):
                contents.make_again(step, root, root)
    (root / archive.CHECKSUMS).unlink()
    archive.pack(root, manifest, tmp_path / "b.zip")
    return tmp_path / "b.zip"


def in_jobs(edit):
    def change(root, target):
        for step in target.computed:
            if step.rule is TRIALS:
                write_table(edit(read_table(root / step.path)), root / step.path)

    return change


def lowered_under_a_wide_gap(table):
    is_own = table["radius"] > 0
    table.loc[is_own, ["risk", "minus_erm"]] -= 1
    return table.assign(gap=50.0) if "gap" in table else table


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda table: table.assign(risk=0.999 * table["risk"]), "line 2, column 'risk'"),
        (lowered_under_a_wide_gap, "line 2, column 'gap' has 50"),
        (
            lambda table: lowered_under_a_wide_gap(table).assign(
                gap=50.0 * (table["radius"] > 0) + table["gap"]
            ),
            "line 3",
        ),
        (lambda table: table.drop(columns=["test_se", "minus_erm_test_se"]), "lacks the column"),
    ],
)
def test_forged_trials_are_found_by_running_them(alone, tmp_path, edit, cause):
    path = forged(alone["rivals"], tmp_path, in_jobs(edit))
    with pytest.raises(BundleError, match=f"running it again: .*{cause}"):
        verify(path, None, print)


def test_a_trial_that_was_left_out_is_missed(alone, tmp_path):
    path = forged(alone["rivals"], tmp_path, in_jobs(lambda table: table.query("trial != 2")))
    with pytest.raises(BundleError, match="does not have the trials that its settings ask for"):
        verify(path, 0, print)


@pytest.mark.parametrize("forgery", ["left out", "relabelled"])
def test_a_summary_follows_the_settings_and_not_the_manifest(alone, tmp_path, forgery):
    def change(root, target):
        (summary,) = (step for step in target.steps if "jobs" in step.inputs)
        if forgery == "left out":
            summary.inputs["jobs"].pop()
        else:
            summary.job.settings["labels"] = {"kl": "50% & co", "shrunk": "KL"}

    with pytest.raises(BundleError, match=r"summary\.csv does not follow"):
        verify(forged(alone["rivals"], tmp_path, change), 0, print)


def test_a_manifest_that_tells_of_another_plan(alone, tmp_path):
    def edit(files):
        manifest = json.loads(files["manifest.json"])
        del manifest["targets"]["rivals"]["variants"]["shrunk"]
        files["manifest.json"] = json.dumps(manifest).encode()

    with pytest.raises(BundleError, match="not those that its settings ask for"):
        verify(repacked(alone["rivals"], tmp_path / "b.zip", edit), 1, print)


def replacing(name, old, new):
    def edit(files):
        files[name], count = re.subn(old, new, files[name], count=1)
        assert count

    return edit


def test_another_release_excuses_words_and_no_numbers(alone, tmp_path):
    def under_another(edit):
        path = repacked(alone["rivals"], tmp_path / "a.zip", in_manifest(library="other"))
        verify(repacked(path, tmp_path / "b.zip", edit), 0, (said := []).append)
        return said[-1]

    name = "results/rivals/comparison.tex"
    with pytest.raises(BundleError, match=r"comparison\.tex does not follow"):
        under_another(
            replacing(
                name, rb"& \$([-+])", lambda found: b"& $" + {b"-": b"+", b"+": b"-"}[found[1]]
            )
        )
    last = under_another(replacing(name, b"Method", b"Approach"))
    assert last.startswith("Checked in part")
    assert name in last
    assert "Verified" not in last


def in_manifest(**keys):
    return lambda files: files.update(
        {"manifest.json": json.dumps(json.loads(files["manifest.json"]) | keys).encode()}
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (in_manifest(format_version=3), "Upgrade kerneldro"),
        (in_manifest(targets=[1]), "is damaged"),
        (in_manifest(folder="../.."), "is damaged"),
        (lambda files: files.pop("manifest.json"), "no kerneldro bundle"),
        (lambda files: files.update({"../outside.txt": b""}), "a path that leaves it"),
        (
            lambda files: files.update({"results/rivals/more.csv": b""}),
            "no step of the bundle made",
        ),
        (replacing("config.yaml", b"trials: 4", b"trials: 5000"), "does not have the settings"),
        (replacing("index.html", b"rivals<", b"winners<"), r"index\.html does not follow"),
        (lambda files: files.pop("figures/rivals/risk_by_radius.pdf"), "is missing"),
        *(
            (
                lambda files, kind=kind: files.update(
                    {
                        f"figures/rivals/comparison.{kind}": files[
                            f"figures/rivals/value_by_risk.{kind}"
                        ]
                    }
                ),
                "is not the figure that its tables give",
            )
            for kind in ("pdf", "png")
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
        ("results/rivals/summary.csv", "\n", "is damaged or incomplete"),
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


def test_a_file_that_inputs_does_not_list_is_named(workflow, tmp_path):
    write_rivals(workflow.folder, "\nopen('unlisted.txt').close()\n")
    (workflow.folder / "unlisted.txt").write_text("4")
    workflow.run("line", studies={"line": RIVALS | {"balls": {}}})
    with chdir(workflow.folder), pytest.raises(BundleError, match=r"reads unlisted\.txt: list"):
        bundle([], {}, tmp_path / "b.zip", print)


def test_what_the_users_code_writes_stays_out(workflow, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_rivals(workflow.folder, "\nimport helper\nopen('cache.txt', 'w').close()\n")
    (workflow.folder / "helper.py").write_text("X = 1\n")
    workflow.run("line", studies={"line": RIVALS | {"balls": {}}})
    with chdir(workflow.folder):
        bundle([], {}, tmp_path / "b.zip", print)
    with zipfile.ZipFile(tmp_path / "b.zip") as stored:
        assert not [name for name in stored.namelist() if "cache" in name]


@pytest.mark.parametrize("trials", [None, 0])
def test_a_bundle_of_format_1_is_checked(trials):
    verify(FORMAT_1, trials, (said := []).append)
    assert sum("gave the same numbers" in line for line in said) == 3 * (trials is None)
    assert "the figures of rivals" in said[-1].partition("Not checked")[2]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (replacing("results/rivals/summary.csv", rb"\.\d", b".99"), r"summary\.csv does not"),
        (
            replacing("results/rivals/trials.csv", rb",0\.0,0,0,\d", b",0.0,0,0,99"),
            r"trials\.csv does not",
        ),
        (replacing("config.yaml", b"trials: 3", b"trials: 5000"), "does not have the settings"),
    ],
)
def test_a_forged_bundle_of_format_1(tmp_path, edit, cause):
    with pytest.raises(BundleError, match=cause):
        verify(repacked(FORMAT_1, tmp_path / "b.zip", edit), 0, print)


def test_only_another_release_may_word_a_claim_in_another_way(alone, tmp_path):
    edit = replacing("results/figure2/claims.csv", b"not in this grid", b"not tried")
    with pytest.raises(BundleError, match=r"claims\.csv does not follow"):
        verify(repacked(alone["figure2"], tmp_path / "b.zip", edit), 0, print)
    verify(repacked(FORMAT_1, tmp_path / "c.zip", edit), 0, (said := []).append)
    assert re.match(r"Checked in part.*claims\.csv", said[-1])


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
    assert "chosen by cross-validation" in made.output
    assert len(paths := re.findall(r"\S+/rivals/\S+\.(?:pdf|html)", made.output)) == 5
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
