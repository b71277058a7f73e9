"""Extremely randomized trees against scikit-learn."""

import numpy as np
import pytest
from sklearn import datasets, ensemble
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import dataset, fitted


def test_numbers_are_as_well_predicted_as_by_scikit_learn():
    (x, y), (new, truth) = (datasets.make_friedman1(800, noise=1, random_state=s) for s in (0, 1))
    model, _ = fitted("extra-trees", dataset(x, y), features=1, rows=1)
    reference = ensemble.ExtraTreesRegressor(random_state=0).fit(x, y)
    assert root_mean_squared_error(truth, model.predict(new)[:, 0]) == pytest.approx(
        root_mean_squared_error(truth, reference.predict(new)), rel=0.04
    )
    assert model.predict(x)[:, 0] == pytest.approx(y)


def test_classes_are_as_well_predicted_as_by_scikit_learn():
    x, y = datasets.make_classification(1600, 10, n_informative=5, n_classes=3, random_state=0)
    model, _ = fitted("extra-trees", dataset(x[:800], y[:800], 3))
    reference = ensemble.ExtraTreesClassifier(random_state=0).fit(x[:800], y[:800])
    assert log_loss(y[800:], model.predict(x[800:])) < log_loss(
        y[800:], reference.predict_proba(x[800:])
    )


def test_cuts_are_uniform_and_blanks_can_be_split_off():
    x = np.arange(200.0)[:, None]
    stumps, _ = fitted("extra-trees", dataset(x, x[:, 0] > 50), max_depth=1, trees=400, rows=1)
    cuts = stumps.final.cuts[stumps.final.roots]
    assert np.quantile(cuts, [0.25, 0.5, 0.75]) == pytest.approx([50, 100, 150], abs=15)
    x[::2] = np.nan
    model, _ = fitted("extra-trees", dataset(x, np.isnan(x[:, 0])), trees=5)
    assert model.predict(x)[:, 0] == pytest.approx(np.isnan(x[:, 0]) * 1.0, abs=0.21)
