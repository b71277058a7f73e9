"""Bundled and synthetic tables, and fits on plain arrays."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from mlcli.core import registry
from mlcli.core.dataset import Dataset, Feature, TargetInfo
from mlcli.core.fitting import FitContext
from mlcli.core.specs import PreprocessingSpec
from mlcli.preprocessing.steps import build_pipeline
from mlcli.storage.model_file import read_model_file

ROOT = Path(__file__).parent.parent
PENGUINS = ROOT / "datasets" / "penguins.csv"
ELECTION = ROOT / "datasets" / "election.csv"
_TARGETS = {"classification": ["pair", "grade"], "regression": ["amount"]}
_TARGETS |= {task: [None] for task in ("clustering", "reduction", "anomaly")}
# Each algorithm for ordinary tables, with each target of the mixed table that it can learn.
ALGORITHM_CASES = list(
    dict.fromkeys(
        (name, target)
        for name in registry.ALGORITHMS
        for task in registry.get_learner_type(name).tasks
        for target in _TARGETS.get(task, [])
    )
)


def make_products(rows, seed=0):
    """A skewed target `y`: the ratio of two numbers, times an effect of a pair of categories."""
    rng = np.random.default_rng(seed)
    (a, b, c), (row, column) = rng.lognormal(0, 0.6, (3, rows)), rng.integers(4, size=(2, rows))
    y = 10 * a / b * np.where((row + column) % 2, 2, 1) * rng.lognormal(0, 0.05, rows)
    labels = np.array(list("pqrs"))
    return pd.DataFrame(
        {"a": a, "b": b, "c": c, "row": labels[row], "seat": labels[column], "y": y}
    )


def mixed_frame(rows=400, seed=0):
    """Numbers, a category and blanks, with targets `amount`, `pair` and the ordered `grade`."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows))
    colour = rng.choice(["red", "green", "blue"], rows)
    signal = 2 * a - b + 0.5 * a * b + 1.5 * (colour == "red") + 0.4 * rng.normal(size=rows)
    return pd.DataFrame(
        {
            "a": (100 + 10 * a).round(3),
            "b": np.where(rng.random(rows) < 0.05, np.nan, b).round(4),
            "c": c.round(4),
            "colour": colour,
            "amount": (50 + 5 * signal).round(3),
            "pair": np.where(signal > 0.5, "yes", "no"),
            "grade": np.digitize(signal, [-0.5, 1.5]) + 1,
        }
    )


def write_mixed(target, rows=400, seed=0, name="data.csv"):
    """The mixed table with one of its targets, or with none."""
    frame = mixed_frame(rows, seed)
    frame = frame.drop(columns=[other for other in ("amount", "pair", "grade") if other != target])
    return write(frame, name)


def write(table, name="data.csv"):
    if isinstance(table, pd.DataFrame):
        table = table.to_csv(index=False, lineterminator="\n")
    Path(name).write_bytes(table if isinstance(table, bytes) else table.encode())
    return name


def read_output(outcome, **options):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), keep_default_na=False, **options)


def codes_of(document):
    return {finding["code"] for finding in document["findings"]}


def dataset(x, y=None, classes=0, weight=None, features=None):
    features = features or tuple(Feature(f"x{at}", f"x{at}") for at in range(x.shape[1]))
    if y is None:
        data = Dataset(np.asfortranarray(x, float), features, np.full(len(x), np.nan))
    else:
        target = TargetInfo("y", tuple(map(str, range(classes))), ordered=True)
        data = Dataset(np.asfortranarray(x, float), features, np.asarray(y, float), (target,))
    return data.with_weight(weight)


def fitted(algorithm, data, dev=None, scale=None, seed=0, **params):
    """The model, and the whole result of its fit."""
    pipeline = build_pipeline(registry.create(algorithm, params), PreprocessingSpec(scale=scale))
    result = pipeline.fit(data, dev, FitContext(np.random.default_rng(seed)))
    return result.model, result


def read_split_ids(path):
    """The part of each row of a model's training file: 0 for train, 1 for dev, 2 for test."""
    return read_model_file(path)[1].split_ids


def numeric_gradient(function, point, step=1e-6):
    gradient = np.zeros_like(point)
    for at in np.ndindex(point.shape):
        nudge = np.zeros_like(point)
        nudge[at] = step
        gradient[at] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    return gradient
