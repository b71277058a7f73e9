"""Imputation, scaling, one-hot encoding and tf-idf, for algorithms that need numbers."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.model import Transformer
from mlcli.core.parallel import map_blocks
from mlcli.engines.column_stats import (
    ColumnStatistics,
    block_rows,
    compute_column_statistics,
    to_slice_if_contiguous,
    unbuffered,
)

_MAX_FLAGS = 1000
_FLAG_CELLS = 50_000_000
# A value this many spreads from the centre says nothing more, and its square fits in float32.
FARTHEST = 1e12


@dataclass(frozen=True, eq=False)
class NumericPreprocessor(Transformer):
    """Imputes, scales and one-hot encodes. Its columns are numbers, indicators, then words.

    Flag i is 1 where feature `flagged[i]` equals `flag_values[i]`, or is blank if that is NaN.
    """

    numbers: Array
    fill: Array
    center: Array
    scale: Array
    flagged: Array
    flag_values: Array
    words: Array
    word_weights: Array

    def transform(self, x: Array) -> Array:
        flags_at, words_at = len(self.numbers), len(self.numbers) + len(self.flagged)
        width = words_at + len(self.words)
        require_memory(8 * width * len(x), "The encoded table", "Drop columns, or use trees.")
        out = np.empty((len(x), width), order="F")

        def encode(rows: slice) -> None:
            if flags_at:
                self._scale(x[rows, to_slice_if_contiguous(self.numbers)], out[rows, :flags_at])
            if len(self.flagged):
                values = x[rows, self.flagged]
                is_blank = np.isnan(values) & np.isnan(self.flag_values)
                out[rows, flags_at:words_at] = (values == self.flag_values) | is_blank
            if len(self.words):
                words = np.sqrt(
                    x[rows, to_slice_if_contiguous(self.words)], out=out[rows, words_at:]
                )
                words *= self.word_weights
                length = np.sqrt(np.einsum("ij,ij->i", words, words))[:, None]
                words *= _TEXT_LENGTH / np.maximum(length, 1e-12)

        map_blocks(encode, len(x), block_rows(width))
        return out

    def _scale(self, numbers: Array, out: Array) -> None:
        with unbuffered(over="ignore"):
            np.subtract(numbers, self.center, out=out)
            out /= self.scale
            if not -FARTHEST <= out.min(initial=0) <= out.max(initial=0) <= FARTHEST:
                np.copyto(out, (self.fill - self.center) / self.scale, where=np.isnan(out))
                np.clip(out, -FARTHEST, FARTHEST, out=out)

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        flags = []
        for i, value in zip(self.flagged, self.flag_values, strict=True):
            source = features[i]
            state = " is blank" if np.isnan(value) else f"={source.levels[int(value)]}"
            flags.append(Feature(source.name + state, source.column, "flag"))
        numbers = (features[i] for i in self.numbers)
        return (*numbers, *flags, *(features[i] for i in self.words))


# A row's words are tf-idf weights of this length, about that of a few standardised numbers.
_TEXT_LENGTH = 2.0


def fit_numeric_preprocessor(data: Dataset, scaling: str) -> NumericPreprocessor:
    numbers, words = data.find_columns("number", "flag", "topic"), data.find_columns("word")
    x = get_dense_block(data.x)
    found = compute_column_statistics(x, numbers)
    fill, center, scale = _scales(x, numbers, found, scaling)
    # Scaling topics would raise the last, which are noise, to the first.
    is_topic = np.isin(numbers, data.find_columns("topic"))
    center, scale = np.where(is_topic, 0, center), np.where(is_topic, 1, scale)
    has_blanks = (found.count > 0) & (found.count < len(data))
    flags = [(i, np.nan) for i in numbers[has_blanks]] + _category_flags(data)
    flagged, flag_values = np.reshape(flags, (-1, 2)).T
    # Smoothed inverse document frequency.
    holders = np.array([np.count_nonzero(x[:, i]) for i in words])
    word_weights = 1 + np.log((1 + len(data)) / (1 + holders))
    return NumericPreprocessor(
        numbers, fill, center, scale, flagged.astype(np.intp), flag_values, words, word_weights
    )


def _scales(
    x: Array, numbers: Array, found: ColumnStatistics, scaling: str
) -> tuple[Array, Array, Array]:
    """For each number the value for blanks, the centre and the spread."""
    fill, center, scale = found.mean, found.mean, found.deviation
    if scaling == "none":
        if (largest := max(-found.low.min(initial=0), found.high.max(initial=0))) > FARTHEST:
            raise UserError(
                f"A feature reaches {largest:.3g}, too large to use unscaled.",
                "Leave out --scale none.",
            )
        center = scale = np.zeros(len(numbers))
    elif scaling == "minmax":
        center, scale = found.low, found.high - found.low
    elif scaling == "robust":
        quartiles = np.zeros((3, len(numbers)))
        for i in np.flatnonzero(found.count):
            quartiles[:, i] = np.nanquantile(x[:, numbers[i]], [0.25, 0.5, 0.75])
        fill, center, scale = quartiles[1], quartiles[1], quartiles[2] - quartiles[0]
        scale = np.where(scale > 0, scale, found.high / 2 - found.low / 2)
    return fill, center, np.where(scale > 0, scale, 1.0)


def _category_flags(data: Dataset) -> list[tuple[int, float]]:
    """A flag per level and for blanks. Past a memory budget, the rarest go without."""
    flags: list[tuple[int, float]] = []
    counts: list[int] = []
    for i in data.find_columns("category"):
        found = np.bincount(np.nan_to_num(data.x[:, i] + 1).astype(np.intp))
        values = np.flatnonzero(found)
        # Of many levels, one seen once could only be memorised.
        values = values[found[values] > 1] if len(values) > 50 else values
        values = values if len(values) else np.flatnonzero(found)[:1]
        flags += [(i, value - 1.0 if value else np.nan) for value in values]
        counts += list(found[values])
    most = max(min(_MAX_FLAGS, _FLAG_CELLS // len(data)), 10 * len(data.find_columns("category")))
    kept = np.sort(np.argsort(-np.array(counts), kind="stable")[:most])
    return [flags[i] for i in kept]
