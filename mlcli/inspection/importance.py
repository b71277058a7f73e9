"""Permutation importance, partial dependence and Shapley values, for any model."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, get_dense_block, is_sparse, mix_features
from mlcli.metrics.uncertainty import Estimate

Predict = Callable[[Array], Array]

# Each question costs about this many predicted rows at most, however large the table.
_BUDGET = 100_000
_STEP_CELLS = 4_000_000
_GRID = 12


def features_by_column(features: Sequence[Feature]) -> dict[str, list[int]]:
    """A date's parts and a text's words change together."""
    places: dict[str, list[int]] = {}
    for i, feature in enumerate(features):
        places.setdefault(feature.column, []).append(i)
    return places


def sample_for_importance(data: Dataset) -> int:
    return int(np.clip(_BUDGET // len(features_by_column(data.features)), 100, 5000))


def compute_permutation_importance(
    costs: Callable[[Array], Array], data: Dataset, rng: np.random.Generator
) -> dict[str, Estimate]:
    """The rise in each row's cost when a column is shuffled, the most important first."""
    columns = features_by_column(data.features)
    repeats = int(np.clip(_BUDGET // (4 * len(data) * len(columns)), 1, 5))
    usual, dense, found = costs(data.x), get_dense_block(data.x).copy(order="F"), {}

    def shuffle(places: list[int]) -> Array:
        order = rng.permutation(len(data))
        if is_sparse(data.x):
            is_moved = np.broadcast_to(np.isin(np.arange(data.n_features), places), dense.shape)
            return mix_features(is_moved, data.x[order], data.x)
        dense[:, places] = data.x[:, places][order]
        return dense

    for name, places in columns.items():
        rise = np.sum([(costs(shuffle(places)) - usual) / repeats for _ in range(repeats)], axis=0)
        dense[:, places] = data.x[:, places]
        found[name] = Estimate.of(rise, data.weights, data.groups, data.time)
    return dict(sorted(found.items(), key=lambda item: -item[1].mean))


def compute_partial_dependence(predict: Predict, data: Dataset, i: int) -> tuple[Array, Array]:
    """Values of feature `i`, and the mean outputs when every row is given each in turn."""
    present = data.x[~np.isnan(data.x[:, i]), i]
    grid = np.unique(present)
    if len(grid) > _GRID and data.features[i].kind == "category":
        grid = grid[:_GRID]
    elif len(grid) > _GRID:
        grid = np.unique(np.quantile(present, np.linspace(0.02, 0.98, _GRID), method="nearest"))
    x, means = copy.deepcopy(data.x), []
    for value in grid:
        get_dense_block(x)[:, i] = value
        means.append(np.average(predict(x), axis=0, weights=data.weight))
    return grid, np.array(means)


def sample_shapley_values(
    predict: Predict, row: Array, others: Dataset, rng: np.random.Generator
) -> tuple[float, dict[str, float]]:
    """Shapley values by sampling: the mean output for other rows, and each column's part.

    Each sample starts from another row and takes on this one's columns in a random order, so the
    parts always add up to the output for `row`, a matrix of one row. `predict` gives one
    number a row.
    """
    columns = features_by_column(others.features)
    column_of = np.empty(others.n_features, np.intp)
    for place, features in enumerate(columns.values()):
        column_of[features] = place
    steps = np.arange(len(columns) + 1)[:, None]
    count = int(np.clip(_BUDGET // (4 * len(steps)), 20, 500))
    starts = others.x[np.resize(rng.permutation(len(others)), count)]
    turns = np.array([rng.permutation(len(columns)) for _ in starts])
    width = max(starts.size // count, row.size)
    batch, outputs = max(1, _STEP_CELLS // (len(steps) * width)), []
    for first in range(0, count, batch):
        taken = turns[first : first + batch, None, column_of] < steps
        sources = np.repeat(first + np.arange(len(taken)), len(steps))
        paths = mix_features(taken.reshape(len(sources), -1), row[0 * sources], starts[sources])
        outputs.append(predict(paths).reshape(len(taken), -1))
    walked = np.vstack(outputs)
    parts = np.take_along_axis(np.diff(walked, axis=1), turns, axis=1).mean(axis=0)
    ranked = sorted(zip(columns, parts.tolist(), strict=True), key=lambda item: -abs(item[1]))
    return float(walked[:, 0].mean()), dict(ranked)
