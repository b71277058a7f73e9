"""The basic algorithms against scikit-learn, and their gradients against finite differences."""

import itertools

import numpy as np
import pytest
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, preprocessing, tree
from sklearn.metrics import log_loss, r2_score
from tables import dataset, fitted, numeric_gradient

from mlcli.core.dataset import Feature
from mlcli.core.parallel import limit_threads
from mlcli.core.thread_group import ThreadGroup
from mlcli.engines import losses
from mlcli.engines.linear import LinearProblem

RNG = np.random.default_rng(0)
X, AMOUNT = datasets.make_regression(300, 6, n_informative=4, noise=20, random_state=0)
X = preprocessing.scale(X)
THREE = np.digitize(AMOUNT + 30 * RNG.normal(size=300), np.quantile(AMOUNT, [0.3, 0.7]))
NEW = RNG.normal(size=(100, 6))


@pytest.mark.parametrize(
    "loss", [losses.Squared(), losses.Absolute(0.1), losses.Logistic(), losses.Softmax(3)], ids=repr
)
def test_gradients_and_curvature(loss):
    y = THREE % max(loss.width, 2) * 1.0
    problem = LinearProblem(X, y, np.linspace(0.5, 1.5, 300), loss, l2=0.1)
    point = np.random.default_rng(1).normal(size=(7, loss.width))
    expected = numeric_gradient(lambda at: problem.cost_and_gradient(at)[0], point)
    assert problem.cost_and_gradient(point)[1] == pytest.approx(expected, abs=1e-6)
    if not isinstance(loss, losses.Absolute):
        scores = point[:1]
        bend = numeric_gradient(lambda at: loss.evaluate(at, y[:1])[1][0, 0], scores)[0, 0]
        assert loss.hessian(loss.evaluate(scores, y[:1])[1])[0, 0] == pytest.approx(bend, abs=1e-6)


@pytest.mark.parametrize(
    ("params", "reference", "tolerance"),
    [
        ({}, linear_model.LinearRegression(), 1e-8),
        ({"l2": 0.5}, linear_model.Ridge(0.5 * 300), 1e-8),
        ({"l1": 5}, linear_model.Lasso(5, tol=1e-10), 1e-2),
        ({"l1": 2, "l2": 0.5}, linear_model.ElasticNet(2.5, l1_ratio=0.8, tol=1e-10), 1e-2),
        ({"solver": "gradient-descent"}, linear_model.LinearRegression(), 2e-2),
        ({"solver": "gradient-descent", "l1": 5}, linear_model.Lasso(5, tol=1e-10), 2e-2),
        ({"solver": "sgd"}, linear_model.LinearRegression(), 1.5),
        ({"cost": "absolute"}, linear_model.QuantileRegressor(alpha=0), 0.5),
    ],
    ids=str,
)
def test_linear_regression(params, reference, tolerance):
    model, _ = fitted("linear-regression", dataset(X, AMOUNT), **params)
    expected = reference.fit(X, AMOUNT).predict(NEW)
    assert model.predict(NEW)[:, 0] == pytest.approx(expected, abs=tolerance)


