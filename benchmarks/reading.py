"""CPU seconds to read and type synthetic tables: clean ones, and ones with written values."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mlcli.core.specs import RunSpec
from mlcli.io.target import infer_task, parse_target
from mlcli.tasks.reading import read_training_table
from mlcli.tasks.typed_table import type_table

ROWS = 200_000


def make_tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    amounts = pd.Series(rng.lognormal(7, 1, ROWS).round(2))
    times = pd.Series(pd.to_datetime(rng.integers(1.6e9, 1.7e9, ROWS), unit="s"))
    columns = {
        "ISO times": times.astype(str),
        "day-first times": times.dt.strftime("%d/%m/%Y %H:%M"),
        "times with offsets": times.astype(str) + "+02:00",
        "IDs": pd.Series(rng.permutation(ROWS)).map("user-{}".format),
        "currency": amounts.map("${:,.2f}".format),
        "units": amounts.map("{} kg".format),
    }
    tables = {
        "28 floats": pd.DataFrame(rng.normal(size=(ROWS, 28)).round(5)),
        "28 integers": pd.DataFrame(rng.integers(0, 256, (ROWS, 28))),
        "5,000 columns": pd.DataFrame(rng.integers(0, 256, (500, 5000))),
        "10 categories": pd.DataFrame(rng.choice(["red", "green", "blue"], (ROWS, 10))),
    } | {name: column.to_frame() for name, column in columns.items()}
    return {
        name: table.add_prefix("x").assign(y=rng.integers(0, 10**5, len(table)))
        for name, table in tables.items()
    }


def time_reading(path: Path) -> float:
    spec, start = RunSpec(data=str(path), target=("y",)), time.process_time()
    table = read_training_table(spec)[0]
    type_table(table, {"y": parse_target(table, "y", infer_task(table, "y"))}, spec, True)
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, table in make_tables().items():
            table.to_csv(path := Path(folder, "table.csv"), index=False)
            print(f"{name:20} {time_reading(path):6.2f}")
