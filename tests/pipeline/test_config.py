import pytest
import yaml
from running import ROOT, SCHEMA, figure2_jobs

from kerneldro.pipeline.settings import resolve


def test_the_commented_file_states_every_default():
    written = yaml.safe_load((ROOT / "config" / "config.yaml").read_text())
    for name, schema in SCHEMA["properties"].items():
        assert set(schema.get("properties", [])) == set(
            written[name] if "properties" in schema else []
        )


def test_presets_are_valid_and_keep_their_results_apart():
    presets = sorted((ROOT / "config").glob("*.yaml"))
    folders = [resolve(yaml.safe_load(path.read_text()), SCHEMA)["outdir"] for path in presets]
    assert len(set(folders)) == len(presets) > 1


def test_loose_spellings_name_the_same_jobs():
    tidy = figure2_jobs(B=[1], n=[10, 20], eta=[0, 0.001, 1], trials=100, etas_per_job=1)
    loose = figure2_jobs(
        B="1.0", n=[20.0, "10", 20], eta=[1.0, "1e-3", 1, -0.0], trials="1e2",
        etas_per_job="1", solver="AUTO",
    )  # fmt: skip
    assert repr(loose) == repr(tidy)
    assert ("1", "5", "10", "0", "0.001") in tidy


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"trails": 5}, "no setting 'trails'. Did you mean 'trials'"),
        ({"b": 5}, "Did you mean 'B'"),
        ({"n": [1, 10]}, "figure2.n must be at least 2; got 1"),
        ({"n": 2001}, "figure2.n must be at most 2000"),
        ({"n": 10.5}, "figure2.n must be a whole number"),
        ({"n": True}, "figure2.n must be a whole number"),
        ({"n": []}, "figure2.n needs at least 1"),
        ({"n": None}, "figure2.n must be a list"),
        ({"n": [[10]]}, "figure2.n must be a whole number"),
        ({"eta": -0.1}, "figure2.eta must be at least 0"),
        ({"eta": float("nan")}, "figure2.eta must be a finite number"),
        ({"eta": "0.1, 0.2"}, "figure2.eta must be a finite number"),
        ({"solver": "gurobi"}, "must be one of auto, clarabel, mosek"),
        ({"etas_per_job": 0}, "'all' or a whole number"),
        ({"etas_per_job": "some"}, "'all' or a whole number"),
        ({"trials": 100_000, "seed": [0, 1]}, "39,000,000 solves"),
        ({"trials": 1, "seed": list(range(4000))}, "60,000 jobs"),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        figure2_jobs(**given)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"figur2": {}}, "Did you mean 'figure2'"),
        ({"figure2": 3}, "mapping"),
        ({"outdir": "{a}"}, "braces"),
        ({"own_data": {"test_values": True}}, "in quotes"),
    ],
)
def test_a_bad_top_level_is_named(config, message):
    with pytest.raises(ValueError, match=message):
        resolve(config, SCHEMA)
