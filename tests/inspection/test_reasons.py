"""`predict --explain`, `predict --reasons` and `explain --row`."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from store_models import MODELS, make_table
from tables import mixed_frame, read_output, write, write_mixed

import mlcli as api
from mlcli.storage.model_file import write_model_file

COLUMNS = ["shap_a", "shap_b", "shap_c", "shap_colour"]
TARGETS = ["amount", "pair", "grade"]
FEW = {"trees": 8}


def train(target, frame=None, **options):
    frame = mixed_frame(300) if frame is None else frame
    unused = set(TARGETS) - set(np.atleast_1d(target))
    return api.train(frame.drop(columns=unused, errors="ignore"), target, **options).model


def predict(model, rows, **options):
    with warnings.catch_warnings():
        # New rows have unseen levels.
        warnings.simplefilter("ignore", UserWarning)
        return model.predict(rows, **options)


def check_sums(model, rows):
    """Check that the values of each target, and each class, give back the predictions."""
    found, explainer = predict(model, rows, explain=True), model.explainer
    for target, outputs in zip(explainer.targets, explainer.outputs, strict=True):
        suffix = f"_{target.column}" if len(explainer.targets) > 1 else ""
        each = [predict(model, rows, explain=True, explained_class=own) for own in target.classes]
        sums = np.array(
            [own.filter(regex=f"^shap{suffix}_").sum(axis=1) for own in each or [found]]
        )
        names = [f"p{suffix}_{own}" for own in target.classes] or [f"prediction{suffix}"]
        if outputs[0].name.startswith("log odds"):
            odds = np.exp(sums * (len(sums) - 1) / len(sums))
            sums = odds / odds.sum(axis=0)
        elif outputs[0].name.startswith("log "):
            sums = np.exp(sums)
        assert pytest.approx(found[names].to_numpy(), rel=1e-5, abs=1e-5) == sums.T
    return found


@pytest.mark.parametrize(
    ("target", "options", "output"),
    [
        ("amount", {"params": {"log_link": True, "learning_rate": 0.5}}, "amount"),
        ("amount", {"params": FEW, "log_target": True}, "log amount"),
        ("amount", {"params": FEW, "pca": 3}, "amount"),
        ("amount", {"algorithm": "linear-regression", "params": {"degree": 2}}, "amount"),
        (
            "amount",
            {"algorithm": "linear-regression", "target_encode": 9, "drop": "note"},
            "amount",
        ),
        ("amount", {"algorithm": "adaboost", "params": FEW}, "amount"),
        ("pair", {"params": {"learning_rate": 0.5}}, "log odds of pair=no"),
        ("pair", {"algorithm": "logistic-regression"}, "log odds of pair=no"),
        ("pair", {"algorithm": "svm", "params": {"kernel": "linear"}}, "log odds of pair=no"),
        ("pair", {"algorithm": "naive-bayes"}, "p_no"),
        ("grade", {"algorithm": "decision-tree", "params": {"prune": 0.01}, "select": 3}, "p_1"),
        ("grade", {"algorithm": "random-forest", "params": {"trees": 12}}, "p_1"),
        ("grade", {"algorithm": "svm", "params": {"kernel": "linear"}}, "log odds of grade=1"),
        (
            "grade",
            {
                "algorithm": "ensemble",
                "params": {"members": "knn,decision-tree,logistic-regression"},
            },
            "log odds of grade=1",
        ),
        (TARGETS, {"params": FEW}, "amount"),
        (TARGETS, {"algorithm": "neural-network", "params": {"hidden": 4, "epochs": 3}}, "amount"),
    ],
)
def test_values_add_up_whatever_the_model_and_the_batch(target, options, output):
    model, rows = train(target, make_table(160, 0), **options), make_table(9, 1)
    values = check_sums(model, rows).filter(like="shap_")
    assert model.explainer.outputs[0][0].name == output
    alone = predict(model, rows[4:5], explain=True).filter(like="shap_")
    assert alone.to_numpy() == pytest.approx(values[4:5].to_numpy(), abs=1e-5)


def test_a_linear_model_gives_each_coefficient_times_the_distance_from_the_mean(mlcli):
    mlcli("train", write_mixed("amount"), "-t", "amount", "-a", "linear-regression", "--split", 100)
    weights, frame = mlcli("explain", "--json").json["coefficients"], pd.read_csv("data.csv")
    (path,) = Path("runs").glob("*.mlcli")
    Path("data.csv").rename("moved.csv")
    found = read_output(mlcli("predict", path, "moved.csv", "--explain"))
    assert list(found) == ["prediction", "shap_base", *COLUMNS]
    assert found["shap_base"].to_numpy() == pytest.approx(frame["amount"].mean())
    expected = weights["a"] * (frame["a"] - frame["a"].mean())
    assert found["shap_a"].to_numpy() == pytest.approx(expected)
    levels = frame["colour"].map(lambda level: weights.get(f"colour={level}", 0))
    assert found["shap_colour"].to_numpy() == pytest.approx(levels - levels.mean(), abs=1e-6)


def test_principal_components_change_nothing_in_a_linear_model():
    frame = mixed_frame(300).drop(columns=["b", "colour"])
    plain, rotated = (
        train("amount", frame, algorithm="linear-regression", **more).predict(frame, explain=True)
        for more in ({}, {"pca": 2})
    )
    assert rotated.to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-6)


def test_derived_features_are_credited_to_the_columns_that_matter():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 5)), columns=[*"abcd", "noise"])
    parts = {"a": frame.a * frame.b, "b": frame.a * frame.b, "c": 3 * frame.c, "d": frame.d}
    frame["y"] = sum(parts.values()) + 0.2 * rng.normal(size=len(frame))
    model = train("y", frame, params={"learning_rate": 0.2})
    assert "PairFeatures" in repr(model.fitted.model)
    found = model.predict(frame, explain=True)
    for column, part in (parts | {"noise": 0}).items():
        assert (found[f"shap_{column}"] - part).abs().mean() < 0.15


def test_a_linear_model_credits_a_product_to_both_of_its_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=[*"abc"])
    frame["y"] = 2 * frame.a * frame.b + frame.c
    found = check_sums(train("y", frame, algorithm="linear-regression", pairs=1), frame)
    for column, part in {"a": frame.a * frame.b, "b": frame.a * frame.b, "c": frame.c}.items():
        # Credited to one column alone, the product would be off by 0.64.
        assert (found[f"shap_{column}"] - part).abs().mean() < 0.25


def test_ordered_classes_share_one_score():
    model = train("grade", algorithm="ordinal-regression")
    found = model.predict(mixed_frame(50, 1), explain=True)
    offsets = found.filter(like="shap_").sum(axis=1) + np.log(found["p_1"] / (1 - found["p_1"]))
    assert offsets.median() == pytest.approx(0, abs=1e-3)
    assert "ordinal score of grade" in found.attrs["explained_output"]["grade"]


@pytest.mark.parametrize("algorithm", ["linear-regression", "gradient-boosting"])
@pytest.mark.parametrize("cost", ["poisson", "squared"])
def test_an_exposure_has_a_value_of_its_own(algorithm, cost):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=400), "years": rng.uniform(0.5, 4, 400)})
    frame["y"] = rng.poisson(frame["years"] * np.exp(frame["a"] / 2))
    options = {"algorithm": algorithm, "params": {"cost": cost}, "exposure": "years"}
    found = check_sums(train("y", frame, task="regression", **options), frame)
    assert np.corrcoef(found["shap_years"], frame["years"])[0, 1] > 0.7
    if cost == "poisson":
        assert np.ptp(found["shap_years"] - np.log(frame["years"])) < 1e-9


def test_a_trend_is_credited_to_its_time():
    frame = pd.read_csv(MODELS / "years.csv").assign(other=np.arange(60) % 2)
    model = train("sales", frame, params={"learning_rate": 0.5}, order_by="year")
    assert "TrendModel" in repr(model.fitted.model)
    found = check_sums(model, frame.assign(year=frame["year"] + 100))
    assert (found["shap_year"] > 100).all()


@pytest.mark.parametrize("algorithm", ["gradient-boosting", "knn"])
def test_every_row_is_explained_for_the_same_class_by_both_commands(mlcli, algorithm):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", algorithm, "-o", "m.mlcli")
    Path("data.csv").rename("new.csv")
    predicted = mlcli("predict", "m.mlcli", "new.csv", "--explain")
    found = read_output(predicted)
    assert "of pair=yes" in predicted.err
    assert np.corrcoef(found["shap_a"], pd.read_csv("new.csv")["a"])[0, 1] > 0.8
    other = read_output(mlcli("predict", "m.mlcli", "new.csv", "--explain", "--class", "no"))
    assert other[COLUMNS].to_numpy() == pytest.approx(-found[COLUMNS].to_numpy())
    first, second = found["p_yes"].idxmin() + 1, found["p_yes"].idxmax() + 1
    asked = ("explain", "m.mlcli", "new.csv", "--row", first, "--row", second)
    rows = mlcli(*asked, "--json").json["rows"]
    assert [row["prediction"] for row in rows] == ["no", "yes"]
    for row in rows:
        values = {f"shap_{column}": value for column, value in row["contributions"].items()}
        assert values == pytest.approx(found.loc[row["row"] - 1, COLUMNS].to_dict())
    assert mlcli(*asked).out.count("for the average row") == 2


def test_reasons_put_the_largest_values_into_words():
    frame = mixed_frame(300)
    found = train("amount", algorithm="linear-regression").predict(frame, explain=True, reasons=5)
    for i, row in found.iterrows():
        column = row[COLUMNS].abs().astype(float).idxmax().removeprefix("shap_")
        verb = "raises" if row[f"shap_{column}"] > 0 else "lowers"
        cell = "(blank)" if pd.isna(frame[column][i]) else frame[column][i]
        words, _, size = row["reason_1"].rpartition(" by ")
        assert words == f"{column} = {cell} {verb} amount".replace(".0 ", " ")
        assert float(size) == pytest.approx(abs(row[f"shap_{column}"]), 1e-3)
    assert (found["reason_5"] == "").all()


def test_of_many_classes_reasons_are_about_the_predicted_one(mlcli):
    mlcli(
        "train", write_mixed("grade"), "-t", "grade", "-a", "logistic-regression", "-o", "m.mlcli"
    )
    found = read_output(mlcli("predict", "m.mlcli", "data.csv", "--reasons", 1))
    assert list(found) == ["prediction", "p_1", "p_2", "p_3", "reason_1"]
    told = found["reason_1"].str.extract(r"log odds of grade=(\d)")[0].astype(int)
    assert told.tolist() == found["prediction"].tolist()
    row = mlcli("explain", "--row", found["p_3"].idxmax() + 1, "--json").json
    assert (row["output"], row["predicted"]["output"]) == (
        "log odds of grade=1",
        "log odds of grade=3",
    )


def test_dates_are_shown_as_dates(mlcli):
    days = pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"when": days, "y": 10.0 * (days > "2024-04-10") + np.arange(200) % 2 / 9})
    frame.to_parquet("data.parquet")
    options = ("-a", "decision-tree", "-s", "max_depth=1", "--order-by", "none", "--split", 100)
    mlcli("train", "data.parquet", "-t", "y", "--task", "regression", *options, "-o", "m.mlcli")
    assert "when = 2024-01-03" in mlcli("explain", "--row", 3).out
    assert "when <= 2024-04-10" in mlcli("explain").out
    values = mlcli("explain", "--feature", "when", "--json").json["effect"]["values"]
    assert pd.to_datetime(values).isin(days).all()
    reason = api.load("m.mlcli").predict(frame[:1], reasons=1)["reason_1"][0]
    assert reason.startswith("when = 2024-01-01 lowers y")


def test_a_column_named_base_keeps_its_own_values():
    frame = mixed_frame(100).rename(columns={"a": "base"})
    found = check_sums(train("amount", frame, algorithm="linear-regression"), frame)
    assert (found["shap_base"].nunique(), found["shap_base_"].nunique() > 50) == (1, True)


def test_a_file_of_reasons_may_be_replaced_and_a_changed_table_explained(mlcli):
    mlcli("train", write_mixed("amount"), "-t", "amount", "-a", "decision-tree", "-o", "m.mlcli")
    for more in (("--explain", "--reasons", 2), ()):
        assert mlcli("predict", "m.mlcli", "data.csv", "-o", "out.csv", *more).status == 0
    before = mlcli("explain", "--row", 2, "--json").json
    write(pd.read_csv("data.csv")[:50])
    after = mlcli("explain", "--row", 2, "--json").json
    assert (after["rows"], after["findings"][0]["code"]) == (before["rows"], "changed_data")


def test_the_report_ranks_the_columns_by_their_values(mlcli):
    mlcli("train", write_mixed("amount", 100), "-t", "amount", "-a", "linear-regression")
    assert mlcli("report").status == 0
    assert "Reasons: mean size" in Path("report.html").read_text()


def test_requests_that_cannot_be_met_are_refused(mlcli):
    mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "naive-bayes", "-o", "m.mlcli")
    asked = ("predict", "m.mlcli", "data.csv")
    mlcli(*asked, "--reasons", 0).refused("from 1 to 100")
    mlcli(*asked, "--class", "yes").refused("--explain")
    mlcli(*asked, "--explain", "--class", "maybe").refused("maybe", "yes")
    mlcli(*asked, "--explain", "--submission").refused("only the predictions")
    mlcli("train", "data.csv", "-a", "kmeans", "-s", "k=2", "-o", "m.mlcli")
    mlcli(*asked, "--explain").refused("explain --row")


@pytest.mark.parametrize("name", ["format-1/default-boosting", "format-2/extra-trees"])
def test_an_earlier_model_is_explained_from_its_training_table(mlcli, name):
    path = shutil.copy(MODELS / f"{name}.mlcli", "m.mlcli")
    mlcli("predict", path, MODELS / "new.csv", "--explain").refused("earlier mlcli", "Train it")
    shutil.copy(MODELS / "train.csv", ".")
    check_sums(api.load(path), MODELS / "new.csv")


def test_a_background_that_does_not_fit_is_refused(mlcli):
    fitted = train("amount", algorithm="linear-regression").fitted
    background = replace(fitted.background, means=np.zeros(1))
    write_model_file("m.mlcli", replace(fitted, background=background), None)
    mlcli("predict", "m.mlcli", write_mixed("amount"), "--explain").refused("background")
