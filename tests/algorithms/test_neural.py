"""The network engine, `neural-network` and multitask."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from tables import (
    codes_of,
    dataset,
    fitted,
    mixed_frame,
    numeric_gradient,
    read_output,
    write,
    write_mixed,
)

from mlcli.algorithms.neural.embedding import draw_embedding
from mlcli.algorithms.neural.heads import MultitaskLoss, fit_heads
from mlcli.algorithms.neural.network import NetworkTrainer
from mlcli.core.parallel import limit_threads

NETWORK = ("-a", "neural-network")
THREE_TARGETS = ("-t", "amount", "-t", "pair", "-t", "grade")


def rings(rows, seed, width=4):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, width))
    radius = np.hypot(x[:, 0], x[:, 1]) + 0.15 * rng.normal(size=rows)
    return dataset(x, np.digitize(radius, [0.9, 1.5]), 3)


def mixed_tasks(rng, rows=12):
    """Weighted rows with a number, two classes and three classes, each partly blank."""
    x, weight = rng.normal(size=(rows, 3)), rng.random(rows)
    targets = {0: rng.normal(size=rows), 2: np.arange(rows) % 2, 3: np.arange(rows) % 3}
    return [
        dataset(x, np.where(np.arange(rows) % 5 == classes, np.nan, y), classes, weight)
        for classes, y in targets.items()
    ]


@pytest.mark.parametrize(
    ("dropout", "linear", "embedded"),
    [(0.0, (), None), (0.3, (), None), (0.0, (1,), None), (0.3, (), [0, 2])],
)
def test_backpropagation_matches_finite_differences(dropout, linear, embedded):
    tasks = mixed_tasks(np.random.default_rng(0))
    heads, start = fit_heads(tasks)
    cost, x = MultitaskLoss(heads, tasks), tasks[0].x

    def trainer_at(parameters=None):
        """The same seed drops the same units, and float64 layers make differences exact."""
        rng = np.random.default_rng(1)
        embedding = embedded and draw_embedding(3, np.array(embedded), 5, rng)
        sizes = (embedding.width if embedded else 3, 6, 4, len(start))
        trainer = NetworkTrainer(
            sizes, rng, 0.1, dropout=dropout, linear=linear, embedding=embedding
        )
        if parameters is not None:
            trainer.network = trainer.laid_out(parameters)
        return trainer

    trainer, rows = trainer_at(), np.arange(len(x))
    trainer.backward(cost(trainer.forward(x.astype(np.float32)), rows)[1])
    expected = numeric_gradient(
        lambda point: cost(trainer_at(point).forward(x), rows)[0], trainer.parameters.astype(float)
    )
    np.testing.assert_allclose(trainer.gradient, expected, atol=1e-6)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_steps_match_scikit_learn(optimizer):
    from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer

    rng = np.random.default_rng(0)
    trainer = NetworkTrainer((3, 5, 2), rng, 0.01, optimizer)
    expected = [trainer.parameters.astype(float)]
    peer = {
        "adam": AdamOptimizer(expected, 0.01, beta_2=0.99),
        "sgd": SGDOptimizer(expected, 0.01, momentum=0.9, nesterov=False),
    }[optimizer]
    for _ in range(30):
        trainer.step(trainer.forward(rng.normal(size=(8, 3)).astype(np.float32)) - 1)
        peer.update_params(expected, [trainer.gradient.astype(float)])
    np.testing.assert_allclose(trainer.parameters, expected[0], atol=1e-5)


def test_weight_decay_shrinks_weights_but_not_biases():
    trainer = NetworkTrainer((3, 5, 2), np.random.default_rng(0), 0.1, l2=2.0)
    before = trainer.snapshot()
    trainer.step(0 * trainer.forward(np.ones((4, 3), np.float32)))
    for old, new in zip(before.layers, trainer.network.layers, strict=True):
        np.testing.assert_allclose(new.weights, 0.8 * old.weights, rtol=1e-6)
        np.testing.assert_array_equal(new.bias, old.bias)


def test_blank_and_unseen_targets_cost_nothing():
    rng = np.random.default_rng(0)
    tasks = mixed_tasks(rng)
    heads, start = fit_heads(tasks)
    unseen = [
        replace(task, y=np.nan_to_num(task.y, nan=task.n_classes or np.nan)) for task in tasks
    ]
    scores, rows = rng.normal(size=(12, len(start))), np.arange(12)
    cost, gradient = MultitaskLoss(heads, unseen, smoothing=0.1)(scores, rows)
    assert cost == MultitaskLoss(heads, tasks)(scores, rows)[0]
    for task, own in zip(tasks, heads.columns, strict=True):
        np.testing.assert_array_equal(gradient[:, own].any(axis=1), ~np.isnan(task.y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_defaults_are_as_good_as_scikit_learns():
    train, dev, test = rings(600, 0), rings(200, 1), rings(2000, 2)
    peer = MLPClassifier(random_state=0).fit(train.x, train.y).predict_proba(test.x)
    own = fitted("neural-network", train, dev)[0].predict(test.x)
    assert log_loss(test.y, own) < 1.05 * log_loss(test.y, peer)


def test_the_best_epoch_is_kept_and_can_be_repeated_without_dev():
    train, dev = rings(200, 0, width=12), rings(200, 1, width=12)
    model, result = fitted("neural-network", train, dev)
    curve = result.history
    assert curve.kept == np.argmin(curve.dev) < curve.step[-1] < 60
    assert log_loss(dev.y, model.predict(dev.x)) == pytest.approx(min(curve.dev), rel=1e-3)
    again = fitted("neural-network", train, **result.best_params)[0]
    np.testing.assert_array_equal(again.predict(dev.x), model.predict(dev.x))


def test_threads_leave_the_weights_alone():
    train, curves = rings(3000, 0, width=40), []
    for threads in (1, None):
        with limit_threads(threads):
            curves.append(fitted("neural-network", train, train, epochs=2, bins=12)[1].history)
    assert curves[0] == curves[1]


def test_a_mark_on_an_unused_pixel_changes_little():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    x = 255.0 * (rng.random((400, 256)) < np.where(np.arange(256) % 2 == y[:, None], 0.45, 0.2))
    x[:, :20] = 0
    x[np.arange(10), np.arange(10)] = 1
    model = fitted("neural-network", dataset(x[:300], y[:300], 2), epochs=10)[0]
    marked = x[300:].copy()
    marked[:, 7:20] = 255
    assert np.mean(model.predict(marked).argmax(axis=1) == y[300:]) > 0.95


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_divergence_suggests_a_rate_that_works(mlcli, optimizer):
    command = ("train", write_mixed("amount"), "-t", "amount", *NETWORK)
    outcome = mlcli(*command, "-s", f"optimizer={optimizer}", "-s", "learning_rate=100")
    assert outcome.status == 1 and "diverged" in outcome.out
    suggested = outcome.out.partition("Next")[2].split()[1:]
    assert mlcli(*suggested, "--json").json["metrics"]["dev"]["r2"] > 0.8


def test_the_time_limit_keeps_the_network_so_far(mlcli):
    command = ("train", write_mixed("pair"), "-t", "pair", *NETWORK, "-s", "epochs=1000000")
    trained = mlcli(*command, "-s", "early_stopping=false", "--time-limit", 0.2, "--json").json
    assert "time_limit" in codes_of(trained) and trained["model"]


def test_a_network_past_the_limits_is_refused(mlcli):
    for layers in (f"hidden={[16000] * 3}", f"hidden={[2] * 500}"):
        mlcli("train", write_mixed("pair"), "-t", "pair", *NETWORK, "-s", layers).refused("limits")


@pytest.mark.parametrize("more", [(), ("--split", "100"), ("--refit",)])
def test_one_network_learns_mixed_targets_with_blanks(mlcli, more):
    frame, fresh = mixed_frame(500), mixed_frame(200, seed=9)
    for at, target in enumerate(("amount", "pair", "grade")):
        frame[target] = frame[target].astype(str).mask(frame.index % 4 == at)
    command = ("train", write(frame), *THREE_TARGETS, *NETWORK, "-o", "model.mlcli", "--json")
    trained = mlcli(*command, *more).json
    assert trained["task"] == "multitask" and trained["details"]["epochs"] >= 1
    found = read_output(mlcli("predict", "model.mlcli", write(fresh, "new.csv")))
    assert (
        np.mean((found["prediction_amount"] - fresh["amount"]) ** 2) < 0.2 * fresh["amount"].var()
    )
    assert np.mean(found["prediction_pair"] == fresh["pair"]) > 0.85
    assert np.mean(found["prediction_grade"] == fresh["grade"]) > 0.75
