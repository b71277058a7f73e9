"""The script that a user would write in place of `mlcli train`: read, split, fit and score.

Usage: peer_script.py JOB, a JSON object with the fields of `Job`.
"""

import json
import pickle
import sys
import time
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

# By algorithm: the class for labels, the class for numbers, and whether it needs scaled features.
SCIKIT_LEARN = {
    "linear-regression": (None, "linear_model.LinearRegression", True),
    "logistic-regression": ("linear_model.LogisticRegression", None, True),
    "naive-bayes": ("naive_bayes.GaussianNB", None, False),
    "knn": ("neighbors.KNeighborsClassifier", "neighbors.KNeighborsRegressor", True),
    "svm": ("svm.SVC", "svm.SVR", True),
    "decision-tree": ("tree.DecisionTreeClassifier", "tree.DecisionTreeRegressor", False),
    "random-forest": ("ensemble.RandomForestClassifier", "ensemble.RandomForestRegressor", False),
    "bagging": ("ensemble.BaggingClassifier", "ensemble.BaggingRegressor", False),
    "adaboost": ("ensemble.AdaBoostClassifier", "ensemble.AdaBoostRegressor", False),
    "gradient-boosting": (
        "ensemble.HistGradientBoostingClassifier",
        "ensemble.HistGradientBoostingRegressor",
        False,
    ),
    "neural-network": ("neural_network.MLPClassifier", "neural_network.MLPRegressor", True),
}


@dataclass(frozen=True)
class Job:
    # module.Class
    estimator: str
    path: str
    target: str
    # What the model is scored by: a key of `QUALITY`.
    metric: str
    settings: dict = field(default_factory=dict)
    scaled: bool = False
    # The share of the rows that dev and test have together.
    held: float = 0.4
    scored: int = 100_000
    text: str | None = None
    # If given, the model is then timed and scored on this file, and saved as model.pickle.
    fresh: str | None = None


def build(path, settings):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)(**settings)


def encoder(frame, scaled):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = frame.select_dtypes("number").columns
    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler() if scaled else "passthrough"), numbers),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            frame.columns.difference(numbers),
        ),
    )


def preparation(job, x):
    """The least that this table and estimator need, fitted to `x`, and giving float32."""
    if job.text:
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(dtype=np.float32).fit(x[job.text])
        return lambda rows: words.transform(rows[job.text])
    texts = x.select_dtypes(exclude="number")
    if len(texts.columns) and not job.estimator.startswith("sklearn"):
        kinds = texts.astype("category").dtypes.to_dict()
        return lambda rows: rows.astype(kinds)
    if len(texts.columns) or x.isna().any(axis=None):
        fitted = encoder(x, job.scaled).fit(x)
        return lambda rows: fitted.transform(rows).astype(np.float32)
    if not job.scaled:
        return lambda rows: rows.to_numpy(np.float32)
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(x.to_numpy(np.float32))
    return lambda rows: scaler.transform(rows.to_numpy(np.float32))


def _explained_variance(model, x, codes):
    error = ((model.inverse_transform(codes) - x) ** 2).sum(dtype=float)
    return 1 - error / ((x - model.mean_) ** 2).sum(dtype=float)


def _metrics():
    return import_module("sklearn.metrics")


# The method that predicts, and the score from the model, the rows, their labels and its outputs.
QUALITY = {
    "log_loss": (
        "predict_proba",
        lambda model, x, y, out: _metrics().log_loss(y, out, labels=model.classes_),
    ),
    "accuracy": ("predict", lambda model, x, y, out: _metrics().accuracy_score(y, out)),
    "rmse": ("predict", lambda model, x, y, out: _metrics().root_mean_squared_error(y, out)),
    "inertia": (
        "predict",
        lambda model, x, y, out: ((x - model.cluster_centers_[out]) ** 2).sum(dtype=float) / len(x),
    ),
    "log_likelihood": ("predict", lambda model, x, y, out: model.score(x)),
    "explained_variance": (
        "transform",
        lambda model, x, y, out: _explained_variance(model, x, out),
    ),
    "roc_auc": ("score_samples", lambda model, x, y, out: _metrics().roc_auc_score(y, -out)),
}


def main(job):
    from sklearn.model_selection import train_test_split

    model, (method, quality) = build(job.estimator, job.settings), QUALITY[job.metric]
    x = pd.read_csv(job.path).dropna(subset=job.target)
    y = x.pop(job.target)
    has_classes = job.metric in ("log_loss", "accuracy")
    x, rest, y, rest_y = train_test_split(
        x, y, test_size=job.held, random_state=0, stratify=y if has_classes else None
    )
    dev, _, dev_y, _ = train_test_split(rest, rest_y, test_size=0.5, random_state=0)
    prepare = preparation(job, x)
    x, dev = prepare(x), prepare(dev)
    start = time.perf_counter()
    model.fit(x, y)
    report = {"fit": time.perf_counter() - start}
    # mlcli scores a sample of a long train part, and so does this.
    for part, rows, truth in (("train", x[: job.scored], y[: job.scored]), ("dev", dev, dev_y)):
        report[part] = float(quality(model, rows, truth, getattr(model, method)(rows)))
    if job.fresh:
        rows = pd.read_csv(job.fresh).dropna(subset=job.target)
        truth, times = rows.pop(job.target), []
        for _ in range(2):
            start = time.perf_counter()
            outputs = getattr(model, method)(prepared := prepare(rows))
            times.append(time.perf_counter() - start)
        report |= {"predict": min(times), "fresh": float(quality(model, prepared, truth, outputs))}
        Path("model.pickle").write_bytes(pickle.dumps(model))
    print(json.dumps(report))


if __name__ == "__main__":
    main(Job(**json.loads(sys.argv[1])))
