"""Learners are safe to construct and fit from Python."""

import dataclasses

import numpy as np
import pytest
from tables import dataset

from mlcli.core import registry
from mlcli.core.errors import UserError

X = np.random.default_rng(0).normal(size=(300, 3))
DATA = dataset(X, X @ [1, 2, 3])


@pytest.mark.parametrize(
    ("name", "params"),
    [("gradient-boosting", {"trees": -5}), ("knn", {"k": 0}), ("knn", {"weights": "banana"})],
)
def test_a_bad_setting_is_refused_on_construction(name, params):
    with pytest.raises(UserError, match=next(iter(params))):
        registry.get_learner_type(name)(**params)


@pytest.mark.parametrize(
    ("name", "params", "r2"),
    [("gradient-boosting", {}, 0.9), ("linear-regression", {"solver": "gradient-descent"}, 0.999)],
)
def test_fit_resolves_automatic_settings(name, params, r2):
    learner = registry.get_learner_type(name)(**params)
    before = dataclasses.asdict(learner)
    errors = learner.fit(DATA).model.predict(X)[:, 0] - DATA.y
    assert 1 - errors.var() / DATA.y.var() > r2
    assert dataclasses.asdict(learner) == before


def test_data_that_needs_preprocessing_is_refused_with_the_cure():
    with pytest.raises(UserError, match="Pipeline"):
        registry.create("knn").fit(dataset(np.where(X > 2, np.nan, X), DATA.y))
