"""Many models as one. Trees are merged into flat arrays, which one kernel walks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.composition import SideBySide, chained
from mlcli.core.dataset import Array
from mlcli.core.learner import Model
from mlcli.core.limits import require_memory
from mlcli.engines.trees import Trees

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class WeightedSum(Model):
    members: tuple[Model, ...]
    weights: Array

    def predict(self, x: Array) -> Array:
        pairs = zip(self.members, self.weights, strict=True)
        return np.asarray(sum(weight * member.predict(x) for member, weight in pairs))


@dataclass(frozen=True)
class Vote(Model):
    """1 for the likeliest class, and 0 for the others."""

    def predict(self, x: Array) -> Array:
        return np.asarray(x.argmax(axis=1)[:, None] == np.arange(x.shape[1]), float)


@dataclass(frozen=True)
class EachTree(Model):
    """The outputs of the trees side by side, in place of their sum."""

    trees: Trees

    def predict(self, x: Array) -> Array:
        return self.trees.predict_each(x)


@dataclass(frozen=True)
class WeightedMedian(Model):
    # Has an output per weight.
    members: Model
    weights: Array

    def predict(self, x: Array) -> Array:
        step = max(1, _BLOCK_CELLS // len(self.weights))
        blocks = (self.members.predict(x[at : at + step]) for at in range(0, len(x), step))
        return np.vstack([median_by_row(outputs, self.weights) for outputs in blocks])


def median_by_row(outputs: Array, weights: Array) -> Array:
    order = outputs.argsort(axis=1)
    middle = (weights[order].cumsum(axis=1) >= weights.sum() / 2).argmax(axis=1)
    rows = np.arange(len(outputs))
    return np.asarray(outputs[rows, order[rows, middle], None])


def mean_of(members: Sequence[Model], weights: Array) -> Model:
    shares, trees = weights / weights.sum(), _single_trees(members)
    if not trees:
        return WeightedSum(tuple(members), shares)
    flat = Trees.joined(trees)
    scale = np.repeat(shares, [len(tree.values) for tree in trees])
    return replace(flat, values=flat.values * scale[:, None])


def median_of(members: Sequence[Model], weights: Array) -> Model:
    trees = _single_trees(members)
    each = EachTree(Trees.joined(trees)) if trees else SideBySide(tuple(members))
    return WeightedMedian(each, weights)


def as_voter(member: Model) -> Model:
    if trees := _single_trees([member]):
        return replace(trees[0], values=Vote().predict(trees[0].values))
    return chained(member, Vote())


def _single_trees(members: Sequence[Model]) -> list[Trees]:
    """All of the members if each is one tree, and otherwise none."""
    trees = [member for member in members if isinstance(member, Trees) and len(member.roots) == 1]
    return trees if len(trees) == len(members) else []


def require_room(member: Model, count: int) -> None:
    """Refuse `count` models like `member` if they and their merged copy would not fit."""
    require_memory(2 * count * _bytes_in(member), f"{count:,} members", "Lower trees.")


def _bytes_in(value: object) -> int:
    if isinstance(value, Model):
        value = tuple(vars(value).values())
    return sum(map(_bytes_in, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)