def test_polynomial_terms_and_collinear_columns():
    terms = preprocessing.PolynomialFeatures(3).fit(X[:, :3])
    expected = linear_model.LinearRegression().fit(terms.transform(X[:, :3]), AMOUNT)
    model, _ = fitted("linear-regression", dataset(X[:, [0, 1, 2, 2]], AMOUNT), degree=3)
    found = model.predict(NEW[:, [0, 1, 2, 2]])[:, 0]
    assert found == pytest.approx(expected.predict(terms.transform(NEW[:, :3])), abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("solver", ["auto", "gradient-descent"])
def test_logistic_regression(classes, solver):
    y, weight = np.minimum(THREE, classes - 1), np.linspace(0.5, 1.5, 300)
    expected = linear_model.LogisticRegression(tol=1e-10, max_iter=5000).fit(X, y, weight)
    model, _ = fitted("logistic-regression", dataset(X, y, classes, weight), solver=solver)
    assert model.predict(NEW) == pytest.approx(expected.predict_proba(NEW), abs=2e-3)


def test_naive_bayes_of_each_kind():
    model, _ = fitted("naive-bayes", dataset(X, THREE, 3), variance_floor=1e-12)
    expected = naive_bayes.GaussianNB().fit(X, THREE).predict_proba(NEW)
    assert model.predict(NEW) == pytest.approx(expected, abs=1e-5)
    counts = np.digitize(X, [-0.5, 0.5]) * 1.0
    for kind, reference in (
        ("category", naive_bayes.CategoricalNB),
        ("word", naive_bayes.MultinomialNB),
    ):
        features = (Feature("f", "f", kind, ("a", "b", "c")),) * 6
        model, _ = fitted("naive-bayes", dataset(counts, THREE, 3, features=features))
        expected = reference().fit(counts, THREE).predict_proba(counts)
        assert model.predict(counts) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("rows", [300, 50_000])
def test_nearest_neighbours(weights, rows):
    x = np.random.default_rng(2).normal(size=(rows, 6))
    model, _ = fitted("knn", dataset(x, x[:, 0] ** 2), scale="none", weights=weights)
    expected = neighbors.KNeighborsRegressor(weights=weights).fit(x, x[:, 0] ** 2).predict(NEW)
    assert model.predict(NEW)[:, 0] == pytest.approx(expected)
    labels = x[:, 1] > 0
    model, _ = fitted("knn", dataset(x, labels, 2), scale="none", weights=weights)
    expected = neighbors.KNeighborsClassifier(weights=weights).fit(x, labels).predict(NEW)
    assert (model.predict(NEW).argmax(axis=1) == expected).all()


def test_neighbours_are_exact_beside_an_outlier_and_ties_go_to_the_earlier_row():
    x = np.append(1e6 + np.arange(200) * 1e-3, -1e9)[:, None]
    model, _ = fitted("knn", dataset(x, np.arange(201)), k=1)
    assert model.predict(x + 1e-4)[:, 0].tolist() == list(range(201))
    model, _ = fitted("knn", dataset(np.arange(100)[:, None] % 2, np.arange(100)), k=3)
    assert model.predict(np.array([[0.0], [1.0]]))[:, 0] == pytest.approx([2, 3])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_a_tree_makes_the_same_splits(criterion):
    x, limits = X[:250], {"max_depth": 3, "min_samples_leaf": 10}
    if criterion == "squared_error":
        model, _ = fitted("decision-tree", dataset(x, AMOUNT[:250]), max_depth=3, min_leaf=10)
        expected = tree.DecisionTreeRegressor(**limits).fit(x, AMOUNT[:250]).predict(x)
        assert model.predict(x)[:, 0] == pytest.approx(expected)
    else:
        data = dataset(x, THREE[:250], 3)
        model, _ = fitted("decision-tree", data, criterion=criterion, max_depth=3, min_leaf=10)
        expected = tree.DecisionTreeClassifier(criterion=criterion, **limits).fit(x, THREE[:250])
        assert model.predict(x) == pytest.approx(expected.predict_proba(x), abs=0.035)


def test_pruning_keeps_the_same_leaves():
    x, y = X[:250], AMOUNT[:250]
    model, result = fitted("decision-tree", dataset(x, y), prune=0.01)
    expected = tree.DecisionTreeRegressor(ccp_alpha=0.01 * y.var()).fit(x, y)
    assert result.details["leaves"] == expected.get_n_leaves()
    assert model.predict(x)[:, 0] == pytest.approx(expected.predict(x))


def test_windowing_fits_every_row_from_a_few():
    x = np.random.default_rng(3).integers(0, 10, (3000, 4))
    y = (x[:, 0] > 4) ^ (x[:, 1] > 6)
    model, result = fitted("decision-tree", dataset(x, y, 2), windowing=True)
    assert (model.predict(x * 1.0).argmax(axis=1) == y).all()
    assert result.details["window_rows"] < 1000


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("decision-tree", {"max_depth": 1}),
        ("gradient-boosting", {"max_depth": 1, "trees": 1, "learning_rate": 1, "l2": 0}),
    ],
)
def test_one_split_takes_blanks_and_any_subset_of_categories(algorithm, params):
    codes = np.arange(400.0)[:, None] % 8
    y = np.isin(codes[:, 0], [0, 3, 4, 7]) * 1.0
    data = dataset(codes, y, features=(Feature("c", "c", "category", tuple("abcdefgh")),))
    assert fitted(algorithm, data, **params)[0].predict(codes)[:, 0] == pytest.approx(y, abs=1e-4)
    x = np.where(codes == 3, np.nan, codes)
    for y in (codes[:, 0] == 3, np.isin(codes[:, 0], [3, 6, 7]), np.isin(codes[:, 0], [0, 3])):
        found = fitted(algorithm, dataset(x, y), **params)[0].predict(x)[:, 0]
        assert found == pytest.approx(y * 1.0, abs=1e-4)


