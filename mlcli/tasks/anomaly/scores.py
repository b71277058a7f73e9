"""Anomaly scores: their threshold, their metrics, and the features behind them."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, TargetInfo
from mlcli.core.matrix import Array, FeatureMatrix, get_dense_block, mix_features, stack_rows
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.ranking import Ranking

LABEL_METRICS = ("roc_auc", "average_precision", "precision", "recall", "f1")
_SPOILED_ROWS = 2000
_SPOILED_SHARE = 0.1
_MAX_SUSPECTS = 24


def find_contamination_threshold(share: float, scores: Array, weight: Array | None) -> float:
    """The cut that flags `share` of the rows, or fewer where scores are tied."""
    last = np.quantile(scores, 1 - share, weights=weight, method="inverted_cdf")
    higher = scores[scores > last]
    midway = last / 2 + higher.min() / 2 if len(higher) else last
    # The margin keeps rounding in another batch from lifting a tied row over the cut.
    return float(midway if midway > last else last + 1e-6 * (abs(last) or 1))


def pair_with_labels(
    scores: Array, data: Dataset, target: TargetInfo | None, threshold: float | None = None
) -> Predictions | None:
    """The labelled rows as two classes, the positive one and the rest; None if there are none."""
    rows = np.flatnonzero(~np.isnan(data.y))
    if target is None or target.positive is None or not len(rows):
        return None
    two = TargetInfo(target.column, ("normal", "anomaly"), positive=1)
    outputs, y = np.column_stack([-scores, scores]), 1.0 * (data.y == target.positive)
    return Predictions(outputs, y, two, data.weights, threshold, data.groups, data.time).take(rows)


def compute_synthetic_auc(model: PipelineModel, typical: FeatureStatistics, data: Dataset) -> float:
    """ROC AUC between real rows and corrupted copies, by which detectors are ranked without labels.

    In a copy, a tenth of the features take a value drawn evenly from their range in training.
    """
    rng = np.random.default_rng(0)
    data = data.sample(_SPOILED_ROWS, rng)
    along = rng.random((len(data), data.n_features))
    drawn = (1 - along) * typical.low + along * typical.high
    drawn = np.where([feature.kind == "number" for feature in data.features], drawn, drawn.round())
    changed = rng.random(along.shape).argsort(axis=1) < _SPOILED_SHARE * data.n_features
    spoiled = mix_features(changed, _attach_random_terms(drawn, data.x, rng), data.x)
    scores = model.score_samples(stack_rows(data.x, spoiled))
    ranking = Ranking.of(scores, np.arange(len(scores)) >= len(data))
    return float(ranking.areas(np.tile(data.weights, 2))[0])


def _attach_random_terms(drawn: Array, x: Any, rng: np.random.Generator) -> Any:
    """Give drawn rows the texts of `x` with their terms exchanged at random."""
    if not isinstance(x, FeatureMatrix):
        return drawn
    order = np.lexsort((rng.random(sum(x.spans)), np.repeat(np.arange(len(x.spans)), x.spans)))
    return replace(x, dense=drawn, sparse=x.sparse[:, order].sorted_indices())


def find_anomaly_causes(
    model: PipelineModel, typical: FeatureStatistics, x: Array, ordinary: Array
) -> Array:
    """The features that make the one row of `x` anomalous, the strongest first.

    One is credited with what the score loses when it alone is made typical, plus what the typical
    row's score gains from it alone: the first misses causes that mask each other, and the second
    misses unusual combinations. The row `ordinary` lends its texts as the typical ones.
    """
    row = get_dense_block(x)[0]
    usual: Any = typical.row[None]
    if isinstance(ordinary, FeatureMatrix):
        usual = replace(ordinary, dense=np.where(ordinary.spans, ordinary.dense, usual))
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(row - typical.row) / typical.spread, nan=1.0)
    distances[row == typical.row] = 0
    suspects = np.argsort(-distances, kind="stable")[:_MAX_SUSPECTS]
    # The last trial swaps nothing.
    swapped = np.append(suspects, -1)[:, None] == np.arange(len(row))
    own, usual = (rows[np.zeros(len(swapped), np.intp)] for rows in (x, usual))
    trials = stack_rows(mix_features(swapped, usual, own), mix_features(swapped, own, usual))
    mended, spoiled = model.score_samples(trials).reshape(2, -1)
    blame = (spoiled - mended)[:-1] - (spoiled - mended)[-1]
    order = np.argsort(-blame, kind="stable")
    return np.asarray(suspects[order[blame[order] > max(0, blame.max() / 4)]])
