"""Pipeline steps that make features: target encoding, pair features and crosses of categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlcli.core.composition import ColumnSelector, FeatureUnion, transform_features
from mlcli.core.dataset import Dataset, Feature
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.fitting import FitContext
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array, get_dense_block, join_features
from mlcli.core.model import Transformer
from mlcli.preprocessing.interactions import (
    compute_residuals,
    encode_cross,
    find_category_crosses,
    find_pair_features,
    refine_products,
)
from mlcli.preprocessing.pipeline import FittedStep, Step
from mlcli.preprocessing.target_encoder import (
    center_targets,
    fit_target_encoder,
    list_encoded_classes,
)


@dataclass(frozen=True, eq=False)
class _MadeFeatures:
    step: Transformer
    # The values of the training rows, which are out of fold if they were made from the target.
    train: Array
    features: Sequence[Feature]


@dataclass(frozen=True)
class FeatureConstruction(Step):
    """Adds up to `pairs` pair features and `crosses` crosses, chosen by a quick model's residuals.

    Each category with at least `min_encoded_levels` levels is replaced by its target encoding.
    """

    pairs: int
    crosses: int
    min_encoded_levels: int | None

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        if len(train.targets) > 1 or not train.is_labelled.all():
            raise UserError(
                "--pairs, --crosses and --target-encode need one target, with a value in every "
                "row.",
                "Leave them out.",
            )
        levels = np.array([len(feature.levels) for feature in train.features])
        is_encoded = levels >= (self.min_encoded_levels or np.inf)
        selector = ColumnSelector(np.flatnonzero(~is_encoded))
        kept = [train.features[i] for i in selector.kept]
        made = [_MadeFeatures(selector, selector.transform(train.x), kept)]
        for i in np.flatnonzero(is_encoded).tolist():
            encoder, values = fit_target_encoder(train, i, center_targets(train), context.rng)
            made.append(_MadeFeatures(encoder, values, _name_encoding(train, [i])))
        found = self._find_interactions(train, context) if self.pairs or self.crosses else []
        union = FeatureUnion(tuple(own.step for own in made + found))
        features = tuple(feature for own in made + found for feature in own.features)
        x = join_features([own.train for own in made + found])
        names = [quote(feature.name) for own in found for feature in own.features]
        message = (
            f"Added {join_limited(names, 10)}."
            if names
            else "No interaction stood out from chance."
        )
        return FittedStep(
            replace(train, x=x, features=features),
            partial(transform_features, union, features),
            union,
            findings=(Finding("interactions", message),) if self.pairs or self.crosses else (),
        )

    def _find_interactions(self, train: Dataset, context: FitContext) -> list[_MadeFeatures]:
        # The words of a text take no part in pairs or crosses.
        train = replace(train, x=get_dense_block(train.x))
        (sample, residuals), found = compute_residuals(train, context.spawn(), is_additive=True), []
        pairs = refine_products(find_pair_features(sample, residuals, self.pairs), sample)
        if len(pairs.operations):
            found.append(
                _MadeFeatures(pairs, pairs.transform(train.x), pairs.describe(train.features))
            )
        for cross in find_category_crosses(sample, residuals, self.crosses):
            names = _name_encoding(train, [cross.first, cross.second])
            found.append(_MadeFeatures(*encode_cross(cross, train, context.rng), names))
        return found


def _name_encoding(data: Dataset, sources: list[int]) -> list[Feature]:
    name, target = " & ".join(data.features[i].name for i in sources), data.targets[0]
    means = (
        [f"share of {target.classes[i]}" for i in list_encoded_classes(data)]
        if target.classes
        else ["mean"]
    )
    return [Feature(f"{name} ({mean})", data.features[sources[0]].column) for mean in means]
