"""Averaging and voting. Trees are merged into flat arrays, which one kernel traverses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.composition import PredictorUnion, WeightedSum, chain_models
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array
from mlcli.core.model import Model, Predictor, Transformer
from mlcli.engines.trees import Trees

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class HardVote(Transformer):
    """A hard vote: 1 for the most probable class, and 0 for the others."""

    def transform(self, x: Array) -> Array:
        return np.asarray(x.argmax(axis=1)[:, None] == np.arange(x.shape[1]), float)


@dataclass(frozen=True)
class TreeOutputs(Predictor):
    """The outputs of the trees side by side, in place of their sum."""

    trees: Trees

    def predict(self, x: Array) -> Array:
        return self.trees.predict_each(x)


@dataclass(frozen=True, eq=False)
class WeightedMedian(Predictor):
    """The weighted median of the members' predictions, as in AdaBoost.R2."""

    # Has an output per weight.
    members: Predictor
    weights: Array

    def predict(self, x: Array) -> Array:
        step = max(1, _BLOCK_CELLS // len(self.weights))
        blocks = (self.members.predict(x[i : i + step]) for i in range(0, len(x), step))
        return np.vstack([median_by_row(outputs, self.weights) for outputs in blocks])


def median_by_row(outputs: Array, weights: Array) -> Array:
    order = outputs.argsort(axis=1)
    middle = (weights[order].cumsum(axis=1) >= weights.sum() / 2).argmax(axis=1)
    rows = np.arange(len(outputs))
    return np.asarray(outputs[rows, order[rows, middle], None])


def make_weighted_mean(members: Sequence[Predictor], weights: Array) -> Predictor:
    shares, trees = weights / weights.sum(), _single_trees(members)
    if not trees:
        return WeightedSum(tuple(members), shares)
    flat = Trees.joined(trees)
    scale = np.repeat(shares, [len(tree.values) for tree in trees])
    return replace(flat, values=flat.values * scale[:, None])


def make_weighted_median(members: Sequence[Predictor], weights: Array) -> Predictor:
    trees = _single_trees(members)
    each = TreeOutputs(Trees.joined(trees)) if trees else PredictorUnion(tuple(members))
    return WeightedMedian(each, weights)


def make_hard_voter(member: Predictor) -> Predictor:
    if trees := _single_trees([member]):
        return replace(trees[0], values=HardVote().transform(trees[0].values))
    return chain_models(member, HardVote())


def _single_trees(members: Sequence[Predictor]) -> list[Trees]:
    """All of the members if each is one tree, and otherwise none."""
    trees = [member for member in members if isinstance(member, Trees) and len(member.roots) == 1]
    return trees if len(trees) == len(members) else []


def require_room(member: Predictor, count: int) -> None:
    """Refuse `count` models like `member` if they and their merged copy would not fit."""
    require_memory(2 * count * _bytes_in(member), f"{count:,} members", "Lower trees.")


def _bytes_in(value: object) -> int:
    if isinstance(value, Model):
        value = tuple(vars(value).values())
    return sum(map(_bytes_in, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)
