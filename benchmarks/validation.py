"""Whether the reported score is the one that new rows get.

Usage: python benchmarks/validation.py structure|time|optimism|threshold [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from harness import geometric_mean, print_header, print_row

import mlcli

FRESH_ROWS = 3000


def make_rows(rng, rows, task, rate=0.4):
    """Synthetic independent rows: six numbers, of which four matter, and a shop."""
    x, shop = rng.normal(size=(rows, 6)), rng.integers(25, size=rows)
    signal = x[:, 0] + np.abs(x[:, 1]) + 0.7 * x[:, 2] * x[:, 3] + 0.4 * np.sin(3 * shop)
    y = signal + rng.normal(size=rows)
    if task == "classification":
        y = np.where(y > {0.4: 1.2, 0.1: 3.0}[rate], "yes", "no")
    return pd.DataFrame(x).add_prefix("x").assign(shop=[f"s{i}" for i in shop], y=y)


def make_subjects(rng, name, task):
    """Synthetic repeated measurements, whose noise is the subject's own."""
    count, size = rng.choice([30, 100, 400]), rng.choice([3, 8, 20])
    frame = make_rows(rng, count, task).drop(columns="shop")
    frame.insert(
        0, name, [f"P{i:03}" for i in range(count)] if rng.random() < 0.5 else range(count)
    )
    frame = frame.loc[frame.index.repeat(rng.integers(size // 2 + 1, size + 2, count))]
    frame.iloc[:, 1:7] += 0.2 * rng.normal(size=(len(frame), 6))
    return frame.sample(frac=1, random_state=0) if "id" in name else frame


def make_series(rng, kind, days=1100):
    """Synthetic daily sales. All kinds but `harmless` move with time."""
    t, promo = np.arange(days), rng.integers(2, size=days)
    level = {
        "linear": 0.3 * t,
        "growing": 60 * np.exp(1.5 * t / days),
        "seasonal": 0.15 * t + 40 * np.sin(2 * np.pi * t / 365.25),
        "levelling": 200 * (1 - np.exp(-4 * t / days)),
        "random walk": np.cumsum(4 * rng.normal(size=days)),
        "harmless": 0 * t,
    }[kind]
    y = 500 + level + 30 * promo + 15 * (t % 7 > 4) + 10 * rng.normal(size=days)
    return pd.DataFrame({"date": pd.date_range("2021-01-01", periods=days), "promo": promo, "y": y})


def list_real_tables(folder):
    for entry in yaml.safe_load((Path(folder) / "manifest.yaml").read_text()) if folder else ():
        if isinstance(entry.get("target"), str) and entry["task"] not in ("anomaly", "clustering"):
            yield entry, Path(folder) / entry["file"]


def find_structure(data, target="y", **options):
    result = mlcli.train(
        data, target, algorithm="decision-tree", params={"max_depth": 1}, **options
    )
    return result.validation.structure


def structure(folder):
    rng, tasks = np.random.default_rng(0), ("classification", "regression")
    print_header("synthetic tables", "split by a column, of 20")
    makers = {
        "subjects, named patient_id": lambda i: make_subjects(rng, "patient_id", tasks[i % 2]),
        "subjects, named ref": lambda i: make_subjects(rng, "ref", tasks[i % 2]),
        "trend": lambda i: make_series(rng, ("linear", "growing", "seasonal")[i % 3]),
        "random walk": lambda i: make_series(rng, "random walk"),
        "harmless date": lambda i: make_series(rng, "harmless", 100 + 50 * i),
        "shops": lambda i: make_rows(rng, 600, tasks[i % 2]),
        "harmless ID": lambda i: make_rows(rng, 600, tasks[i % 2]).assign(
            user_id=rng.integers(100, size=600)
        ),
    }
    for name, make in makers.items():
        print_row(name, sum(find_structure(make(i)).metric is not None for i in range(20)))
    print_header("real table", "kind", "split by", "metric", "random", "by that column")
    count = 0
    for count, (entry, path) in enumerate(list_real_tables(folder), 1):  # noqa: B007
        found = find_structure(path, entry["target"], header=entry["header"])
        if found.metric or entry["task"] in ("grouped", "dated"):
            scores = (found.metric, found.random_score, found.score)
            print_row(entry["name"], entry["task"], found.group or found.order_by, *scores)
    print(f"\nOf {count} real tables, the others keep a random split.")


def compare_on_later_rows(name, past, future, target):
    costs = []
    for options in ({}, {"order_by": "none", "refit": False}):
        result = mlcli.train(past, target, **options)
        part = mlcli.evaluate(result.model, on="test").metrics["mae"]
        costs += [part, mlcli.evaluate(result.model, future).metrics["mae"]]
    return name, costs


def time(folder):
    print_header("MAE", "test", "later rows", "test, split at random", "later rows")
    for kind in ("linear", "growing", "seasonal", "levelling", "random walk"):
        frames = [make_series(np.random.default_rng(seed), kind) for seed in range(10)]
        found = [compare_on_later_rows(kind, f[:920], f[920:], "y")[1] for f in frames]
        print_row(kind, *map(geometric_mean, zip(*found, strict=True)))
    for entry, path in list_real_tables(folder):
        if entry["task"] == "dated":
            frame = pd.read_csv(path).dropna(subset=entry["target"])
            for back in (0, 2, 4, 6):
                year = frame["year"].max() - back
                past, future = frame[frame["year"] < year], frame[frame["year"] == year]
                name, costs = compare_on_later_rows(entry["name"], past, future, entry["target"])
                print_row(f"{name}, {year}", *costs)


def optimism(folder, rows=150):
    """The mean reported cost over the mean cost of the saved model on fresh rows."""
    print_header(f"{rows} rows", "runs", "reported / fresh", "standard error")
    for command, runs in (("train", 200), ("compare", 60)):
        pairs = []
        for seed in range(runs):
            rng, task = np.random.default_rng(seed), ("classification", "regression")[seed % 2]
            metric = "log_loss" if task == "classification" else "rmse"
            result = getattr(mlcli, command)(make_rows(rng, rows, task), "y", seed=seed)
            reported = result.expected if command == "compare" else result.metrics["dev"]
            fresh = mlcli.evaluate(result.model, make_rows(rng, FRESH_ROWS, task)).metrics
            pairs.append(
                (reported[metric] / fresh[metric], result.metrics["dev"][metric] / fresh[metric])
            )
        for name, ratios in zip(
            (command, "the winner's own line"), zip(*pairs, strict=True), strict=True
        ):
            if name == command or command == "compare":
                print_row(name, runs, float(np.mean(ratios)), float(np.std(ratios) / runs**0.5))


def threshold(folder, rows=600, runs=100):
    pairs = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        result = mlcli.train(make_rows(rng, rows, "classification", 0.1), "y", threshold="f1")
        fresh = mlcli.evaluate(result.model, make_rows(rng, FRESH_ROWS, "classification", 0.1))
        pairs.append((result.metrics["dev"]["f1"], fresh.metrics["f1"]))
    print_header(f"{rows} rows, {runs} runs", "reported", "fresh")
    print_row("F1", *np.mean(pairs, axis=0).tolist())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (structure, time, optimism, threshold)}
    parts[sys.argv[1]](sys.argv[2] if len(sys.argv) > 2 else None)
