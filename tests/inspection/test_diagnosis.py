import json
import shlex

import numpy as np
import pandas as pd
import pytest
from tables import ELECTION, write

from mlcli.tasks.supervised import reference


def planted(signal, rows=2000, noise=1.0, positives=None, name="data.csv", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    y = {"linear": x[:, 0] - x[:, 1], "curved": x[:, 0] * x[:, 1] * 2, "none": 0}[signal]
    y = y + noise * rng.normal(size=rows)
    y = y if positives is None else 1 * (y > np.quantile(y, 1 - positives))
    return write(pd.DataFrame(x, columns=list("abcd")).assign(y=y), name)


def train(mlcli, algorithm, settings="", *more):
    flags = [word for pair in settings.split() for word in ("-s", pair)]
    return mlcli("train", "data.csv", "-a", algorithm, *flags, *more, "--json")


@pytest.mark.parametrize("positives", [None, 0.5])
@pytest.mark.parametrize(
    ("verdict", "signal", "algorithm", "settings"),
    [
        ("underfitting", "curved", "linear", ""),
        ("underfitting", "linear", "linear", "l2=50"),
        ("underfitting", "linear", "decision-tree", "max_depth=1"),
        ("underfitting", "curved", "knn", "k=900"),
        ("overfitting", "linear", "decision-tree", ""),
        ("overfitting", "linear", "knn", "k=1"),
        (
            "overfitting",
            "linear",
            "gradient-boosting",
            "early_stopping=no learning_rate=1 trees=99",
        ),
        (
            "not_converged",
            "linear",
            "linear",
            "solver=gradient-descent learning_rate=1e-3 epochs=50",
        ),
        ("not_converged", "curved", "gradient-boosting", "trees=4"),
    ],
)
def test_a_fault_is_named_and_its_first_cure_works(
    mlcli, verdict, signal, algorithm, settings, positives
):
    planted(signal, positives=positives)
    if algorithm == "linear":
        algorithm = "logistic-regression" if positives else "linear-regression"
    diagnosis = train(mlcli, algorithm, settings).json["diagnosis"]
    assert diagnosis["verdict"] == verdict
    cost = "log_loss" if positives else "rmse"
    before = mlcli("evaluate", "--on", "test", "--json").json["metrics"][cost]
    assert mlcli(*shlex.split(diagnosis["next"][0])[1:]).status == 0
    assert mlcli("evaluate", "--on", "test", "--json").json["metrics"][cost] < before


def test_a_right_model_on_noisy_data_fits_well_however_low_its_score(mlcli):
    planted("linear", noise=4, positives=0.5)
    document = train(mlcli, "logistic-regression").json
    assert document["metrics"]["dev"]["accuracy"] < 0.66
    assert document["diagnosis"]["verdict"] == "good_fit"
    figures = document["diagnosis"]["figures"]
    assert figures["attainable"] <= figures["dev"] < figures["baseline"]
    missed = train(mlcli, "logistic-regression", "", "--goal", "accuracy=0.95").json["diagnosis"]
    assert (missed["verdict"], missed["figures"]["attainable"]) == (
        "underfitting",
        pytest.approx(0.05),
    )


def test_memorising_train_into_overconfidence_is_overfitting(mlcli):
    write(pd.read_csv(ELECTION).rename(columns={"vote": "y"}))
    diagnosis = train(mlcli, "gradient-boosting", "early_stopping=false learning_rate=0.5").json[
        "diagnosis"
    ]
    assert (diagnosis["verdict"], diagnosis["measure"]) == ("overfitting", "log_loss")


def test_a_gap_that_costs_nothing_is_called_harmless(mlcli):
    planted("linear", noise=0.7)
    diagnosis = train(mlcli, "random-forest").json["diagnosis"]
    assert diagnosis["verdict"] == "good_fit"
    assert "harmless" in diagnosis["evidence"]


@pytest.mark.parametrize("positives", [None, 0.5, 0.04])
@pytest.mark.parametrize("algorithm", ["decision-tree", "gradient-boosting"])
def test_noise_has_no_signal(mlcli, algorithm, positives):
    planted("none", positives=positives)
    assert train(mlcli, algorithm).json["diagnosis"]["verdict"] == "no_signal"


def test_a_preparation_that_starves_the_model_is_undone_first(mlcli):
    planted("linear", noise=0.3)
    diagnosis = train(mlcli, "linear-regression", "", "--select", 1).json["diagnosis"]
    assert diagnosis["next"][0] == "mlcli train data.csv -t y -a linear-regression"
    assert "--select" not in mlcli("diagnose", "--json").json["remedies"][0]["command"]


def test_a_small_dev_part_is_said_to_be_so(mlcli):
    planted("linear", rows=60)
    diagnosis = train(mlcli, "linear-regression").json["diagnosis"]
    assert diagnosis["verdict"] == "inconclusive"
    assert "too small" in diagnosis["evidence"]
    assert mlcli(*shlex.split(diagnosis["next"][0])[1:], "-a", "linear-regression").status == 0


def test_a_linear_model_far_behind_the_default_is_no_good_fit_however_high_its_r2(mlcli):
    x = np.random.default_rng(0).normal(size=(1500, 5))
    y = x[:, :4].sum(axis=1) + 0.55 * np.abs(x[:, 0]) + 0.2 * x[:, 4]
    write(pd.DataFrame(x[:, :4], columns=list("abcd")).assign(y=y))
    linear, default = (
        train(mlcli, name).json for name in ("linear-regression", "gradient-boosting")
    )
    assert linear["metrics"]["dev"]["r2"] > 0.95
    assert linear["metrics"]["dev"]["rmse"] > 1.25 * default["metrics"]["dev"]["rmse"]
    assert linear["diagnosis"]["verdict"] in ("underfitting", "inconclusive")
    attainable = linear["diagnosis"]["figures"]["attainable"]
    assert attainable == pytest.approx(default["metrics"]["dev"]["rmse"], rel=0.1)


@pytest.mark.parametrize(("positives", "metric"), [(None, "rmse"), (0.5, "log_loss")])
def test_the_figures_are_those_of_the_table_of_scores(mlcli, positives, metric):
    planted("linear", rows=12_000, positives=positives)
    document = train(mlcli, "decision-tree", "max_depth=3", "--split", "50/50").json
    diagnosis, scores = document["diagnosis"], {"baseline": document["baseline"]}
    assert diagnosis["measure"] == metric
    for part, metrics in (scores | document["metrics"]).items():
        assert diagnosis["figures"][part] == pytest.approx(metrics[metric])


def test_a_model_that_never_finds_the_rare_class_is_no_good_fit_until_it_does(mlcli):
    planted("linear", rows=4000, noise=3, positives=0.04)
    document = train(mlcli, "logistic-regression").json
    assert document["metrics"]["dev"]["recall"] < 0.05
    assert document["diagnosis"]["verdict"] == "inconclusive"
    assert "rows of class '1'" in document["diagnosis"]["evidence"]
    cured = mlcli(*shlex.split(document["diagnosis"]["next"][0])[1:], "--json").json
    assert cured["diagnosis"]["verdict"] == "good_fit"


def test_a_model_no_better_than_the_baseline_is_no_good_fit(mlcli):
    planted("linear", noise=7)
    diagnosis = train(mlcli, "decision-tree", "min_leaf=1000").json["diagnosis"]
    assert diagnosis["verdict"] == "inconclusive"
    assert "baseline" in diagnosis["evidence"]


def test_a_model_that_loses_to_the_recent_level_is_no_good_fit(mlcli):
    rng = np.random.default_rng(0)
    day, x = np.arange(1500), rng.normal(size=1500)
    y = 5.0 * (day > 750) + 0.5 * x + rng.normal(size=1500)
    write(pd.DataFrame({"day": day, "x": x, "y": y}))
    document = train(mlcli, "knn", "k=500", "--order-by", "day").json
    assert document["diagnosis"]["figures"]["baseline"] == pytest.approx(
        document["baseline"]["rmse"]
    )
    assert document["metrics"]["dev"]["rmse"] > document["baseline"]["rmse"]
    assert document["diagnosis"]["verdict"] != "good_fit"


def test_class_weights_leave_the_figures_alone(mlcli):
    planted("linear", positives=0.1)
    plain, weighted = (
        train(mlcli, "logistic-regression", "", *more).json["diagnosis"]
        for more in ((), ("--class-weight", "balanced"))
    )
    assert weighted["figures"] == pytest.approx(plain["figures"])


def test_a_fit_cut_short_by_the_time_limit_has_not_converged(mlcli):
    planted("linear")
    diagnosis = train(mlcli, "random-forest", "", "--time-limit", 1e-6).json["diagnosis"]
    assert diagnosis["verdict"] == "not_converged"
    assert diagnosis["next"] == ["mlcli train data.csv -t y -a random-forest"]


def test_a_reference_fit_without_time_costs_the_verdict_but_not_the_model(mlcli, monkeypatch):
    planted("linear")
    monkeypatch.setattr(reference, "get_cutoff", lambda: 0.0)
    document = train(mlcli, "linear-regression", "", "--time-limit", 600).json
    assert document["diagnosis"]["verdict"] == "inconclusive"
    assert mlcli("predict", document["model"], "data.csv").status == 0


@pytest.mark.parametrize("seed", range(6))
def test_labels_drawn_for_each_group_have_no_signal(mlcli, seed):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(60), 12)
    x = rng.normal(size=(60, 3))[patient] + 0.1 * rng.normal(size=(len(patient), 3))
    y = rng.integers(2, size=60)[patient]
    write(pd.DataFrame(x, columns=list("abc")).assign(patient=patient, y=y))
    diagnosis = train(mlcli, "gradient-boosting", "", "--group", "patient").json["diagnosis"]
    assert diagnosis["verdict"] == "no_signal"


