"""Gradient-boosted decision trees."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from mlcli.algorithms.cost_learner import FlexibleCostLearner
from mlcli.algorithms.tree.booster import TreeShape
from mlcli.algorithms.tree.derived_features import derive_features
from mlcli.algorithms.tree.linear_start import fit_linear_start, fit_start_for_cost
from mlcli.algorithms.tree.series import TreeSeries
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.params import setting
from mlcli.engines.costs import ScaledLoss
from mlcli.engines.early_stopping import CrossFittedStop
from mlcli.engines.losses import get_default_loss

# From this many rows, noise against overfitting and a second series of trees no longer pay.
_LARGE = 100_000
# In fewer rows, the interactions that stand out are mostly luck.
_MIN_INTERACTION_ROWS = 500
_TREES_PER_RESERVE = 16
# A leaf's quantile needs this many rows, so that no outlier decides it, and these on its far side.
_QUANTILE_ROWS, _TAIL_ROWS = 15, 2
_ROUNDING = 1e-6


@dataclass(frozen=True)
class GradientBoosting(FlexibleCostLearner[Predictor]):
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
        "Approximate minimum of rows in a leaf. auto is 3 to 20, or more for a quantile.",
        low=1,
        tune=(50, 20, 10, 5, 2),
    )
    l2: float | None = setting(
        None,
        "Penalty on the squares of leaf values. auto is 1, or up to 10 for a deviance.",
        low=0,
        tune=(30.0, 5.0, 1.0, 0.1),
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
        "Mix with a second series, of small trees that start from a linear fit. auto is true "
        "under 100,000 rows, unless trees, leaves or max_depth is set.",
        tune=(False, True),
    )
    mix: float | None = setting(
        None, "Weight of the second series. auto is chosen on dev, or else a half.", low=0, high=1
    )
    log_link: bool | None = setting(
        None,
        "The second series multiplies its effects, for a target of 0 or more. auto is true for a "
        "skewed target that a linear model fits better so.",
    )
    interactions: int | None = setting(
        None,
        "Maximum pair features to add, and twice the crosses of categories. auto is 8 for paired "
        "series from 500 rows, or else 0.",
        low=0,
        high=100,
        tune=(0, 8, 24),
    )
    early_stopping: bool = setting(True, "Keep the number of trees that is best on dev.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.log_link is not None and not self.make_cost().is_squared:
            raise UserError(f"The {self.cost} cost has a link of its own.", "Leave out log_link.")

    @property
    def scaling(self) -> None:
        return None

    @property
    def needs_validation(self) -> bool:
        return self.early_stopping

    @property
    def keeps_fold_models(self) -> bool:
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
        is_plain = is_large or self.trees or self.leaves or self.max_depth
        paired = not is_plain if self.paired is None else self.paired
        min_leaf = int(np.clip(rows / 200, 3, 5 if is_smooth else 20))
        if self.cost in ("absolute", "quantile"):
            needed = max(_QUANTILE_ROWS, _TAIL_ROWS / min(self.quantile, 1 - self.quantile))
            min_leaf = max(min_leaf, round(min(needed, rows / 8)))
        l2 = 1.0
        if self.make_cost().has_log_link and (mean := np.nanmean(data.y)) > 0:
            # The gradients of a deviance are as noisy as the target is relative to its mean.
            l2 = float(np.clip(np.round(10 * np.nanvar(data.y / mean)), 1, 10))
        automatic = {
            "l2": l2,
            "trees": trees,
            # One tree serves all classes, and so moves each of them less.
            "learning_rate": 0.06 if is_gentle else 0.2 if is_brief and outputs > 1 else 0.1,
            "leaves": int(np.clip(rows**0.5, 8, 96)),
            "min_leaf": min_leaf,
            "rows": 0.85 if is_smooth else 1.0,
            "features": 1.0
            if is_brief and not has_words
            else round(min(1.0, max(0.1, features)), 2),
            "bins": 256 if count * outputs < 200 else 64 if count * outputs < 2000 else 32,
            "cuts": int(np.clip(rows / 1500, 3, 32)) if is_smooth else 256,
            "noise": 0.9 if is_smooth else 0.0,
            "paired": paired,
            "interactions": 8 * (paired and rows >= _MIN_INTERACTION_ROWS),
        }
        return self._with_defaults(automatic)

    def _fit(self, data: Dataset, valid: Dataset | None, monitor: Monitor) -> Predictor:
        assert self.trees and self.learning_rate and self.rows and self.features
        scaled = self._fit_loss(data, _ROUNDING, monitor.rng)
        series = self._start_series(data, valid, scaled, monitor)
        loss, first, mix = series.loss, series.boosters[0], 0.5 if self.mix is None else self.mix
        patience = int(np.clip(3 / self.learning_rate, 20, 200)) * self.early_stopping
        monitor.begin(loss.name, "tree", self.trees, patience)
        monitor.safe_params = {"learning_rate": 0.1}
        train, dev, unit = slice(len(data)), slice(len(data), None), scaled.unit
        # The seconds that one step's trees take to predict a row.
        each = len(series.boosters) * 1e-9 * (math.log2(self.leaves or 2) + loss.width)
        # A shift of level in later rows can favour the mean by luck, so the level comes first.
        fewest = 1 if data.time is None or data.n_classes else patience
        stop = CrossFittedStop(valid) if valid is not None and self.early_stopping else None
        for step in range(self.trees + 1):
            if step:
                series.grow(step, self.rows, self.features, monitor.rng)
            if step % _TREES_PER_RESERVE == 0:
                monitor.reserve_scoring_time(step * each)
            cost, *_ = (booster.take_gradients() for booster in series.boosters)
            scores = (own := series.compute_scores())[0]
            if self.paired:
                scores = scores + mix * (own[1] - scores)
                cost = float(first.compute_costs(scores[train], train).mean(dtype=float))
            dev_cost = None
            if valid is not None:
                costs = first.compute_costs(scores[dev], dev)
                dev_cost = unit * float(costs.mean(dtype=float))
                if stop and step >= fewest:
                    stop.update(np.hstack([single[dev] for single in own]), costs)
            # However late it starts, a model has a tree.
            if not monitor.record(step, unit * cost, dev_cost) and step:
                break
        monitor.require_descent()
        if monitor.history.kept is not None and fewest > 1:
            monitor.history.kept = max(monitor.history.kept, min(fewest, step))
        kept = max(1, step if monitor.history.kept is None else monitor.history.kept)
        if self.early_stopping:
            monitor.best_params.update(trees=kept, early_stopping=False)
        if stop and (held_out := stop.scores) is not None:
            if self.paired:
                (one, two), mixes = np.hsplit(held_out, 2), np.array(mix)
                if self.mix is None:
                    mix, mixes = stop.choose_mix(one, two, partial(first.compute_costs, rows=dev))
                    monitor.best_params["mix"] = mix = round(mix, 2)
                held_out = one + mixes * (two - one)
            monitor.oof_predictions = scaled.predict(held_out)
        return series.make_model(kept, mix, self._choose_shifts(valid, monitor))

    def _start_series(
        self, data: Dataset, valid: Dataset | None, scaled: ScaledLoss, monitor: Monitor
    ) -> TreeSeries:
        assert self.leaves and self.min_leaf and self.learning_rate and self.cuts and self.bins
        cost, start = self.make_cost(), None
        if self.paired and not cost.is_squared:
            start = fit_start_for_cost(data, cost, scaled, monitor.rng)
        elif self.paired:
            start = fit_linear_start(data, self.log_link, monitor.rng)
            if not data.n_classes and self.log_link is None and valid is not None:
                monitor.best_params["log_link"] = start.has_log_link
        features = derive_features(data, self.interactions or 0, start, monitor.context)
        shape = TreeShape(
            leaves=min(self.leaves, len(data) + 1),
            max_depth=self.max_depth or self.leaves,
            min_leaf=self.min_leaf,
            l2=self.l2 or 0.0,
            rate=self.learning_rate,
            cuts=self.cuts,
            noise=self.noise or 0.0,
            quantile=None if cost.name == "huber" else cost.quantile,
        )
        return TreeSeries(data, valid, features, start, shape, self.bins, scaled)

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
