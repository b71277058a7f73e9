"""Each algorithm's jobs, and its peers set to do the same work on all cores."""

from dataclasses import dataclass, field

from peer_script import SCIKIT_LEARN
from tables import Real, Synthetic


@dataclass(frozen=True)
class Case:
    algorithm: str
    table: Synthetic | Real
    metric: str
    # By name: the estimator's module.Class, and its settings.
    peers: dict
    settings: dict = field(default_factory=dict)


def scikit_learn(path, intelex=False, **settings):
    peers = {"scikit-learn": (f"sklearn.{path}", settings)}
    return peers | ({"intelex": (f"sklearnex.{path}", settings)} if intelex else {})


def usual(algorithm, table, metric, own=None, intelex=False, **settings):
    path = SCIKIT_LEARN[algorithm][metric == "rmse"]
    return Case(algorithm, table, metric, scikit_learn(path, intelex, **settings), own or {})


def boosting(table, metric="log_loss"):
    kind = "Regressor" if metric == "rmse" else "Classifier"
    quiet = {"verbose": -1}
    leafwise = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    peers = {
        "LightGBM": (f"lightgbm.LGBM{kind}", quiet),
        "LightGBM quantised": (f"lightgbm.LGBM{kind}", quiet | {"use_quantized_grad": True}),
        "XGBoost": (f"xgboost.XGB{kind}", leafwise | {"enable_categorical": True}),
    }
    own = {"trees": 100, "leaves": 31, "early_stopping": "false"}
    return Case("gradient-boosting", table, metric, peers, own)


def forest(table):
    return usual("random-forest", table, "accuracy", intelex=not table.text, n_jobs=-1)


def two_classes(rows, **more):
    return Synthetic("two classes", rows, **more)


TALL, TALL_NUMBER = two_classes(1_000_000), Synthetic("number", 1_000_000)
WIDE = two_classes(10_000, columns=2000, fresh_rows=2000, held=0.4)
LETTER, ADULT = Real("letter.csv", "letter"), Real("adult.csv", "income")
MESSAGES = Real("sms_spam.tsv", 0, text="x1")
_NETWORK = {"hidden": [128, 128], "epochs": 10, "batch_size": 512}

LARGE = [
    boosting(TALL),
    boosting(two_classes(50_000)),
    boosting(TALL_NUMBER, "rmse"),
    # The peers grow a tree for each class in a round, and mlcli one for all with a longer step.
    boosting(Synthetic("ten classes", 100_000)),
    boosting(WIDE),
    boosting(LETTER),
    boosting(ADULT),
    boosting(MESSAGES),
    forest(two_classes(50_000)),
    forest(WIDE),
    forest(LETTER),
    forest(ADULT),
    forest(MESSAGES),
    usual("decision-tree", two_classes(200_000), "accuracy"),
    usual(
        "adaboost",
        two_classes(50_000),
        "accuracy",
        {"trees": 50, "base.max_depth": 1, "early_stopping": "false"},
    ),
    usual("knn", two_classes(200_000, fresh_rows=10_000), "accuracy", intelex=True, n_jobs=-1),
    usual(
        "svm",
        two_classes(20_000, fresh_rows=10_000),
        "accuracy",
        {"c": 1, "gamma": 0.0357},
        intelex=True,
        gamma=0.0357,
    ),
    Case(
        "kmeans",
        Synthetic("blobs", 1_000_000),
        "inertia",
        scikit_learn("cluster.KMeans", True, n_clusters=16, n_init=1, max_iter=50, tol=0),
        {"k": 16, "restarts": 1, "iterations": 50, "tolerance": 0},
    ),
    Case(
        "gaussian-mixture",
        Synthetic("blobs", 100_000),
        "log_likelihood",
        scikit_learn("mixture.GaussianMixture", n_components=8, max_iter=20, tol=0),
        {"k": 8, "restarts": 1, "iterations": 20, "tolerance": 0},
    ),
    Case(
        "isolation-forest",
        Synthetic("odd rows", 1_000_000, fresh_rows=1_000_000),
        "roc_auc",
        scikit_learn("ensemble.IsolationForest", n_jobs=-1),
    ),
    Case(
        "neural-network",
        two_classes(100_000),
        "log_loss",
        scikit_learn(
            "neural_network.MLPClassifier",
            hidden_layer_sizes=[128, 128],
            max_iter=10,
            batch_size=512,
        )
        | {"PyTorch": ("torch_network.Classifier", _NETWORK)},
        _NETWORK | {"early_stopping": "false"},
    ),
    usual("linear-regression", TALL_NUMBER, "rmse"),
    usual("logistic-regression", TALL, "log_loss"),
    usual("logistic-regression", WIDE, "log_loss"),
    usual("logistic-regression", LETTER, "log_loss", max_iter=1000),
    usual("logistic-regression", ADULT, "log_loss", max_iter=1000),
    usual("logistic-regression", MESSAGES, "log_loss"),
    usual("naive-bayes", TALL, "log_loss"),
    Case(
        "pca",
        Synthetic("blobs", 1_000_000),
        "explained_variance",
        scikit_learn("decomposition.PCA", n_components=5),
        {"components": 5},
    ),
]

_BLOBS = Synthetic("blobs", 1000, 8, 2000, 0.4)
_SMALL_TABLES = [
    (Real("penguins.csv", "species"), "log_loss"),
    (Real("election.csv", "vote"), "log_loss"),
    (Real("penguins.csv", "body_mass_g"), "rmse"),
]
SMALL = [
    *(
        usual(
            algorithm, table, "accuracy" if (algorithm, metric) == ("svm", "log_loss") else metric
        )
        for algorithm, classes in SCIKIT_LEARN.items()
        for table, metric in _SMALL_TABLES
        if classes[metric == "rmse"]
    ),
    Case("kmeans", _BLOBS, "inertia", scikit_learn("cluster.KMeans", n_clusters=3), {"k": 3}),
    Case(
        "gaussian-mixture",
        _BLOBS,
        "log_likelihood",
        scikit_learn("mixture.GaussianMixture", n_components=3),
        {"k": 3},
    ),
    Case(
        "pca",
        _BLOBS,
        "explained_variance",
        scikit_learn("decomposition.PCA", n_components=2),
        {"components": 2},
    ),
    Case(
        "isolation-forest",
        Synthetic("odd rows", 1000, 8, 2000, 0.4),
        "roc_auc",
        scikit_learn("ensemble.IsolationForest"),
    ),
]
