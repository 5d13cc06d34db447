"""A user's CSV file, as people really save it, and what is fitted to it."""

import gzip
import html
import io
import os
import sys

import numpy as np
import pandas as pd
import pytest
from running import run_jobs, settings

from kerneldro.tabular import reading
from kerneldro.targets.own_data import dataset, plots, summary, target, trials

CLEAN = "hours,sector,wage,part\n" + "".join(
    f"{20 + i % 7 * 2.5},{['farm', 'shop', 'mill'][i % 3]},{9.25 + i * i % 11},{part}\n"
    for i, part in enumerate(["train"] * 24 + ["test"] * 6)
)
SEMICOLONS = CLEAN.replace(",", ";")
QUICK = {"radius": [0.01, 0.3], "splits": 3, "folds": 2}


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def configured(content=CLEAN, **given):
    with open("w.csv", "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return settings("own_data", **{"path": "w.csv", "target": "wage", "task": "regression"} | given)


def prepare(content=CLEAN, **given):
    chosen = configured(content, **given)
    target.model(chosen)
    return dataset.prepare(**target.reading(chosen).settings)


def test_a_clean_file():
    tables = prepare(split_column="part")
    assert tables["features"]["feature"].tolist()[:3] == ["hours", "sector = mill", "sector = shop"]
    assert tables["data"].iloc[1].tolist() == [2, False, 10.25, 22.5, 0, 1]
    assert tables["data"]["test"].sum() == 6


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (SEMICOLONS, {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "\t"), {"separator": "\\t"}),
        (CLEAN.replace(",", " | "), {}),
        (CLEAN.replace(",", ", "), {}),
        (SEMICOLONS.replace("hours", "hours, weekly, paid, net"), {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        ('"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"', {}),
        (CLEAN.upper(), {}),
        (CLEAN.replace("farm", "Farm ", 3), {"target": " WAGE"}),
        (SEMICOLONS.replace(".", ","), {"decimal": ","}),
        ("Pay in 2020\n\n" + CLEAN, {"skip_rows": 1}),
        ('Pay "in 2020\n\n' + CLEAN, {}),
        ("wage, by sector\n" + CLEAN, {}),
        ("Wage,,\n" + CLEAN, {}),
        ("sep=;\n" + SEMICOLONS.replace(".", ","), {}),
        (CLEAN.replace("hours", '"paid\nhours"'), {}),
        (CLEAN.replace("\n", ",\n").replace("part,", "part"), {}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("hours", "durée").encode("cp1252"), {"encoding": "cp1252"}),
        ("".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.split())), {}),
    ],
)
def test_other_ways_to_save_it_change_nothing(content, given):
    pd.testing.assert_frame_equal(prepare(content, **given)["data"], prepare()["data"])


