from dataclasses import replace

import numpy as np
import pytest
from tables import dataset, fitted

from mlcli.core.dataset import Feature


def numbers(labels, rng):
    x = rng.normal(size=(len(labels), 8)) + 2 * rng.normal(size=(len(labels), 1))
    return dataset(x + 3 * np.eye(3, 8)[labels], labels, 3)


def counted(kind, labels, rng):
    """Words or two-level categories, a third of which each class favours."""
    x = rng.random((len(labels), 45)) < np.where(np.arange(45) % 3 == labels[:, None], 0.4, 0.05)
    levels = ("no", "yes") if kind == "category" else ()
    features = tuple(Feature(f"x{at}", f"x{at}", kind, levels) for at in range(45))
    return replace(dataset(x, labels, 3), features=features)


@pytest.mark.parametrize("kind", ["number", "word", "category"])
def test_unlabelled_rows_help(kind):
    gains, labels = [], np.arange(600) % 3
    for rng in map(np.random.default_rng, range(3)):
        train, new = (
            numbers(labels, rng) if kind == "number" else counted(kind, labels, rng) for _ in "ab"
        )
        train = replace(train, y=np.where(np.arange(600) < 9, train.y, np.nan))
        alone, helped = (
            np.mean(fitted("generative-mixture", rows)[0].predict(new.x).argmax(axis=1) == labels)
            for rows in (train.drop_unlabelled(), train)
        )
        gains.append(helped - alone)
    assert np.mean(gains) > 0.04


def test_misleading_rows_lose_their_say():
    """The clusters lie along one feature, and the classes along the other."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2)) + np.outer(rng.integers(2, size=3000), [8, 0])
    truth = x[:, 1] > 0
    data = dataset(x, np.where(np.arange(3000) < 80, truth, np.nan), 2)
    model, result = fitted("generative-mixture", data, components=1, iterations=200)
    assert result.details["say_of_unlabelled_rows"] < 0.1
    assert np.mean(model.predict(x).argmax(axis=1) == truth) > 0.9


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_blanks_and_classes_with_one_row_or_none(covariance):
    data = numbers(np.arange(90) % 3, np.random.default_rng(0))
    data.x[::7, 0] = np.nan
    data = dataset(data.x, np.append([0, 1, 1], np.full(87, np.nan)), 3)
    probabilities = fitted("generative-mixture", data, covariance=covariance)[0].predict(data.x)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert set(probabilities.argmax(axis=1)) == {0, 1}
