"""Interaction features: pairs of numbers and crosses of categories that explain residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from itertools import combinations

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import TransformerChain
from mlcli.core.dataset import Dataset, Feature
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import Array, get_dense_block
from mlcli.core.model import Transformer
from mlcli.preprocessing.target_encoder import center_targets, fit_target_encoder

SUM, PRODUCT, RATIO = range(3)

_MAX_ROWS, _MAX_CELLS, _MAX_OUTPUTS = 6000, 2_500_000, 4
_BLOCK_CELLS = 1 << 16
_BINS, _EDGE_ROWS = 8, 127
_MAX_CROSSED, _MAX_CROSSED_LEVELS = 30, 4096
# Numbers whose spreads differ by less than this factor may be in the same units.
_SIMILAR_SPREAD = 3
LARGEST = 1e30
_ADDITIVE = {"trees": 100, "learning_rate": 0.4, "leaves": 2}
_PILOT = {"trees": 30, "learning_rate": 0.25, "leaves": 6, "bins": 64, "early_stopping": False}


@dataclass(frozen=True, eq=False)
class PairFeatures(Transformer):
    """Each feature is a + b, a × b or a / b, of two numbers that are first shifted and scaled."""

    operations: Array
    # Each has a row for a, a row for b, and a column per feature.
    columns: Array
    centers: Array
    scales: Array

    def transform(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            a, b = (get_dense_block(x).T[self.columns] - self.centers[..., None]) / self.scales[
                ..., None
            ]
            for code, combine in enumerate((np.add, np.multiply, np.divide)):
                combine(a, b, out=a, where=(self.operations == code)[:, None])
        return np.asarray(np.where(np.abs(a) < LARGEST, a, np.nan).T)

    def take(self, kept: Array | slice) -> "PairFeatures":
        return PairFeatures(*(getattr(self, item.name)[..., kept] for item in fields(self)))

    def describe(self, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        signs = np.where(self.scales[1] < 0, "-", np.array(["+", "*", "/"])[self.operations])
        pairs = ((features[a], features[b]) for a, b in self.columns.T)
        return tuple(
            Feature(f"{a.name} {sign} {b.name}", a.column)
            for (a, b), sign in zip(pairs, signs, strict=True)
        )


@dataclass(frozen=True, eq=False)
class CategoryCross(Transformer):
    """One category for each combination of the levels of two. A blank counts as a level."""

    first: int
    second: int
    # The number of levels of the second.
    levels: int

    def transform(self, x: Array) -> Array:
        first, second = (np.nan_to_num(x[:, i : i + 1] + 1) for i in (self.first, self.second))
        return np.asarray(first * (self.levels + 1) + second)


def compute_residuals(
    data: Dataset, context: FitContext, is_additive: bool = False
) -> tuple[Dataset, Array]:
    """Draw a sample of the rows, and find what a quick boosting model leaves unexplained in it.

    An additive model leaves every interaction, and not only those that trees are slow to learn.
    The residuals have a few uncorrelated columns, each of variance 1 or less.
    """
    sample = data.sample(_MAX_ROWS, context.rng)
    pilot = registry.create(registry.DEFAULT, _PILOT | (_ADDITIVE if is_additive else {}))
    residuals = sample.outputs - pilot.fit_once(sample, None, context).model.predict(sample.x)
    residuals /= np.abs(residuals).max() or 1.0
    if not data.n_classes:
        # A few outliers would otherwise choose the features.
        residuals = np.clip(residuals, *np.quantile(residuals, [0.02, 0.98]))
    residuals = (residuals - residuals.mean(axis=0)) * np.sqrt(sample.weights)[:, None]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(sample))
    count = int(np.clip(data.n_classes - 1, 1, _MAX_OUTPUTS))
    return sample, residuals @ axes[:, -count:] / (np.sqrt(variances[-1]) or 1.0)


def find_pair_features(sample: Dataset, residuals: Array, most: int) -> PairFeatures:
    """Choose up to `most` pair features, whose quantile bins best explain the residuals."""
    candidates = _list_pairs(sample, residuals)
    count, step = len(candidates.operations) if most else 0, max(1, _BLOCK_CELLS // len(sample))
    bins = np.empty((count, len(sample)), np.uint8)
    for block in (slice(i, i + step) for i in range(0, count, step)):
        bins[block] = _assign_bins(candidates.take(block).transform(sample.x).T)
    return candidates.take(_select(bins.__getitem__, count, residuals, most))


def refine_products(pairs: PairFeatures, sample: Dataset) -> PairFeatures:
    """Turn a product into a ratio, either way up, where a linear fit to the target gains by it.

    Beside the effect of each number alone, a ratio leaves much the same residuals as a product.
    """
    refined = pairs.take(np.arange(len(pairs.operations)))
    for i in np.flatnonzero(pairs.operations != SUM):
        columns = pairs.columns[:, [i]]
        options = [pairs.take(np.array([i]))] + [
            PairFeatures(np.array([RATIO]), own, np.zeros((2, 1)), np.ones((2, 1)))
            for own in (columns, columns[::-1])
            if np.nanmin(sample.x[:, own[1]]) > 0
        ]
        best = min(options, key=lambda option: _measure_linear_error(option, sample))
        for item in fields(best):
            getattr(refined, item.name)[..., [i]] = getattr(best, item.name)
    return refined


def _measure_linear_error(pair: PairFeatures, sample: Dataset) -> float:
    x = np.column_stack(
        [np.ones(len(sample)), sample.x[:, pair.columns[:, 0]], pair.transform(sample.x)]
    )
    known = ~np.isnan(x).any(axis=1)
    x, y = x[known] / np.abs(x[known]).max(axis=0, initial=1e-300), center_targets(sample)[known]
    return float(np.mean((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)) if known.any() else np.inf


def encode_cross(
    cross: CategoryCross, data: Dataset, rng: np.random.Generator
) -> tuple[Transformer, Array]:
    """Make the target encoder of a cross, and encode the training rows out of fold."""
    crossed = replace(data, x=cross.transform(data.x))
    encoder, values = fit_target_encoder(crossed, 0, center_targets(data), rng)
    return TransformerChain((cross, encoder)), values


def find_category_crosses(sample: Dataset, residuals: Array, most: int) -> list[CategoryCross]:
    """Choose up to `most` crosses, whose levels best explain the residuals."""
    levels = {int(i): len(sample.features[i].levels) for i in sample.find_columns("category")}
    candidates = [
        CategoryCross(first, second, levels[second])
        for first, second in combinations(sorted(levels, key=levels.__getitem__)[-_MAX_CROSSED:], 2)
        if levels[first] * levels[second] <= _MAX_CROSSED_LEVELS
    ]

    def assign_levels(index: int) -> Array:
        return candidates[index].transform(sample.x)[:, 0].astype(np.intp)

    return [candidates[i] for i in _select(assign_levels, len(candidates), residuals, most)]


def _list_pairs(sample: Dataset, residuals: Array) -> PairFeatures:
    """List the candidates. Of many numbers, those that say most about the target take part."""
    numbers = sample.find_columns("number")
    ordered = np.sort(sample.x[:, numbers], axis=0)
    known, each = np.sum(~np.isnan(ordered), axis=0), np.arange(len(numbers))
    low, middle, high = (ordered[(known * share).astype(int), each] for share in (0.05, 0.5, 0.95))
    usable = np.flatnonzero(high > low)
    if len(usable) > (room := min(24, math.isqrt(_MAX_CELLS // (2 * len(sample))))):
        targets = (sample.outputs - sample.prior) / (np.abs(sample.outputs).max() or 1.0)
        bins = _assign_bins(sample.x[:, numbers[usable]].T)
        gains = np.array([_measure_gain(own, targets[:, :_MAX_OUTPUTS])[0] for own in bins])
        usable = np.sort(usable[np.argsort(-gains, kind="stable")[:room]])
    listed = []
    for a, b in combinations(usable, 2):
        spread_a, spread_b = high[a] - low[a], high[b] - low[b]
        if max(spread_a, spread_b) < _SIMILAR_SPREAD * min(spread_a, spread_b):
            spread_b = spread_a
        centered = (a, b, middle[a], middle[b], spread_a)
        listed += [
            (SUM, *centered, spread_b),
            (SUM, *centered, -spread_b),
            (PRODUCT, *centered, spread_b),
        ]
        if min(low[a], low[b]) >= 0:
            listed.append((PRODUCT, a, b, 0, 0, 1, 1))
            listed.append((RATIO, *((a, b) if low[b] > 0 else (b, a)), 0, 0, 1, 1))
    table = np.array(listed, float).reshape(-1, 7).T
    return PairFeatures(
        table[0].astype(np.int64), numbers[table[1:3].astype(int)], table[3:5], table[5:]
    )


def _assign_bins(values: Array) -> Array:
    """Give each value the number of its quantile bin in its row. Blanks join the first."""
    ordered = np.sort(values[:, :: 1 + values.shape[1] // (2 * _EDGE_ROWS)], axis=1)
    bins = np.zeros(values.shape, np.uint8)
    for edge in range(1, _BINS):
        bins += values > ordered[:, [edge * ordered.shape[1] // _BINS]]
    return bins


def _measure_gain(bins: Array, residuals: Array) -> tuple[float, Array]:
    """Measure how far the bins' means stand above chance, as a z-score. Also return the means."""
    counts = np.bincount(bins)
    sums = np.array([np.bincount(bins, column) for column in residuals.T]).T
    means = sums / np.maximum(counts, 1)[:, None]
    freedom = max(np.count_nonzero(counts) - 1, 1) * residuals.shape[1]
    # The Wilson-Hilferty approximation of χ².
    return ((np.vdot(means, sums) / freedom) ** (1 / 3) - 1) * math.sqrt(4.5 * freedom), means


def _select(get_bins: Callable[[int], Array], count: int, residuals: Array, most: int) -> Array:
    """Select greedily, while the best candidate stands out from the luckiest of so many."""
    threshold, chosen = math.sqrt(2 * math.log(count + 2)), list[int]()
    pool = np.arange(count)
    while len(chosen) < most and len(pool):
        gains = np.array([_measure_gain(get_bins(i), residuals)[0] for i in pool.tolist()])
        best, *others = np.argsort(-gains, kind="stable")[: 8 * most]
        if gains[best] < threshold:
            break
        chosen.append(pool[best])
        bins = get_bins(pool[best])
        residuals = residuals - _measure_gain(bins, residuals)[1][bins]
        pool = pool[[i for i in others if gains[i] >= threshold]]
    return np.array(chosen, np.intp)