@pytest.mark.parametrize(
    ("content", "given", "message"),
    [
        (SEMICOLONS.replace(".", ","), {"decimal": "."}, "line 2: column 'wage' has '9,25'"),
        ("x;wage\n" + "1;990\n2;1.000\n3;1.010\n" * 5, {}, "line 3.*group thousands"),
        ("x;wage\n" + "1;990\n2;1,000\n3;1,010\n" * 5, {}, "line 3.*group thousands"),
        (CLEAN.replace("train", '"', 2), {}, "line 2: a quote opens a cell that runs to line 3"),
        (CLEAN.replace("train", '"', 1).replace("test", '5" nail', 1), {}, "runs to line 26"),
        (CLEAN.replace("farm", "fa\0rm", 1), {}, "line 2 has a NUL byte"),
        (
            CLEAN.replace("hours", '"paid\nhours"').replace("22.5", "x", 1),
            {},
            "line 4: column 'paid hours'",
        ),
        ("wage\n" + "1\n" * 20, {}, "its only column"),
        (CLEAN, {"split_column": "part", "test_values": 202010}, "in quotes"),
        (CLEAN, {"choose_by": "worst_group"}, "group_column must be set"),
        (SEMICOLONS, {"decimal": ","}, "own_data.decimal to '.'"),
        (CLEAN.replace(".", ","), {}, "decimal comma"),
        (CLEAN.encode("utf-16"), {}, "own_data.encoding"),
        (CLEAN.encode("utf-16-le"), {}, "own_data.encoding"),
        (CLEAN.replace("farm", "café").encode("cp1252"), {}, "own_data.encoding"),
        (CLEAN, {"encoding": "klingon"}, "own_data.encoding"),
        (CLEAN.replace("22.5", "22.5h", 1), {}, "line 3: column 'hours' has '22.5h'.*categorical"),
        (CLEAN.replace("\n2", "\n$2").replace("\n3", "\n$3"), {}, "'hours'.*looks numeric"),
        (CLEAN.replace("22.5", "inf", 1), {}, "'inf', which is not a plain number"),
        (CLEAN.replace("22.5", "1e999", 1), {}, "the limit is"),
        (CLEAN.replace("22.5", "", 1), {"missing": "refuse"}, "1 of 30 rows.*line 3"),
        (CLEAN.replace("sector", "hours"), {}, "2 columns named 'hours'"),
        (CLEAN, {"target": "pay"}, "no column 'pay'.*hours,sector"),
        (CLEAN, {"target": "sector"}, "own_data.task to classification"),
        (CLEAN, {"target": "hours", "task": "classification"}, "needs 5 training rows"),
        (CLEAN, {"features": ["hours", "Wage"]}, "the target or split column"),
        (CLEAN, {"features": "age"}, r"no column 'age' \(own_data.features\)"),
        (CLEAN, {"split_column": "sector"}, "test_values.*'farm'"),
        (CLEAN, {"test_path": "gone.csv"}, "cannot find.*gone.csv"),
        (CLEAN, {"test_path": "w.csv", "split_column": "part"}, "not both"),
        (CLEAN, {"task": None}, "own_data.task must be set"),
        (CLEAN, {"loss": "hinge"}, "for regression"),
        ("name,wage\n" + "".join(f"{c}x,1\n" for c in "abcdefghijklmnop"), {}, "'name'.*too many"),
        (CLEAN[:120], {}, "at least 12"),
        ("hours,wage\n", {}, "no rows"),
        ("", {}, "is empty"),
    ],
)
def test_a_fault_is_named_with_its_setting(content, given, message):
    with pytest.raises(ValueError, match=message):
        prepare(content, **given)


def test_size_limits(monkeypatch):
    monkeypatch.setattr(reading, "MOST_ROWS", 29)
    with pytest.raises(ValueError, match="more rows than the limit"):
        prepare()
    monkeypatch.setattr(reading, "MOST_BYTES", 100)
    with pytest.raises(ValueError, match="larger than the limit"):
        prepare()


def test_missing_values_are_counted_aloud(caplog):
    caplog.set_level("INFO")
    tables = prepare(CLEAN.replace("22.5", "NA", 2).replace("mill", "", 1))
    assert "3 of 30 rows have missing values (hours: 2, sector: 1)" in caplog.text
    assert "dropped" in set(tables["notes"]["topic"])
    assert tables["data"]["row"].tolist()[:3] == [1, 4, 5]


def test_categories_by_request_and_labels_in_any_case():
    given = {"target": "part", "task": "classification", "categorical": "hours"}
    tables = prepare(CLEAN.replace("train", "TRAIN", 9), features="hours", **given)
    assert tables["data"]["y"].tolist() == [1] * 24 + [-1] * 6
    assert len(tables["features"]) == 7


def test_a_test_file_may_order_its_columns_otherwise():
    pd.read_csv(configured()["path"]).iloc[:5, ::-1].to_csv("t.csv", sep=";", index=False)
    data = prepare(test_path="t.csv")["data"]
    assert data["test"].sum() == 5
    assert (data.iloc[:5, 2:].to_numpy() == data.iloc[30:, 2:].to_numpy()).all()


def test_the_choice_never_sees_the_test_rows():
    data = prepare(split_column="part")["data"]
    jobs = [target.job(configured(**QUICK), ball, 0) for ball in ("mmd", "kl")]
    first, second = (run_jobs(jobs, data=d) for d in (data, data.assign(y=data.y + 50 * data.test)))
    assert first[["validation_loss", "chosen"]].equals(second[["validation_loss", "chosen"]])
    assert (second["test_loss"] > 10 * first["test_loss"]).all()
    erm = first.query("radius == 0")["test_loss"].tolist()
    assert erm[:3] == pytest.approx(erm[3:], rel=1e-12)


