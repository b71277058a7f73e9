"""How often the verdict is right.

Usage: python benchmarks/verdicts.py [SEED]     synthetic tables, whose right verdict is known
       python benchmarks/verdicts.py FOLDER     real tables, against their test rows and by seed
"""

import sys
import tempfile
from collections import Counter
from contextlib import chdir
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import in_process, print_header, print_row, real_tables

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

SEEDS = range(5)
REAL_TASKS = ("binary", "multiclass", "ordinal", "regression")
REAL_BYTES = range(4_000, 3_000_000)
# A linear model is weak if its test log loss or RMSE is this many times the default's.
WEAK = 1.25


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


def judge_planted(seed=1):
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
            "train", "planted.csv", "-a", algorithm, *flags, "-o", "planted.mlcli", "--threads", 1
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


def list_real_tables(folder):
    entries = yaml.safe_load((Path(folder) / "manifest.yaml").read_text())
    names = {entry["name"] for entry in entries if entry["task"] in REAL_TASKS}
    return [
        real
        for real in real_tables(folder)
        if real.name in names and real.path.stat().st_size in REAL_BYTES
    ]


def train_and_test(real, algorithm, seed):
    """The verdict, and the judged fit's cost on test rows, which no verdict sees."""
    flags = ("-a", algorithm, "--seed", seed, "--no-refit", "--threads", 1, "-o", "real.mlcli")
    verdict = in_process("train", *real.arguments, *flags)["diagnosis"]["verdict"]
    metrics = in_process("evaluate", "real.mlcli", "--on", "test", "--threads", 1)["metrics"]
    return verdict, metrics.get("log_loss", metrics.get("rmse"))


def format_counts(verdicts):
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())


def judge_real(tables):
    """Thresholds are chosen on the tuning half, which is every other table by name."""
    hits, total = Counter(), Counter()

    def count(half, measure, is_hit):
        total[half, measure] += 1
        hits[half, measure] += is_hit

    print_header("table", "half", "linear / default", "linear", "default")
    for real, half in zip(tables, cycle(("tuning", "held out"))):
        linear = "linear-regression" if real.task == "regression" else "logistic-regression"
        (of_linear, linear_costs), (of_default, default_costs) = (
            zip(*(train_and_test(real, algorithm, seed) for seed in SEEDS), strict=True)
            for algorithm in (linear, BOOSTING)
        )
        ratios = np.divide(linear_costs, default_costs)
        for verdict, ratio in zip(of_linear, ratios, strict=True):
            if ratio > WEAK:
                count(half, "weak linear models called good", verdict == "good_fit")
            elif ratio < 1.05:
                count(half, "linear models within 5% called good", verdict == "good_fit")
        for name, verdicts in (("linear", of_linear), ("default", of_default)):
            count(half, f"tables with one verdict over the seeds, {name}", len(set(verdicts)) == 1)
        for verdict in of_default:
            count(half, "default models called good", verdict == "good_fit")
        print_row(real.name, half, np.median(ratios), *map(format_counts, (of_linear, of_default)))
    print_header("half", "measure", "count", "of", "share")
    for key in sorted(total):
        print_row(*key, hits[key], total[key], f"{hits[key] / total[key]:.1%}")


if __name__ == "__main__":
    argument = sys.argv[1] if len(sys.argv) > 1 else "1"
    found = None if argument.isdigit() else list_real_tables(argument)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if found is None:
            judge_planted(argument)
        else:
            judge_real(found)
