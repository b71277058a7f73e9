"""A peer on one thread, on the rows that accuracy.py writes.

Usage: catboost|autogluon|autogluon-long TASK ROWS.csv
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd


def read_parts(path):
    frame = pd.read_csv(path)
    return [frame[frame["part"] == part].drop(columns="part") for part in range(3)]


def compute_cost(outputs, y):
    """Log loss for a probability column per class, and RMSE for numbers."""
    if outputs.ndim == 1:
        return float(np.sqrt(np.mean((outputs - y) ** 2)))
    # The same floor as mlcli's own probabilities have.
    return float(-np.log(np.maximum(outputs[np.arange(len(y)), y.astype(int)], 1e-6)).mean())


def fit_catboost(train, dev, has_classes, folder):
    """Its defaults, with early stopping on dev."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = (CatBoostClassifier if has_classes else CatBoostRegressor)(
        cat_features=list(train.select_dtypes(exclude="number")),
        early_stopping_rounds=100,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )
    model.fit(train.drop(columns="y"), train["y"], eval_set=(dev.drop(columns="y"), dev["y"]))
    model.save_model(str(folder / "model"))
    return partial(model.predict_proba if has_classes else model.predict, thread_count=1)


def fit_autogluon(train, dev, has_classes, folder, seconds=60):
    """Five folds of train and dev in sequence, with a weighted ensemble and no stacking."""
    from autogluon.tabular import TabularPredictor

    rows = pd.concat([train, dev], ignore_index=True)
    classes = "binary" if rows["y"].nunique() == 2 else "multiclass"
    model = TabularPredictor(
        "y",
        problem_type=classes if has_classes else "regression",
        eval_metric="log_loss" if has_classes else "root_mean_squared_error",
        learner_kwargs={"label_count_threshold": 1},
        path=str(folder),
        verbosity=0,
    ).fit(
        rows,
        time_limit=seconds,
        num_bag_folds=5,
        num_stack_levels=0,
        num_cpus=1,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    # As it is deployed: only the models of the final ensemble, held in memory.
    model.delete_models(models_to_keep="best", dry_run=False)
    model.save_space()
    model.persist()
    return model.predict_proba if has_classes else model.predict


PEERS = {
    "catboost": fit_catboost,
    "autogluon": fit_autogluon,
    "autogluon-long": partial(fit_autogluon, seconds=240),
}

if __name__ == "__main__":
    peer, task, path = sys.argv[1:]
    train, dev, test = read_parts(path)
    with tempfile.TemporaryDirectory() as folder:
        predict = PEERS[peer](train, dev, task == "classification", Path(folder))
        fitted = time.process_time()
        outputs = np.asarray(predict(test.drop(columns="y")))
        figures = {
            "predict": time.process_time() - fitted,
            "cpu": fitted,
            "bytes": sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()),
            "cost": compute_cost(outputs, test["y"].to_numpy()),
        }
    print(json.dumps(figures))
