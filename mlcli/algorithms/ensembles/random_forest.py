import math
from dataclasses import dataclass, replace

import numpy as np

from mlcli.algorithms.classic.decision_tree import TreeLearner
from mlcli.core.context import FitContext
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.core.settings import setting
from mlcli.core.threads import parallel_map, thread_count
from mlcli.engines.calibration import fit_sharpened
from mlcli.engines.cart import Cart
from mlcli.engines.composition import chained
from mlcli.engines.trees import Trees

# The out-of-bag score and the curve are measured on at most this many rows.
_WATCHED = 5_000


@dataclass(frozen=True)
class RandomForest(TreeLearner):
    """The mean of deep trees, each grown on a resample of the rows with random features."""

    trees: int = setting(100, "Trees to grow.", low=1, high=100_000)
    features: float | None = setting(
        None,
        "Share of the features tried at a split. auto is √count for classes, and half for numbers.",
        above=0,
        high=1,
        tune=(0.1, 0.25, 0.5, 0.75, 1.0),
    )

    def adapted(self, data: Dataset) -> "RandomForest":
        share = 1 / math.sqrt(data.width) if data.classes else 0.5
        return replace(self, features=self.features or round(share, 4))

    def fit(self, data: Dataset, context: FitContext) -> Model:
        cart, rows = Cart(data), len(data)
        tries = max(1, round((self.features or 1) * data.width))
        weighted = np.flatnonzero(data.weights)
        watched_rows = np.sort(context.rng.permutation(rows)[:_WATCHED])
        watched = data.take(watched_rows)
        dev = None if context.dev is None else context.dev.sample(_WATCHED, context.rng)
        shown = watched if dev is None else watched.joined(dev)

        def grow(rng: np.random.Generator) -> tuple[Trees, Array, Array]:
            draws = np.bincount(
                weighted[rng.integers(len(weighted), size=len(weighted))], None, rows
            )
            tree = self._grow(cart, draws * data.weights, int(rng.integers(2**31)), tries)
            return tree, tree.predict(shown.x), draws[watched_rows] == 0

        grown: list[Trees] = []
        total = np.zeros((len(shown), len(data.prior)))
        unseen_total, unseen_count = np.zeros_like(total[: len(watched)]), np.zeros(len(watched))
        streams = context.rng.spawn(self.trees)
        context.begin("squared error", "tree", self.trees)
        batch = thread_count() * max(1, min(5, 2_000_000 // data.x.size))
        for start in range(0, self.trees, batch):
            for tree, outputs, unseen in parallel_map(grow, streams[start : start + batch]):
                grown.append(tree)
                total += outputs
                unseen_total += outputs[: len(watched)] * unseen[:, None]
                unseen_count += unseen
                count = len(grown)
                if count <= 10 or count % 5 == 0 or count == self.trees:
                    errors = ((total / count - shown.outputs) ** 2).sum(axis=1) * shown.weights
                    dev_error = None if dev is None else errors[len(watched) :].mean()
                    context.record(count, errors[: len(watched)].mean(), dev_error)
            if not context.advance(len(grown), self.trees):
                break
        context.curve.converged = len(grown) >= 30

        forest = Trees.joined(grown)
        forest = replace(forest, values=forest.values / len(grown))
        scored = np.flatnonzero(unseen_count)
        if not len(scored):
            return forest
        out_of_bag, truth = unseen_total[scored] / unseen_count[scored, None], watched.take(scored)
        context.details.update(_out_of_bag_score(out_of_bag, truth))
        if not data.classes or len(grown) < 10:
            return forest
        return chained(forest, fit_sharpened(out_of_bag, truth, 1 / (len(grown) * data.classes)))

    def seconds(self, data: Dataset) -> float:
        tried = (self.adapted(data).features or 1) * data.width
        return 4e-8 * self.trees * len(data) * (2 + tried)

    def remedies(self, verdict: str, data: Dataset) -> list[dict[str, object]]:
        if self.trees < 30:
            return [{"trees": 100}]
        if verdict == "overfitting":
            return [{"min_leaf": max(5, 3 * self.min_leaf)}]
        if verdict == "underfitting":
            return [{"max_depth": None, "min_leaf": 1}] if self._looser() else []
        return []


def _out_of_bag_score(outputs: Array, truth: Dataset) -> dict[str, float]:
    """Each row is predicted by the trees that never saw it."""
    if truth.classes:
        right = outputs.argmax(axis=1) == truth.labels
        return {"out_of_bag_accuracy": float(np.average(right, weights=truth.weight))}
    residual = np.average((outputs[:, 0] - truth.y) ** 2, weights=truth.weight)
    spread = np.average((truth.y - truth.prior[0]) ** 2, weights=truth.weight)
    return {"out_of_bag_r2": float(1 - residual / spread)} if spread else {}
