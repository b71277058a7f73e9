"""Starting batches, and reading their results."""

import subprocess
import sys
import time
from pathlib import Path

from tables import write

SLOW = """
data: data.csv
target: pair
algorithm: logistic-regression
params: {solver: sgd, batch_size: 1, epochs: 40}
grid: {seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}
"""


def batch(run, text, *more):
    return run("batch", write(text, "grid.yaml"), "--json", *more)


def scores(document):
    return {
        (r["algorithm"], r["params"].get("k"), r["seed"]): r["metrics"] for r in document["runs"]
    }


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def recorded():
    return list(Path("runs").glob("*.json"))


def start(*arguments):
    command = [sys.executable, "-m", "mlcli", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
