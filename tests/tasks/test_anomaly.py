import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from tables import PENGUINS, codes_of, dataset, fitted, read_output, write

from mlcli.tasks.anomaly.scores import find_contamination_threshold

DETECTORS = ["gaussian-anomaly", "isolation-forest", "autoencoder"]


def sensors(rows=800, seed=0):
    """Five synthetic readings that move together, and a fault in every 25th row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, 5))
    faulty = np.arange(rows) % 25 == 3
    x[faulty] += [rng.permutation([-4, -4, 4, 4, 4]) for _ in x[faulty]]
    return pd.DataFrame(x, columns=list("abcde")).assign(state=np.where(faulty, "bad", "good"))


def train(mlcli, name, *more, data="data.csv"):
    return mlcli("train", data, "-a", name, "-o", "m.mlcli", "--json", *more).json


def predicted(mlcli, *more, data="data.csv"):
    return read_output(mlcli("predict", "m.mlcli", data, *more))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_the_gaussian_score_is_minus_the_log_density(covariance):
    x = sensors(200).iloc[:, :5].to_numpy() * [1, 10, 100, 0.1, 1]
    settings = {"covariance": covariance, "variance_floor": 1e-9}
    model, _ = fitted("gaussian-anomaly", dataset(x), scale="none", **settings)
    expected = -GaussianMixture(covariance_type=covariance[:4], reg_covar=0).fit(x).score_samples(x)
    np.testing.assert_allclose(model.score_samples(x), expected, rtol=1e-6)


def test_isolation_scores_match_scikit_learn():
    x = np.column_stack([sensors(500).iloc[:, :5], np.ones(500)])
    model, _ = fitted("isolation-forest", dataset(x), trees=400)
    expected = -IsolationForest(n_estimators=400, random_state=0).fit(x).score_samples(x)
    assert np.abs(model.score_samples(x) - expected).mean() < 0.01


@pytest.mark.parametrize("name", DETECTORS)
def test_labels_score_a_detector_and_set_its_threshold(mlcli, name):
    write(sensors())
    dev = train(mlcli, name, "-t", "state")["metrics"]["dev"]
    assert dev["roc_auc"] > 0.97
    assert dev["f1"] > 0.8
    frame = sensors(500, seed=1)
    found = mlcli("evaluate", "m.mlcli", write(frame, "new.csv"), "--json").json["metrics"]
    truth, written = frame.state == "bad", predicted(mlcli, data="new.csv")
    for key in ("roc_auc", "average_precision", "precision", "recall", "f1"):
        column = "anomaly_score" if key in ("roc_auc", "average_precision") else "anomaly"
        expected = getattr(metrics, f"{key}_score")(truth, written[column])
        assert found[key] == pytest.approx(expected), key


@pytest.mark.parametrize("name", DETECTORS)
def test_labels_are_never_trained_on(mlcli, name):
    write(sensors(400))
    options = ("--split", 100, "-s", "contamination=0.1")
    train(mlcli, name, "-t", "state", *options)
    with_labels = predicted(mlcli)
    train(mlcli, name, "--drop", "state", *options)
    pd.testing.assert_frame_equal(predicted(mlcli), with_labels)
    assert with_labels.anomaly.sum() == 40


@pytest.mark.parametrize("name", DETECTORS)
def test_rows_without_weight_are_not_learned(mlcli, name):
    frame = sensors(400).drop(columns="state").assign(w=np.arange(400) % 2)
    frame.loc[frame.w == 0, ["a", "b", "c"]] += 30
    write(frame)
    train(mlcli, name, "--weight", "w", "--split", 100)
    flagged = predicted(mlcli).anomaly.groupby(frame.w).mean()
    assert flagged[0] > 0.95
    assert flagged[1] == pytest.approx(0.05, abs=0.006)


@pytest.mark.parametrize("name", DETECTORS)
def test_the_oddest_row_is_shown_with_its_causes(mlcli, name):
    frame = sensors(300).query("state == 'good'").drop(columns="state").reset_index(drop=True)
    frame.loc[41, ["b", "d"]] = [12, -12]
    write(frame)
    oddest = train(mlcli, name, "--split", 100)["oddest"]
    causes = next(odd["causes"] for odd in oddest if odd["row"] == 42)
    assert {(cause["feature"], cause["value"]) for cause in causes} == {("b", "12"), ("d", "-12")}
    alone = mlcli("evaluate", "m.mlcli", write(frame[41:42], "one.csv"), "--json").json
    assert alone["oddest"][0]["causes"] == causes


def test_the_forest_takes_blanks_and_categories_as_they_are(mlcli):
    rng = np.random.default_rng(0)
    kinds = rng.choice(["usual", "common", "rare"], 500, p=[0.7, 0.29, 0.01])
    write(pd.DataFrame({"x": rng.normal(size=500), "kind": kinds}))
    train(mlcli, "isolation-forest")
    rows = write("x,kind\n0,usual\n,usual\n0,rare\n0,new\n", "new.csv")
    assert predicted(mlcli, data=rows).anomaly.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("algorithm", ["gaussian-anomaly", "isolation-forest", "autoencoder"])
def test_an_empty_row_is_anomalous_and_one_blank_is_not(mlcli, algorithm):
    write(pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd")))
    train(mlcli, algorithm)
    rows = write("a,b,c,d\n,,,\n,0,0,0\n0,0,0,0\n", "new.csv")
    assert predicted(mlcli, data=rows).anomaly.tolist() == [1, 0, 0]


def test_tied_scores_are_flagged_together_or_not_at_all():
    scores = np.array([1.0] * 90 + [2.0] * 8 + [3.0] * 2)
    counts = [
        np.sum(scores >= find_contamination_threshold(share, scores, None))
        for share in (0.01, 0.05, 0.3)
    ]
    assert counts == [0, 2, 10]


def test_the_anomalous_class_is_the_rarer_unless_named(mlcli):
    frame = sensors()
    write(frame.assign(state=1 * (frame.state == "good")))
    rarer = train(mlcli, "gaussian-anomaly", "-t", "state")
    named = train(mlcli, "gaussian-anomaly", "-t", "state", "--positive", 1)
    assert rarer["metrics"]["dev"]["roc_auc"] > 0.97 > 0.03 > named["metrics"]["dev"]["roc_auc"]
    assert named["diagnosis"]["verdict"] == "no_signal"


def test_one_of_many_classes_must_be_named(mlcli):
    options = ("isolation-forest", "-t", "species")
    assert "roc_auc" not in train(mlcli, *options, data=PENGUINS)["metrics"]["dev"]
    named = train(mlcli, *options, "--positive", "Chinstrap", data=PENGUINS)
    assert named["baseline"]["precision"] == pytest.approx(0.2, abs=0.02)


def test_a_threshold_can_be_given(mlcli):
    write(sensors())
    assert train(mlcli, "isolation-forest", "--threshold", 0.6)["threshold"] == 0.6
    written = predicted(mlcli, "--threshold", 0.45)
    assert (written.anomaly == (written.anomaly_score >= 0.45)).all()


def test_dev_without_anomalies_falls_back_on_contamination(mlcli):
    dev = write(sensors(100, seed=1).query("state == 'good'"), "dev.csv")
    document = train(mlcli, "gaussian-anomaly", "-t", "state", "--dev", dev, data=write(sensors()))
    assert "no_anomalies" in codes_of(document)
    assert document["metrics"]["train"]["flagged"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--threshold f1", "dev labels"),
        ("--threshold high", "anomaly score"),
        ("--positive bad", "needs a target"),
        ("-t state --positive bat", "'bad'"),
        ("-t state -t a", "one target"),
        ("-s contamination=0.9", "at most 0.5"),
        ("--pca 2", "--pca"),
    ],
)
def test_bad_requests_are_refused(mlcli, options, words):
    mlcli("train", write(sensors(100)), "-a", "isolation-forest", *options.split()).refused(words)


@pytest.mark.parametrize(("labels", "metric"), [("-t", "roc_auc"), ("--drop", "synthetic_auc")])
def test_detectors_are_compared_and_every_suggestion_runs(mlcli, labels, metric):
    arguments = (write(sensors(300)), labels, "state", "--task", "anomaly", "--json")
    document = mlcli("compare", *arguments).json
    assert document["metric"] == metric
    assert {entry["algorithm"] for entry in document["results"]} == set(DETECTORS)
    for line in {line for entry in document["results"] for line in entry["diagnosis"]["next"]}:
        assert mlcli(*shlex.split(line)[1:]).status == 0, line


def test_a_threshold_that_does_not_carry_over_is_overfitting(mlcli):
    write(pd.DataFrame(np.random.default_rng(0).normal(size=(200, 80))).add_prefix("x"))
    diagnosis = train(mlcli, "gaussian-anomaly", "-s", "covariance=full")["diagnosis"]
    assert diagnosis["verdict"] == "overfitting"
    assert "covariance=diagonal" in diagnosis["next"][0]


@pytest.mark.parametrize("name", DETECTORS)
def test_removing_outliers_rescues_a_regression(mlcli, name):
    def table(seed):
        frame = sensors(400, seed).query("state == 'good'").drop(columns="state")
        return frame.assign(y=frame.a + frame.b)

    broken = table(0)
    broken.iloc[::40, :2] += 50
    arguments = (write(broken), "-a", "linear-regression", "--dev", write(table(1), "dev.csv"))
    plain = mlcli("train", *arguments, "--json").json
    cleaned = mlcli("train", *arguments, "--remove-outliers", 0.05, "--detector", name, "--json")
    assert "outliers_removed" in codes_of(cleaned.json)
    assert cleaned.json["metrics"]["dev"]["rmse"] < plain["metrics"]["dev"]["rmse"] / 10


def test_the_autoencoder_flags_a_row_far_along_its_curve(mlcli):
    write(sensors().drop(columns="state"))
    train(mlcli, "autoencoder")
    far = write("a,b,c,d,e\n0,0,0,0,0\n9,9,9,9,9\n", "new.csv")
    assert predicted(mlcli, data=far).anomaly.tolist() == [0, 1]


def test_more_anomalies_in_dev_are_not_overfitting(mlcli):
    frame = sensors(seed=1)
    dev = write(frame[(frame.state == "bad") | (frame.index < 60)], "dev.csv")
    document = train(mlcli, "gaussian-anomaly", "-t", "state", "--dev", dev, data=write(sensors()))
    assert document["diagnosis"]["verdict"] == "good_fit"


def test_the_forest_flags_one_value_far_beyond_its_range(mlcli):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 30))).add_prefix("x")
    assert mlcli("train", write(frame), "-a", "isolation-forest", "-o", "m.mlcli").status == 0
    new = (0 * frame[:4]).assign(x3=[1, 30, -1e3, 1e6])
    found = read_output(mlcli("predict", "m.mlcli", write(new, "new.csv")))
    assert found["anomaly"].tolist() == [0, 1, 1, 1]
    assert (np.diff(found["anomaly_score"]) > 0).all()
