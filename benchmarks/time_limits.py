"""Whether jobs that are far too large for `--time-limit 2` end within a second of it.

    python benchmarks/time_limits.py [--threads N] [CASE ...]

Each case is one whole process on a synthetic table, start-up and saving included. It must end
with its best model so far, or with a message that names the time limit.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import MLCLI, print_header, print_row

LIMIT, ALLOWED = 2, 3
# A case that has not ended by then is killed.
KILLED_AFTER = 10


def make_numbers(rows, columns, classes=0):
    """Gaussian clusters by class, or a noisy sum of two columns."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = (x[:, 0] + np.sin(3 * x[:, 1]) + rng.normal(size=rows)).round(3)
    if classes:
        labels = np.arange(rows) % classes
        x, y = x + rng.normal(size=(classes, columns))[labels], [f"c{i}" for i in labels]
    return pd.DataFrame(x.round(3)).add_prefix("x").assign(y=y).to_csv(index=False)


def make_flags(rows, columns, share):
    cells = np.where(np.random.default_rng(0).random((rows, columns)) < share, "1", "0")
    return "\n".join(map(",".join, [[f"i{i}" for i in range(columns)], *cells.tolist()]))


def make_text(rows, words):
    chances = 1 / np.arange(20, words + 20)
    drawn = np.random.default_rng(0).choice(words, (rows, 30), p=chances / chances.sum())
    names = ["w" + "".join(chr(97 + int(digit)) for digit in str(i)) for i in range(words)]
    return "\n".join(["text", *(" ".join(names[i] for i in row) for row in drawn)])


NUMBERS, CLASSES = (make_numbers, 20_000, 20), (make_numbers, 20_000, 20, 5)
# Each case's table, and its command.
CASES = {
    "rules, 20,000 columns": ((make_flags, 100, 20_000, 0.3), "train -a association-rules"),
    "rules, 2,000 columns": ((make_flags, 300, 2000, 0.3), "train -a association-rules"),
    "pca on text": ((make_text, 6000, 6000), "train -a pca"),
    "kmeans, k=1500": (NUMBERS, "train -a kmeans -s k=1500"),
    "network, 2,048 × 2,048": (CLASSES, "train -a neural-network -s hidden=[2048,2048]"),
    "svm, 1,000 classes": ((make_numbers, 5000, 10, 1000), "train -a svm"),
    "svm, 20,000 rows": (NUMBERS, "train -a svm"),
    "gaussian mixture, k=300": (NUMBERS, "train -a gaussian-mixture -s k=300"),
    "least squares, degree 3": (NUMBERS, "train -a linear-regression -s degree=3"),
    "forest, 10,000 trees": (CLASSES, "train -a random-forest -s trees=10000"),
    "boosting without dev": (NUMBERS, "train --split 100 -s learning_rate=0.001"),
    "knn, k=5000": (NUMBERS, "train -a knn -s k=5000"),
    "dqn, 1,024 × 1,024": (None, "train -a dqn --env CartPole-v1 -s hidden=[1024,1024]"),
    "compare": (CLASSES, "compare"),
    "tune": (CLASSES, "tune"),
}


@cache
def write_table(folder, make, *sizes):
    path = Path(folder, "-".join(map(str, [make.__name__, *sizes])) + ".csv")
    path.write_text(make(*sizes))
    return path


def count_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_command(arguments, folder):
    """Return the wall and CPU seconds, and the outcome, which is None for a failure."""
    start, used = time.perf_counter(), count_cpu_seconds()
    try:
        done = subprocess.run(
            arguments, cwd=folder, capture_output=True, text=True, timeout=KILLED_AFTER
        )
    except subprocess.TimeoutExpired:
        return float(KILLED_AFTER), count_cpu_seconds() - used, None
    outcome = None
    if done.returncode == 0 and json.loads(done.stdout):
        outcome = "best so far" if "time limit" in done.stdout else "finished"
    elif done.returncode == 1 and "time limit" in done.stderr:
        outcome = "message"
    else:
        print(done.stderr, file=sys.stderr)
    return time.perf_counter() - start, count_cpu_seconds() - used, outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="Run only the cases with one of these words.")
    parser.add_argument("--threads")
    options = parser.parse_args()
    flags = ["--json", *(["--threads", options.threads] if options.threads else [])]
    missed = 0
    with TemporaryDirectory() as folder:
        # Compiling the kernels happens once, and is outside the limit.
        small = write_table(folder, make_numbers, 300, 5, 3)
        subprocess.run([*MLCLI, "compare", small, *flags], cwd=folder, capture_output=True)
        print_header("case", "wall s", "CPU s", "outcome", f"within {ALLOWED} s")
        for name, (table, command) in CASES.items():
            if options.cases and not any(word in name for word in options.cases):
                continue
            data = [write_table(folder, *table)] if table else []
            arguments = [*MLCLI, *command.split(), *data, *flags, "--time-limit", str(LIMIT)]
            seconds, cpu_seconds, outcome = run_command(arguments, folder)
            is_met = outcome is not None and seconds <= ALLOWED
            missed += not is_met
            print_row(name, seconds, cpu_seconds, outcome or "failed", "yes" if is_met else "no")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
