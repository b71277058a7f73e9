from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.context import FitContext
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Learner, Model
from mlcli.core.settings import setting
from mlcli.engines.binning import bin_features
from mlcli.engines.booster import Booster, TreeShape
from mlcli.engines.losses import Loss, target_scale, usual_loss
from mlcli.engines.trees import Trees


@dataclass(frozen=True)
class BoostedModel(Model):
    start: Array
    trees: Trees
    loss: Loss

    def predict(self, x: Array) -> Array:
        return self.loss.outputs(self.start + self.trees.predict(x))


@dataclass(frozen=True)
class GradientBoosting(Learner[Model]):
    """A sum of small trees, each fitted to the errors of those before it."""

    trees: int = setting(1000, "Most trees to grow.", low=1, high=100_000)
    learning_rate: float = setting(0.05, "", above=0)
    leaves: int = setting(31, "", low=2)
    max_depth: int | None = setting(None, "", low=1)
    min_leaf: int = setting(20, "", low=1)
    l2: float = setting(1.0, "", low=0)
    rows: float = setting(1.0, "")
    features: float = setting(1.0, "")
    bins: int = setting(256, "")
    cuts: int = setting(256, "")
    noise: float = setting(0.0, "")
    early_stopping: bool = setting(True, "")

    @property
    def scaling(self) -> None:
        return None

    @property
    def needs_dev(self) -> bool:
        return self.early_stopping

    def fit(self, data: Dataset, context: FitContext) -> Model:
        loss, dev, rng = usual_loss(data), context.dev, context.rng
        centre, spread = target_scale(data)
        is_category = np.array([feature.kind == "category" for feature in data.features])
        bins = bin_features(data.x, is_category, self.bins, None if dev is None else dev.x)
        y = data.y if dev is None else np.concatenate([data.y, dev.y])
        shape = TreeShape(
            self.leaves,
            self.max_depth or self.leaves,
            self.min_leaf,
            self.l2,
            self.learning_rate,
            self.cuts,
            self.noise,
        )
        booster = Booster(bins, (y - centre) / spread, None, len(data), loss, shape)
        start = loss.start((data.prior - centre) / spread)
        booster.scores += start
        booster.use_features(np.arange(data.x.shape[1]))
        booster.measure()
        context.begin(loss.name, "tree", self.trees, 50 if self.early_stopping else 0)
        for step in range(1, self.trees + 1):
            booster.add_tree(step)
            if not context.record(step, *booster.measure()):
                break
        trees = booster.trees(context.curve.kept or step)
        return BoostedModel(
            start * spread + centre, replace(trees, values=trees.values * spread), loss
        )
