"""Supervised outputs beside their targets, and the metrics of one target or several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import RunFailed, UserError, quoted
from mlcli.io.numbers import to_number
from mlcli.io.target import Target
from mlcli.metrics.predictions import NUMBER_METRICS, ORDER_METRICS, THRESHOLD_METRICS, Scored
from mlcli.storage.model_file import Schema


def score(schema: Schema, outputs: Array, tasks: Sequence[Dataset]) -> list[Scored]:
    """For each target, its labelled rows."""
    if not np.isfinite(outputs).all():
        raise RunFailed("The model's predictions are not finite.", "Try gentler settings.")
    found = []
    for target, values, task in zip(schema.targets, schema.by_target(outputs), tasks, strict=True):
        scored, blank = Scored(values, task.y, target, task.weights), np.isnan(task.y)
        if blank.all():
            raise UserError(f"No row to be scored has a value for {quoted(target.column)}.")
        found.append(scored.take(np.flatnonzero(~blank)) if blank.any() else scored)
    return found


def baseline_of(scored: Scored, train: Dataset) -> Scored:
    """The same rows, with the train mean or class shares for every one."""
    return constant(scored, train.labelled().prior)


def constant(scored: Scored, prior: Array) -> Scored:
    return replace(scored, outputs=np.broadcast_to(prior, scored.outputs.shape), threshold=None)


def merged_metrics(scored: Sequence[Scored], baselines: Sequence[Scored]) -> dict[str, Any]:
    """One target's metrics; or each target's by name, with their mean cost over the baseline's."""
    each = [part.metrics() for part in scored]
    if len(each) == 1:
        return each[0]
    ratios = []
    for metrics, baseline in zip(each, baselines, strict=True):
        cost = "log_loss" if baseline.target.classes else "rmse"
        ratios.append(metrics[cost] / (baseline.metrics()[cost] or np.nan))
    named = {part.target.column: metrics for part, metrics in zip(scored, each, strict=True)}
    return {**named, "relative_cost": float(np.mean(ratios))}


def headline_metrics(target: Target, by_order: bool = False) -> Sequence[str]:
    if not target.classes:
        return NUMBER_METRICS
    if target.positive is not None:
        return ("accuracy", "precision", "recall", "f1", "roc_auc", "log_loss")
    if by_order and target.ordered:
        return ("accuracy", *ORDER_METRICS, "log_loss")
    return ("accuracy", "balanced_accuracy", "f1", "log_loss")


def chosen_threshold(
    schema: Schema, text: str | None, otherwise: float | None = None
) -> float | None:
    """The threshold that the user typed, if any."""
    if text is None:
        return otherwise
    if len(schema.targets) > 1 or schema.targets[0].positive is None:
        raise UserError("--threshold needs one target with two classes.")
    value = to_number(text)
    if value is None or not 0 <= value <= 1:
        raise UserError(
            f"--threshold must be from 0 to 1, not {quoted(text)}.",
            f"`train` can also choose it on dev, by {', '.join(THRESHOLD_METRICS)}.",
        )
    return value
