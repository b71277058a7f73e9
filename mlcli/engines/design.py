"""Features for algorithms that do arithmetic on them: no blanks, like scales, no category codes."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.learner import Model
from mlcli.core.limits import require_memory
from mlcli.core.threads import map_blocks

_MOST_FLAGS = 1000
_FLAG_CELLS = 50_000_000
# A value this many spreads from the centre says nothing more, and its square fits in float32.
_FARTHEST = 1e12


@dataclass(frozen=True)
class Design(Model):
    """Its columns are the scaled numbers, the flags, and then the words.

    Flag i is 1 where feature `flagged[i]` equals `flag_values[i]`, or is blank if that is NaN.
    """

    numbers: Array
    fill: Array
    centre: Array
    spread: Array
    flagged: Array
    flag_values: Array
    words: Array
    word_weights: Array

    def predict(self, x: Array) -> Array:
        flags_at, words_at = len(self.numbers), len(self.numbers) + len(self.flagged)
        width = words_at + len(self.words)
        require_memory(8 * width * len(x), "The encoded table", "Drop columns, or use trees.")
        out = np.empty((len(x), width), order="F")
        blank_flags = np.isnan(self.flag_values)

        def encode(rows: slice) -> None:
            numbers = out[rows, :flags_at]
            numbers[:] = x[rows, self.numbers]
            np.copyto(numbers, self.fill, where=np.isnan(numbers))
            with np.errstate(over="ignore"):
                numbers -= self.centre
                numbers /= self.spread
            np.clip(numbers, -_FARTHEST, _FARTHEST, out=numbers)
            values = x[rows, self.flagged]
            out[rows, flags_at:words_at] = (values == self.flag_values) | np.isnan(
                values
            ) & blank_flags
            if len(self.words):
                words = np.sqrt(x[rows, self.words]) * self.word_weights
                length = np.linalg.norm(words, axis=1, keepdims=True)
                out[rows, words_at:] = words * (_TEXT_LENGTH / np.maximum(length, 1e-12))

        map_blocks(encode, len(x), max(256, (1 << 17) // width))
        return out

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        flags = []
        for at, value in zip(self.flagged, self.flag_values, strict=True):
            source = features[at]
            state = " is blank" if np.isnan(value) else f"={source.levels[int(value)]}"
            flags.append(Feature(source.name + state, source.column, "flag"))
        numbers = (features[at] for at in self.numbers)
        return (*numbers, *flags, *(features[at] for at in self.words))


# A row's words are tf-idf weights of this length, about that of a few standardised numbers.
_TEXT_LENGTH = 2.0


def fit_design(data: Dataset, scaling: str) -> Design:
    numbers, words = data.columns_of("number", "flag"), data.columns_of("word")

    def measure(some: slice) -> list[tuple[float, float, float, bool]]:
        return [_measure(data.x[:, at], scaling) for at in numbers[some]]

    blocks = map_blocks(measure, len(numbers), max(1, 200_000 // len(data)))
    fill, centre, spread, has_blanks = np.reshape([m for ms in blocks for m in ms], (-1, 4)).T
    flags = [(at, np.nan) for at in numbers[has_blanks > 0]] + _category_flags(data)
    flagged, flag_values = np.reshape(flags, (-1, 2)).T
    # Smoothed inverse document frequency.
    holders = np.array([np.count_nonzero(data.x[:, at]) for at in words])
    word_weights = 1 + np.log((1 + len(data)) / (1 + holders))
    return Design(
        numbers, fill, centre, spread, flagged.astype(np.intp), flag_values, words, word_weights
    )


def _measure(column: Array, scaling: str) -> tuple[float, float, float, bool]:
    """The value for blanks, the centre, the spread, and whether there are blanks."""
    blank = np.isnan(column)
    has_blanks = bool(blank.any())
    values = column[~blank] if has_blanks else column
    if not len(values):
        return 0.0, 0.0, 1.0, False
    low, high = float(values.min()), float(values.max())
    # Measured on a range of 1, so that neither 1e200 nor 1e-200 leaves the range of a square.
    size = high / 2 - low / 2 or 1.0
    unit = (values - (low / 2 + high / 2)) / size
    mean = low / 2 + high / 2 + size * float(unit.mean())
    deviation = size * float(unit.std()) or 1.0
    if scaling == "none" and max(-low, high) > _FARTHEST:
        raise UserError(
            f"A feature reaches {max(-low, high):.3g}, too large to use unscaled.",
            "Leave out --scale none.",
        )
    if scaling == "none":
        return mean, 0.0, 1.0, has_blanks
    if scaling == "minmax":
        return mean, low, high - low or 1.0, has_blanks
    if scaling == "robust":
        lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
        return median, median, upper - lower or high / 2 - low / 2 or 1.0, has_blanks
    return mean, mean, deviation, has_blanks


def _category_flags(data: Dataset) -> list[tuple[int, float]]:
    """A flag per level and for blanks. Past a memory budget, the rarest go without."""
    flags: list[tuple[int, float]] = []
    counts: list[int] = []
    for at in data.columns_of("category"):
        found = np.bincount(np.nan_to_num(data.x[:, at] + 1).astype(np.intp))
        values = np.flatnonzero(found)
        # Of many levels, one seen once could only be memorised.
        values = values[found[values] > 1] if len(values) > 50 else values
        values = values if len(values) else np.flatnonzero(found)[:1]
        flags += [(at, value - 1.0 if value else np.nan) for value in values]
        counts += list(found[values])
    most = max(min(_MOST_FLAGS, _FLAG_CELLS // len(data)), 10 * len(data.columns_of("category")))
    kept = np.sort(np.argsort(-np.array(counts), kind="stable")[:most])
    return [flags[at] for at in kept]
