"""Extra features for boosting: target encoding, and the prediction of a ridge regression.

A train row's summaries are made without its own target, so that trees cannot read it from them.
"""

from dataclasses import dataclass

import numpy as np

from mlcli.core.composition import ColumnSelector, FeatureUnion
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.preprocessing.ridge_feature import fit_ridge_feature
from mlcli.preprocessing.target_encoder import center_targets, fit_target_encoder


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """The transformer that adds these features, and their out-of-fold training values."""

    step: Transformer
    train: Array
    is_category: Array
    # How many come before those of the linear fit.
    plain: int


def derive_features(
    data: Dataset, most_levels: int, linear: bool, rng: np.random.Generator
) -> DerivedFeatures | None:
    """Categories of over `most_levels` levels become means. None if there is nothing to add."""
    is_large = np.array([len(feature.levels) > most_levels for feature in data.features])
    if not (linear or is_large.any()):
        return None
    outputs, kept = center_targets(data), np.flatnonzero(~is_large)
    parts: list[tuple[Transformer, Array]] = [(ColumnSelector(kept), data.x[:, kept])]
    parts += [fit_target_encoder(data, int(i), outputs, rng) for i in np.flatnonzero(is_large)]
    plain = sum(values.shape[1] for _, values in parts)
    parts += [fit_ridge_feature(data, outputs, rng)] if linear else []
    x = np.concatenate([values.T for _, values in parts]).T
    is_category = np.isin(np.arange(x.shape[1]), np.flatnonzero(data.is_category[kept]))
    return DerivedFeatures(FeatureUnion(tuple(step for step, _ in parts)), x, is_category, plain)
