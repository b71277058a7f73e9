"""A grid of 200 small runs against scikit-learn with joblib, 10,000 records, and a long predict.

Usage: python benchmarks/batches.py
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from harness import MLCLI, in_turn, print_header, print_row, seconds, timed_process
from tables import DATASETS

ALGORITHMS = ["logistic-regression", "knn", "decision-tree", "random-forest", "gradient-boosting"]
DATA = DATASETS / "election.csv"
JOBLIB = f"""
import sys; sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
import joblib, pandas, peer_script
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
x = pandas.read_csv({str(DATA)!r}); y = x.pop("vote")

def run(algorithm, seed):
    parts = train_test_split(x, y, test_size=0.4, random_state=seed, stratify=y)
    train, rest, train_y, rest_y = parts
    dev, _, dev_y, _ = train_test_split(rest, rest_y, test_size=0.5, random_state=seed)
    mean, spread = train.mean(), train.std()
    model = peer_script.build("sklearn." + peer_script.SCIKIT_LEARN[algorithm][0], {{}})
    model.fit((train - mean) / spread, train_y)
    joblib.dump(model, f"{{algorithm}}-{{seed}}.joblib")
    scored = ((train, train_y), (dev, dev_y))
    return [log_loss(b, model.predict_proba((a - mean) / spread)) for a, b in scored]

joblib.Parallel(n_jobs=-1)(joblib.delayed(run)(a, seed) for a in {ALGORITHMS} for seed in range(40))
"""


def grid(folder):
    lists = {"algorithm": ALGORITHMS, "seed": list(range(40))}
    (folder / "grid.yaml").write_text(
        json.dumps({"data": str(DATA), "target": "vote", "refit": False, "grid": lists})
    )
    mine, theirs = [], []
    for _ in range(3):
        shutil.rmtree(folder / "runs", ignore_errors=True)
        mine.append(timed_process([*MLCLI, "batch", "grid.yaml"], folder))
        theirs.append(timed_process([sys.executable, "-c", JOBLIB], folder))
    print_header("mlcli batch, s", "joblib, s", "ratio")
    print_row(seconds(mine), seconds(theirs), f"{seconds(theirs) / seconds(mine):.2f}")


def listing(folder):
    (folder / "many").mkdir()
    records = [json.loads(path.read_text()) for path in (folder / "runs").glob("*.json")]
    for number in range(10_000):
        record = records[number % len(records)] | {"id": f"20240101-000000-{number:010x}"}
        (folder / "many" / f"{record['id']}.json").write_text(json.dumps(record))
    forms = [[], ["--sort", "accuracy"], ["--json"]]
    print_header(*(" ".join(["runs", *form]) + ", s" for form in forms))
    print_row(
        *map(
            seconds,
            in_turn([[*MLCLI, "runs", "--runs-dir", "many", *form] for form in forms], folder, 3),
        )
    )


def streaming(folder):
    timed_process(
        [*MLCLI, "train", DATA, "-t", "vote", "-a", "logistic-regression", "-o", "m.mlcli"], folder
    )
    header, block = (
        pd.read_csv(DATA).sample(100_000, replace=True).to_csv(index=False).split("\n", 1)
    )
    print_header("rows predicted", "seconds", "peak memory, MB")
    for blocks in (20, 100):
        with (folder / "long.csv").open("w") as file:
            file.writelines([f"{header}\n", *[block] * blocks])
        done = timed_process([*MLCLI, "predict", "m.mlcli", "long.csv", "-o", "out.csv"], folder)
        print_row(f"{100_000 * blocks:,}", done.seconds, round(done.megabytes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (grid, listing, streaming):
            part(Path(scratch))
