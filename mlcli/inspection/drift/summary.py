"""The summary of its training rows that a model keeps. It describes each feature on its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, get_dense_block, get_term_counts
from mlcli.core.stored import InvalidModel, Stored
from mlcli.inspection.drift.shares import N_CUTS, Shares, compute_group_size, measure_shares
from mlcli.inspection.importance import features_by_column

QUANTILES = (0, 0.01, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.99, 1)
# Where the first decile, the median and the last decile are among them.
DECILES = [3, 7, 11]
_SAMPLE_CELLS, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 500_000, 1000, 20_000
_COMMON_WORDS = 10
# No quantile is taken from this near to either end, where it would describe an unusual row.
_END_ROWS = 5
# A value is far out of range at this many ranges beyond it: more, the heavier the tail is.
_MIN_MARGIN, _MAX_MARGIN = 2, 30


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingSummary(Stored):
    """The distribution of each feature, and the mean outputs, in a model's training table."""

    # The watched features that are described, which the arrays below have a row for.
    places: Array
    is_category: Array
    # Whether it is a time, which always moves on, so that only its blanks are compared.
    is_time: Array
    # Rounded values at `QUANTILES`.
    quantiles: Array
    shares: Shares
    # The further share of new rows that is expected to have an unseen level, and so to be blank.
    unseen_shares: Array
    # The mean and standard deviation of log|x|, over the values other than zero.
    log_means: Array
    log_deviations: Array
    # Empty if the time limit left no time to predict.
    output_means: Array
    output_deviations: Array
    rows: int
    # The column that grouped the rows, and the size of a typical row's group.
    group: str | None
    group_size: float

    def check(self) -> None:
        count = len(self.places)
        vectors = (
            *(self.places, self.is_category, self.is_time),
            *(self.unseen_shares, self.log_means, self.log_deviations),
        )
        if not (
            all(vector.shape == (count,) for vector in vectors)
            and self.quantiles.shape == (count, len(QUANTILES))
            and self.shares.values.shape == self.shares.correlations.shape == (count, N_CUTS + 1)
            and self.output_means.shape == self.output_deviations.shape
        ):
            raise InvalidModel("the arrays of its training summary have the wrong shape")

    @cached_property
    def cuts(self) -> Array:
        return _make_cuts(self.quantiles, self.is_category)

    @cached_property
    def far_limits(self) -> tuple[Array, Array]:
        """The values below and above which each feature is far out of range."""
        low, first, _, last, high = self.quantiles[:, [0, *DECILES, -1]].T
        with np.errstate(all="ignore"):
            tail = np.clip((high - low) / (last - first), _MIN_MARGIN, _MAX_MARGIN)
            margin = np.where(self.is_category | self.is_time, np.inf, tail * (high - low))
            return low - margin, high + margin

    def draw(self, rows: int, rng: np.random.Generator) -> Array:
        """Draw synthetic values of the described features, each independently of the others."""
        shares, blanks = self.shares.values[:, :-1], self.shares.values[:, -1]
        drawn = np.empty((rows, len(self.places)))
        for i, own in enumerate(shares):
            # Levels past the commonest are all drawn as the first of them.
            values, totals = (
                (np.arange(N_CUTS + (own.sum() < 0.999)), np.cumsum(own))
                if self.is_category[i]
                else (self.quantiles[i], own[1:])
            )
            drawn[:, i] = values.take(totals.searchsorted(rng.random(rows), "right"), mode="clip")
        return np.where(rng.random(drawn.shape) < blanks, np.nan, drawn)


def list_watched_features(features: Sequence[Feature]) -> tuple[Feature, ...]:
    """List the features, and after them the commonest words of each text."""
    words = (
        Feature(f"{text.column}: {word}", text.column, "word")
        for text in features
        if text.vocabulary
        for word in text.vocabulary.words[:_COMMON_WORDS]
    )
    return *features, *words


def make_watched_values(x: Array, features: Sequence[Feature]) -> Array:
    """Make a dense column for each of `list_watched_features`."""
    counts = [
        get_term_counts(x, i)[:, : len(text.vocabulary.words[:_COMMON_WORDS])].toarray()
        for i, text in enumerate(features)
        if text.vocabulary
    ]
    return np.hstack([get_dense_block(x), *counts]) if counts else get_dense_block(x)


