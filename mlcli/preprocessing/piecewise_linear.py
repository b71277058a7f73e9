"""Piecewise-linear encoding and soft clipping of numbers, for neural networks."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.parallel import map_blocks
from mlcli.engines.column_stats import compute_column_statistics

_SAMPLE_ROWS = 10_000
# No number ends up farther than this many deviations from its mean.
_REACH = 3.0
SEGMENT_HEIGHT = 0.7
# With this many numbers, assume image-like data and scale sparse columns by range.
_WIDE = 200
# Standardised, a pixel that is inked half of the time spans about this much.
_PIXEL_RANGE = 2.0


@dataclass(frozen=True, eq=False)
class PiecewiseLinearEncoder(Transformer):
    """Soft clipping, followed by piecewise-linear encoding.

    Each feature as gain × d/√(1 + (d/reach)²), d being its distance from the centre.

    Segment i then rises as feature `sources[i]` goes from `lows[i]` to `highs[i]`.
    With them a network can bend sharply along one feature, as trees do.
    """

    center: Array
    reach: Array
    gain: Array
    sources: Array
    lows: Array
    highs: Array
    # Each segment starts this far along, so that its mean is 0.
    middles: Array

    def transform(self, x: Array) -> Array:
        plain, width = len(self.center), len(self.center) + len(self.sources)
        require_memory(4 * width * len(x), "The network's inputs", "Try --set bins=1.")
        out = np.empty((len(x), width), np.float32)
        slopes = SEGMENT_HEIGHT / (self.highs - self.lows)

        def encode(rows: slice) -> None:
            distance = x[rows] - self.center
            out[rows, :plain] = self.gain * distance / np.sqrt(1 + (distance / self.reach) ** 2)
            along = np.clip(x[rows, self.sources], self.lows, self.highs)
            out[rows, plain:] = (along - self.middles) * slopes

        map_blocks(encode, len(x), max(64, (1 << 16) // width))
        return out


def fit_piecewise_linear(
    data: Dataset, bins: int, rng: np.random.Generator
) -> PiecewiseLinearEncoder:
    x, numbers = data.sample(_SAMPLE_ROWS, rng).x, data.find_columns("number")
    center, reach, gain = (
        np.zeros(data.n_features),
        np.full(data.n_features, np.inf),
        np.ones(data.n_features),
    )
    found = compute_column_statistics(data.x, numbers)
    center[numbers] = found.mean
    # A feature that was constant has untrained weights, and this keeps it silent.
    reach[numbers] = np.maximum(_REACH * found.deviation, 1e-9)
    ordered = np.sort(x[:, numbers], axis=0)
    if len(numbers) >= _WIDE:
        # Standardising makes the faintest mark on a rarely used pixel loud, so that is undone.
        is_sparse = ordered[len(x) // 2] == ordered[0]
        span = np.maximum(ordered[-1] - ordered[0], _PIXEL_RANGE)
        gain[numbers[is_sparse]] = _PIXEL_RANGE / span[is_sparse]
        reach[numbers[is_sparse]] /= gain[numbers[is_sparse]]
    edges = ordered[np.linspace(0, len(x) - 1, bins + 1).round().astype(np.intp)].T
    rises = np.diff(edges) > 1e-9
    # A lone segment would only repeat its feature.
    column, place = np.nonzero(rises & (rises.sum(axis=1, keepdims=True) > 1))
    sources, lows, highs = numbers[column], edges[column, place], edges[column, place + 1]
    middles = np.clip(x[:, sources], lows, highs).mean(axis=0)
    return PiecewiseLinearEncoder(center, reach, gain, sources, lows, highs, middles)
