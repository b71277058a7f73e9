"""Support vector machines, against LIBSVM and through the command line."""

import numpy as np
import pytest
from sklearn import datasets, preprocessing, svm
from sklearn.metrics import log_loss
from tables import ROOT, codes_of, dataset, fitted, numeric_gradient, write, write_mixed

from mlcli.algorithms.svm.base import make_search_folds
from mlcli.algorithms.svm.hinge import Hinge, JointHinge
from mlcli.algorithms.svm.platt import fit_matrix_scaling, fit_platt
from mlcli.algorithms.svm.solver import SVMDecisionFunction
from mlcli.core.composition import find_step
from mlcli.core.parallel import limit_threads


def curved(rows, width=4, seed=0):
    rng = np.random.default_rng(seed)
    x = preprocessing.scale(rng.normal(size=(rows, width)))
    return x, preprocessing.scale(x[:, 0] + x[:, 1] * x[:, 2] + 0.5 * rng.normal(size=rows))


def decisions(model, x):
    return find_step(model, SVMDecisionFunction).decision_function(x)


@pytest.mark.parametrize(
    ("kernel", "rows", "width"),
    [("linear", 300, 4), ("poly", 300, 4), ("rbf", 300, 4), ("rbf", 5200, 4), ("rbf", 2200, 100)],
)
def test_two_classes_match_libsvm(kernel, rows, width):
    """The larger tables take the paths with working sets, without the cache and with it."""
    (x, amount), new = curved(rows, width), curved(50, width, seed=1)[0]
    weights, gamma = np.linspace(0.5, 1.5, rows), 1 / width
    data = dataset(x, amount > 0, 2, weights)
    model, result = fitted("svm", data, scale="none", kernel=kernel, c=2, gamma=gamma)
    reference = svm.SVC(kernel=kernel, C=2, gamma=gamma, coef0=1).fit(x, amount > 0, weights)
    assert decisions(model, new)[:, 0] == pytest.approx(reference.decision_function(new), abs=0.01)
    assert result.details["support_vectors"] == pytest.approx(len(reference.support_), rel=0.02)
    if kernel == "linear":
        margin = 1 / np.linalg.norm(reference.coef_)
        assert result.details["margin"] == pytest.approx(margin, rel=0.01)


@pytest.mark.parametrize("rows", [300, 2500])
def test_numbers_match_libsvm_in_any_unit(rows):
    x, y = curved(rows)
    model, _ = fitted("svm", dataset(x, 1e6 + 500 * y), c=3, gamma=0.2, epsilon=0.2)
    expected = svm.SVR(C=3, gamma=0.2, epsilon=0.2).fit(x, y).predict(x)
    assert (model.predict(x)[:, 0] - 1e6) / 500 == pytest.approx(expected, abs=0.01)


def test_each_class_has_a_machine_and_an_absent_one_is_never_predicted():
    x, amount = curved(300)
    y = np.digitize(amount, [-0.5, 0.5])
    model, _ = fitted("svm", dataset(x, y, 4), c=2, gamma=0.2)
    middle = svm.SVC(C=2, gamma=0.2).fit(x, y == 1).decision_function(x)
    assert decisions(model, x)[:, 1] == pytest.approx(middle, abs=0.01)
    assert model.predict(x)[:, 3].mean() < 0.05


@pytest.mark.parametrize(("kernel", "landmarks"), [("linear", None), ("rbf", 200)])
@pytest.mark.parametrize("classes", [0, 2])
def test_the_primal_solver_comes_close_to_the_exact_one(kernel, landmarks, classes):
    x, y = curved(1200)
    data = dataset(x, y > 0 if classes else y, classes)
    settings = {"kernel": kernel, "c": 1, "gamma": 0.2, "epsilon": 0.1}
    exact, _ = fitted("svm", data, landmarks=0, **settings)
    model, result = fitted("svm", data, landmarks=landmarks, **settings)
    assert 0 < np.abs(decisions(model, x) - decisions(exact, x)).mean() < 0.08
    assert [found.code for found in result.findings] == (
        ["kernel_approximated"] if landmarks else []
    )


@pytest.mark.parametrize("loss", [Hinge(True, 0, 0.2), Hinge(False, 0.1, 0.2), JointHinge(0.2)])
def test_hinge_gradients(loss):
    scores = np.random.default_rng(0).normal(size=(30, 3))
    y = 2 * np.eye(3)[np.arange(30) % 3] - 1
    expected = numeric_gradient(lambda at: loss.evaluate(at, y)[0].sum(), scores)
    assert loss.evaluate(scores, y)[1] == pytest.approx(expected, abs=1e-6)


def test_platt_scaling_recovers_the_true_odds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(20_000, 1))
    y = 1.5 * scores[:, 0] - 1 + rng.logistic(size=20_000) > 0
    platt, loss = fit_platt(scores, dataset(scores, y, 2))
    assert [platt.slope, *np.diff(platt.offsets)] == pytest.approx([1.5, -1], abs=0.07)
    assert loss == pytest.approx(log_loss(y, platt.transform(scores)), abs=1e-3)