def count_sample_rows(n_features: int) -> int:
    return int(np.clip(_SAMPLE_CELLS // n_features, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS))


def summarize_rows(
    learned: Dataset,
    sample: Dataset,
    rows: int,
    outputs: Array,
    times: Collection[str],
    group: str | None,
) -> TrainingSummary:
    """Summarize a table of `rows` rows from a uniform `sample`, and those that a model `learned`.

    `outputs` are the model's for some of the sample. `times` and `group` name columns.
    """
    watched = list_watched_features(sample.features)
    learned, sample = (
        replace(own, x=make_watched_values(own.x, own.features), features=watched)
        for own in (learned, sample)
    )
    places = _choose_features(sample, times)
    values, features = get_dense_block(sample.x)[:, places], [sample.features[i] for i in places]
    is_category, quantiles = sample.is_category[places], _compute_quantiles(values)
    if len(sample) < rows:
        for end, extreme in ((0, np.fmin), (-1, np.fmax)):
            others = extreme.reduce(get_dense_block(learned.x))[places]
            quantiles[:, end] = extreme(quantiles[:, end], others)
    quantiles = _round_quantiles(quantiles)
    shares = measure_shares(values, _make_cuts(quantiles, is_category), is_category, sample.groups)
    unseen_shares = np.zeros(len(places))
    unseen_shares[is_category] = [_count_singletons(learned, i) / rows for i in places[is_category]]
    log_means, log_deviations = compute_log_moments(values)
    return TrainingSummary(
        places=places,
        is_category=is_category,
        is_time=np.array([feature.column in times for feature in features]),
        quantiles=quantiles,
        shares=shares,
        unseen_shares=unseen_shares,
        log_means=log_means.round(2),
        log_deviations=log_deviations,
        output_means=outputs.mean(axis=0),
        output_deviations=outputs.std(axis=0),
        rows=rows,
        group=group,
        group_size=compute_group_size(learned.groups),
    )


def compute_log_moments(values: Array) -> tuple[Array, Array]:
    """Compute the mean and the standard deviation of log|x| by column, without zeros and blanks."""
    sizes = np.abs(values)
    counted = sizes > 0
    logs, counts = np.log(np.where(counted, sizes, 1)), np.maximum(counted.sum(axis=0), 1)
    means = logs.sum(axis=0) / counts
    return means, np.sqrt((((logs - means) * counted) ** 2).sum(axis=0) / counts)


def _choose_features(data: Dataset, times: Collection[str]) -> Array:
    """Choose each number and category, one part of a date, and the commonest words or tags."""
    chosen: list[int] = []
    for column, places in features_by_column(data.features).items():
        if column in times:
            places = places[:1]
        elif len(places) > _COMMON_WORDS:
            holders = np.count_nonzero(get_dense_block(data.x)[:, places], axis=0)
            order = np.argsort(-holders, kind="stable")
            places = [places[i] for i in order[:_COMMON_WORDS]]
        chosen += places
    return np.sort(chosen)


def _compute_quantiles(values: Array) -> Array:
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)[:, None]
    margin = np.minimum(_END_ROWS, last // 2)
    ranks = np.rint(last * QUANTILES).astype(np.intp)
    ranks[:, 1:-1] = np.clip(ranks[:, 1:-1], margin, last - margin)
    # Blanks are sorted last.
    return np.asarray(np.nan_to_num(np.take_along_axis(np.sort(values.T, axis=1), ranks, axis=1)))


def _find_next_larger(ascending: Array) -> Array:
    """Find for each value the next distinct one in its row, or infinity."""
    later = np.where(ascending[:, 1:] > ascending[:, :-1], ascending[:, 1:], np.inf)
    later = np.column_stack([later, np.full(len(later), np.inf)])
    return np.minimum.accumulate(later[:, ::-1], axis=1)[:, ::-1]


def _round_quantiles(quantiles: Array) -> Array:
    """Round to the gaps between neighbors, and the ends outwards, so that no cell is kept."""
    with np.errstate(all="ignore"):
        above = _find_next_larger(quantiles) - quantiles
        below = quantiles + _find_next_larger(-quantiles[:, ::-1])[:, ::-1]
        gaps = np.minimum(above, below)
        gaps[:, [0, -1]] = np.maximum(gaps[:, [0, -1]], np.ptp(quantiles, axis=1)[:, None] / 5)
        steps = 10 ** np.floor(np.log10(gaps / 2))
        units = quantiles / steps
        rounded = steps * np.column_stack(
            [np.floor(units[:, 0]), np.rint(units[:, 1:-1]), np.ceil(units[:, -1])]
        )
    return np.sort(np.where(np.isfinite(rounded), rounded, quantiles), axis=1)


def _make_cuts(quantiles: Array, is_category: Array) -> Array:
    """Cut numbers just past midway between quantiles, where no repeated value is likely to lie."""
    with np.errstate(all="ignore"):
        low, high = quantiles[:, :1], quantiles[:, -1:]
        room = np.where(high > low, (high - low) / 50, 1 + np.abs(high) / 50)
        padded = np.hstack([low - room, quantiles, high + room])
        cuts = 0.499 * padded + 0.501 * _find_next_larger(padded)
    return np.where(is_category[:, None], np.arange(N_CUTS), cuts[:, :-1])


def _count_singletons(data: Dataset, place: int) -> int:
    """Count the rows whose level is in no other group.

    As new rows, they would have an unseen level (the Good-Turing estimate).
    """
    column = get_dense_block(data.x)[:, place]
    is_present = ~np.isnan(column)
    codes = column[is_present].astype(np.intp)
    counts = holders = np.bincount(codes)
    if data.groups is not None and len(codes):
        pairs = np.unique(data.groups[is_present].astype(np.int64) * len(counts) + codes)
        holders = np.bincount(pairs % len(counts))
    return int(counts[holders == 1].sum())
