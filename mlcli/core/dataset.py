"""Rows as algorithms see them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mlcli.core.stored import Stored

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Feature(Stored):
    """One column of the feature matrix, made from the file's column `column`.

    A number is in the file's units, a category is an index into `levels` (most frequent first),
    and both are NaN where missing. A word is a count, and a flag is 0 or 1.
    """

    name: str
    column: str
    kind: Literal["number", "category", "word", "flag"] = "number"
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Derived:
    """Stands in for a matrix: the rows that are asked for are made from those of `source`."""

    source: Array
    make: Callable[[Array], Array]
    width: int

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: slice | Array) -> Array:
        return self.make(
            self.source[rows] if isinstance(rows, slice) else rows_of(self.source, rows)
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def size(self) -> int:
        return len(self) * self.width


def rows_of(x: Array | Derived, rows: Array) -> Array:
    """Stored by column, which plain indexing would undo."""
    return x[rows] if isinstance(x, Derived) else np.take(x.T, rows, axis=1).T


@dataclass(frozen=True)
class Dataset:
    """A float64 feature matrix, stored by column, with one target.

    `y` holds numbers or, when `classes` is not 0, class indices. It is NaN for an unlabelled row.
    `weight` has mean 1, or is None when rows count equally. For a learner that `reads_blocks`,
    the `x` of a long table is a `Derived`.
    """

    x: Array
    features: tuple[Feature, ...]
    y: Array
    classes: int = 0
    weight: Array | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def width(self) -> int:
        return len(self.features)

    @cached_property
    def labels(self) -> Array:
        return self.y.astype(np.intp)

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def outputs(self) -> Array:
        """What a perfect model would predict: one column of numbers, or a 0/1 column per class."""
        if not self.classes:
            return self.y[:, None]
        return np.asarray(self.labels[:, None] == np.arange(self.classes), dtype=float)

    @cached_property
    def prior(self) -> Array:
        """The best constant prediction: the mean, or each class's share."""
        if not self.classes:
            return np.array([np.average(self.y, weights=self.weight)])
        totals = np.bincount(self.labels, self.weight, self.classes)
        return np.asarray(totals / totals.sum())

    @property
    def is_category(self) -> Array:
        return np.array([feature.kind == "category" for feature in self.features], bool)

    def columns_of(self, *kinds: str) -> Array:
        return np.flatnonzero([feature.kind in kinds for feature in self.features])

    def take(self, rows: Array) -> Self:
        weight = None if self.weight is None else self.weight[rows]
        return replace(self, x=rows_of(self.x, rows), y=self.y[rows]).weighted(weight)

    def weighted(self, weight: Array | None) -> Self:
        if weight is not None and weight.any():
            weight = weight / weight.max()
            weight /= weight.mean()
        return replace(self, weight=weight)

    def sample(self, most: int, rng: np.random.Generator) -> Self:
        if len(self) <= most:
            return self
        return self.take(np.sort(rng.choice(len(self), most, replace=False)))

    def labelled(self) -> Self:
        """The rows whose target is present and, for classes, was seen in training."""
        known = self.y < self.classes if self.classes else ~np.isnan(self.y)
        return self if known.all() else self.take(np.flatnonzero(known))

    def unlabelled(self) -> Self:
        return replace(self, y=np.full(len(self), np.nan), classes=0)

    def joined(self, other: "Dataset") -> Self:
        x = np.concatenate([self.x.T, other.x.T], axis=1).T
        weight = None if self.weight is None else np.concatenate([self.weight, other.weights])
        return replace(self, x=x, y=np.concatenate([self.y, other.y]), weight=weight)
