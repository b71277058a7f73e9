"""Dev accuracy with 95% of the train labels hidden: with the unlabelled rows, and without.

Usage: python benchmarks/few_labels.py FOLDER
"""

import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from harness import in_process, print_header, print_row, real_tables

ALGORITHMS = ("self-training", "generative-mixture", "transductive-svm")
NAMES = ("breast_cancer", "penguins", "phoneme", "pima", "satimage", "segment", "spambase", "wine")
SEEDS = 5


def accuracies(table, seed):
    frame = pd.read_csv(table.path, header=0 if table.header else None, index_col=False)
    frame.columns = frame.columns if table.header else [f"c{at + 1}" for at in frame.columns]
    frame = frame.drop_duplicates().sample(frac=1, random_state=seed)
    dev, train = frame[: len(frame) // 3], frame[len(frame) // 3 :].copy()
    labels = train.groupby(table.target)[table.target]
    train[table.target] = (
        train[table.target].astype(str).where(labels.cumcount() < 0.05 * labels.transform("size"))
    )
    train.to_csv("train.csv", index=False)
    dev.to_csv("dev.csv", index=False)
    for name in ALGORITHMS:
        found = in_process(
            "train",
            "train.csv",
            "--dev",
            "dev.csv",
            "-t",
            table.target,
            "-a",
            name,
            "-o",
            "m.mlcli",
        )
        yield found["labelled_only"]["accuracy"], found["metrics"]["dev"]["accuracy"]


def show(name, pairs):
    print_row(name, *(f"{alone:.3f} to {both:.3f}" for alone, both in pairs))


if __name__ == "__main__":
    chosen = [table for table in real_tables(Path(sys.argv[1])) if table.name in NAMES]
    print_header("table", *ALGORITHMS)
    means = []
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for table in chosen:
            means.append(np.mean([list(accuracies(table, seed)) for seed in range(SEEDS)], axis=0))
            show(table.name, means[-1])
    show("mean", np.mean(means, axis=0))
