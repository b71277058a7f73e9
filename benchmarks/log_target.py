"""The total that `--log-target` predicts for fresh rows, as a share of their true total.

Usage: python benchmarks/log_target.py [FOLDER]

Each figure pools 3 seeds. "Uncorrected" is the same model without its smearing factor.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import print_header, print_row, real_tables

import mlcli
from mlcli.core.composition import find_step
from mlcli.preprocessing.target import InverseLogTarget

ALGORITHMS = ("linear-regression", "random-forest", "gradient-boosting")
REAL = ("check_times", "insurance", "physician_visits")
SEEDS, ROWS = 3, 2000


def list_tables(folder):
    x = np.random.default_rng(0).normal(size=(30_000, 5))
    frame = pd.DataFrame(x[:, :3], columns=list("abc"))
    yield "synthetic log-normal", frame.assign(y=np.exp(0.5 * x[:, 0] + x[:, 3]))
    yield (
        "synthetic, a third zeros",
        frame.assign(y=np.exp(0.5 * x[:, 0] + x[:, 3]) * (x[:, 4] < 0.43)),
    )
    for table in real_tables(folder) if folder else ():
        if table.name in REAL:
            yield table.name, pd.read_csv(table.path).rename(columns={table.target: "y"})


def measure(frame, algorithm):
    totals = np.zeros(3)
    for seed in range(SEEDS):
        train = frame.sample(min(ROWS, len(frame) // 2), random_state=seed)
        fresh = frame.drop(train.index)
        options = {"task": "regression", "algorithm": algorithm, "log_target": True, "threads": 1}
        model = mlcli.train(train, target="y", **options).model
        predicted = model.predict(fresh.drop(columns="y"))["prediction"]
        inverse = find_step(model.fitted.pipeline, InverseLogTarget)
        uncorrected = (predicted + inverse.shift) / inverse.factor - inverse.shift
        totals += [uncorrected.sum(), predicted.sum(), fresh["y"].sum()]
    return totals[:2] / totals[2]


def main(folder=None):
    warnings.simplefilter("ignore", UserWarning)
    print_header("table", "algorithm", "uncorrected", "corrected")
    for name, frame in list_tables(folder):
        for algorithm in ALGORITHMS:
            print_row(name, algorithm, *measure(frame, algorithm))


if __name__ == "__main__":
    main(*sys.argv[1:])
