"""mlcli and its peers in turn, on the same files and cores. Run nothing else meanwhile.

Usage: python benchmarks/speed.py [small] [boosting] [reading] [first-run] [lazypredict=FILE:TARGET]
"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from harness import MLCLI, print_header, print_row, timed_process
from peer_script import PEERS
from sklearn.metrics import log_loss

from mlcli.algorithms.registry import ALGORITHMS

HERE = Path(__file__).resolve().parent
DATASETS = HERE.parent / "datasets"
PEER = [sys.executable, HERE / "peer_script.py"]
SMALL = [
    ("penguins.csv", "species", 0),
    ("election.csv", "vote", 0),
    ("penguins.csv", "body_mass_g", 1),
]


def in_turn(commands, folder, repeats):
    """Each command's runs, after one that warms the caches."""
    rounds = [[timed_process(command, folder) for command in commands] for _ in range(repeats + 1)]
    return list(zip(*rounds[1:], strict=True))


def seconds(runs):
    return median(run.seconds for run in runs)


def small(folder):
    print_header("algorithm", *(f"{name}, {target}" for name, target, _ in SMALL))
    for algorithm in filter(ALGORITHMS.__contains__, PEERS):
        cells = []
        for name, target, is_number in SMALL:
            if PEERS[algorithm][is_number] is None:
                cells.append("")
                continue
            ours = [*MLCLI, "train", DATASETS / name, "-t", target, "-a", algorithm]
            mine, theirs = map(
                seconds, in_turn([ours, [*PEER, algorithm, DATASETS / name, target]], folder, 3)
            )
            cells.append(f"{mine:.2f} s, {theirs:.2f} s: {theirs / mine:.1f}x")
        print_row(algorithm, *cells)


def synthetic(folder, name, rows, seed):
    """28 numbers, of which 14 bear on a noisy two-class target."""
    path = Path(folder) / name
    if not path.exists():
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rows, 28))
        odds = (
            x[:, :10] @ np.linspace(-0.6, 0.6, 10)
            + x[:, 10] * x[:, 11]
            + np.sin(2 * x[:, 12])
            + abs(x[:, 13])
        )
        frame = pd.DataFrame(x.round(5), columns=[f"x{at}" for at in range(28)])
        frame.assign(y=(odds + rng.logistic(size=rows) > 0.8) * 1).to_csv(path, index=False)
    return path


def boosting(folder):
    import lightgbm

    import mlcli

    path = synthetic(folder, "tall.csv", 1_000_000, 0)
    settings = ["-s", "trees=100", "-s", "leaves=31", "-o", "tall.mlcli", "--json"]
    mine, theirs = in_turn(
        [[*MLCLI, "train", path, *settings], [*PEER, "lightgbm", path, "y"]], folder, 3
    )
    # Quality is compared on the same fresh rows.
    fresh, table = (
        pd.read_csv(synthetic(folder, "fresh.csv", 200_000, 1)),
        pd.read_csv(path)[:980_000],
    )
    truth, y = fresh.pop("y"), table.pop("y")
    peer = lightgbm.LGBMClassifier(verbose=-1).fit(table, y).predict_proba(fresh)
    own = mlcli.load(Path(folder) / "tall.mlcli").predict(fresh)["p_1"]
    fits = (
        median(r.document["seconds"]["fit"] for r in mine),
        median(r.document["fit"] for r in theirs),
    )
    print_header("1,000,000 × 28", "mlcli", "LightGBM", "ratio")
    for name, pair in {
        "fit, s": fits,
        "whole process, s": (seconds(mine), seconds(theirs)),
        "peak memory, MB": (round(mine[0].megabytes), round(theirs[0].megabytes)),
        "log loss": (log_loss(truth, own), log_loss(truth, peer)),
    }.items():
        print_row(name, *pair, f"{pair[1] / pair[0]:.2f}")


def reading(folder):
    path = synthetic(folder, "tall.csv", 1_000_000, 0)
    bare = "import sys, time, pandas; start = time.time(); pandas.read_csv(sys.argv[1]); "
    bare += "print(time.time() - start)"
    ours = [*MLCLI, "train", path, "-a", "naive-bayes", "--json"]
    mine, theirs = in_turn([ours, [sys.executable, "-c", bare, path]], folder, 5)
    steps = [run.document["seconds"] for run in mine]
    own, peer = (
        median(s["read"] + s["prepare"] for s in steps),
        median(run.document for run in theirs),
    )
    print_header("read and prepare, s", "pandas.read_csv, s", "ratio")
    print_row(own, peer, f"{own / peer:.2f}")
    print_header("algorithm", "whole process, s", "audit's share", "verdict's share")
    others = [
        [*MLCLI, "train", path, "-a", name, "--json"]
        for name in ("logistic-regression", "gradient-boosting")
    ]
    for runs in (mine, *in_turn(others, folder, 1)):
        shares = (
            median(r.document["seconds"][step] / r.seconds for r in runs)
            for step in ("audit", "diagnose")
        )
        print_row(
            runs[0].document["algorithm"], seconds(runs), *(f"{share:.1%}" for share in shares)
        )


def first_run(folder):
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
    command = [*MLCLI, "train", DATASETS / "penguins.csv", "-t", "species"]
    print_header("first train, s", "second train, s")
    print_row(*(timed_process(command, folder).seconds for _ in range(2)))
    del os.environ["NUMBA_CACHE_DIR"]


LAZY = """
import sys, pandas
from lazypredict.Supervised import LazyClassifier
from sklearn.model_selection import train_test_split
x = pandas.read_csv(sys.argv[1]); y = x.pop(sys.argv[2])
parts = train_test_split(x, y, train_size=0.6, test_size=0.2, random_state=0)
print(LazyClassifier().fit(*parts)[0])
"""


def lazypredict(folder, table):
    path, _, target = table.rpartition(":")
    path = Path(path).resolve()
    commands = [[*MLCLI, "compare", path, "-t", target], [sys.executable, "-c", LAZY, path, target]]
    mine, theirs = map(seconds, in_turn(commands, folder, 3))
    print_header("mlcli compare, s", "lazypredict, s", "ratio")
    print_row(mine, theirs, f"{theirs / mine:.2f}")


if __name__ == "__main__":
    parts = {
        part.__name__.replace("_", "-"): part
        for part in (small, boosting, reading, first_run, lazypredict)
    }
    with tempfile.TemporaryDirectory() as scratch:
        for asked in sys.argv[1:] or list(parts)[:-1]:
            name, *options = asked.split("=", 1)
            parts[name](scratch, *options)