@pytest.mark.parametrize(("positives", "metric"), [(None, "rmse"), (0.5, "log_loss")])
@pytest.mark.parametrize(
    ("verdict", "signal", "rows", "noise"),
    [
        ("good_fit", "linear", 1000, 0.5),
        ("overfitting", "linear", 1000, 1.0),
        ("no_signal", "none", 1000, 0.5),
        ("inconclusive", "linear", 20, 0.5),
    ],
)
def test_evaluate_judges_a_new_file(mlcli, verdict, signal, rows, noise, positives, metric):
    planted("linear", noise=0.5, positives=positives)
    algorithm = "logistic-regression" if positives else "linear-regression"
    assert train(mlcli, algorithm, "", "-o", "m.mlcli").json["diagnosis"]["verdict"] == "good_fit"
    planted(signal, rows, noise, positives, "new.csv", seed=1)
    document = mlcli("evaluate", "m.mlcli", "new.csv", "--json").json
    assert document["diagnosis"]["verdict"] == verdict
    assert document["diagnosis"]["figures"]["new"] == document["metrics"][metric]


def test_a_new_file_neither_repeats_nor_clears_the_verdict_of_training(mlcli):
    planted("linear")
    planted("linear", name="new.csv", seed=1)
    trained = train(mlcli, "decision-tree", "max_depth=1", "-o", "m.mlcli").json
    assert trained["diagnosis"]["verdict"] == "underfitting"
    judged = mlcli("evaluate", "m.mlcli", "new.csv", "--json").json
    assert judged["diagnosis"]["verdict"] == "inconclusive"
    mlcli("train", "data.csv", "-a", "pca", "-o", "m.mlcli")
    assert mlcli("evaluate", "m.mlcli", "new.csv", "--json").json["diagnosis"]["verdict"] is None


