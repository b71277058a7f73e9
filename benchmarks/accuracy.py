"""Test log loss or RMSE against peers, on the same train, dev and test rows.

Usage: python benchmarks/accuracy.py FOLDER [catboost] [scikit-learn] [flaml] [--tuning-half]
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_peer import cost_of, parts_of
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
from peer_script import SCIKIT_LEARN, build, encoder
from sklearn import datasets

from mlcli.core.specs import RunSpec
from mlcli.io.table import StringColumn
from mlcli.tasks.load_table import load_table

HERE = Path(__file__).resolve().parent
PEER = [sys.executable, HERE / "accuracy_peer.py"]
# Twins of other tables; tables that every tool gets all but perfectly right, where a ratio means
# nothing; one of 14 rows; and one of pixels.
LEFT_OUT = {"adult_test", "penguins_raw", "mushroom", "shuttle", "play_tennis", "mnist_5k"}
LEAKS = {"bike_sharing_hour": ("casual", "registered")}
_SMALL_BYTES = 200_000


def tables(folder, tuning_half):
    """Alternate tables by name. The first half chose defaults; the second is reported."""
    listed = [table for table in real_tables(folder) if table.name not in LEFT_OUT]
    if tuning_half:
        return listed[::2]
    bundled = HERE.parent / "datasets"
    shipped = [
        RealTable("election", bundled / "election.csv", "vote", True, "classification"),
        RealTable("doctor_visits", bundled / "doctor_visits.csv", "mdvis", True, "regression"),
    ]
    for name, task in (("digits", "classification"), ("diabetes", "regression")):
        getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(f"{name}.csv", index=False)
        shipped.append(RealTable(name, Path(f"{name}.csv").resolve(), "target", True, task))
    return listed[1::2] + shipped


def shared_rows(table, seed):
    """Writes mlcli's rows, cleaned and with their parts, for peers. Returns mlcli's arguments."""
    drop = LEAKS.get(table.name, ())
    spec = RunSpec(
        data=str(table.path),
        target=(table.target,),
        header=table.header,
        drop=drop,
        group="none",
        order_by="none",
        refit=False,
        seed=seed,
        cv=2,
    )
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
    frame[frame["part"] < 3].to_csv("rows.csv", index=False)
    # Every tool learns from the same randomly drawn train rows.
    same = ["--group", "none", "--order-by", "none", "--no-refit", "--cv", "none", "--seed", seed]
    return [*table.arguments, *same, *(word for name in drop for word in ("--drop", name))]


def test_cost():
    metrics = in_process("evaluate", "model.mlcli", "--on", "test")["metrics"]
    return metrics.get("log_loss", metrics.get("rmse"))


def ours(command, arguments):
    return timed_process(
        [*MLCLI, command, *arguments, "-o", "model.mlcli", "--json"], "."
    ), test_cost()


def summarise(names, measure, chosen):
    """A row per table and their geometric mean. Small tables are split three ways."""
    print_header("table", *names)
    means = []
    for table in chosen:
        means.append(np.exp(np.log(measure(table)).mean(axis=0)).tolist())
        print_row(table.name, *means[-1])
    print_row("geometric mean", *map(geometric_mean, zip(*means, strict=True)))


def catboost(chosen):
    def measure(table):
        for seed in range(3 if table.path.stat().st_size < _SMALL_BYTES else 1):
            arguments = shared_rows(table, seed)
            peer = timed_process([*PEER, "catboost", table.task], ".")
            (trained, cost), (_, best) = ours("train", arguments), ours("compare", arguments)
            # Loading the compiled loops is part of our fit, as loading CatBoost is not of its own.
            fit = trained.document["seconds"]["fit"] / peer.document["fit"]
            yield (
                cost / peer.document["cost"],
                best / peer.document["cost"],
                fit,
                trained.seconds / peer.seconds,
            )

    summarise(
        ["train", "compare", "fit time", "process time"], lambda table: list(measure(table)), chosen
    )


def flaml(chosen):
    def measure(table):
        arguments = shared_rows(table, 0)
        peer = timed_process([*PEER, "flaml", table.task], ".")
        tuned, cost = ours("tune", [*arguments, "--time-limit", 15])
        return [(cost / peer.document["cost"], tuned.seconds, peer.seconds)]

    summarise(["tune", "mlcli, s", "FLAML, s"], measure, chosen)


def scikit_learn(chosen):
    ratios = defaultdict(list)
    for table in (table for table in chosen if table.path.stat().st_size < 3 * _SMALL_BYTES):
        arguments, has_classes = shared_rows(table, 0), table.task == "classification"
        (x, y), _, (test, truth) = parts_of("rows.csv")
        for algorithm, (*paths, scaled) in SCIKIT_LEARN.items():
            if (path := paths[not has_classes]) is None:
                continue
            model = build(f"sklearn.{path}", {"probability": True} if path == "svm.SVC" else {})
            fitted = encoder(x, scaled).fit(x)
            # scikit-learn's SVR and network need a scaled target to be any good.
            center, spread = (0, 1) if has_classes else (y.mean(), y.std())
            with warnings.catch_warnings(action="ignore"):
                model.fit(fitted.transform(x), (y - center) / spread)
            cost = spread * cost_of(
                model, fitted.transform(test), (truth - center) / spread, has_classes
            )
            in_process("train", *arguments, "-a", algorithm, "-o", "model.mlcli")
            ratios[algorithm].append(test_cost() / cost)
    print_header("algorithm", "tables", "geometric mean", "worst")
    for algorithm, found in ratios.items():
        print_row(algorithm, len(found), geometric_mean(found), max(found))


if __name__ == "__main__":
    peers = {"catboost": catboost, "scikit-learn": scikit_learn, "flaml": flaml}
    source = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for asked in [name for name in sys.argv[2:] if name in peers] or peers:
            peers[asked](tables(source, "--tuning-half" in sys.argv))