def friedman(rows, seed):
    return datasets.make_friedman1(rows, noise=1, random_state=seed)


def test_forest_and_its_out_of_bag_score():
    (x, y), (new, truth) = friedman(1000, 0), friedman(2000, 1)
    reference = ensemble.RandomForestRegressor(
        max_features=0.5, oob_score=True, random_state=0
    ).fit(x, y)
    model, result = fitted("random-forest", dataset(x, y))
    assert r2_score(truth, model.predict(new)) == pytest.approx(
        reference.score(new, truth), abs=0.01
    )
    assert result.details["out_of_bag_r2"] == pytest.approx(reference.oob_score_, abs=0.015)


@pytest.mark.parametrize("classes", [0, 2, 5])
def test_boosting(classes):
    (x, y), (new, truth) = friedman(3000, 0), friedman(3000, 1)
    plain = {"trees": 100, "leaves": 31, "min_leaf": 20, "early_stopping": False}
    if not classes:
        expected = (
            ensemble.HistGradientBoostingRegressor(l2_regularization=1).fit(x, y).score(new, truth)
        )
        found = fitted("gradient-boosting", dataset(x, y), **plain)[0].predict(new)
        assert r2_score(truth, found) == pytest.approx(expected, abs=0.01)
        return
    edges = np.quantile(y, np.arange(1, classes) / classes)
    y, truth = np.digitize(y, edges), np.digitize(truth, edges)
    reference = ensemble.HistGradientBoostingClassifier(l2_regularization=1).fit(x, y)
    found = fitted("gradient-boosting", dataset(x, y, classes), **plain)[0].predict(new)
    assert log_loss(truth, found) < 1.05 * log_loss(truth, reference.predict_proba(new))


def test_boosting_keeps_its_best_step_and_survives_a_heavy_tail():
    (x, y), (new, truth) = friedman(500, 0), friedman(500, 1)
    model, result = fitted("gradient-boosting", dataset(x, y), dataset(new, truth), mix=0.5)
    assert np.mean((model.predict(new)[:, 0] - truth) ** 2) / 2 == pytest.approx(
        min(result.history.dev), rel=1e-4
    )
    assert result.history.kept < result.history.step[-1]
    y = np.where(x[:, 9] > 0.9, 1e5, y)
    model, _ = fitted(
        "gradient-boosting",
        dataset(x, y),
        early_stopping=False,
        trees=150,
        learning_rate=0.3,
        min_leaf=1,
    )
    assert np.median(np.abs(model.predict(x)[:, 0] - y)) < 1


@pytest.mark.parametrize(
    ("algorithm", "classes"),
    [("gradient-boosting", 0), ("gradient-boosting", 3), ("random-forest", 3)],
)
def test_trees_are_identical_at_any_thread_count(algorithm, classes):
    x, y = friedman(40_000, 0)
    data, found = dataset(x, y // 7 % 3 if classes else y, classes), []
    for threads in (1, None):
        with limit_threads(threads):
            extra = (
                {"early_stopping": False, "rows": 0.8} if algorithm == "gradient-boosting" else {}
            )
            found.append(fitted(algorithm, data, trees=6, **extra)[0].predict(x[:500]))
    assert (found[0] == found[1]).all()


def test_a_team_that_changes_size_grows_the_same_trees(monkeypatch):
    x, y = friedman(40_000, 0)
    steady = fitted("gradient-boosting", dataset(x, y), trees=6, early_stopping=False)[0]
    sizes = itertools.cycle([1, 2, 2])
    monkeypatch.setattr("mlcli.core.thread_group._JUDGED_SECONDS", 0)
    monkeypatch.setattr(
        ThreadGroup, "_resize", lambda team, _: setattr(team, "size", min(next(sizes), team._most))
    )
    changing = fitted("gradient-boosting", dataset(x, y), trees=6, early_stopping=False)[0]
    assert (steady.predict(x[:500]) == changing.predict(x[:500])).all()
