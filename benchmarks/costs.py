"""Each cost's metric on fresh rows, against LightGBM with the same objective.

Usage: python benchmarks/costs.py [FOLDER] [ALGORITHM ...]

Each figure is the mean of 3 splits, with up to 5,000 training rows. LightGBM runs with its
defaults, and tuned: the best of three tree sizes, stopped early on a quarter of the training rows,
and then fitted again to all of them.
"""

import sys
import time
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from harness import print_header, print_row, real_tables
from sklearn import metrics

import mlcli

SEEDS, ROWS = 3, 5000
LOW, HIGH = ({"cost": "quantile", "quantile": level} for level in (0.1, 0.9))
REAL = {
    "physician_visits": [{"cost": "poisson"}, {"cost": "tweedie"}, HIGH],
    "insurance": [{"cost": "gamma"}, {"cost": "absolute"}, {"cost": "huber"}, HIGH],
    "concrete": [LOW, HIGH],
}
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def list_tables(folder):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.normal(size=(4, 20_000))
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": d})
    signal = 0.5 * a + 0.6 * (b > 0.5) + 0.5 * np.sin(2 * c)
    claims = rng.poisson(0.06 * np.exp(signal))
    amounts = rng.gamma(np.maximum(claims, 1e-9) / 2, 2000) * (claims > 0)
    outliers = (rng.random(len(a)) < 0.05) * rng.exponential(50, len(a))
    noise = 0.2 * np.exp(d / 2) * rng.normal(size=len(a))
    yield "synthetic rare counts", frame.assign(y=claims), [{"cost": "poisson"}]
    yield "synthetic claim amounts", frame.assign(y=amounts), [{"cost": "tweedie"}]
    yield "synthetic outliers", frame.assign(y=signal + noise + outliers), [{"cost": "huber"}]
    yield "synthetic uneven noise", frame.assign(y=signal + noise), [HIGH]
    for table in real_tables(folder) if folder else ():
        if table.name in REAL:
            frame = pd.read_csv(table.path).rename(columns={table.target: "y"})
            yield table.name, frame, REAL[table.name]


def score(params, y, predicted):
    if params["cost"] in POWERS:
        return metrics.mean_tweedie_deviance(y, predicted, power=POWERS[params["cost"]])
    if params["cost"] == "quantile":
        return metrics.mean_pinball_loss(y, predicted, alpha=params["quantile"])
    return metrics.mean_absolute_error(y, predicted)


def predict_lightgbm(train, fresh, params):
    # Huber's cost is scored by the absolute error, which is thus the stronger rival.
    objective = "l1" if params["cost"] in ("absolute", "huber") else params["cost"]
    make = partial(
        lightgbm.LGBMRegressor,
        objective=objective,
        alpha=params.get("quantile", 0.9),
        n_jobs=1,
        verbose=-1,
    )
    x, y, cut, trials = train.drop(columns="y"), train["y"], 3 * len(train) // 4, []
    for leaves in (4, 12, 31):
        trial = make(n_estimators=2000, learning_rate=0.05, num_leaves=leaves)
        stop = lightgbm.early_stopping(50, verbose=False)
        trial.fit(x[:cut], y[:cut], eval_set=[(x[cut:], y[cut:])], callbacks=[stop])
        trials.append((score(params, y[cut:], trial.predict(x[cut:])), leaves, trial))
    best = min(trials)[2]
    tuned = best.set_params(n_estimators=best.best_iteration_)
    return [model.fit(x, y).predict(fresh.drop(columns="y")) for model in (make(), tuned)]


def measure(frame, params, algorithm, seed):
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    train = frame.sample(min(ROWS, 3 * len(frame) // 4), random_state=seed)
    fresh, start = frame.drop(train.index), time.process_time()
    options = {"algorithm": algorithm, "params": params, "split": "75/25", "threads": 1}
    model = mlcli.train(train, target="y", seed=seed, **options).model
    seconds = time.process_time() - start
    each = [model.predict(fresh)["prediction"], *predict_lightgbm(train, fresh, params)]
    scores = [score(params, fresh["y"], predicted) for predicted in each]
    return [*scores, *(np.mean(fresh["y"] <= predicted) for predicted in each[::2]), seconds]


def main(folder=None, *algorithms):
    warnings.simplefilter("ignore")
    scores = ("mlcli", "LightGBM", "tuned", "covered", "covered by tuned")
    print_header("table", "algorithm", "cost", *scores, "CPU s")
    for name, frame, costs in list_tables(folder):
        for params in costs:
            for algorithm in algorithms or ["gradient-boosting"]:
                runs = [measure(frame, params, algorithm, seed) for seed in range(SEEDS)]
                figures = [f"{value:.4g}" for value in np.mean(runs, axis=0)]
                if params["cost"] != "quantile":
                    figures[3:5] = "", ""
                print_row(name, algorithm, " ".join(map(str, params.values())), *figures)


if __name__ == "__main__":
    main(*sys.argv[1:])
