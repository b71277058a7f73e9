"""The one or two series of trees that boosting grows side by side, and the model made of them."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.tree.booster import Booster, TreeShape
from mlcli.algorithms.tree.derived_features import DerivedFeatures
from mlcli.algorithms.tree.linear_start import LinearStart
from mlcli.core.composition import WeightedSum, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import DecisionFunction, Predictor
from mlcli.engines.binning import bin_features
from mlcli.engines.costs import MAX_EXTRAPOLATION, ScaledLoss
from mlcli.engines.losses import Loss, Tweedie
from mlcli.engines.trees import Trees
from mlcli.preprocessing.target import InverseLogTarget

_SMALL_LEAVES = 6
# Laying out new features costs about as much as a tree, so a draw serves several.
_TREES_PER_DRAW = 4
# With more classes, interactions crowd the table's own features out of the first series.
_FEW_CLASSES = 4
_TWEEDIE_POWER = 1.5


@dataclass(frozen=True, eq=False)
class BoostedModel(Predictor, DecisionFunction):
    """A fitted boosting model: a sum of trees, and the loss whose link it goes through."""

    start: Array
    trees: Trees
    loss: Loss
    # The slopes of the scores in the last features, where boosting began from a linear model.
    slopes: Array | None = None

    def predict(self, x: Array) -> Array:
        return self.loss.inverse_link(self.decision_function(x))

    def decision_function(self, x: Array) -> Array:
        linear = 0.0 if self.slopes is None else x[:, -len(self.slopes) :] @ self.slopes
        return np.asarray(self.start + linear + self.trees.predict(x))


class TreeSeries:
    """A series of trees, and with a linear start a second one, of smaller trees, that begins there.

    Scores are those of the standardized target, for the train rows and then the validation rows.
    """

    def __init__(
        self,
        data: Dataset,
        valid: Dataset | None,
        features: DerivedFeatures,
        start: LinearStart | None,
        shape: TreeShape,
        bins: int,
        scaled: ScaledLoss,
    ) -> None:
        self._features, self._start, self.loss = features, start, scaled.loss
        self.center, self.scale = scaled.center, scaled.scale
        self._intercept = scaled.fit_intercept(data)
        parts = [data] if valid is None else [data, valid]
        valid_x = None if valid is None else features.transform(valid.x)
        binned = bin_features(features.train, features.is_category, bins, valid_x)
        y = np.concatenate([part.y for part in parts])
        weight = None if data.weight is None else np.concatenate([part.weights for part in parts])
        standard = scaled.standardize(y)
        self.boosters = [Booster(binned, standard, weight, len(data), self.loss, shape)]
        self.boosters[0].scores += self._intercept
        # How many of the features each series sees.
        self._seen = [
            features.n_own + features.n_interactions * (data.n_classes <= _FEW_CLASSES or not start)
        ]
        if start is None:
            return
        # With many more cuts, it finds the sharp thresholds that a few random ones blur.
        small = replace(
            shape,
            leaves=min(shape.leaves, max(_SMALL_LEAVES, shape.leaves // 4)),
            rate=1.3 * shape.rate,
            cuts=max(shape.cuts, len(data) // 16),
            noise=shape.noise / 2,
        )
        loss = self.loss
        if start.has_log_link:
            standard, loss = y / self.center, Tweedie(_TWEEDIE_POWER)
            self._ceiling = float(np.log(MAX_EXTRAPOLATION * data.y.max() / self.center))
        self.boosters.append(second := Booster(binned, standard, weight, len(data), loss, small))
        self._seen.append(features.train.shape[1])
        linear = (
            [start.train] if valid_x is None else [start.train, valid_x[:, -len(start.slopes) :]]
        )
        second.scores += start.intercept + np.concatenate(linear) @ start.slopes

    def grow(self, step: int, rows: float, features: float, rng: np.random.Generator) -> None:
        """Add a tree to each series, on these shares of the rows and the table's features."""
        own = self._features.n_own
        for booster, seen in zip(self.boosters, self._seen, strict=True):
            if step == 1 or (features < 1 and step % _TREES_PER_DRAW == 1):
                drawn = rng.permutation(own)[: max(1, round(features * own))]
                booster.use_features(np.append(np.sort(drawn), np.arange(own, seen)))
            if rows < 1:
                booster.draw_rows(rows, rng)
            booster.add_tree(int(rng.integers(2**31)))

    def compute_scores(self) -> list[Array]:
        """Compute the scores of each series, on the scale of the first."""
        scores: list[Array] = [booster.scores for booster in self.boosters]
        if self._start and self._start.has_log_link:
            scores[1] = np.expm1(np.minimum(scores[1], self._ceiling)) * (self.center / self.scale)
        return scores

    def make_model(self, count: int, mix: float, shift: Array | float) -> Predictor:
        """Make the model of the first `count` trees. `mix` is the weight of the second series."""
        start, (first, *others) = self._start, (booster.trees(count) for booster in self.boosters)
        intercept, scale = self._intercept * self.scale + self.center + shift, self.scale
        model: Predictor = BoostedModel(intercept, _scale_trees(first, scale), self.loss)
        if start and start.has_log_link:
            logarithm = BoostedModel(start.intercept, others[0], self.loss, start.slopes)
            second = chain_models(logarithm, InverseLogTarget(0.0, 1.0, self._ceiling))
            model = WeightedSum((model, second), np.array([1 - mix, mix * self.center]))
        elif start:
            both = [_scale_trees(first, (1 - mix) * scale), _scale_trees(others[0], mix * scale)]
            intercept = intercept + mix * scale * (start.intercept - self._intercept)
            model = BoostedModel(
                intercept, Trees.joined(both), self.loss, start.slopes * mix * scale
            )
        return chain_models(*self._features.steps, model)


def _scale_trees(trees: Trees, factor: float) -> Trees:
    return replace(trees, values=trees.values * factor)
