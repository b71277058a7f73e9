"""Time `train` and `predict` on one synthetic table in each format. It takes a number of rows."""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing

import numpy as np
import pandas as pd

COLUMNS = 20
MAX_WORKBOOK_ROWS = 20_000


def measure(*arguments):
    """Run a command, and return its wall seconds, CPU seconds and peak memory in MB."""
    start = time.perf_counter()
    # GNU time, as a child's own peak would start from this process's.
    command = ["/usr/bin/time", "-f", "%U %S %M", sys.executable, "-m", "mlcli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    user, system, peak = map(float, done.stderr.splitlines()[-1].split())
    return f"{time.perf_counter() - start:5.1f} s, {user + system:5.1f} CPU s, {peak / 1e3:4.0f} MB"


def main(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, COLUMNS)).round(5)).add_prefix("x")
    frame["kind"] = rng.choice(list("abcde"), rows)
    frame["y"] = np.where(frame["x0"] + rng.normal(size=rows) > 0, "yes", "no")
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame[:MAX_WORKBOOK_ROWS].to_excel("t.xlsx", index=False)
    with closing(sqlite3.connect("t.db")) as connection:
        frame.to_sql("t", connection, index=False)
    for suffix in ("csv", "parquet", "jsonl", "db", "xlsx"):
        name, out = f"t.{suffix}", f"out.{'csv' if suffix == 'db' else suffix}"
        count = min(rows, MAX_WORKBOOK_ROWS) if suffix == "xlsx" else rows
        trained = measure("train", name, "-t", "y", "-a", "naive-bayes", "-o", "m.mlcli")
        predicted = measure("predict", "m.mlcli", name, "-o", out)
        print(f"{suffix:8}{count:>10,} rows  train {trained}  predict {predicted}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(int(sys.argv[1]) if sys.argv[1:] else 300_000)
