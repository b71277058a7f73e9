"""The script that a user would write in place of `mlcli train`: read, split, fit and score.

Usage: peer_script.py ALGORITHM FILE TARGET
"""

import json
import sys
import time
from importlib import import_module

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

# The class for labels, the class for numbers, and whether it needs scaled features.
PEERS = {
    "linear-regression": (None, "sklearn.linear_model.LinearRegression", True),
    "logistic-regression": ("sklearn.linear_model.LogisticRegression", None, True),
    "naive-bayes": ("sklearn.naive_bayes.GaussianNB", None, True),
    "knn": (
        "sklearn.neighbors.KNeighborsClassifier",
        "sklearn.neighbors.KNeighborsRegressor",
        True,
    ),
    "svm": ("sklearn.svm.SVC", "sklearn.svm.SVR", True),
    "decision-tree": (
        "sklearn.tree.DecisionTreeClassifier",
        "sklearn.tree.DecisionTreeRegressor",
        False,
    ),
    "random-forest": (
        "sklearn.ensemble.RandomForestClassifier",
        "sklearn.ensemble.RandomForestRegressor",
        False,
    ),
    "bagging": ("sklearn.ensemble.BaggingClassifier", "sklearn.ensemble.BaggingRegressor", False),
    "adaboost": (
        "sklearn.ensemble.AdaBoostClassifier",
        "sklearn.ensemble.AdaBoostRegressor",
        False,
    ),
    "gradient-boosting": (
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.ensemble.HistGradientBoostingRegressor",
        False,
    ),
    "neural-network": (
        "sklearn.neural_network.MLPClassifier",
        "sklearn.neural_network.MLPRegressor",
        True,
    ),
    "lightgbm": ("lightgbm.LGBMClassifier", "lightgbm.LGBMRegressor", False),
}


def estimator(algorithm, has_classes):
    """The peer at its defaults, or None if it does not serve this task."""
    path = PEERS[algorithm][not has_classes]
    if path is None:
        return None
    module, _, name = path.rpartition(".")
    options = {"lightgbm": {"verbose": -1}, "svm": {"probability": True} if has_classes else {}}
    return getattr(import_module(module), name)(**options.get(algorithm, {}))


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


def main(algorithm, path, target):
    x = pd.read_csv(path).dropna(subset=target)
    y = x.pop(target)
    has_classes = y.nunique() <= 20
    held = 0.4 if len(x) < 200_000 else 0.02
    x, rest, y, rest_y = train_test_split(
        x, y, test_size=held, random_state=0, stratify=y if has_classes else None
    )
    dev, _, dev_y, _ = train_test_split(rest, rest_y, test_size=0.5, random_state=0)
    if algorithm != "lightgbm":
        fitted = encoder(x, PEERS[algorithm][2]).fit(x)
        x, dev = fitted.transform(x), fitted.transform(dev)
    model = estimator(algorithm, has_classes)
    start = time.perf_counter()
    model.fit(x, y)
    report = {"fit": time.perf_counter() - start}
    # mlcli scores at most 100,000 train rows, and so does this.
    for part, rows, truth in (("train", x[:100_000], y[:100_000]), ("dev", dev, dev_y)):
        if has_classes:
            report[part] = log_loss(truth, model.predict_proba(rows), labels=model.classes_)
        else:
            report[part] = root_mean_squared_error(truth, model.predict(rows))
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
