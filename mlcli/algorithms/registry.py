"""Every algorithm by name. A module is imported only when its algorithm is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlcli.core.errors import unknown
from mlcli.core.settings import checked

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
    # package.module.Class, under mlcli.algorithms
    path: str
    # Whether `compare` runs it without being asked to.
    compared: bool = True
    # Its weight in a blend before any dev row is seen.
    trust: float = 0.2

    @property
    def family(self) -> str:
        return self.path.partition(".")[0].replace("_", "-")


ALGORITHMS = {
    "linear-regression": Entry("linear.regression.LinearRegression"),
    "logistic-regression": Entry("linear.logistic.LogisticRegression"),
    "ordinal-regression": Entry("linear.ordinal.OrdinalRegression"),
    "naive-bayes": Entry("classic.naive_bayes.NaiveBayes"),
    "knn": Entry("classic.knn.NearestNeighbours"),
    "svm": Entry("classic.svm.SupportVectorMachine", trust=1.5),
    "decision-tree": Entry("classic.decision_tree.DecisionTree"),
    "random-forest": Entry("ensembles.random_forest.RandomForest", trust=1),
    "bagging": Entry("ensembles.bagging.Bagging"),
    "adaboost": Entry("ensembles.adaboost.AdaBoost"),
    "gradient-boosting": Entry("ensembles.gradient_boosting.GradientBoosting", trust=5),
    "ensemble": Entry("ensembles.blend.Ensemble", compared=False),
    "neural-network": Entry("neural.network.NeuralNetwork", trust=2),
    "autoencoder": Entry("neural.autoencoder.Autoencoder"),
    "kmeans": Entry("unsupervised.kmeans.KMeans"),
    "gaussian-mixture": Entry("unsupervised.gaussian_mixture.GaussianMixture"),
    "pca": Entry("unsupervised.pca.PrincipalComponents"),
    "association-rules": Entry("unsupervised.association_rules.AssociationRules"),
    "gaussian-anomaly": Entry("anomalies.gaussian.GaussianAnomaly"),
    "isolation-forest": Entry("anomalies.isolation_forest.IsolationForest"),
    "self-training": Entry("semi_supervised.self_training.SelfTraining", compared=False),
    "generative-mixture": Entry(
        "semi_supervised.generative_mixture.GenerativeMixture", compared=False
    ),
    "transductive-svm": Entry("semi_supervised.transductive_svm.TransductiveSvm", compared=False),
    "q-learning": Entry("reinforcement.q_learning.QLearning"),
    "dqn": Entry("reinforcement.dqn.DeepQNetwork"),
}


def canonical(name: str) -> str:
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return spelled


def learner_type(name: str) -> "type[Learner[Model]]":
    module, _, class_name = ALGORITHMS[canonical(name)].path.rpartition(".")
    found: type[Learner[Model]] = getattr(import_module(f"mlcli.algorithms.{module}"), class_name)
    return found


def create(name: str, params: Mapping[str, Any] | None = None) -> "Learner[Model]":
    kind = learner_type(name)
    return kind(**checked(kind, params or {}, "setting", f" of {canonical(name)}"))


def name_of(learner: "Learner[Model]") -> str:
    suffix = f".{type(learner).__name__}"
    return next(name for name, entry in ALGORITHMS.items() if entry.path.endswith(suffix))