def test_under_a_shift_the_error_counts_the_luck_of_the_training_rows():
    rng, found = np.random.default_rng(0), []

    def rows(n, centre, is_test):
        x = rng.normal(centre, 1, n)
        y = x + rng.normal(size=n)
        return pd.DataFrame({"row": range(n), "test": is_test, "y": y, "x0": x})

    shifted = rows(500, 4, True)
    job = target.job(configured(radius=[0.3], splits=10, folds=2), "kl", 0)
    for _ in range(24):
        data = pd.concat([rows(100, 0, False), shifted], ignore_index=True)
        table = summary.summarise(run_jobs([job], data=data))["by_radius"]
        found.append(table.query("radius == 0.3")[["minus_erm", "minus_erm_se"]].iloc[0])
    gains, stated = np.array(found, dtype=float).T
    assert 0.7 < np.sqrt(np.mean(stated**2)) / gains.std(ddof=1) < 2


def test_erm_is_least_squares_and_the_worst_case_leans_on_an_outlier():
    tables = prepare(CLEAN.replace("10.25", "90", 1), features=["hours", "sector"])
    data, fit = tables["data"], target.final_fit(configured(**QUICK, balls=["kl", "chi2"]))
    found = trials.final_fit(data=data, features=tables["features"], **fit.settings)
    design = np.column_stack([data[["x0", "x1", "x2"]], np.ones(30)])
    erm = found["coefficients"].query("method == 'erm'")["coefficient"]
    assert erm.tolist() == pytest.approx(np.linalg.lstsq(design, data["y"])[0])
    by_ball = found["worst_rows"].groupby("method")
    assert by_ball["row"].first().tolist() == [2, 2]
    assert by_ball["weight"].sum().tolist() == pytest.approx([1, 1])


@pytest.mark.filterwarnings("error")
def test_a_classification_end_to_end():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 2))
    label = np.where(x[:, 0] + 0.3 * rng.normal(size=80) > 0.4, "yes", "no")
    content = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "$\\won_$": label}).to_csv(index=False)
    given = {"target": "$\\won_$", "task": "classification", **QUICK}
    tables = prepare(content, **given)
    result = summary.summarise(
        run_jobs(
            [
                target.job(configured(**given), ball, 0)
                for ball in ["ridge", *configured()["balls"]]
            ],
            data=tables["data"],
        )
    )
    table = result["summary"]
    assert table["method"].tolist() == ["erm", "ridge", "mmd", "wasserstein", "chi2", "kl"]
    assert (table["error_rate"] < 0.25).all()
    assert table["minus_erm"].tolist() == pytest.approx(
        table["mean_test_loss"] - table["mean_test_loss"][0]
    )
    assert plots.against_radius(
        style=settings("style"), summary=table, by_radius=result["by_radius"], notes=tables["notes"]
    )


def test_doubtful_columns_get_a_note_and_labels_keep_their_case():
    table = pd.read_csv(configured()["path"]).assign(id=range(30), late=[0] * 24 + [1] * 6)
    table["hours"] = table["hours"].astype(object).where(table["id"] != 0, "<NA>")
    with pytest.raises(ValueError, match="'sector' has NA among codes"):
        prepare(table.assign(sector=["EU", "NA", "AS"] * 10).to_csv(index=False))
    table["sector"] = ["Europe", "NA", "Asia"] * 10
    tables = prepare(table.to_csv(index=False), split_column="part")
    notes = " ".join(tables["notes"]["note"])
    for part in ["'NA' counts as missing", "id seems to number", "late is constant", "hours: 1"]:
        assert part in notes
    assert "sector = Europe" in set(tables["features"]["feature"])


