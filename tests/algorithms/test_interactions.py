"""Pair features, crosses and target encoding, and the tables on which plain boosting does badly."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing
from sklearn.metrics import root_mean_squared_error
from tables import dataset, fitted, make_products, write

import mlcli as library
from mlcli.core.fitting import FitContext
from mlcli.preprocessing.interactions import compute_residuals, find_pair_features


def measure_error(result, frame):
    return root_mean_squared_error(frame["y"], result.model.predict(frame)["prediction"])


def test_a_linear_model_gains_the_interactions_and_explain_credits_their_columns(mlcli):
    flags = ["train", write(make_products(1200)), "-t", "y", "-a", "linear-regression", "--json"]
    plain, richer = mlcli(*flags).json, mlcli(*flags, "--pairs", 1, "--crosses", 1).json
    (added,) = (own["message"] for own in richer["findings"] if own["code"] == "interactions")
    assert "'a / b'" in added
    assert "row & seat" in added
    assert richer["metrics"]["dev"]["rmse"] < 0.6 * plain["metrics"]["dev"]["rmse"]
    importance = {
        own["column"]: own["importance"] for own in mlcli("explain", "--json").json["importance"]
    }
    assert set(importance) == {"a", "b", "c", "row", "seat"}
    assert min(importance, key=importance.get) == "c"


def test_boosting_gains_by_crosses_of_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(10, size=(3000, 5))
    y = rng.normal(size=(10, 10))[codes[:, 0], codes[:, 1]] + 0.5 * rng.normal(size=3000)
    frame = pd.DataFrame(np.char.add("v", codes.astype(str)), columns=list("abcde")).assign(y=y)
    plain, crossed = (
        library.train(frame, "y", params={"interactions": count}, refit=False).metrics["dev"][
            "rmse"
        ]
        for count in (0, None)
    )
    assert crossed < 0.97 * plain


def test_noise_rarely_gives_a_pair_feature():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        data = dataset(rng.lognormal(size=(500, 8)), rng.normal(size=500))
        found += len(find_pair_features(*compute_residuals(data, FitContext(rng)), 8).operations)
    assert found <= 2


@pytest.mark.parametrize("algorithm", ["knn", "decision-tree", "linear-regression"])
def test_target_encoding_does_not_leak_the_target(algorithm):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(
        {"shop": rng.integers(300, size=1000).astype(str), "y": rng.normal(size=1000)}
    )
    options = {"types": {"shop": "category"}, "group": "none", "target_encode": 10}
    params = {"min_leaf": 30} if algorithm == "decision-tree" else {}
    result = library.train(noise, "y", algorithm=algorithm, params=params, **options)
    assert result.metrics["dev"]["r2"] > -0.3


def test_boosting_follows_a_product_of_heavy_tailed_columns():
    train, new = make_products(1500), make_products(3000, 1)
    x, new_x = (pd.get_dummies(frame.drop(columns="y")) for frame in (train, new))
    reference = ensemble.HistGradientBoostingRegressor().fit(x, train["y"]).predict(new_x)
    result = library.train(train, "y", split="75/25")
    assert result.best_params["log_link"]
    assert measure_error(result, new) < 0.5 * root_mean_squared_error(new["y"], reference)
    with pytest.warns(UserWarning, match="usual size"):
        far = result.model.predict(new.assign(a=1e8 * new["a"]))["prediction"]
    assert train["y"].max() < far.max() < 11 * train["y"].max()


def test_boosting_is_near_ridge_regression_on_categories_of_many_levels():
    rng = np.random.default_rng(0)
    codes = rng.integers(120, size=(4000, 3))
    y = rng.normal(size=(3, 120))[np.arange(3), codes].sum(axis=1) + 0.3 * rng.normal(size=4000)
    frame = pd.DataFrame(np.char.add("v", codes.astype(str)), columns=list("abc")).assign(y=y)
    x = preprocessing.OneHotEncoder().fit_transform(codes)
    reference = linear_model.Ridge(0.1).fit(x[:2000], y[:2000]).predict(x[2000:])
    result = library.train(frame[:2000], "y", split="75/25")
    assert measure_error(result, frame[2000:]) < 1.1 * root_mean_squared_error(y[2000:], reference)


def test_boosting_is_near_ridge_regression_on_a_wide_table():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(600, 8)) * 0.5 ** np.arange(8)
    x = factors @ rng.normal(size=(8, 150)) + 0.01 * rng.normal(size=(600, 150))
    y = factors[:, 4] * 16 + 0.2 * rng.normal(size=600)
    model, _ = fitted(
        "gradient-boosting", dataset(x[:100], y[:100]), dataset(x[100:140], y[100:140])
    )
    reference = linear_model.RidgeCV().fit(x[:100], y[:100]).predict(x[140:])
    error = root_mean_squared_error(y[140:], model.predict(x[140:])[:, 0])
    assert error < 1.25 * root_mean_squared_error(y[140:], reference)
