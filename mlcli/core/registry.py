"""Every algorithm by name. A module is imported only when its algorithm is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlcli.core.errors import unknown
from mlcli.core.params import checked

if TYPE_CHECKING:
    from mlcli.core.learner import Learner, Model

DEFAULT = "gradient-boosting"
# Quick fits that show what error a table allows.
REFERENCES: dict[str, dict[str, Any]] = {
    "gradient-boosting": {"trees": 80, "learning_rate": 0.2, "leaves": 16, "bins": 64},
    "linear-regression": {"l2": 0.003},
    "logistic-regression": {"l2": 0.003, "epochs": 25},
}
REDUCER = "pca"
DETECTOR = "isolation-forest"
AGENT = "q-learning"
BLENDER = "ensemble"


@dataclass(frozen=True)
class Entry:
    # module.Class, under mlcli
    path: str
    family: str
    # Whether `compare` runs it without being asked to.
    compared: bool = True
    # Its weight in a blend before any dev row is seen.
    trust: float = 0.2


ALGORITHMS = {
    "linear-regression": Entry("algorithms.linear.regression.LinearRegression", "linear"),
    "logistic-regression": Entry("algorithms.linear.logistic.LogisticRegression", "linear"),
    "ordinal-regression": Entry("algorithms.linear.ordinal.OrdinalRegression", "linear"),
    "naive-bayes": Entry("algorithms.naive_bayes.NaiveBayes", "classic"),
    "knn": Entry("algorithms.neighbors.NearestNeighbours", "classic"),
    "svm": Entry("algorithms.svm.svm.SupportVectorMachine", "classic", trust=1.5),
    "decision-tree": Entry("algorithms.tree.decision_tree.DecisionTree", "classic"),
    "random-forest": Entry("ensemble.random_forest.RandomForest", "ensembles", trust=1),
    "bagging": Entry("ensemble.bagging.Bagging", "ensembles"),
    "adaboost": Entry("ensemble.adaboost.AdaBoost", "ensembles"),
    "gradient-boosting": Entry(
        "algorithms.tree.gradient_boosting.GradientBoosting", "ensembles", trust=5
    ),
    "ensemble": Entry("ensemble.blending.Ensemble", "ensembles", compared=False),
    "neural-network": Entry("algorithms.neural.mlp.NeuralNetwork", "neural", trust=2),
    "autoencoder": Entry("algorithms.neural.autoencoder.Autoencoder", "neural"),
    "kmeans": Entry("algorithms.cluster.kmeans.KMeans", "unsupervised"),
    "gaussian-mixture": Entry(
        "algorithms.cluster.gaussian_mixture.GaussianMixture", "unsupervised"
    ),
    "pca": Entry("algorithms.pca.PrincipalComponents", "unsupervised"),
    "association-rules": Entry("tasks.rules.learner.AssociationRules", "unsupervised"),
    "gaussian-anomaly": Entry("algorithms.anomaly.gaussian.GaussianAnomaly", "anomalies"),
    "isolation-forest": Entry("algorithms.anomaly.isolation_forest.IsolationForest", "anomalies"),
    "self-training": Entry(
        "ensemble.self_training.SelfTraining", "semi-supervised", compared=False
    ),
    "generative-mixture": Entry(
        "algorithms.generative_mixture.GenerativeMixture", "semi-supervised", compared=False
    ),
    "transductive-svm": Entry(
        "algorithms.svm.transductive.TransductiveSvm", "semi-supervised", compared=False
    ),
    "q-learning": Entry("tasks.reinforcement.q_learning.QLearning", "reinforcement"),
    "dqn": Entry("tasks.reinforcement.dqn.DeepQNetwork", "reinforcement"),
}


def canonical(name: str) -> str:
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return spelled


def learner_type(name: str) -> "type[Learner[Model]]":
    module, _, class_name = ALGORITHMS[canonical(name)].path.rpartition(".")
    found: type[Learner[Model]] = getattr(import_module(f"mlcli.{module}"), class_name)
    return found


def create(name: str, params: Mapping[str, Any] | None = None) -> "Learner[Model]":
    kind = learner_type(name)
    return kind(**checked(kind, params or {}, "setting", f" of {canonical(name)}"))


def name_of(learner: "Learner[Model]") -> str:
    suffix = f".{type(learner).__name__}"
    return next(name for name, entry in ALGORITHMS.items() if entry.path.endswith(suffix))