def test_only_mmd_uses_fewer_rows_and_everything_says_so():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "wage": x @ [1, -2] + rng.normal(size=3000)})
    given = {**QUICK, "most_train_rows": 150, "balls": ["mmd", "wasserstein"]}
    tables = prepare(table.to_csv(index=False), **given)
    found = trials.final_fit(
        data=tables["data"],
        features=tables["features"],
        **target.final_fit(configured(**given)).settings,
    )
    by_method = found["coefficients"].groupby("method")
    assert by_method["train_rows"].first().to_dict() == {
        "erm": 3000,
        "ridge": 3000,
        "wasserstein": 3000,
        "mmd": 150,
    }
    exact = np.linalg.lstsq(np.column_stack([x, np.ones(3000)]), table["wage"])[0]
    assert by_method.get_group("erm")["coefficient"].tolist() == pytest.approx(exact, rel=1e-9)
    assert "at most 150 rows" in " ".join(tables["notes"]["note"])
    worst = found["worst_rows"].query("method == 'mmd'")
    assert (worst["loss"].head(3) > worst["loss"].mean()).all()


@pytest.mark.parametrize(
    "given",
    [
        {"loss": "huber", "kernel": "laplace", "bandwidth": 2},
        {"target": "sector", "task": "classification"},
    ],
)
def test_groups_and_the_worst_tenth(given):
    given = {
        **QUICK,
        **given,
        "group_column": "part",
        "choose_by": "worst_group",
        "test_path": "w.csv",
        "features": "hours",
    }
    tables = prepare(**given)
    jobs = [target.job(configured(**given), ball, 0) for ball in ("ridge", "mmd", "cvar")]
    result = summary.summarise(run_jobs(jobs, data=tables["data"]))
    table, groups = (
        result["summary"].set_index("method"),
        result["groups"].pivot(index="method", columns="group", values="mean_test_loss"),
    )
    pooled = 0.8 * groups["part = train"] + 0.2 * groups["part = test"]
    assert pooled[table.index].tolist() == pytest.approx(table["mean_test_loss"])
    assert (table["mean_test_loss"] < table["worst_group"]).all()
    assert (table["worst_group"] < table["worst_tenth"]).all()
    fit = target.final_fit(configured(**given, balls="cvar"))
    found = trials.final_fit(data=tables["data"], features=tables["features"], **fit.settings)
    assert len(found["coefficients"]) == 3 * 2 * (3 if "task" in given else 1)


def test_through_snakemake_text_stays_text_and_a_changed_file_reruns(workflow):
    name, target = "my {pay} $(x) é.csv", "y</script><b>x"
    text = SEMICOLONS.replace("hours", "=cmd<b>").replace("wage", target)
    (workflow.folder / name).write_text(text, encoding="utf-8")
    given = {"path": name, "target": target.upper(), "task": "regression", "balls": "kl", **QUICK}
    workflow.run("own_data", own_data=given)
    results = workflow.folder / "results" / "own_data"
    assert "erm,'=cmd<b>," in (results / "coefficients.csv").read_text(encoding="utf-8")
    assert workflow.table(results / "coefficients.csv")["feature"][0] == "=cmd<b>"
    workflow.run("own_data", "--report", "report.html", own_data=given)
    report = (workflow.folder / "report.html").read_text("utf-8")
    overview = (results / "overview.html").read_text("utf-8")
    assert target not in (report + overview).lower()
    assert html.escape(target) in overview
    assert "=cmd&lt;b&gt;" in overview
    assert not workflow.planned("own_data", own_data=given)
    (workflow.folder / name).write_text(CLEAN)
    os.utime(workflow.folder / name, (0, 0))
    assert workflow.planned("own_data", own_data=given)["own_data_trials"] == 2


def written(name):
    table = pd.read_csv(io.StringIO(CLEAN))
    writer = {"xlsx": table.to_excel, "parquet": table.to_parquet}.get(
        name.split(".")[-1], table.to_csv
    )
    writer(name, index=False)
    return name


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx", "a.parquet"])
def test_a_packed_file_gives_the_clean_result(name):
    pd.testing.assert_frame_equal(prepare(path=written(name))["data"], prepare()["data"])


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx", "a.parquet"])
def test_a_packed_file_that_is_cut_short_is_named(name):
    os.truncate(written(name), 150)
    with pytest.raises(ValueError, match=f"{name} cannot be read"):
        prepare(path=name)


