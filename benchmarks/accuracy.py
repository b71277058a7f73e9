"""Test log loss or RMSE against AutoGluon and CatBoost, on the same rows and one thread each.

Usage: python benchmarks/accuracy.py FOLDER CACHE [train] [compare] [tune] [--tuning | --hard]
       [--only NAME,NAME]

CACHE keeps the peers' results, which take a minute a table, and four for `tune`. AutoGluon needs an
older pandas than mlcli does, so PEER_PYTHON may name another environment's interpreter.
"""

import argparse
import hashlib
import json
import os
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from hard_tables import HARD_TABLES
from harness import (
    MLCLI,
    RealTable,
    geometric_mean,
    in_process,
    print_header,
    print_row,
    real_tables,
    timed_process,
)

import mlcli
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import TEST
from mlcli.io.table import StringColumn
from mlcli.tasks.load_table import load_table

PEER = [
    os.environ.get("PEER_PYTHON", sys.executable),
    Path(__file__).resolve().with_name("accuracy_peer.py"),
]
# Twins of other tables; tables that every tool gets all but perfectly right, where a ratio means
# nothing; those of under 100 rows; one of pixels; and those that need a split by group or time.
LEFT_OUT = {
    "adult_test",
    "penguins_raw",
    "mushroom",
    "shuttle",
    "play_tennis",
    "claims",
    "mnist_5k",
}
LEFT_OUT |= {"daily_births", "liver_visits", "pupil_scores", "texas_housing", "verbal_aggression"}
LEAKS = {"bike_sharing_hour": ("casual", "registered")}
COMMANDS = {"train": ["train"], "compare": ["compare"], "tune": ["tune", "--time-limit", 60]}
LOWEST, HIGHEST = 2 / 3, 3 / 2


def list_tables(folder, is_tuning):
    """Every third table by name is reported. The defaults were chosen on the others."""
    listed = [table for table in real_tables(folder) if table.name not in LEFT_OUT]
    return [table for place, table in enumerate(listed) if (place % 3 != 2) == is_tuning]


def write_hard_tables():
    for name, (make, task) in HARD_TABLES.items():
        make(np.random.default_rng(1)).to_csv(path := Path(f"{name}.csv").resolve(), index=False)
        yield RealTable(name, path, "y", True, task)


def share_rows(table):
    """Write the typed rows with their parts, and the test lines. Return mlcli's arguments."""
    drop = LEAKS.get(table.name, ())
    roles = {"target": (table.target,), "header": table.header, "drop": drop}
    spec = RunSpec(data=str(table.path), group="none", order_by="none", **roles)
    splits = load_table(spec, [], table.task)
    rows, (target,) = splits.typed, splits.schema.targets
    columns = {
        f"x{at}": "c" + typed.values.texts()
        if isinstance(typed.values, StringColumn)
        else typed.values
        for at, typed in enumerate(rows.features.values())
    }
    frame = pd.DataFrame(columns).assign(
        y=target.encode(rows.targets[target.column]), part=splits.split_ids
    )
    frame[frame["part"] <= TEST].to_csv("rows.csv", index=False)
    lines = table.path.read_bytes().strip().splitlines(keepends=True)
    tested = (lines[table.header + row] for row in np.flatnonzero(splits.split_ids == TEST))
    Path("test.csv").write_bytes(b"".join([*lines[: table.header], *tested]))
    same = ["--group", "none", "--order-by", "none"]
    return [*table.arguments, *same, *(word for name in drop for word in ("--drop", name))]


def measure_test_cost():
    metrics = in_process("evaluate", "model.mlcli", "--on", "test")["metrics"]
    return metrics.get("log_loss", metrics.get("rmse"))


def run_peer(peer, table, cache):
    parts = pd.read_csv("rows.csv")[["y", "part"]].to_csv().encode()
    path = cache / f"{table.name}.{peer}.{hashlib.sha256(parts).hexdigest()[:8]}.json"
    if not path.exists():
        path.write_text(
            timed_process([*PEER, peer, table.task, "rows.csv"], ".").output.splitlines()[-1]
        )
    return json.loads(path.read_text())


def run_ours(command, arguments):
    done = timed_process(
        [*MLCLI, *COMMANDS[command], *arguments, "--threads", 1, "-o", "model.mlcli"], "."
    )
    cost, model = measure_test_cost(), mlcli.load("model.mlcli")
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.predict("test.csv")
    seconds, size = time.process_time() - start, Path("model.mlcli").stat().st_size
    return {"cost": cost, "cpu": done.cpu_seconds, "bytes": size, "predict": seconds}


def report(command, tables, cache, has_autogluon):
    keys = ("cost", "cpu", "bytes", "predict") * has_autogluon
    titles = ("cost ÷ AutoGluon", "CPU time", "file size", "prediction time") * has_autogluon
    print_header(command, "cost ÷ CatBoost", *titles)
    ratios = []
    for table in tables:
        ours = run_ours(command, share_rows(table))
        peer = has_autogluon and run_peer("autogluon" + "-long" * (command == "tune"), table, cache)
        ratios.append(
            [
                ours["cost"] / run_peer("catboost", table, cache)["cost"],
                *(ours[k] / peer[k] for k in keys),
            ]
        )
        print_row(table.name, *ratios[-1])
    held = np.array(ratios)
    held[:, :2] = held[:, :2].clip(LOWEST, HIGHEST)
    print_row("geometric mean", *map(geometric_mean, held.T))
    print_row("median", *np.median(ratios, axis=0).tolist())
    print_row("worst", *np.max(ratios, axis=0).tolist())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("cache", type=lambda text: Path(text).resolve())
    parser.add_argument("commands", nargs="*", default=list(COMMANDS))
    parser.add_argument("--tuning", action="store_true", help="the other tables, against CatBoost")
    parser.add_argument("--hard", action="store_true", help="synthetic tables, against CatBoost")
    parser.add_argument("--only", type=lambda text: text.split(","))
    given = parser.parse_args()
    given.cache.mkdir(exist_ok=True)
    os.environ.update(
        dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    )
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        chosen = (
            list(write_hard_tables()) if given.hard else list_tables(given.folder, given.tuning)
        )
        chosen = [table for table in chosen if table.name in (given.only or [table.name])]
        for asked in given.commands:
            report(asked, chosen, given.cache, not (given.tuning or given.hard))
