"""Bagging, AdaBoost and self-training, and the base that they share."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from sklearn import datasets, ensemble, tree
from sklearn.metrics import log_loss, r2_score
from tables import ROOT, codes_of, dataset, fitted, mixed_frame, write, write_mixed

from mlcli.algorithms.tree import cart
from mlcli.core.composition import find_step
from mlcli.core.parallel import limit_threads
from mlcli.engines.trees import Trees
from mlcli.ensemble.averaging import median_by_row

X, Y = datasets.make_friedman1(3000, noise=1, random_state=0)
TRAIN, DEV, NEW = slice(1000), slice(1000, 1500), slice(1500, None)
TREE_ENSEMBLES = ["bagging", "adaboost"]


def labels(classes):
    return np.digitize(Y, np.quantile(Y, np.arange(1, classes) / classes))


def part(rows, classes=0):
    return dataset(X[rows], (labels(classes) if classes else Y)[rows], classes)


def flags(*settings):
    return [word for setting in settings for word in ("-s", setting)]


@pytest.mark.parametrize(("classes", "rate"), [(2, 1.0), (4, 1.0), (3, 0.3)])
def test_samme_casts_the_same_votes(classes, rate):
    x, y = X[:250], labels(classes)[:250]
    reference = ensemble.AdaBoostClassifier(n_estimators=20, learning_rate=rate).fit(x, y)
    stumps = {"base_params": {"max_depth": 1}, "early_stopping": False}
    model, _ = fitted("adaboost", dataset(x, y, classes), trees=20, learning_rate=rate, **stumps)
    votes = np.eye(classes)[[member.predict(x) for member in reference.estimators_]]
    expected = np.average(votes, axis=0, weights=reference.estimator_weights_)
    assert find_step(model, Trees).predict(x) == pytest.approx(expected)


def test_adaboost_r2_scores_like_the_reference():
    base = tree.DecisionTreeRegressor(max_depth=4)
    reference = ensemble.AdaBoostRegressor(base, random_state=0).fit(X[TRAIN], Y[TRAIN])
    same = {"trees": 50, "learning_rate": 1, "base_params": {"max_depth": 4}}
    model, _ = fitted("adaboost", part(TRAIN), early_stopping=False, **same)
    assert r2_score(Y[NEW], model.predict(X[NEW])) == pytest.approx(
        reference.score(X[NEW], Y[NEW]), abs=0.02
    )


def test_weighted_median():
    rng = np.random.default_rng(0)
    outputs, counts = rng.normal(size=(50, 4)), np.array([1, 4, 2, 2])
    expected = np.median(np.repeat(outputs, counts, axis=1), axis=1)
    assert median_by_row(outputs, counts / 2)[:, 0].tolist() == expected.tolist()


@pytest.mark.parametrize("classes", [2, 4])
def test_adaboost_is_as_sure_as_it_is_right(classes):
    model, _ = fitted("adaboost", part(TRAIN, classes), part(DEV, classes))
    found, truth = model.predict(X[NEW]), labels(classes)[NEW]
    accuracy = np.mean(found.argmax(axis=1) == truth)
    assert found.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert log_loss(truth, found) < 0.6 * np.log(classes)


def test_adaboost_drops_members_that_chase_outliers():
    y = Y[TRAIN] + np.random.default_rng(0).lognormal(0, 1.5, 1000)
    model, result = fitted(
        "adaboost", dataset(X[TRAIN], y), part(DEV), base_params={"max_depth": 4}
    )
    curve = result.history
    assert curve.kept < curve.step[-1]
    error = np.mean((model.predict(X[DEV])[:, 0] - Y[DEV]) ** 2)
    assert error == pytest.approx(curve.dev[curve.step.index(curve.kept)])


def test_adaboost_says_when_its_base_cannot_learn():
    x = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (16, 1))
    data = dataset(x, x[:, 0] ^ x[:, 1], 2)
    _, result = fitted("adaboost", data, data, base_params={"max_depth": 1})
    assert [finding.code for finding in result.findings] == ["weak_base"]


def test_adaboost_keeps_its_members_when_too_few_rows_are_left_for_another():
    model, result = fitted(
        "adaboost", part(DEV), part(NEW), base="knn", base_params={"k": 6}, learning_rate=10
    )
    assert [finding.code for finding in result.findings] == ["weak_base"]
    assert r2_score(Y[TRAIN], model.predict(X[TRAIN])) > 0


def test_bagging_and_its_out_of_bag_score():
    reference = ensemble.BaggingRegressor(n_estimators=50, oob_score=True, random_state=0)
    reference.fit(X[TRAIN], Y[TRAIN])
    model, result = fitted("bagging", part(TRAIN))
    assert r2_score(Y[NEW], model.predict(X[NEW])) == pytest.approx(
        reference.score(X[NEW], Y[NEW]), abs=0.01
    )
    assert result.details["out_of_bag_r2"] == pytest.approx(reference.oob_score_, abs=0.015)


@pytest.mark.parametrize("algorithm", TREE_ENSEMBLES)
@pytest.mark.parametrize("shape", [{}, {"prune": 0.01}, {"windowing": True}])
def test_trees_share_their_bins_and_are_merged(monkeypatch, algorithm, shape):
    calls, binning = [], cart.bin_features
    monkeypatch.setattr(cart, "bin_features", lambda *given: calls.append(1) or binning(*given))
    model, _ = fitted(algorithm, part(TRAIN, 3), part(DEV, 3), trees=4, base_params=shape)
    assert (len(calls), len(find_step(model, Trees).roots)) == (1, 4)


@pytest.mark.parametrize("base", ["decision-tree", "knn"])
def test_bagging_is_identical_at_any_thread_count(base):
    found = []
    for threads in (1, None):
        with limit_threads(threads):
            found.append(fitted("bagging", part(DEV, 3), base=base)[0].predict(X[:100]))
    assert (found[0] == found[1]).all()


@pytest.mark.parametrize("algorithm", ["random-forest", *TREE_ENSEMBLES])
def test_a_flawless_first_member_is_not_the_start_of_a_divergence(algorithm):
    x = np.arange(40.0)[:, None] // 13
    for seed in range(4):
        model, _ = fitted(algorithm, dataset(x, 0.1 + x[:, 0] / 3), seed=seed)
        assert model.predict(x[:39]) == pytest.approx(0.1 + x[:39] / 3)


@pytest.mark.parametrize("algorithm", [*TREE_ENSEMBLES, "self-training"])
@pytest.mark.parametrize(
    "settings",
    [
        ["base=naive_bayes"],
        ["base=knn", "base.k=7"],
        ["base=gradient-boosting", "base.trees=20"],
        ["base=bagging", "base.trees=2", "base.base=logistic-regression", "base.base.l2=0.01"],
    ],
    ids=lambda settings: settings[0],
)
def test_any_base_trains_saves_and_refits(mlcli, algorithm, settings):
    frame = mixed_frame().drop(columns=["amount", "grade"])
    frame.loc[::3, "pair"] = None
    more = ["-a", algorithm, *flags(*settings), "--refit", "--json"]
    trained = mlcli("train", write(frame), "-t", "pair", *more).json
    assert trained["metrics"]["dev"]["accuracy"] > 0.75
    assert mlcli("evaluate", "--on", "test", "--json").json["metrics"]["accuracy"] > 0.75


@pytest.mark.parametrize(
    ("algorithm", "settings", "words"),
    [
        ("bagging", ["base=naive-bayes"], ["naive-bayes cannot do regression"]),
        ("adaboost", ["base=knnn"], ["'knn'"]),
        ("bagging", ["base.k=3"], ["'k'", "decision-tree"]),
        ("bagging", ["base=knn", "base.k=0"], ["at least 1"]),
        ("bagging", ["base=bagging", "base.base=adaboost"], ["nested too deeply"]),
        ("adaboost", ["base=random-forest", "trees=5000"], ["500,000 models"]),
    ],
)
def test_a_bad_base_is_refused(mlcli, algorithm, settings, words):
    data = write_mixed("amount")
    mlcli("train", data, "-t", "amount", "-a", algorithm, *flags(*settings)).refused(*words)


@pytest.mark.parametrize(
    ("settings", "verdict"),
    [
        (["base.max_depth=1"], "underfitting"),
        (["base=linear-regression", "base.solver=sgd", "base.learning_rate=50"], "diverged"),
    ],
)
def test_advice_changes_the_settings_of_the_base(mlcli, settings, verdict):
    more = ["-t", "amount", "-a", "bagging", *flags(*settings), "--json"]
    advice = json.loads(mlcli("train", write_mixed("amount"), *more).out)["diagnosis"]
    assert advice["verdict"] == verdict
    again = mlcli(*shlex.split(advice["next"][0])[1:], "--json").json
    assert (again["algorithm"], again["metrics"]["dev"]["r2"] > 0.7) == ("bagging", True)


def few_digits(seed):
    """Train rows with 95% of their labels hidden, and new rows."""
    x, y = datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(seed).permutation(len(y))
    known = np.where(np.arange(1200) < 60, y[order[:1200]], np.nan)
    return dataset(x[order[:1200]], known, 10), dataset(x[order[1200:]], y[order[1200:]], 10)


@pytest.mark.parametrize("base", ["logistic-regression", "knn"])
def test_unlabelled_rows_help(base):
    gains = []
    for data, new in map(few_digits, range(3)):
        models = (
            fitted("self-training", data, base=base, trust=0.5),
            fitted(base, data.drop_unlabelled()),
        )
        both = [np.mean(model.predict(new.x).argmax(axis=1) == new.y) for model, _ in models]
        gains.append(both[0] - both[1])
    assert np.mean(gains) > 0.015


def test_without_unlabelled_rows_self_training_is_its_base():
    models = [fitted(name, part(TRAIN, 3))[0] for name in ("self-training", "logistic-regression")]
    assert models[0].predict(X[NEW]) == pytest.approx(models[1].predict(X[NEW]))


def test_self_training_falls_back_when_dev_gets_worse():
    """The unlabelled rows form two clusters that cut across the true boundary."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2)) * [1, 3]
    x[1040:] = rng.normal(0, 0.3, (1960, 2)) + rng.choice([-1, 1], (1960, 1)) * [0.6, 3]
    rows = dataset(x, x[:, 0] > 0, 2)
    data = replace(rows, y=np.where(np.arange(3000) < 1040, rows.y, np.nan))
    _, result = fitted(
        "self-training",
        data.take(np.arange(1000, 3000)),
        rows.take(np.arange(1000)),
        base="naive-bayes",
    )
    assert result.best_params["trust"] == 0
    assert [finding.code for finding in result.findings] == ["unlabelled_unused"]


@pytest.mark.parametrize("change", [{"share": 0.3}, {"rounds": 2}, {"trust": 1}])
def test_self_training_settings_have_an_effect(change):
    data, new = few_digits(0)
    usual = {"base": "naive-bayes", "trust": 0.5}
    first, second = (fitted("self-training", data, **s)[0] for s in (usual, usual | change))
    assert not np.allclose(first.predict(new.x), second.predict(new.x))


def test_blank_targets_are_learned_from(mlcli):
    config = ROOT / "configs" / "self-training.yaml"
    trained = mlcli("train", "-c", config, "--class-weight", "balanced", "--json").json
    assert "missing_target" not in codes_of(trained)
    assert trained["details"]["rows_guessed"] > 150
