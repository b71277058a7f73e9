"""Extra features for boosting: target encoding, interactions, and a linear model's predictions.

A train row's features are made without its own target, so that trees cannot read it from them.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.algorithms.tree.linear_start import LinearStart
from mlcli.core.composition import ColumnSelector, FeatureUnion
from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.preprocessing.interactions import (
    compute_residuals,
    encode_cross,
    find_category_crosses,
    find_pair_features,
)
from mlcli.preprocessing.target_encoder import center_targets, fit_target_encoder

# A category with more levels is replaced by its target encoding.
_MAX_LEVELS = 30


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """The table's own features, then the interactions, and last those of the linear start."""

    # Empty if there is nothing to add.
    steps: tuple[Transformer, ...]
    train: Array
    is_category: Array
    n_own: int
    n_interactions: int = 0

    def transform(self, x: Array) -> Array:
        return self.steps[0].transform(x) if self.steps else x


def derive_features(
    data: Dataset, interactions: int, start: LinearStart | None, context: FitContext
) -> DerivedFeatures:
    """Add up to `interactions` pair features, and half as many crosses of categories."""
    is_large = np.array([len(feature.levels) > _MAX_LEVELS for feature in data.features])
    if not (start or interactions or is_large.any()):
        return DerivedFeatures((), data.x, data.is_category, data.n_features)
    outputs, kept, rng = center_targets(data), np.flatnonzero(~is_large), context.rng
    own: list[tuple[Transformer, Array]] = [(ColumnSelector(kept), data.x[:, kept])]
    own += [fit_target_encoder(data, int(i), outputs, rng) for i in np.flatnonzero(is_large)]
    found: list[tuple[Transformer, Array]] = []
    if interactions and data.n_features > 1:
        sample, residuals = compute_residuals(data, context.spawn())
        if len((pairs := find_pair_features(sample, residuals, interactions)).operations):
            found.append((pairs, pairs.transform(data.x)))
        crosses = find_category_crosses(sample, residuals, -(-interactions // 2))
        found += [encode_cross(cross, data, rng) for cross in crosses]
    steps, blocks = zip(*own, *found, *([(start.step, start.train)] if start else []), strict=True)
    x = np.concatenate([values.T for values in blocks]).T
    is_category = np.isin(np.arange(x.shape[1]), np.flatnonzero(data.is_category[kept]))
    counts = (sum(values.shape[1] for _, values in parts) for parts in (own, found))
    return DerivedFeatures((FeatureUnion(steps),), x, is_category, *counts)