def test_the_size_limit_holds_once_a_file_is_unpacked():
    with gzip.open("big.gz", "wb", compresslevel=1) as file:
        file.write(b"1,2\n" * 13_000_000)
    with pytest.raises(ValueError, match="50 MB once it is unpacked"):
        prepare(path="big.gz")


def test_a_missing_reader_is_named(monkeypatch):
    name = written("a.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ValueError, match="pip install openpyxl"):
        prepare(path=name)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\xa0,", "'."])
def test_digit_groups_give_the_clean_result_with_a_note(marks):
    table = pd.read_csv(io.StringIO(CLEAN)).assign(wage=lambda t: 100 * t["wage"])[["part", "wage"]]
    spelt = [f"{w:,.1f}".translate(str.maketrans(",.", marks)) for w in table["wage"]]
    found = prepare(table.assign(wage=spelt).to_csv(sep=";", index=False))
    assert found["data"]["y"].tolist() == table["wage"].tolist()
    assert "digit" in found["notes"].to_string()


def test_the_group_ball_lifts_the_rare_group_of_the_group_column():
    rng = np.random.default_rng(0)
    x, is_rare = rng.normal(size=200), np.arange(200) % 10 == 0
    table = pd.DataFrame(
        {"x": x, "wage": np.where(is_rare, -x, x), "part": np.where(is_rare, "a", "b")}
    )
    given = {"group_column": "part", "features": "x", "balls": "group", "radius": [10.0]}
    given |= {"choose_by": "worst_group", "splits": 2, "folds": 2}
    data = prepare(content := table.to_csv(index=False), **given)["data"]
    jobs = [target.job(configured(content, **given), ball, 0) for ball in ("ridge", "group")]
    worst = summary.summarise(run_jobs(jobs, data=data))["summary"].set_index("method")[
        "worst_group"
    ]
    assert worst["group"] < 0.6 * worst["erm"]


MINE = """
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

def tree(loss, data, depth):
    return DecisionTreeRegressor(max_depth=depth).fit(data[:, :-1], data[:, -1])

def line(loss, data):
    return LinearRegression().fit(data[:, :-1], data[:, -1])

def wrong(loss, data):
    return lambda features: features
"""


def test_the_users_models_join_on_the_same_splits(workflow):
    (workflow.folder / "mine.py").write_text(MINE)
    x = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "wage": 1.0 * (np.abs(x[:, 0]) > 0.5)})
    table.to_csv(workflow.folder / "w.csv", index=False)
    given = QUICK | {"path": "w.csv", "target": "wage", "task": "regression", "balls": "kl"}
    said = workflow.run(
        "own_data", ok=False, own_data=given | {"methods": {"bad": {"method": "mine.py:wrong"}}}
    )
    assert "must return shape" in said
    assert not (workflow.folder / "results").exists()
    tree = {"method": "mine.py:tree", "depth": [1, 2], "tune": "depth", "label": "A tree"}
    workflow.run(
        "own_data", own_data=given | {"methods": {"tree": tree, "line": {"method": "mine.py:line"}}}
    )
    found = workflow.table("results/own_data/summary.csv").set_index("method")
    assert found.loc["line", "minus_erm"] == pytest.approx(0, abs=1e-9)
    assert found.loc["A tree", "mean_test_loss"] < 0.1 * found.loc["erm", "mean_test_loss"]
    assert set(
        workflow.table("results/own_data/trials.csv").query("method == 'A tree' and chosen")[
            "depth"
        ]
    ) == {2}


def test_a_ball_takes_erms_fits_from_its_job_unless_it_trains_on_fewer_rows():
    data, given = prepare()["data"], configured(most_train_rows=20, **QUICK)
    erm = run_jobs([target.job(given, "erm", 0)], data=data)
    for ball, is_stored in [("kl", True), ("mmd", False)]:
        job = target.job(given, ball, 0)
        own, stored = run_jobs([job], data=data), run_jobs([job], data=data, erm=erm)
        assert own.equals(stored)
        marked = run_jobs([job], data=data, erm=erm.assign(solver="stored"))
        assert (marked.query("radius == 0")["solver"] == "stored").all() == is_stored
