"""The smoke grid through both profiles, on a real Slurm."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
from running import RIVALS, ROOT, SMOKE, Workflow, figure2_jobs, require, study_tables, write_rivals

NAMESPACES = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
TABLES = [f"runs/smoke/results/figure2/{name}.csv" for name in ("summary", "trials", "claims")]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    require(shutil.which("slurmctld"), "Debian's slurmctld, slurmd, slurm-client and munge")
    require(os.geteuid() == 0, "root, to start Slurm in private namespaces")
    workflow = Workflow(tmp_path_factory.mktemp("local"))
    workflow.run(TABLES[0], "--configfile", SMOKE)
    return workflow


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [str(each.getsockname()[1]) for each in (a, b)]


def daemons():
    return {
        p.pid for p in psutil.process_iter(["name"]) if re.match("slurm|munged", p.info["name"])
    }


def on_slurm(workflow, folder, profile, *arguments, **config):
    copy = shutil.copytree(ROOT / "profiles" / profile, folder / "my profile")
    arguments += ("--profile", copy, "--seconds-between-status-checks", 1)
    arguments += ("--slurm-init-seconds-before-status-checks", 2)
    script, before = Path(__file__).with_name("with_slurm.sh"), daemons()
    command = workflow.command(*arguments, **config)
    done = subprocess.run(
        [*NAMESPACES, "bash", script, folder, *free_ports(), *command],
        cwd=workflow.folder,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert daemons() <= before


@pytest.mark.parametrize("profile", ["slurm", "cluster-generic"])
def test_a_cluster_gives_the_local_tables_and_retries_with_more(profile, local, tmp_path):
    workflow = Workflow(tmp_path / "my rün")
    on_slurm(workflow, tmp_path, profile, "--configfile", SMOKE)
    for name in TABLES:
        assert (workflow.folder / name).read_bytes() == (local.folder / name).read_bytes()
    assert (workflow.folder / "runs/smoke/figures/figure2a.pdf").exists()
    log = (tmp_path / "jobs.log").read_text()
    jobs = re.findall(r"JobState=(\w+) .*TimeLimit=(\d+) .*mem=(\d+)M", log)
    # Four jobs of trials and one summary. Plots and records stay local.
    assert sorted(state for state, _, _ in jobs) == ["CANCELLED"] + ["COMPLETED"] * 5
    minutes, megabytes = next((int(t), int(m)) for state, t, m in jobs if state == "CANCELLED")
    assert ("COMPLETED", str(2 * minutes), str(2 * megabytes)) in jobs


@pytest.mark.usefixtures("local")
def test_a_cluster_runs_a_users_ball_and_function(tmp_path, monkeypatch):
    workflow, summary = Workflow(tmp_path / "run"), "results/line/summary.csv"
    write_rivals(workflow.folder)
    on_slurm(workflow, tmp_path, "slurm", summary, studies={"line": RIVALS})
    monkeypatch.chdir(workflow.folder)
    expected = study_tables("line", **RIVALS)["summary"]["mean_risk"]
    assert sorted(workflow.table(summary)["mean_risk"]) == sorted(expected)


def test_requests_grow_with_n_and_with_the_trials():
    def asks(**given):
        (job,) = figure2_jobs(B=1, **given).values()
        return job.threads(), job.mem_mb(1, 1), job.minutes(1, 1)

    small = asks(n=50)
    for larger in (asks(n=2000), asks(n=50, trials=100_000)):
        assert all(a < b for a, b in zip(small, larger, strict=True))


def test_the_cluster_preset_plans_its_jobs(workflow):
    assert (
        workflow.planned("--configfile", ROOT / "config" / "cluster.yaml")["figure2_trials"] == 1200
    )