def test_mixing_gives_a_middle_class_its_probability():
    """Its own machine says nothing, and only the machines on either side know of it."""
    score = np.random.default_rng(0).normal(size=(2000, 1))
    data = dataset(score, np.digitize(score[:, 0], [-1, 0, 1]), 4)
    scores = score * [-1, 0, 0, 1]
    mixed = fit_matrix_scaling(scores, data).transform(scores)
    assert fit_platt(mixed, data)[1] < fit_platt(scores, data)[1] / 2


def test_copies_of_a_row_stay_in_one_fold():
    x, y = (np.concatenate([part, part[:60]]) for part in curved(100))
    for train, held in make_search_folds(dataset(x, y), np.random.default_rng(0)):
        assert set(train.y).isdisjoint(held.y)


@pytest.mark.parametrize("rows", [300, 2100])
def test_memorised_noise_gives_no_confidence(rows):
    x = curved(rows, 10)[0]
    model, _ = fitted("svm", dataset(x, np.arange(rows) % 2, 2), c=100, gamma=0.5)
    assert ((decisions(model, x)[:, 0] > 0) == np.arange(rows) % 2).all()
    assert model.predict(curved(200, 10, seed=1)[0]).max(axis=1).mean() < 0.6


def test_automatic_settings_find_a_fine_pattern_and_can_be_repeated():
    x = curved(900, 3)[0][:, :2]
    y = np.sin(4 * x[:, 0]) * np.sin(3 * x[:, 1]) > 0
    model, result = fitted("svm", dataset(x[:600], y[:600], 2))
    usual = svm.SVC().fit(x[:600], y[:600]).score(x[600:], y[600:])
    assert np.mean(model.predict(x[600:]).argmax(axis=1) == y[600:]) > usual + 0.15
    again, _ = fitted("svm", dataset(x[:600], y[:600], 2), **result.best_params)
    assert again.predict(x) == pytest.approx(model.predict(x))


def test_threads_do_not_change_a_large_fit():
    x, y = curved(2600)
    outputs = []
    for threads in (1, None):
        with limit_threads(threads):
            outputs.append(fitted("svm", dataset(x, y), c=1, gamma=0.2, epsilon=0.1)[0].predict(x))
    assert outputs[0] == pytest.approx(outputs[1], abs=1e-9)


def test_the_report_has_the_margin_and_a_curve(mlcli):
    document = mlcli("train", write_mixed("pair"), "-t", "pair", "-a", "svm", "--json").json
    assert set(document["details"]) == {"c", "gamma", "support_vectors", "margin"}
    assert len(document["curve"]["dev"]) == len(document["curve"]["train"]) > 1


def test_hopeless_settings_are_named(mlcli):
    command = ["train", write_mixed("pair"), "-t", "pair", "-a", "svm"]
    mlcli(*command, "-s", "kernel=poly", "-s", "gamma=1e9").refused("too large", "gamma")
    stalled = mlcli(*command, "-s", "kernel=poly", "-s", "degree=1", "-s", "c=1e8", "--json").json
    assert "solver_stopped" in codes_of(stalled)


@pytest.mark.parametrize("algorithm", ["svm", "transductive-svm"])
def test_a_handful_of_rows(mlcli, algorithm):
    write("x,y\n1.5,a\n7.5,b\n2.5,\n6.5,\n")
    assert mlcli("train", "data.csv", "-a", algorithm, "--split", "100").status == 0


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_unlabelled_rows_help_when_95_percent_of_labels_are_hidden(load):
    x, y = load(return_X_y=True)
    x, gains = preprocessing.scale(x), []
    for seed in range(8):
        hidden = np.random.default_rng(seed).permutation(len(y)) >= 0.05 * len(y)
        data = dataset(x, np.where(hidden, np.nan, y), y.max() + 1)
        alone, helped = (
            fitted("transductive-svm", rows, scale="none")[0].predict(x[hidden]).argmax(axis=1)
            for rows in (data.drop_unlabelled(), data)
        )
        gains.append(np.mean(helped == y[hidden]) - np.mean(alone == y[hidden]))
    assert np.mean(gains) > 0.01


def test_unlabelled_rows_that_mislead_are_left_out():
    """They all come from one class, but are guessed to be of both."""
    x = curved(1500)[0]
    x[300:, 0] = np.abs(x[300:, 0])
    y = np.where(np.arange(1500) < 300, x[:, 0] > 0, np.nan)
    _, result = fitted("transductive-svm", dataset(x, y, 2))
    assert [found.code for found in result.findings] == ["unlabelled_unused"]


def test_blank_targets_reach_the_transductive_fit(mlcli):
    document = mlcli("train", "-c", ROOT / "configs" / "transductive-svm.yaml", "--json").json
    assert document["curve"]["unit"] == "round"
    assert document["details"]["support_vectors"] > 50
