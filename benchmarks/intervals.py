"""How often the 95% intervals cover a model's score on fresh rows, and how wide they are.

Usage: python benchmarks/intervals.py [TRIALS [FOLDER]]

The default model is trained on a table of 150, 600 or 3,000 rows. Its true scores are those on a
large pool of other rows, and each trial draws a test part, a fifth of the table, from that pool.
FOLDER adds real tables. Width is relative to the central 95% of the trials' own scores.
A metric that is undefined in a trial, such as an AUC without positive rows, has no interval there.
"""

import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row, real_tables

import mlcli
from mlcli.core.dataset import TargetInfo
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import compute_intervals

SIZES = (150, 600, 3000)
SEED, MODELS, POOL, GROUP_ROWS = 0, 4, 60_000, 5
REAL = ("abalone", "bank_marketing_full", "check_times", "diamonds", "winequality_white")


def draw_normal(rng, shape, structure):
    """Standard normal values: independent, shared in part by a group, or autocorrelated."""
    values = rng.normal(size=shape)
    if structure == "groups":
        shared = rng.normal(size=shape)[np.arange(shape[0]) // GROUP_ROWS]
        return 0.5 * values + 0.75**0.5 * shared
    if structure == "time":
        for row in range(1, shape[0]):
            values[row] = 0.8 * values[row - 1] + 0.6 * values[row]
    return values


def make_synthetic(make_target, structure, rng, rows):
    values = draw_normal(rng, (rows + POOL, 5), structure)
    latent = 0.7 * values[:, :4] @ [0.7, -0.5, 0.4, 0.3] + 0.7 * values[:, 4]
    return pd.DataFrame(values[:, :4], columns=list("abcd")).assign(y=make_target(latent))


def make_real(table, rng, rows):
    frame = pd.read_csv(table.path, header=0 if table.header else None, sep=None, engine="python")
    frame.columns = frame.columns if table.header else [f"c{i + 1}" for i in frame.columns]
    y = frame.pop(table.target)
    y = y if table.task == "regression" else pd.factorize(y, sort=True)[0]
    return frame.assign(y=y).sample(frac=1, random_state=rng)


def cut(*shares):
    return lambda latent: np.searchsorted(np.quantile(latent, np.cumsum(shares)), latent)


TARGETS = {
    "normal target": ("regression", lambda latent: latent),
    "log-normal target": ("regression", np.exp),
    "two even classes": ("classification", cut(0.5)),
    "a class of 5%": ("classification", cut(0.95)),
    "four classes, one of 3%": ("classification", cut(0.5, 0.3, 0.17)),
}
STRUCTURED = [
    ("log-normal target", "groups"),
    ("a class of 5%", "groups"),
    ("two even classes", "groups"),
    ("normal target", "time"),
    ("two even classes", "time"),
]


def predict_pool(frame, rows, task):
    model = mlcli.train(frame[:rows], target="y", task=task, threads=1).model
    pool = frame[rows:]
    predicted, y = model.predict(pool.drop(columns="y")), pool["y"].to_numpy(float)
    if task == "regression":
        outputs = predicted[["prediction"]].to_numpy(float)
        return Predictions(outputs, y, TargetInfo("y"), np.ones(len(y)))
    classes = tuple(name[2:] for name in predicted if name.startswith("p_"))
    places = {float(label): place for place, label in enumerate(classes)}
    labels = np.array([places.get(label, len(classes)) for label in y], float)
    target = TargetInfo("y", classes, 1 if len(classes) == 2 else None, True)
    return Predictions(predicted.filter(like="p_").to_numpy(), labels, target, np.ones(len(y)))


def draw_part(pool, size, structure, rng):
    if not structure:
        return pool.take(rng.integers(len(pool), size=size))
    rows = GROUP_ROWS * rng.integers((len(pool) - size) // GROUP_ROWS) + np.arange(size)
    keys = {"groups": rows // GROUP_ROWS} if structure == "groups" else {"time": rows * 1.0}
    return replace(pool.take(rows), **keys)


def measure(make_table, task, structure, rows, trials):
    """By metric: the coverage, the relative width, and the number of intervals without width."""
    covered, widths, errors = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(MODELS):
        rng = np.random.default_rng([SEED, seed, rows])
        pool = predict_pool(make_table(rng, rows), rows, task)
        truth = pool.metrics()
        for _ in range(trials // MODELS):
            part = draw_part(pool, rows // 5, structure, rng)
            scores = part.metrics()
            for name, (low, high) in compute_intervals(part).items():
                covered[name].append(low - 1e-12 <= truth[name] <= high + 1e-12)
                widths[name].append(high - low)
                errors[name].append(scores[name] - truth[name])
    spreads = {name: np.ptp(np.quantile(errors[name], [0.025, 0.975])) for name in errors}
    return (
        {name: np.mean(each) for name, each in covered.items()},
        [np.median(widths[name]) / spread for name, spread in spreads.items() if spread],
        sum(width == 0 for each in widths.values() for width in each),
    )


def list_cases(folder):
    for name, structure in [*((name, None) for name in TARGETS), *STRUCTURED]:
        task, make_target = TARGETS[name]
        title = f"{name}, with {structure}" if structure else name
        yield title, partial(make_synthetic, make_target, structure), task, structure
    for table in real_tables(folder) if folder else ():
        if table.name in REAL:
            yield table.name, partial(make_real, table), table.task, None


def main(trials=200, folder=None):
    warnings.simplefilter("ignore", UserWarning)
    print_header("table", "rows", "mean coverage", "lowest", "of", "width", "zero widths")
    for title, *case in list_cases(folder):
        for rows in SIZES:
            coverage, widths, empty = measure(*case, rows, int(trials))
            worst = min(coverage, key=coverage.get)
            mean, width = np.mean([*coverage.values()]), np.median(widths)
            print_row(title, rows, mean, coverage[worst], worst, f"{width:.2f}", empty)


if __name__ == "__main__":
    main(*sys.argv[1:])
