"""Pairing a model's outputs with the targets, and the metrics of one target or several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, split_outputs
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_cost_metric


def pair_with_targets(outputs: Array, data: Dataset) -> list[Predictions]:
    """Make the predictions of each target, for the rows that have a value of it."""
    if not np.isfinite(outputs).all():
        raise RunFailed("The model's predictions are not finite.", "Try gentler settings.")
    paired = []
    for single, values in zip(
        data.split_by_target(), split_outputs(outputs, data.targets), strict=True
    ):
        (target,), present = single.targets, single.has_target
        if not present.any():
            raise UserError(f"No row to be scored has a value for {quote(target.column)}.")
        predictions = Predictions(
            values,
            single.y,
            target,
            single.weights,
            None,
            data.groups,
            data.time,
            exposure=data.exposure,
        )
        paired.append(predictions if present.all() else predictions.take(np.flatnonzero(present)))
    return paired


def compute_metrics(
    predictions: Sequence[Predictions], baselines: Sequence[Predictions]
) -> dict[str, Any]:
    """Compute the metrics. Several targets get theirs by name, and a mean relative cost."""
    each = [own.metrics() for own in predictions]
    if len(each) == 1:
        return each[0]
    ratios = []
    for metrics, baseline in zip(each, baselines, strict=True):
        cost = get_cost_metric(baseline.target)
        ratios.append(metrics[cost] / (baseline.metrics()[cost] or np.nan))
    named = {own.target.column: metrics for own, metrics in zip(predictions, each, strict=True)}
    return {**named, "relative_cost": float(np.mean(ratios))}


def pool_predictions(folds: Sequence[Predictions]) -> Predictions:
    """Concatenate the predictions of one target in several folds."""
    if len(folds) == 1:
        return folds[0]
    names = [
        name
        for name in ("outputs", "y", "weights", "groups", "time", "exposure")
        if getattr(folds[0], name) is not None
    ]
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(fold, name) for fold in folds]) for name in names
    }
    return replace(folds[0], **arrays)


def flatten_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """With several targets, a metric is called TARGET.METRIC."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        flat |= (
            {f"{name}.{k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return flat
