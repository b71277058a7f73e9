"""Ordinal regression, against the likelihood written out plainly."""

import numpy as np
import pytest
from scipy import optimize, special
from tables import dataset, fitted, mixed_frame, numeric_gradient, read_output, write

from mlcli.algorithms.linear.base import LinearModel
from mlcli.algorithms.linear.ordinal import OrdinalProblem, ProportionalOdds
from mlcli.core.composition import find_step

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = np.digitize(X @ [1.5, -1, 0] + RNG.logistic(size=400), [-2, -0.5, 0, 2])
WEIGHTS = np.linspace(0.5, 1.5, 400)


def chances(slopes, cuts):
    return np.diff(special.expit(cuts - (X @ slopes)[:, None]), prepend=0, append=1)


@pytest.mark.parametrize(
    ("solver", "tolerance"), [("auto", 1e-4), ("gradient-descent", 2e-3), ("sgd", 0.03)]
)
def test_it_finds_the_penalised_maximum_likelihood(solver, tolerance):
    def cost(point):
        likelihoods = chances(point[:3], np.sort(point[3:]))[np.arange(400), Y]
        return -np.mean(WEIGHTS * np.log(likelihoods)) + 0.01 * point[:3] @ point[:3] / 2

    best = optimize.minimize(cost, [0, 0, 0, -3, -1, 1, 3], tol=1e-9).x
    data = dataset(X, Y, 5, WEIGHTS)
    model, _ = fitted("ordinal-regression", data, scale="none", l2=0.01, solver=solver)
    assert model.predict(X) == pytest.approx(chances(best[:3], np.sort(best[3:])), abs=tolerance)


def test_the_gradient():
    problem = OrdinalProblem(X, Y * 1.0, WEIGHTS, ProportionalOdds(np.arange(4.0)), l2=0.1)
    point = np.random.default_rng(1).normal(size=(4, 4))
    point[1:, 1:] = 0
    expected = numeric_gradient(lambda at: problem.cost_and_gradient(at)[0], point)
    assert problem.cost_and_gradient(point)[1] == pytest.approx(expected, abs=1e-6)


def test_l1_removes_the_useless_term():
    model, _ = fitted("ordinal-regression", dataset(X, Y, 5), l1=0.05)
    assert list(np.sign(find_step(model, LinearModel).parameters[1:, 0])) == [1, -1, 0]


def test_two_classes_are_logistic_regression():
    data = dataset(X, Y > 2, 2)
    ordinal, logistic = (fitted(f"{name}-regression", data)[0] for name in ("ordinal", "logistic"))
    assert ordinal.predict(X) == pytest.approx(logistic.predict(X), abs=1e-4)


@pytest.mark.parametrize("absent", [0, 2, 5])
def test_a_class_without_rows_changes_nothing(absent):
    usual, _ = fitted("ordinal-regression", dataset(X, Y, 5))
    model, _ = fitted("ordinal-regression", dataset(X, Y + (absent <= Y), 6))
    assert np.delete(model.predict(X), absent, 1) == pytest.approx(usual.predict(X), abs=1e-3)
    assert model.predict(1e9 * X).sum(axis=1) == pytest.approx(1)


def test_words_need_an_order(mlcli):
    frame = mixed_frame().drop(columns=["amount", "pair"])
    write(frame.assign(grade=frame["grade"].map({1: "poor", 2: "fair", 3: "good"})))
    command = ["train", "data.csv", "-t", "grade", "-a", "ordinal-regression", "-o", "m.mlcli"]
    mlcli(*command).refused("--order")
    document = mlcli(*command, "--order", "poor,fair,good", "--json").json
    assert document["metrics"]["dev"]["accuracy"] > 0.75
    written = read_output(mlcli("predict", "m.mlcli", "data.csv"))
    assert list(written) == ["prediction", "p_poor", "p_fair", "p_good"]
