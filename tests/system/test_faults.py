"""Real processes, killed and hindered. A rerun must end with an undisturbed run's bytes."""

import resource
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from running import Workflow

GRID = {"B": 1, "d": 5, "n": [10, 20, 30], "eta": [0.01, 0.1], "trials": 80}
JOBS = "results/figure2/jobs"
FINAL = ["results/figure2/trials.csv", "results/figure2/summary.csv", "figures/figure2a.pdf"]


@pytest.fixture(scope="module")
def finished_folder(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("undisturbed"))
    workflow.run(figure2=GRID)
    return workflow.folder


@pytest.fixture(scope="module")
def undisturbed(finished_folder):
    return [(finished_folder / name).read_bytes() for name in FINAL]


@pytest.fixture
def workflow(tmp_path):
    return Workflow(tmp_path / "mes résultats (été)")


def assert_recovers(workflow, undisturbed, kept=()):
    stamps = [path.stat().st_mtime_ns for path in kept]
    workflow.run(*FINAL, figure2=GRID)
    assert [(workflow.folder / name).read_bytes() for name in FINAL] == undisturbed
    assert [path.stat().st_mtime_ns for path in kept] == stamps
    assert not list(workflow.folder.glob("results/**/.*.partial"))


@contextmanager
def paused_in_second_job(workflow):
    """Yield Snakemake, its stopped second job, and the first job's table."""
    with open(workflow.folder / "first.log", "w") as log:
        command = workflow.command(*FINAL, figure2=GRID, progress=False, cores=1)
        snakemake = psutil.Popen(command, cwd=workflow.folder, stdout=log, stderr=log)
    deadline, job = time.monotonic() + 300, None
    try:
        while job is None:
            assert snakemake.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
            if len(list(workflow.folder.glob("results/figure2/logs/B*.log"))) == 2:
                job = snakemake.children(recursive=True)[-1]
        job.suspend()
        yield snakemake, job, list(workflow.folder.glob(f"{JOBS}/*.csv"))[:1]
    finally:
        for process in filter(None, [snakemake, job]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        snakemake.wait()


def test_a_killed_job(workflow, undisturbed):
    with paused_in_second_job(workflow) as (snakemake, job, finished):
        job.kill()
        assert snakemake.wait(120) != 0
    assert not list(workflow.folder.glob("figures/*"))
    assert workflow.planned(figure2=GRID)["figure2_trials"] == 2
    assert_recovers(workflow, undisturbed, finished)


def test_a_killed_snakemake(workflow, undisturbed):
    with paused_in_second_job(workflow) as (snakemake, _, finished):
        # Snakemake notes a finished job on another thread.
        while "Finished jobid" not in (workflow.folder / "first.log").read_text():
            time.sleep(0.05)
        snakemake.kill()
    assert not list(workflow.folder.glob("figures/*"))
    assert "--unlock" in workflow.run(figure2=GRID, ok=False)
    workflow.run("--unlock", figure2=GRID)
    assert_recovers(workflow, undisturbed, finished)


def test_a_second_run_in_the_same_folder_is_refused(workflow, undisturbed):
    with paused_in_second_job(workflow) as (snakemake, job, finished):
        assert "cannot be locked" in workflow.run(figure2=GRID, ok=False)
        job.resume()
        assert snakemake.wait(300) == 0
    assert_recovers(workflow, undisturbed, finished)


def test_a_write_that_fails(workflow, undisturbed):
    # Room for each job's table, but not for the pooled one.
    room = len(undisturbed[0]) // 2
    done = subprocess.run(
        workflow.command(figure2=GRID),
        cwd=workflow.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "could not write results/figure2/trials.csv: File too large" in done.stderr
    assert not any((workflow.folder / name).exists() for name in FINAL)
    finished = list(workflow.folder.glob(f"{JOBS}/*.csv"))
    assert len(finished) == 3
    assert_recovers(workflow, undisturbed, finished)


def test_truncated_tables(workflow, finished_folder, undisturbed):
    shutil.copytree(finished_folder, workflow.folder, dirs_exist_ok=True)
    first, *others = sorted(workflow.folder.glob(f"{JOBS}/*.csv"))
    for path in [first, *(workflow.folder / name for name in FINAL[:2])]:
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
        output = workflow.run(figure2=GRID, ok=False)
        assert f"{path.name} is damaged or incomplete. Delete it and run again" in output
        figure = workflow.folder / FINAL[2]
        assert not figure.exists() or figure.read_bytes() == undisturbed[2]
        path.unlink()
        assert_recovers(workflow, undisturbed, others)
    for kind in (".pdf", ".png"):
        figure = (workflow.folder / FINAL[2]).with_suffix(kind)
        whole = figure.read_bytes()
        figure.write_bytes(whole[:-100])
        assert f"{figure.name} is damaged" in workflow.run(figure2=GRID, ok=False)
        figure.write_bytes(whole)
