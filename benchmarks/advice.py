"""How often the first suggested command improves the test score, after deliberately bad settings.

Usage: python benchmarks/advice.py FOLDER
"""

import shlex
import sys
import tempfile
from collections import Counter
from contextlib import chdir

from harness import in_process, print_header, print_row, real_tables

BAD = [
    ("decision-tree", ""),
    ("decision-tree", "max_depth=1"),
    ("knn", "k=1"),
    ("knn", "k=80"),
    ("linear", "l2=30"),
    ("linear", "solver=gradient-descent learning_rate=0.0005 epochs=20"),
    ("random-forest", "max_depth=1"),
    ("gradient-boosting", "trees=3"),
    ("gradient-boosting", "early_stopping=false trees=100 learning_rate=1 min_leaf=1"),
    ("svm", "c=0.001"),
    ("neural-network", "epochs=2 learning_rate=1e-5"),
]
_BYTES = range(4_000, 1_000_000)


def test_cost(document):
    if document["model"] is None:
        return float("inf")
    metrics = in_process("evaluate", document["model"], "--on", "test")["metrics"]
    return metrics.get("log_loss", metrics.get("rmse"))


def main(tables):
    better, total, verdicts = Counter(), Counter(), Counter()
    for table in tables:
        for case in BAD:
            algorithm, settings = case
            if algorithm == "linear":
                algorithm = ("linear" if table.task == "regression" else "logistic") + "-regression"
            flags = [word for pair in settings.split() for word in ("-s", pair)]
            bad = in_process("train", *table.arguments, "-a", algorithm, *flags, "-o", "bad.mlcli")
            advised = shlex.split(bad["diagnosis"]["next"][0])[1:]
            # Advice that is not a new `train` cures nothing, and counts as a miss.
            improves = advised[0] == "train" and test_cost(
                in_process(*advised, "-o", "next.mlcli")
            ) < test_cost(bad)
            verdicts[bad["diagnosis"]["verdict"], improves] += 1
            for group in (" ".join(case), "all"):
                total[group] += 1
                better[group] += improves
    print_header("bad settings", "improved", "of", "share")
    for group in sorted(total, key="all".__eq__):
        print_row(group, better[group], total[group], f"{better[group] / total[group]:.1%}")
    print_header("verdict", "improved", "did not")
    for verdict in sorted({verdict for verdict, _ in verdicts}):
        print_row(verdict, verdicts[verdict, True], verdicts[verdict, False])


if __name__ == "__main__":
    found = [table for table in real_tables(sys.argv[1]) if table.path.stat().st_size in _BYTES]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(found)
