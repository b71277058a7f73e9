"""Drift without labels, and the gross changes that `predict` names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from store_models import MODELS, make_table
from tables import codes_of, mixed_frame, write

import mlcli as library
from mlcli.inspection.drift.shares import compute_surprise
from mlcli.io.csv import reader

GROSS = {"scale_changed", "out_of_range", "gone_blank"}
FEATURES = ["a", "b", "c", "colour"]


def new_rows(rows=400, seed=1):
    return mixed_frame(rows, seed)[FEATURES]


def list_drifted(model, frame, **options):
    return [c.column for c in library.drift(model, frame, **options).columns if c.drifted]


@pytest.fixture(scope="module")
def model():
    frame = mixed_frame(1500)[[*FEATURES, "pair"]]
    return library.train(frame, "pair", algorithm="logistic-regression").model


def test_the_command_ranks_columns_and_fails_when_asked(mlcli, model):
    model.save("m.mlcli")
    same, changed = write(new_rows(), "same.csv"), write(new_rows().eval("a = a + 8"), "new.csv")
    assert "No column has drifted" in mlcli("drift", "m.mlcli", same, "--fail").out
    found = mlcli("drift", "m.mlcli", changed, "--json").json
    assert [(c["column"], c["drifted"]) for c in found["columns"]] == [
        *(("a", True), ("b", False), ("colour", False), ("c", False))
    ]
    assert sum(column["importance"] for column in found["columns"]) == pytest.approx(1)
    outputs = {output["output"]: output for output in found["predictions"]}
    assert outputs["p_yes"]["drifted"]
    assert outputs["p_yes"]["now"] == pytest.approx(model.predict(changed).p_yes.mean())
    assert found == library.drift("m.mlcli", changed).to_dict()
    assert mlcli("drift", "m.mlcli", changed, "--fail").status == 1
    assert mlcli("report", "m.mlcli", "--drift", changed).status == 0
    assert "Drift in 1 of 4 columns" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("column", "change", "code"),
    [
        ("a", lambda v: v * 30, "scale_changed"),
        ("a", lambda v: v / 100, "scale_changed"),
        ("c", lambda v: v.mask(v.index % 20 == 0, -5432), "out_of_range"),
        ("b", lambda v: v.mask(v.index % 2 == 0), "gone_blank"),
        ("colour", lambda v: "", "gone_blank"),
        ("c", lambda v: v * 1.7, None),
        ("colour", lambda v: v.mask(v.index % 3 == 0, "red"), None),
    ],
)
def test_a_change_is_found_and_a_gross_one_is_named_by_predict(mlcli, model, column, change, code):
    model.save("m.mlcli")
    frame = new_rows(800)
    data = write(frame.assign(**{column: change(frame[column])}))
    assert list_drifted(model, data) == [column]
    findings = mlcli("predict", "m.mlcli", data, "--json").json["findings"]
    assert [(f["code"], f["column"]) for f in findings] == ([(code, column)] if code else [])


def test_a_column_that_has_gone_blank_keeps_its_importance(model):
    assert library.drift(model, new_rows().assign(a=np.nan)).columns[0].column == "a"


def test_one_row_in_another_unit_is_named(model):
    with pytest.warns(UserWarning, match="'a' is about 1/.* of its usual size"):
        model.predict(new_rows(1).assign(a=0.1))


def test_the_distance_is_near_that_of_kolmogorov_and_smirnov(model):
    frame = new_rows(3000).eval("c = c + 0.6")
    (found,) = (c for c in library.drift(model, frame).columns if c.column == "c")
    exact = stats.ks_2samp(mixed_frame(1500).c, frame.c).statistic
    assert found.distance == pytest.approx(exact, abs=0.02)


def test_the_surprise_is_half_of_the_g_statistic():
    test = stats.chi2_contingency([[30, 70], [22, 18]], False, "log-likelihood")
    assert 2 * compute_surprise(0.3, 100, 0.55, 40) == pytest.approx(test.statistic)


def test_unchanged_files_of_any_size_seldom_raise_an_alarm(model):
    sizes = [1, 3, 10, 30, 100, 1000] * 7 + [100_000]
    results = [library.drift(model, new_rows(rows, seed)) for seed, rows in enumerate(sizes, 1)]
    assert sum(result.drifted for result in results) <= 1
    assert not any(GROSS & codes_of(result.to_dict()) for result in results if result.rows >= 10)


def test_a_tiny_change_in_a_long_file_is_no_drift():
    frame = mixed_frame(30_000)[[*FEATURES, "amount"]]
    trained = library.train(frame, "amount", algorithm="linear-regression")
    assert list_drifted(trained, new_rows(30_000).eval("c = c + 0.04 \n a = a + 2")) == ["a"]


def test_every_batch_of_a_long_file_counts(model, monkeypatch):
    monkeypatch.setattr(reader, "_BATCH_BYTES", 20_000)
    monkeypatch.setattr("mlcli.workflows.drift.count_sample_rows", lambda _: 1000)
    frame = new_rows(6000)
    assert list_drifted(model, write(frame.sort_values("a"))) == []
    frame.loc[4000:, "colour"] = "red"
    assert list_drifted(model, write(frame)) == ["colour"]


def make_visits(patients, seed):
    rng = np.random.default_rng(seed)
    frame = new_rows(patients, seed).assign(
        patient=seed * 1000 + np.arange(patients), town=[f"t{i}" for i in rng.zipf(1.5, patients)]
    )
    return frame.loc[frame.index.repeat(15)].assign(y=rng.normal(size=15 * patients))


@pytest.mark.parametrize(
    "options", [{"group": "patient"}, {"group": "none"}, {"group": "none", "drop": "patient"}]
)
def test_new_groups_are_no_drift(options):
    trained = library.train(make_visits(150, 0), "y", algorithm="linear-regression", **options)
    files = [make_visits(count, seed) for seed, count in enumerate([1, 8, 40, 300] * 2, 1)]
    if "drop" not in options and options["group"] != "none":
        files += [frame.drop(columns="patient") for frame in files]
    assert not any(list_drifted(trained, frame) for frame in files)
    assert list_drifted(trained, make_visits(150, 9).eval("a = a + 12")) == ["a"]


def test_a_column_of_mostly_zeros_is_no_group(model):
    pool_area = np.where(np.arange(400) % 10, 0, 100 + 7 * np.arange(400))
    assert library.drift(model, new_rows().assign(pool=pool_area)).group is None
    assert library.drift(model, new_rows().assign(batch=np.arange(400) // 10)).group == "batch"


def test_rows_that_were_not_learned_are_summarized_too():
    frame = mixed_frame(900)[[*FEATURES, "amount"]].assign(
        town=[f"t{i}" for i in np.random.default_rng(0).zipf(1.3, 900)]
    )
    frame.loc[:200, ["amount", "c"]] = np.nan
    trained = library.train(frame, "amount", algorithm="linear-regression")
    assert list_drifted(trained, frame) == []


def test_later_dates_are_no_drift_but_lost_dates_and_text_are():
    frame = make_table(300, 0).drop(columns=["amount", "grade"])
    trained = library.train(frame, "pair", algorithm="naive-bayes")
    later = frame.assign(when=frame.when.str.replace("2024", "2031"))
    assert list_drifted(trained, later) == []
    result = library.drift(trained, later.assign(when="", note=""))
    assert {c.column for c in result.columns if c.drifted} == {"when", "note"}
    assert {f.column for f in result.findings if f.code == "gone_blank"} == {"when", "note"}


@pytest.mark.parametrize(
    ("options", "output"),
    [
        ({"algorithm": "kmeans"}, "cluster 0"),
        ({"algorithm": "pca"}, "pc1"),
        ({"algorithm": "gaussian-anomaly"}, "anomaly_score"),
        ({"algorithm": "knn", "target": ["amount", "pair"]}, "prediction_amount"),
        ({"algorithms": ["knn", "linear-regression"], "target": "amount"}, "prediction"),
    ],
)
def test_every_kind_of_model_is_watched(options, output):
    fit = library.compare if "algorithms" in options else library.train
    frame = mixed_frame(300)[[*FEATURES, *np.atleast_1d(options.get("target", []))]]
    trained = fit(frame, **options)
    assert list_drifted(trained, new_rows()) == []
    result = library.drift(trained, new_rows().eval("a = a + 25"))
    assert [c.column for c in result.columns if c.drifted] == ["a"]
    assert result.predictions[0].output == output
    assert any(own.drifted for own in result.predictions)


def test_the_summary_holds_no_cell():
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(40, 3)), columns=list("aby"))
    frame.loc[0, "a"] = 987_654_321
    summary = library.train(frame, "y", algorithm="knn").model.fitted.training_summary
    assert summary.quantiles.max() == 1e9
    assert not np.isclose(summary.quantiles[..., None], frame.to_numpy().ravel(), 1e-7).any()


def test_what_cannot_be_compared_is_refused(mlcli, model):
    old = MODELS / "format-2" / "knn.mlcli"
    mlcli("drift", old, MODELS / "table.csv").refused("no summary", "Train it again")
    mlcli("drift", MODELS / "format-2" / "grid.mlcli", "x.csv").refused("ordinary tables")
    model.save("m.mlcli")
    mlcli("drift", "m.mlcli", write("a,b,c,colour\n")).refused("no rows")
    mlcli("drift", "m.mlcli", write(new_rows().drop(columns="b"))).refused("'b'")
    mlcli("drift", "m.mlcli", write(new_rows()), "--group", "shop").refused("'shop'")
