"""Every algorithm by name. A module is imported only when its algorithm is asked for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlcli.core.errors import unknown_name_error
from mlcli.core.params import flatten_settings, validate_settings

if TYPE_CHECKING:
    from mlcli.core.learner import Learner

DEFAULT = "gradient-boosting"
# Quick fits that show what error a table allows.
REFERENCES: dict[str, dict[str, Any]] = {
    "gradient-boosting": {"trees": 80, "learning_rate": 0.2, "leaves": 16, "bins": 64},
    "linear-regression": {"l2": 0.003},
    "logistic-regression": {"l2": 0.003, "epochs": 25},
}
# What changes where no validation rows may stop a reference fit.
UNVALIDATED_REFERENCES: dict[str, dict[str, Any]] = {
    "gradient-boosting": {"early_stopping": False, "trees": 30}
}
# From the model that is easiest to read and to deploy. Any other comes after these.
SIMPLEST_FIRST = (
    *("linear-regression", "logistic-regression", "ordinal-regression", "naive-bayes"),
    *("decision-tree", "knn", "svm", "gaussian-process", "random-forest", "extra-trees"),
    *("bagging", "adaboost", "gradient-boosting", "neural-network"),
)
REDUCER = "pca"
DETECTOR = "isolation-forest"
AGENT = "q-learning"
BLENDER = "ensemble"


@dataclass(frozen=True)
class AlgorithmEntry:
    # module.Class, under mlcli
    path: str
    family: str
    # Whether `compare` runs it without being asked to.
    compared: bool = True
    # Its weight in a blend before any dev row is seen.
    prior_weight: float = 0.2


ALGORITHMS = {
    "linear-regression": AlgorithmEntry("algorithms.linear.regression.LinearRegression", "linear"),
    "logistic-regression": AlgorithmEntry(
        "algorithms.linear.logistic.LogisticRegression", "linear"
    ),
    "ordinal-regression": AlgorithmEntry("algorithms.linear.ordinal.OrdinalRegression", "linear"),
    "naive-bayes": AlgorithmEntry("algorithms.naive_bayes.NaiveBayes", "classic"),
    "knn": AlgorithmEntry("algorithms.neighbors.NearestNeighbors", "classic"),
    "svm": AlgorithmEntry("algorithms.svm.svm.SupportVectorMachine", "classic", prior_weight=1.5),
    "gaussian-process": AlgorithmEntry(
        "algorithms.gaussian_process.learner.GaussianProcess", "classic", prior_weight=2
    ),
    "decision-tree": AlgorithmEntry("algorithms.tree.decision_tree.DecisionTree", "classic"),
    "random-forest": AlgorithmEntry(
        "ensemble.random_forest.RandomForest", "ensembles", prior_weight=1
    ),
    "extra-trees": AlgorithmEntry("ensemble.extra_trees.ExtraTrees", "ensembles", prior_weight=1),
    "bagging": AlgorithmEntry("ensemble.bagging.Bagging", "ensembles"),
    "adaboost": AlgorithmEntry("ensemble.adaboost.AdaBoost", "ensembles"),
    "gradient-boosting": AlgorithmEntry(
        "algorithms.tree.gradient_boosting.GradientBoosting", "ensembles", prior_weight=5
    ),
    "ensemble": AlgorithmEntry("ensemble.blending.Ensemble", "ensembles", compared=False),
    "neural-network": AlgorithmEntry(
        "algorithms.neural.mlp.NeuralNetwork", "neural", prior_weight=2
    ),
    "autoencoder": AlgorithmEntry("algorithms.neural.autoencoder.Autoencoder", "neural"),
    "kmeans": AlgorithmEntry("algorithms.cluster.kmeans.KMeans", "unsupervised"),
    "gaussian-mixture": AlgorithmEntry(
        "algorithms.cluster.gaussian_mixture.GaussianMixture", "unsupervised"
    ),
    "pca": AlgorithmEntry("algorithms.pca.PrincipalComponents", "unsupervised"),
    "association-rules": AlgorithmEntry("tasks.rules.learner.AssociationRules", "unsupervised"),
    "gaussian-anomaly": AlgorithmEntry("algorithms.anomaly.gaussian.GaussianAnomaly", "anomalies"),
    "isolation-forest": AlgorithmEntry(
        "algorithms.anomaly.isolation_forest.IsolationForest", "anomalies"
    ),
    "self-training": AlgorithmEntry(
        "ensemble.self_training.SelfTraining", "semi-supervised", compared=False
    ),
    "generative-mixture": AlgorithmEntry(
        "algorithms.generative_mixture.GenerativeMixture", "semi-supervised", compared=False
    ),
    "transductive-svm": AlgorithmEntry(
        "algorithms.svm.transductive.TransductiveSVM", "semi-supervised", compared=False
    ),
    "q-learning": AlgorithmEntry("tasks.reinforcement.q_learning.QLearning", "reinforcement"),
    "dqn": AlgorithmEntry("tasks.reinforcement.dqn.DeepQNetwork", "reinforcement"),
}


def normalize_name(name: str) -> str:
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in ALGORITHMS:
        raise unknown_name_error("algorithm", name, ALGORITHMS)
    return spelled


def get_member_algorithm(name: str) -> str:
    """Get the algorithm of a member of a blend, which is named as in knn or knn-2."""
    return normalize_name(re.sub(r"[-_]\d+\s*$", "", name))


def normalize_member_name(name: str) -> str:
    number = re.search(r"[-_](\d+)\s*$", name)
    return get_member_algorithm(name) + (f"-{number[1]}" if number else "")


def get_learner_type(name: str) -> "type[Learner[Any]]":
    module, _, class_name = ALGORITHMS[normalize_name(name)].path.rpartition(".")
    found: type[Learner[Any]] = getattr(import_module(f"mlcli.{module}"), class_name)
    return found


def create(name: str, params: Mapping[str, Any] | None = None) -> "Learner[Any]":
    kind = get_learner_type(name)
    return kind(**validate_settings(kind, params or {}, "setting", f" of {normalize_name(name)}"))


def get_name(learner: "Learner[Any]") -> str:
    path = f"{type(learner).__module__}.{type(learner).__name__}"
    return next(name for name, entry in ALGORITHMS.items() if path == f"mlcli.{entry.path}")


def apply_changes(learner: "Learner[Any]", changes: Mapping[str, Any]) -> "Learner[Any]":
    """Copy `learner` with these settings changed. They may be nested, as `base.k` is."""
    return create(get_name(learner), flatten_settings(vars(learner)) | flatten_settings(changes))


def list_algorithms(task: str) -> list[str]:
    return [name for name in ALGORITHMS if task in get_learner_type(name).tasks]