def test_divergence_fails_with_its_curve_and_a_rate_that_works(mlcli):
    planted("linear")
    outcome = train(mlcli, "linear-regression", "solver=gradient-descent learning_rate=5")
    document = json.loads(outcome.out)
    assert (outcome.status, document["diagnosis"]["verdict"], document["model"]) == (
        1,
        "diverged",
        None,
    )
    assert document["curve"]["train"][-1] > 100 * document["curve"]["train"][0]
    again = mlcli(*shlex.split(document["diagnosis"]["next"][0])[1:], "--json").json
    assert again["diagnosis"]["verdict"] == "good_fit"
    flags = ("-s", "solver=gradient-descent", "-s", "learning_rate=5")
    assert "by epoch" in mlcli("train", "data.csv", "-a", "linear-regression", *flags).out


def test_a_leak_is_too_good_and_dropping_it_is_the_cure(mlcli):
    frame = pd.read_csv(planted("linear", positives=0.5))
    write(frame.assign(**{"it's paid": frame["y"].map({0: "no", 1: "yes"})}))
    diagnosis = train(mlcli, "knn").json["diagnosis"]
    assert diagnosis["verdict"] == "too_good"
    assert shlex.split(diagnosis["next"][0])[-2:] == ["--drop", "it's paid"]


