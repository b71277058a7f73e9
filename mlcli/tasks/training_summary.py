"""Making the summary of a model's training rows, and the outputs whose means it keeps."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import pause_cutoff
from mlcli.core.errors import TimedOut
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.splitters import TRAIN
from mlcli.inspection.drift.summary import TrainingSummary, count_sample_rows, summarize_rows
from mlcli.io.encoders import DateEncoder
from mlcli.io.schema import Schema
from mlcli.tasks.structure_candidates import is_subject_name
from mlcli.tasks.table_splits import TableSplits

# Enough for a mean, and quick even for a model that is slow to predict.
PREDICTED_ROWS = 1000
# A feature with fewer values than this is no subject, whatever its name.
MIN_SUBJECTS = 20
_MAX_COMPONENTS = 3


def summarize_training(
    splits: TableSplits, compute_outputs: Callable[[Array], Array]
) -> TrainingSummary:
    """Summarize the table of `splits`, whose train rows a model learned, and its outputs."""
    assert splits.schema is not None
    times = [e.column for e in splits.schema.encoder.encoders if isinstance(e, DateEncoder)]
    times += filter(None, [splits.structure.order_by])
    learned, group, rng = (
        splits.train.drop_targets(),
        splits.structure.group,
        np.random.default_rng(0),
    )
    with pause_cutoff():
        sample, rows = _sample_table(splits, splits.schema, rng)
    if group is None and (place := _find_subject(learned)) is not None:
        group = learned.features[place].column
        learned, sample = (
            replace(
                own,
                groups=np.unique(
                    get_dense_block(own.x)[:, place], return_inverse=True, equal_nan=False
                )[1],
            )
            for own in (learned, sample)
        )
    try:
        outputs = select_outputs(splits.task, compute_outputs(sample.sample(PREDICTED_ROWS, rng).x))
    except TimedOut:
        outputs = np.empty((1, 0))
    with np.errstate(all="ignore"):
        return summarize_rows(learned, sample, rows, outputs, times, group)


def _sample_table(
    splits: TableSplits, schema: Schema, rng: np.random.Generator
) -> tuple[Dataset, int]:
    """Sample all rows that are at hand, and count them.

    Those that were learned can be untypical, as they lack the unlabelled rows and have either all
    copies of a row or none.
    """
    learned, others = splits.train.drop_targets().with_weight(None), np.empty(0, np.intp)
    if splits.typed is not None and splits.split_ids is not None:
        others = np.flatnonzero(splits.split_ids != TRAIN)
    rows = len(learned) + len(others)
    share = min(1.0, count_sample_rows(learned.n_features) / rows)
    sample = learned.sample(math.ceil(share * len(learned)), rng)
    if splits.typed is None or not len(others):
        return sample, rows
    others = np.sort(rng.permutation(others)[: math.ceil(share * len(others))])
    encoded = replace(splits.typed, weight=None).encode(replace(schema, targets=()), others)
    return sample.concatenate(encoded), rows


def _find_subject(data: Dataset) -> int | None:
    """Find a feature that names repeated subjects, though the rows were not split by it."""
    for i in data.find_columns("number", "category"):
        if is_subject_name((feature := data.features[i]).name) and feature.name == feature.column:
            count = len(np.unique(get_dense_block(data.x)[:, i]))
            if MIN_SUBJECTS <= count < 0.9 * len(data):
                return int(i)
    return None


def select_outputs(task: str, outputs: Array, count: int = 0) -> Array:
    """Select the outputs whose means matter. Clusters become at least `count` indicators."""
    if task == "clustering":
        return np.asarray(outputs == np.arange(count or int(outputs.max()) + 1), float)
    return outputs[:, : {"anomaly": 1, "reduction": _MAX_COMPONENTS}.get(task)]


def name_outputs(task: str, schema: Schema, count: int) -> list[str]:
    """Name the first `count` columns of `select_outputs`, as `predict` does."""
    if task == "clustering":
        return [f"cluster {i}" for i in range(count)]
    if task == "reduction":
        return [f"pc{i + 1}" for i in range(count)]
    if task == "anomaly":
        return ["anomaly_score"][:count]
    names: list[str] = []
    for target in schema.targets:
        suffix = f"_{target.column}" if len(schema.targets) > 1 else ""
        names += [f"p{suffix}_{label}" for label in target.classes] or [f"prediction{suffix}"]
    return names[:count]
