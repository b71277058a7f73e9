"""A ridge regression that outliers in the target cannot tilt."""

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.costs import HUBER_WIDTH, compute_quantile, compute_typical_size
from mlcli.preprocessing.ridge_feature import fit_ridge_feature

_STEPS = 3
# Wider than Huber's threshold, as each step undoes only the clipped part of a residual.
_CLIP_WIDTH = 2 * HUBER_WIDTH


def fit_robust_ridge(
    data: Dataset, rng: np.random.Generator
) -> tuple[Transformer, Array, float, float]:
    """Fit repeatedly to the last prediction plus the clipped residual.

    Returns the ridge feature, its held-out values, and the center and scale that make them
    predictions.
    """
    fitted = np.full(len(data), compute_quantile(data.y, 0.5, data.weight))
    for _ in range(_STEPS):
        width = _CLIP_WIDTH * compute_typical_size(data.y - fitted, data.weight)
        clipped = np.clip(data.y, fitted - width, fitted + width)
        center = float(np.average(clipped, weights=data.weight))
        scale = compute_typical_size(clipped - center, data.weight)
        step, values = fit_ridge_feature(data, (clipped[:, None] - center) / scale, rng)
        fitted = center + scale * values[:, 0]
    return step, values, center, scale
