"""The estimators in scikit-learn's own checks and tools."""

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from tables import mixed_frame

from mlcli import estimators
from mlcli.core import registry
from mlcli.estimators.checks import get_expected_failed_checks

NAMES = [name for name in estimators.__all__ if name[0].isupper()]
FRAME = mixed_frame(300)
FEATURES = FRAME[["a", "b", "c", "colour"]].assign(
    colour=FRAME["colour"].where(FRAME.index % 17 > 0)
)
# The checks fit each estimator about a hundred times.
QUICK = {
    "AutoClassifier": {"algorithms": ("logistic-regression", "decision-tree")},
    "AutoRegressor": {"algorithms": ("linear-regression", "decision-tree")},
    "EnsembleClassifier": {"members": ("logistic-regression", "decision-tree")},
    "EnsembleRegressor": {"members": ("linear-regression", "decision-tree")},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_scikit_learns_checks(name):
    estimator = getattr(estimators, name)(**QUICK.get(name, {}))
    expected = get_expected_failed_checks(estimator)
    results = check_estimator(estimator, expected_failed_checks=expected, on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


def test_every_algorithm_for_tables_has_an_estimator_for_each_task():
    kinds = [
        getattr(estimators, name)
        for name in NAMES
        if not name.startswith("Auto") or "encoder" in name
    ]
    wanted = {
        (name, task)
        for name in registry.ALGORITHMS
        for task in registry.get_learner_type(name).tasks
        if task not in ("rules", "reinforcement")
    }
    assert {(kind.algorithm, kind.task) for kind in kinds} == wanted


def test_strings_and_blanks_in_a_search_and_through_joblib():
    search = GridSearchCV(estimators.GradientBoostingClassifier(), {"leaves": [2, 8]}, cv=3)
    search.fit(FEATURES, FRAME["pair"])
    assert search.best_score_ > 0.8
    joblib.dump(search, "search.joblib")
    assert (joblib.load("search.joblib").predict(FEATURES) == search.predict(FEATURES)).all()


def test_a_pipeline_is_cross_validated_in_worker_processes():
    pipeline = make_pipeline(estimators.PCA(components=4), estimators.LinearRegression())
    scores = cross_val_score(pipeline, FEATURES, FRAME["amount"], cv=3)
    assert scores.min() > 0.5
    assert cross_val_score(pipeline, FEATURES, FRAME["amount"], cv=3, n_jobs=2) == pytest.approx(
        scores
    )


@pytest.mark.parametrize(
    ("name", "target"), [("AutoClassifier", "pair"), ("AutoRegressor", "amount")]
)
def test_an_automatic_estimator_scores_well_on_new_rows(name, target):
    new = mixed_frame(500, seed=1)
    fitted = getattr(estimators, name)().fit(FEATURES, FRAME[target])
    assert fitted.score(new[FEATURES.columns], new[target]) > 0.83


def test_linear_coefficients_are_in_the_units_of_the_input():
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    ours, theirs = (
        estimators.LinearRegression().fit(x, y),
        linear_model.LinearRegression().fit(x, y),
    )
    assert [ours.intercept_, *ours.coef_] == pytest.approx([theirs.intercept_, *theirs.coef_])


@pytest.mark.parametrize("name", ["LogisticRegression", "MultinomialNB", "RandomForestClassifier"])
def test_a_sparse_matrix_gives_what_a_dense_one_does(name):
    x, y = datasets.load_digits(n_class=3, return_X_y=True)
    estimator = getattr(estimators, name)()
    dense, compressed = estimator.fit(x, y), clone(estimator).fit(sparse.csr_array(x), y)
    assert compressed.predict_proba(x) == pytest.approx(
        compressed.predict_proba(sparse.csc_matrix(x))
    )
    assert np.mean(dense.predict(x) == compressed.predict(x)) > 0.99


def test_a_wide_sparse_matrix_is_never_made_dense():
    x = sparse.random_array((20_000, 500_000), density=2e-5, format="csr", rng=0)
    y = np.arange(20_000) % 2
    assert estimators.LogisticRegression().fit(x, y).score(x, y) > 0.9


def test_a_bad_parameter_is_a_value_error_at_fit():
    with pytest.raises(ValueError, match="trees"):
        estimators.RandomForestRegressor(trees=-5).fit(FEATURES, FRAME["amount"])
    with pytest.raises(TypeError, match="leaves"):
        estimators.GradientBoostingRegressor(leafs=4)
