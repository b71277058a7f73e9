"""Error analysis: the slices with most errors, confident mistakes and calibration."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlcli.core.composition import transform_features
from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array
from mlcli.engines.mutual_information import bin_by_quantile
from mlcli.metrics.predictions import Predictions

_BANDS = 8
_MIN_ROWS = 10
_MAX_SLICES = 5
_SLICED_WORDS = 200


def compute_calibration_curve(scored: Predictions) -> list[dict[str, Any]]:
    """By bands of probability, what was said and what happened.

    That is about the positive class, or with more classes about the predicted one.
    """
    positive = scored.target.positive
    about = scored.predicted if positive is None else np.full(len(scored), positive)
    mean_predicted, fraction_positive = (
        scored.outputs[np.arange(len(scored)), about],
        scored.labels == about,
    )
    bands = bin_by_quantile(mean_predicted, int(np.clip(len(scored) // 25, 2, _BANDS)))
    return [
        {
            "said": float(mean_predicted[rows].mean()),
            "happened": float(fraction_positive[rows].mean()),
            "rows": int(rows.sum()),
        }
        for rows in (bands == band for band in np.unique(bands))
    ]


def find_worst_slices(scored: Predictions, data: Dataset) -> list[dict[str, Any]]:
    """The one-feature slices whose error rate, or absolute error, stands out the most."""
    errors = scored.row_costs("accuracy" if data.n_classes else "mae")
    assert errors is not None
    overall, spread = float(errors.mean()), float(errors.std())
    worst: dict[str, tuple[float, dict[str, Any]]] = {}
    tested = 0
    if data.has_text:
        from mlcli.preprocessing.text import fit_word_features

        words = fit_word_features(data, _SLICED_WORDS, _SLICED_WORDS)
        data = transform_features(words, words.describe(data.features), data)
    for values, feature in zip(data.x.T, data.features, strict=True):
        for name, rows in _slices(values, feature):
            count = int(rows.sum())
            if spread and _MIN_ROWS <= count < len(rows):
                tested += 1
                error = float(errors[rows].mean())
                z = (error - overall) / spread * math.sqrt(count / (1 - count / len(rows)))
                if z > worst.get(feature.column, (0.0, None))[0]:
                    worst[feature.column] = z, {"slice": name, "rows": count, "error": error}
    # The largest of n normal values is seldom above √(2·log 2n).
    by_chance = math.sqrt(2 * math.log(2 * tested + 2))
    ranked = sorted(worst.values(), key=lambda pair: -pair[0])[:_MAX_SLICES]
    return [found | {"overall": overall, "beyond_chance": z > by_chance} for z, found in ranked]


def _slices(values: Array, feature: Feature) -> Iterator[tuple[str, Array]]:
    missing = "blank or new" if feature.kind == "category" else "blank"
    yield f"{feature.name} is {missing}", np.isnan(values)
    if feature.kind == "word":
        yield feature.name, values > 0
    elif feature.kind == "category":
        for code, level in enumerate(feature.levels[:30]):
            yield f"{feature.name} = {level}", values == code
    else:
        codes = np.where(np.isnan(values), -1, bin_by_quantile(values, 4))
        for code in np.unique(codes[codes >= 0]):
            low, high = values[codes == code].min(), values[codes == code].max()
            span = f"= {low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
            yield f"{feature.name} {span}", codes == code


def find_confident_mistakes(scored: Predictions, count: int) -> Array:
    """The rows that were called wrong with the highest probability, or missed by the most."""
    if not scored.target.classes:
        return np.argsort(-scored.compute_squared_errors(), kind="stable")[:count]
    wrong = np.flatnonzero(scored.predicted != scored.labels)
    sureness = scored.outputs[wrong, scored.predicted[wrong]]
    return wrong[np.argsort(-sureness, kind="stable")[:count]]
