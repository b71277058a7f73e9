"""A peer at its defaults on rows.csv, which accuracy.py writes. Usage: catboost|flaml TASK"""

import json
import sys
import time

import numpy as np
import pandas as pd


def parts_of(path):
    frame = pd.read_csv(path)
    parts = (frame[frame["part"] == part].drop(columns="part") for part in range(3))
    return [(rows.drop(columns="y"), rows["y"]) for rows in parts]


def cost_of(model, x, y, has_classes):
    if not has_classes:
        return float(np.sqrt(np.mean((model.predict(x) - y) ** 2)))
    # The same floor as mlcli's own probabilities have.
    chances = model.predict_proba(x)[np.arange(len(y)), y.astype(int)]
    return float(-np.log(np.maximum(chances, 1e-6)).mean())


def catboost(train, dev, task):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if task == "classification" else CatBoostRegressor
    categories = list(train[0].select_dtypes(exclude="number"))
    model = kind(
        cat_features=categories, early_stopping_rounds=100, verbose=0, allow_writing_files=False
    )
    return model, lambda: model.fit(*train, eval_set=dev)


def flaml(train, dev, task):
    from flaml import AutoML

    model = AutoML(task=task, metric="log_loss" if task == "classification" else "rmse", verbose=0)
    return model, lambda: model.fit(*train, X_val=dev[0], y_val=dev[1], time_budget=30)


if __name__ == "__main__":
    train, dev, test = parts_of("rows.csv")
    model, fit = {"catboost": catboost, "flaml": flaml}[sys.argv[1]](train, dev, sys.argv[2])
    start = time.perf_counter()
    fit()
    seconds = time.perf_counter() - start
    print(
        json.dumps({"fit": seconds, "cost": cost_of(model, *test, sys.argv[2] == "classification")})
    )
