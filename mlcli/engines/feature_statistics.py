"""The typical value and the range of each feature in the training rows."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.stored import Stored

_TYPICAL_ROWS = 2001


@dataclass(frozen=True, eq=False)
class FeatureStatistics(Stored):
    """The typical value and the range of each feature, which explain an anomaly."""

    # Each feature's median or commonest level, its mean distance from that, and its range.
    row: Array
    spread: Array
    low: Array
    high: Array

    @staticmethod
    def of(data: Dataset) -> "FeatureStatistics":
        x = get_dense_block(data.x)[:: 1 + len(data) // _TYPICAL_ROWS]
        present = np.maximum(np.count_nonzero(~np.isnan(x), axis=0), 1)
        # Blanks are sorted last.
        medians = np.sort(x, axis=0)[(present - 1) // 2, np.arange(data.n_features)]
        row = np.where(data.is_category, 0, medians)
        spread = np.nansum(np.abs(x - row) / present, axis=0)
        return FeatureStatistics(
            row, spread, *_round_outwards(np.fmin.reduce(x), np.fmax.reduce(x))
        )


def _round_outwards(low: Array, high: Array) -> tuple[Array, Array]:
    """Widen each range to two significant digits, as its ends are cells of the oddest rows."""
    with np.errstate(all="ignore"):
        step = 10 ** (np.floor(np.log10(high - low)) - 1)
        lower, higher = np.floor(low / step) * step, np.ceil(high / step) * step
    return np.where(np.isfinite(lower), lower, low), np.where(np.isfinite(higher), higher, high)
