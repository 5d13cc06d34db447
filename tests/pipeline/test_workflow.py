"""Figure 2 through the real Snakemake."""

import pytest
from running import TINY, Workflow

SUMMARY = "results/figure2/summary.csv"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workflow = Workflow(tmp_path_factory.mktemp("finished"))
    workflow.use_private_copy()
    workflow.run(figure2=TINY, cores=1)
    return workflow


def test_cores_and_threads_change_no_bit(finished, workflow):
    workflow.run(SUMMARY, "--set-threads", "figure2_trials=2", figure2=TINY, cores=2)
    for name in (SUMMARY, "results/figure2/trials.csv"):
        assert (workflow.folder / name).read_bytes() == (finished.folder / name).read_bytes()


@pytest.mark.parametrize(
    ("change", "solved", "summarised"),
    [
        ({"B": "1.0", "eta": [0.5, "5e-2"]}, 0, 0),
        ({"n": [10, 20, 30]}, 1, 1),
        ({"seed": [0, 1]}, 2, 1),
        ({"n": 10}, 0, 1),
        ({"trials": 7}, 2, 1),
        ({"eta": [0.05, 0.4]}, 2, 1),
        ({"solver": "clarabel"}, 2, 1),
    ],
)
def test_a_change_of_settings_reruns_just_what_it_touches(finished, change, solved, summarised):
    planned = finished.planned(figure2=TINY | change)
    assert (planned["figure2_trials"], planned["figure2_summary"]) == (solved, summarised)
    assert planned["plot"] == 2 * planned["record"] == 2 * summarised


@pytest.mark.parametrize(
    ("module", "solved"), [("targets/figure2/plots.py", 0), ("numerics/stacks.py", 2)]
)
def test_a_change_of_code_reruns_just_what_it_touches(finished, module, solved):
    path = finished.root / "src" / "kerneldro" / module
    original = path.read_text()
    path.write_text(original + "EDITED = True\n")
    planned = finished.planned(figure2=TINY)
    path.write_text(original)
    assert (planned["figure2_trials"], planned["plot"]) == (solved, 2)


def test_a_comment_or_a_docstring_reruns_nothing(finished):
    path = finished.root / "src" / "kerneldro" / "numerics" / "stacks.py"
    original = path.read_text()
    path.write_text("# A comment.\n" + original.replace('"""', '"""Reworded. ', 1))
    planned = finished.planned(figure2=TINY)
    path.write_text(original)
    assert not planned


def test_a_new_style_only_draws_again(finished):
    planned = finished.planned(figure2=TINY, style={"width": "one", "caption": False})
    assert planned == {"plot": 2, "record": 1, "figure2": 1}


@pytest.mark.parametrize(
    ("given", "message"),
    [({"n": 1}, "figure2.n must be at least 2"), ({"solver": "mosek"}, "mosek")],
)
def test_a_bad_configuration_gets_one_message_and_no_job(workflow, given, message):
    workflow.environment |= {"MOSEKLM_LICENSE_FILE": "none.lic", "HOME": str(workflow.folder)}
    output = workflow.run(figure2=given, ok=False)
    assert output.count("kerneldro cannot run this configuration") == 1
    assert message in output
    assert "Traceback" not in output
    assert not (workflow.folder / "results").exists()


def test_a_job_runs_what_was_submitted_though_the_settings_change_while_it_waits(workflow):
    submit = workflow.folder / "submit.sh"
    submit.write_text(
        "sed -i.sent 's/trials: 2/trials: 5/' settings.yaml\n"
        'sh "$1" >&2\n'
        "mv settings.yaml.sent settings.yaml\n"
        "echo 1\n"
    )
    job = "results/figure2/jobs/B1_d5_n10_etaall_seed0.csv"
    executor = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh submit.sh"]
    options = ["--jobs", 1, "--seconds-between-status-checks", 1]
    workflow.run(job, *executor, *options, figure2=TINY | {"trials": 2})
    assert workflow.table(job)["trial"].nunique() == 2
