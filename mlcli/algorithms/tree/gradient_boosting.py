"""Gradient-boosted decision trees."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlcli.algorithms.tree.booster import Booster, TreeShape
from mlcli.algorithms.tree.derived_features import derive_features
from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import DecisionFunction, Predictor, Transformer
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.binning import bin_features
from mlcli.engines.early_stopping import CrossFittedStop
from mlcli.engines.losses import Loss, compute_target_scale, get_default_loss
from mlcli.engines.trees import Trees

# From this many rows, noise against overfitting and a second series of trees no longer pay.
_LARGE = 100_000
_MAX_LEVELS = 30
_SMALL_LEAVES = 6
# Laying out new features costs about as much as a tree, so a draw serves several.
_TREES_PER_DRAW = 4
_TREES_PER_RESERVE = 16


@dataclass(frozen=True, eq=False)
class BoostedModel(Predictor, DecisionFunction):
    """A fitted boosting model: a sum of trees, and the loss whose link it goes through."""

    start: Array
    trees: Trees
    loss: Loss

    def predict(self, x: Array) -> Array:
        return self.loss.inverse_link(self.decision_function(x))

    def decision_function(self, x: Array) -> Array:
        return np.asarray(self.start + self.trees.predict(x))


@dataclass(frozen=True)
class GradientBoosting(Learner[Predictor]):
    """Gradient boosting: a sum of small trees, each fitted to the errors of those before it.

    Trees grow leaf-wise on histograms. Categories and missing values need no encoding.

    Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", 2001.
    """

    trees: int | None = setting(
        None,
        "Maximum trees in a series. auto is 2,000, or 300 without early stopping.",
        low=1,
        high=100_000,
    )
    learning_rate: float | None = setting(
        None,
        "Share of each tree that is added. auto is 0.06 to 0.2: more for more rows, or few trees.",
        above=0,
        tune=(0.02, 0.04, 0.08, 0.15),
    )
    leaves: int | None = setting(
        None,
        "Maximum leaves in a tree. auto grows with the rows.",
        low=2,
        high=4096,
        tune=(4, 8, 16, 32, 64, 128),
    )
    max_depth: int | None = setting(None, "Maximum tree depth. auto has no limit.", low=1)
    min_leaf: int | None = setting(
        None,
        "Approximate minimum of rows in a leaf. auto is 3 to 20.",
        low=1,
        tune=(50, 20, 10, 5, 2),
    )
    l2: float = setting(
        1.0, "Penalty on the squares of leaf values.", low=0, tune=(30.0, 5.0, 1.0, 0.1)
    )
    rows: float | None = setting(
        None, "Share of the rows that a tree sees.", above=0, high=1, tune=(0.6, 0.8, 1.0)
    )
    features: float | None = setting(
        None, "Share of the features that a tree sees.", above=0, high=1, tune=(0.3, 0.6, 1.0)
    )
    bins: int | None = setting(
        None, "Maximum bins of a number, one being for blanks.", low=3, high=256
    )
    cuts: int | None = setting(
        None,
        "Cuts of a number that a split tries, from a random start. Fewer give smoother fits.",
        low=1,
        tune=(1, 3, 8, 32, 256),
    )
    noise: float | None = setting(
        None, "Randomness in a split's choice of feature.", low=0, high=1, tune=(0.9, 0.5, 0.0)
    )
    paired: bool | None = setting(
        None,
        "Average with a second series, of small trees that also see a linear fit. auto is true "
        "under 100,000 rows, unless trees, leaves or max_depth is set.",
        tune=(False, True),
    )
    early_stopping: bool = setting(True, "Keep the number of trees that is best on dev.")

    @property
    def scaling(self) -> None:
        return None

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping

    @property
    def main_setting(self) -> str:
        return "leaves"

    def resolve_params(self, data: Dataset) -> Self:
        rows, count = data.x.shape
        is_large, outputs = rows >= _LARGE, get_default_loss(data).width
        trees = self.trees or (2000 if self.early_stopping else 300)
        # Randomness needs many trees to average out.
        is_brief = trees <= 150
        is_smooth = not (is_large or is_brief)
        is_gentle = is_smooth and rows * outputs < 50_000
        has_words = len(data.find_columns("word")) > 0
        features = (100 / count / outputs**0.5) ** 0.7
        automatic = {
            "trees": trees,
            # One tree serves all classes, and so moves each of them less.
            "learning_rate": 0.06 if is_gentle else 0.2 if is_brief and outputs > 1 else 0.1,
            "leaves": int(np.clip(rows**0.5, 8, 96)),
            "min_leaf": int(np.clip(rows / 200, 3, 5 if is_smooth else 20)),
            "rows": 0.85 if is_smooth else 1.0,
            "features": 1.0
            if is_brief and not has_words
            else round(min(1.0, max(0.1, features)), 2),
            "bins": 256 if count * outputs < 200 else 64 if count * outputs < 2000 else 32,
            "cuts": int(np.clip(rows / 1500, 3, 32)) if is_smooth else 256,
            "noise": 0.9 if is_smooth else 0.0,
            "paired": not (is_large or self.trees or self.leaves or self.max_depth),
        }
        return self._with_defaults(automatic)

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        assert self.trees and self.learning_rate
        loss, (center, scale) = get_default_loss(data), compute_target_scale(data)
        steps, series = self._series(data, valid, monitor, loss)
        start = loss.fit_intercept((data.prior - center) / scale)
        boosters = [booster for booster, _ in series]
        for booster in boosters:
            booster.scores += start
        patience = int(np.clip(3 / self.learning_rate, 20, 200)) * self.early_stopping
        monitor.begin(loss.name, "tree", self.trees, patience)
        monitor.safe_params = {"learning_rate": 0.1}
        train, dev, unit = slice(len(data)), slice(len(data), None), scale * scale
        # The seconds that one step's trees take to predict a row.
        each = len(series) * 1e-9 * (math.log2(self.leaves or 2) + loss.width)
        # A shift of level in later rows can favour the mean by luck, so the level comes first.
        fewest = 1 if data.time is None or data.n_classes else patience
        stop = CrossFittedStop(valid) if valid is not None and self.early_stopping else None
        for step in range(self.trees + 1):
            if step:
                self._grow(series, step, monitor.rng)
            if step % _TREES_PER_RESERVE == 0:
                monitor.reserve_scoring_time(step * each)
            cost, scores = boosters[0].take_gradients(), boosters[0].scores
            if len(boosters) > 1:
                boosters[1].take_gradients()
                scores = (scores + boosters[1].scores) / 2
                cost = float(boosters[0].compute_costs(scores, train).mean(dtype=float))
            dev_cost = None
            if valid is not None:
                costs = boosters[0].compute_costs(scores, dev)
                dev_cost = unit * float(costs.mean(dtype=float))
                if stop and step >= fewest:
                    stop.update(scores[dev], costs)
            if not monitor.record(step, unit * cost, dev_cost):
                break
        monitor.require_descent()
        if monitor.history.kept is not None and fewest > 1:
            monitor.history.kept = max(monitor.history.kept, min(fewest, step))
        kept = max(1, step if monitor.history.kept is None else monitor.history.kept)
        if self.early_stopping:
            monitor.best_params.update(trees=kept, early_stopping=False)
        if stop and stop.scores is not None:
            monitor.oof_predictions = loss.inverse_link(stop.scores * scale + center)
        trees = Trees.joined([booster.trees(kept) for booster in boosters])
        trees = replace(trees, values=trees.values * (scale / len(boosters)))
        return chain_models(*steps, BoostedModel(start * scale + center, trees, loss))

    def _series(
        self, data: Dataset, valid: Dataset | None, monitor: Monitor, loss: Loss
    ) -> tuple[list[Transformer], list[tuple[Booster, int]]]:
        """The steps that make the features, and each booster with how many of them it sees."""
        assert self.leaves and self.min_leaf and self.learning_rate and self.cuts and self.bins
        dev, parts = valid, [data] if valid is None else [data, valid]
        x, dev_x, is_category = data.x, None if dev is None else dev.x, data.is_category
        steps, plain = [], x.shape[1]
        if summary := derive_features(data, _MAX_LEVELS, bool(self.paired), monitor.rng):
            steps, x, is_category, plain = (
                [summary.step],
                summary.train,
                summary.is_category,
                summary.plain,
            )
            dev_x = None if dev_x is None else summary.step.transform(dev_x)
        bins = bin_features(x, is_category, self.bins, dev_x)
        center, scale = compute_target_scale(data)
        y = (np.concatenate([part.y for part in parts]) - center) / scale
        weight = None if data.weight is None else np.concatenate([part.weights for part in parts])
        shape = TreeShape(
            leaves=min(self.leaves, len(data) + 1),
            max_depth=self.max_depth or self.leaves,
            min_leaf=self.min_leaf,
            l2=self.l2,
            rate=self.learning_rate,
            cuts=self.cuts,
            noise=self.noise or 0.0,
        )
        shapes = [(shape, plain)]
        if self.paired:
            # With many more cuts, it finds the sharp thresholds that a few random ones blur.
            small = replace(
                shape,
                leaves=min(shape.leaves, max(_SMALL_LEAVES, shape.leaves // 4)),
                rate=1.3 * shape.rate,
                cuts=max(shape.cuts, len(data) // 16),
                noise=shape.noise / 2,
            )
            shapes.append((small, x.shape[1]))
        return steps, [(Booster(bins, y, weight, len(data), loss, s), seen) for s, seen in shapes]

    def _grow(self, series: list[tuple[Booster, int]], step: int, rng: np.random.Generator) -> None:
        """Add a tree to each series."""
        assert self.features and self.rows
        plain = series[0][1]
        for booster, seen in series:
            if step == 1 or (self.features < 1 and step % _TREES_PER_DRAW == 1):
                drawn = rng.permutation(plain)[: max(1, round(self.features * plain))]
                booster.use_features(np.append(np.sort(drawn), np.arange(plain, seen)))
            if self.rows < 1:
                booster.draw_rows(self.rows, rng)
            booster.add_tree(int(rng.integers(2**31)))

    def count_models(self, data: Dataset) -> int:
        return self.trees or 1

    def estimate_fit_time(self, data: Dataset) -> float:
        return 4e-7 * data.x.size * math.sqrt(get_default_loss(data).width)

    def suggest_params(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        pace: dict[str, object] = {"trees": None, "learning_rate": None, "early_stopping": True}
        shape = dict.fromkeys(("leaves", "max_depth", "min_leaf", "l2", "rows", "features"))
        if (
            verdict == "not_converged"
            and (self.trees or 0) >= 2000
            and (self.learning_rate or 0) > 0.03
        ):
            return [{"trees": min(3 * (self.trees or 1), 100_000)}]
        if verdict == "not_converged" or (verdict == "overfitting" and not self.early_stopping):
            return [pace, pace | shape]
        return [pace | shape]
