"""The summary of its training rows against which a model's predictions are explained."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.stored import Stored
from mlcli.engines.linear import principal_axes

# The means are of a sample of a larger table, and the strata of a smaller sample.
_MAX_CELLS, _MIN_ROWS = 1_000_000, 1000
_SORTED_CELLS, _MIN_SORTED_ROWS, _MAX_SORTED_ROWS = 50_000, 64, 1024
# Sampling predicts about one row for each background row and column, so wide tables get fewer.
_ROWS_BY_COLUMNS = ((24, 32), (96, 16), (np.inf, 8))
# No number is the mean of fewer cells, which would describe a single row.
_MIN_CELLS = 5


@dataclass(frozen=True, eq=False)
class Background(Stored):
    """A few synthetic rows with the table's distributions and correlations, and the means."""

    # A text has its length, and no known word.
    rows: Array
    # Of each feature's known values.
    means: Array
    # For each feature in turn, its share of blanks and then that of each of its levels.
    shares: Array

    def matches(self, features: tuple[Feature, ...]) -> bool:
        return (
            self.rows.shape[1:] == self.means.shape == (len(features),)
            and len(self.rows) > 0
            and self.shares.shape == (sum(1 + len(feature.levels) for feature in features),)
        )


def summarize_background(data: Dataset) -> Background:
    rng, features = np.random.default_rng(0), data.features
    x = get_dense_block(data.x)[:, : len(features)]
    if len(x) > (most := max(_MIN_ROWS, _MAX_CELLS // len(features))):
        x = x[np.sort(rng.choice(len(x), most, replace=False))]
    is_known = ~np.isnan(x)
    known = is_known.sum(axis=0)
    shares = [
        np.bincount(np.nan_to_num(x[:, i] + 1).astype(np.intp), minlength=len(feature.levels) + 1)
        if feature.levels
        else [len(x) - known[i]]
        for i, feature in enumerate(features)
    ]
    n_columns = len({feature.column for feature in features})
    count = next(rows for limit, rows in _ROWS_BY_COLUMNS if n_columns <= limit)
    is_discrete = np.array([feature.kind in ("category", "flag") for feature in features])
    n_sorted = np.clip(_SORTED_CELLS // len(features), _MIN_SORTED_ROWS, _MAX_SORTED_ROWS)
    return Background(
        _make_rows(x[rng.permutation(len(x))[:n_sorted]], is_discrete, count, rng),
        np.sum(x / np.maximum(known, 1), axis=0, where=is_known),
        (np.concatenate(shares) / len(x)).astype(np.float32),
    )


def _make_rows(x: Array, is_discrete: Array, count: int, rng: np.random.Generator) -> Array:
    """Give each feature a value for each of `count` equal strata, and join them by a copula."""
    # Blanks are sorted last. Ties are shuffled, or all features would rank them alike.
    order = np.lexsort((rng.random(x.shape), x), axis=0)
    ordered, known = np.take_along_axis(x, order, axis=0), np.sum(~np.isnan(x), axis=0)
    middles = (2 * np.arange(count) + 1) * len(x) // (2 * count)
    width = min(len(x), max(_MIN_CELLS, len(x) // count))
    starts = np.maximum(np.minimum(middles[:, None] - width // 2, known - width), 0)
    places = np.minimum(starts + np.arange(width)[:, None, None], np.maximum(known - 1, 0))
    cells = ordered[places, np.arange(x.shape[1])]
    means = np.clip((cells / width).sum(axis=0), cells[0], cells[-1])
    strata = np.where(is_discrete | np.isnan(ordered[middles]), ordered[middles], means)
    draws = _draw_correlated(np.argsort(order, axis=0) - (len(x) - 1) / 2, count, rng)
    return np.take_along_axis(strata, draws.argsort(axis=0).argsort(axis=0), axis=0)


def _draw_correlated(ranks: Array, count: int, rng: np.random.Generator) -> Array:
    """Draw rows with the correlations of `ranks`, or of its leading components if it is wide."""
    variances, axes = (own[..., : count - 1] for own in principal_axes(ranks))
    # So few draws would be correlated by chance, unless they are made orthogonal.
    noise = rng.standard_normal((count, len(variances)))
    scores = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(variances)
    return np.asarray(scores @ axes.T)
