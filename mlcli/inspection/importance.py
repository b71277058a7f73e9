"""Permutation importance and partial dependence, for any model."""

import copy
from collections.abc import Callable, Sequence

import numpy as np

from mlcli.core.dataset import Dataset, Feature
from mlcli.core.matrix import Array, get_dense_block, is_sparse, mix_features
from mlcli.metrics.uncertainty import Estimate

Predict = Callable[[Array], Array]

# Each question costs about this many predicted rows at most, however large the table.
_BUDGET = 100_000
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
