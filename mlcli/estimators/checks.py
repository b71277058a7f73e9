"""The checks of scikit-learn that cannot apply to these estimators."""

from mlcli.estimators import algorithms, auto
from mlcli.estimators.base import Estimator

_WEIGHTS = dict.fromkeys(
    (
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ),
    "A weight of 2 is not the same as repeating a row: automatic settings, scaling, bins and "
    "random draws depend on the number of rows.",
)
_FLOAT32 = dict.fromkeys(
    ("check_methods_sample_order_invariance", "check_methods_subset_invariance"),
    "A neural network computes in float32, which cannot meet a tolerance of 1e-7.",
)
_PURE_LEAVES = {
    "check_class_weight_classifiers": "Weights cannot outvote a pure leaf. scikit-learn's trees "
    "pass only because the check sets their min_weight_fraction_leaf."
}
_WITH_NETWORKS = (
    algorithms.MLPClassifier,
    algorithms.MLPRegressor,
    algorithms.Autoencoder,
    algorithms.AutoencoderDetector,
    algorithms.EnsembleClassifier,
    algorithms.EnsembleRegressor,
    auto.AutoClassifier,
    auto.AutoRegressor,
)
_WITH_FULL_TREES = (
    algorithms.DecisionTreeClassifier,
    algorithms.RandomForestClassifier,
    algorithms.ExtraTreesClassifier,
    algorithms.BaggingClassifier,
)


def get_expected_failed_checks(estimator: Estimator) -> dict[str, str]:
    """Get the reason for each check that may fail, as `check_estimator` takes them."""
    checks = dict(_WEIGHTS)
    if isinstance(estimator, _WITH_NETWORKS):
        checks |= _FLOAT32
    if isinstance(estimator, _WITH_FULL_TREES):
        checks |= _PURE_LEAVES
    return checks
