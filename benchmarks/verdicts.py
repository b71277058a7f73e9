"""How often the verdict is right, on synthetic tables where the right one is known by construction.

Usage: python benchmarks/verdicts.py [SEED]
"""

import sys
import tempfile
from collections import Counter
from contextlib import chdir
from itertools import cycle, product

import numpy as np
import pandas as pd
from harness import in_process, print_header, print_row

from mlcli.core.registry import ALGORITHMS

SIGNALS = {
    "linear": lambda x: x[:, :4] @ [1, -1, 0.8, 0.6],
    "curved": lambda x: x[:, 0] ** 2 + 1.5 * x[:, 1] * x[:, 2] + 0.3 * x[:, 3],
    "steps": lambda x: 2.0 * ((x[:, 0] > 0) & (x[:, 1] > -0.5)) + 1.2 * (x[:, 2] > 0.3),
    "none": lambda x: np.zeros(len(x)),
}
LINEAR = "linear"
BOOSTING = "gradient-boosting"
# The right verdict, the signal, the algorithm and its settings. {n} is 45% of the rows.
PLANTS = [
    ("good_fit", "linear", LINEAR, ""),
    ("good_fit", "linear", LINEAR, "solver=gradient-descent"),
    ("good_fit", "linear", "svm", "kernel=linear"),
    ("good_fit", "linear", "neural-network", ""),
    ("good_fit", "curved", LINEAR, "degree=2"),
    ("good_fit", "curved", "svm", ""),
    ("good_fit", "steps", "decision-tree", "max_depth=3 min_leaf=10"),
    ("good_fit", "steps", "random-forest", "min_leaf=5 features=0.6"),
    ("good_fit", "steps", BOOSTING, ""),
    ("good_fit", "linear", BOOSTING, ""),
    ("underfitting", "curved", LINEAR, ""),
    ("underfitting", "linear", LINEAR, "l2=30"),
    ("underfitting", "linear", "decision-tree", "max_depth=1"),
    ("underfitting", "curved", "knn", "k={n}"),
    ("underfitting", "linear", "random-forest", "min_leaf={n}"),
    ("underfitting", "curved", "svm", "kernel=linear"),
    ("overfitting", "linear", "decision-tree", ""),
    ("overfitting", "curved", "decision-tree", ""),
    ("overfitting", "steps", "knn", "k=1"),
    ("overfitting", "linear", "knn", "k=1"),
    (
        "overfitting",
        "linear",
        BOOSTING,
        "early_stopping=false trees=100 learning_rate=1 min_leaf=1",
    ),
    ("overfitting", "linear", "svm", "c=1000 gamma=5"),
    ("no_signal", "none", LINEAR, ""),
    ("no_signal", "none", BOOSTING, ""),
    ("no_signal", "none", "random-forest", ""),
    ("no_signal", "none", "knn", ""),
    ("not_converged", "linear", LINEAR, "solver=gradient-descent learning_rate=0.002 epochs=50"),
    ("not_converged", "linear", LINEAR, "solver=sgd learning_rate=1e-4 epochs=5"),
    ("not_converged", "steps", BOOSTING, "trees=10 learning_rate=0.02"),
    ("not_converged", "linear", "neural-network", "epochs=3 learning_rate=3e-5"),
    ("diverged", "linear", LINEAR, "solver=gradient-descent learning_rate=3000"),
    ("diverged", "steps", BOOSTING, "learning_rate=50"),
    ("too_good", "linear", LINEAR, ""),
    ("too_good", "curved", "random-forest", ""),
]
# The shares of the classes; none for a number.
TARGETS = {"number": (), "balanced": (0.5,), "imbalanced": (0.88,), "three classes": (0.33, 0.67)}
SIZES = (400, 1500, 6000)
# The noise's spread, as a multiple of the signal's.
NOISES = (0.4, 0.7, 1.0)


def table(verdict, signal, target, rows, noise, rng):
    x = rng.normal(size=(rows, 6))
    clean = SIGNALS[signal](x)
    y = clean / (clean.std() or 1) + noise * rng.normal(size=rows)
    if TARGETS[target]:
        y = np.digitize(y, np.quantile(y, TARGETS[target]))
    frame = pd.DataFrame(x, columns=list("abcdef")).assign(y=y)
    return (
        frame.assign(after=3 * y + 0.01 * rng.normal(size=rows)) if verdict == "too_good" else frame
    )


def main(seed=1):
    rng, right, total = np.random.default_rng(int(seed)), Counter(), Counter()
    shapes = cycle(rng.permutation(list(product(range(3), range(3)))))
    print_header("right", "given", "algorithm", "signal", "target", "rows", "noise")
    for (verdict, signal, algorithm, settings), target, _ in product(PLANTS, TARGETS, range(2)):
        size, level = next(shapes)
        rows, noise = SIZES[size], NOISES[level]
        table(verdict, signal, target, rows, noise, rng).to_csv("planted.csv", index=False)
        if algorithm == LINEAR:
            algorithm = "logistic-regression" if TARGETS[target] else "linear-regression"
        if algorithm not in ALGORITHMS:
            continue
        flags = [
            word for pair in settings.format(n=int(0.45 * rows)).split() for word in ("-s", pair)
        ]
        diagnosis = in_process(
            "train", "planted.csv", "-a", algorithm, *flags, "-o", "planted.mlcli"
        )["diagnosis"]
        for group in (verdict, f"{rows:,} rows", target, "all"):
            total[group] += 1
            right[group] += diagnosis["verdict"] == verdict
        if diagnosis["verdict"] != verdict:
            print_row(
                verdict,
                diagnosis["verdict"],
                f"{algorithm} {settings}",
                signal,
                target,
                rows,
                noise,
            )
    print_header("cases", "right", "of", "share")
    for group in sorted(total):
        print_row(group, right[group], total[group], f"{right[group] / total[group]:.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(*sys.argv[1:])