def test_diagnose_measures_curves_remedies_and_slices(mlcli):
    frame = pd.read_csv(planted("curved", rows=4000, noise=0.3))
    frame.loc[frame["d"] > 0.7, "y"] += 3 * np.random.default_rng(1).normal(
        size=(frame["d"] > 0.7).sum()
    )
    write(frame)
    trained = train(mlcli, "knn", "k=1").json
    found = mlcli("diagnose", "--json").json
    assert found["learning_curve"]["dev"][-1] == pytest.approx(trained["metrics"]["dev"]["rmse"])
    curve = found["validation_curve"]
    assert (curve["setting"], curve["train"][curve["values"].index(1)]) == ("k", 0)
    assert 5 <= curve["best"] <= 50
    gains = [remedy["gain"] for remedy in found["remedies"]]
    assert gains == sorted(gains, reverse=True)
    best = mlcli(*shlex.split(found["remedies"][0]["command"])[1:], "--json").json
    assert best["metrics"]["dev"]["rmse"] == pytest.approx(found["remedies"][0]["dev"])
    assert found["slices"][0]["slice"].startswith("d from")
    assert found["slices"][0]["beyond_chance"]
    worst = found["mistakes"][0]
    assert frame["y"][worst["row"] - 1] == pytest.approx(worst["actual"])


def test_diagnose_says_whether_more_rows_would_help(mlcli):
    planted("curved", noise=0.3, positives=0.5)
    train(mlcli, "knn")
    found = mlcli("diagnose", "--vary", "k=3,9", "--json").json
    assert found["learning_curve"]["more_rows_help"]
    assert found["validation_curve"]["values"] == [3, 9]
    assert sum(band["rows"] for band in found["calibration"]) == 400
    planted("linear")
    train(mlcli, "linear-regression")
    assert not mlcli("diagnose", "--json").json["learning_curve"]["more_rows_help"]
    assert "Validation curve" in mlcli("diagnose", "--vary", "degree").out
    mlcli("diagnose", "--vary", "degre").refused("'degree'")


def test_a_close_call_is_judged_out_of_fold_and_a_clear_one_is_not(mlcli):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1600))

    def diagnose(bend, *flags):
        write(pd.DataFrame({"x": x, "y": x + bend * x**2 + noise}))
        return mlcli("train", "data.csv", "-a", "linear-regression", "--json", *flags).json[
            "diagnosis"
        ]

    assert "4 folds" in diagnose(0.36)["evidence"]
    assert "folds" not in diagnose(0.36, "--cv", "none")["evidence"]
    clear = diagnose(2)
    assert clear["verdict"] == "underfitting"
    assert "folds" not in clear["evidence"]
