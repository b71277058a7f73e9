"""Rows as learners see them: features, targets, weights, groups and time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.errors import unknown_name_error
from mlcli.core.matrix import Array, get_dense_block, stack_rows, take_rows
from mlcli.core.stored import Stored
from mlcli.core.vocabulary import Vocabulary

Domain = Literal["real", "nonnegative", "positive"]


@dataclass(frozen=True)
class Feature(Stored):
    """One column of the feature matrix, made from the table's column `column`.

    A number is in the table's units, a category is an index into `levels` (most frequent first),
    and both are NaN where missing. A word is a count, and a flag is 0 or 1. A text is its
    length in words, and owns a sparse column for each term of `vocabulary`. A topic is made from a
    text, and needs no scaling.
    """

    name: str
    column: str
    kind: Literal["number", "category", "word", "flag", "text", "topic"] = "number"
    levels: tuple[str, ...] = ()
    vocabulary: Vocabulary | None = None
    # Whether it is another model's out-of-fold score of the target.
    is_score: bool = False
    # Whether predictions are in proportion to this number, which is above 0 in every row.
    is_exposure: bool = False

    @property
    def n_terms(self) -> int:
        return self.vocabulary.size if self.vocabulary else 0

    def require_vocabulary(self) -> Vocabulary:
        assert self.vocabulary is not None
        return self.vocabulary


@dataclass(frozen=True)
class TargetInfo:
    """The name and kind of a target, with its class labels if it has any."""

    column: str
    classes: tuple[str, ...] = ()
    # Of two classes, the index of the one that precision and recall are about.
    positive: int | None = None
    ordered: bool = False
    # Finds the class that a user's spelling means, where that need not be exact.
    match_label: Callable[[str], int] | None = field(default=None, compare=False, repr=False)
    # For a number, the cost that it is scored by, and the values that it takes.
    cost: Cost = field(default_factory=Cost)
    domain: Domain = "real"

    def find_class(self, label: str) -> int:
        if self.match_label is not None:
            return self.match_label(label)
        if label not in self.classes:
            raise unknown_name_error("class", label, self.classes)
        return self.classes.index(label)

    @property
    def kind(self) -> Literal["continuous", "binary", "ordinal", "multiclass"]:
        if not self.classes:
            return "continuous"
        if len(self.classes) <= 2:
            return "binary"
        return "ordinal" if self.ordered else "multiclass"

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def n_outputs(self) -> int:
        """How many columns a model predicts for it: one per class, or one for a number."""
        return len(self.classes) or 1


def find_domain(y: Array) -> Domain:
    lowest = np.fmin.reduce(y)
    return "positive" if lowest > 0 else "nonnegative" if lowest == 0 else "real"


def split_outputs(outputs: Array, targets: Sequence[TargetInfo]) -> list[Array]:
    """Split a model's output columns by target."""
    return np.split(outputs, np.cumsum([target.n_outputs for target in targets])[:-1], axis=1)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A feature matrix with its targets.

    Attributes
    ----------
    x
        float64 and column-major. It may be a `FeatureMatrix` with a sparse block, which a pipeline
        makes dense unless the learner `accepts_sparse`; or a `LazyMatrix`, if it `reads_blocks`.
    y
        Numbers or class indices, with a column per target if there are several. NaN marks an
        unlabelled row, and one past the last class a label that training never saw.
    weight
        Sample weights with mean 1, or None for equal ones. Several targets may have a column each.
    groups, time
        Each row's group code and time. Every splitter keeps a group together, and validates on
        later rows.
    scaling
        The scaling method for any learner that scales these rows, in place of its default.
    """

    x: Array
    features: tuple[Feature, ...]
    y: Array
    targets: tuple[TargetInfo, ...] = ()
    weight: Array | None = None
    groups: Array | None = None
    time: Array | None = None
    scaling: str | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_features(self) -> int:
        return len(self.features)

    @property
    def n_classes(self) -> int:
        """The number of classes of the first target, or 0 for numbers."""
        return len(self.targets[0].classes) if self.targets else 0

    @property
    def has_text(self) -> bool:
        return any(feature.kind == "text" for feature in self.features)

    @property
    def has_structure(self) -> bool:
        """Whether rows depend on each other, through groups or time."""
        return self.groups is not None or self.time is not None

    @property
    def exposure_feature(self) -> int | None:
        return next((i for i, feature in enumerate(self.features) if feature.is_exposure), None)

    @property
    def exposure(self) -> Array | None:
        feature = self.exposure_feature
        return None if feature is None else get_dense_block(self.x)[:, feature]

    @cached_property
    def labels(self) -> Array:
        return self.y.astype(np.intp)

    @property
    def weights(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def outputs(self) -> Array:
        """What a perfect model would predict: one column of numbers, or one-hot classes."""
        if not self.n_classes:
            return self.y[:, None]
        return np.asarray(self.labels[:, None] == np.arange(self.n_classes), dtype=float)

    @cached_property
    def prior(self) -> Array:
        """The best constant prediction: the mean, or each class's frequency."""
        if not self.n_classes:
            return np.array([np.average(self.y, weights=self.weight)])
        totals = np.bincount(self.labels, self.weight, self.n_classes)
        return np.asarray(totals / totals.sum())

    @property
    def is_category(self) -> Array:
        return np.array([feature.kind == "category" for feature in self.features], bool)

    @property
    def has_target(self) -> Array:
        """For each row, whether any target is present."""
        return np.asarray(~np.isnan(self.y).reshape(len(self), -1).all(axis=1))

    @property
    def is_labelled(self) -> Array:
        """For each row, whether the target is present, and is not a class unseen in training."""
        return self.y < (self.n_classes or np.inf)

    def find_columns(self, *kinds: str) -> Array:
        return np.flatnonzero([feature.kind in kinds for feature in self.features])

    def split_by_target(self) -> list[Self]:
        """Make a dataset for each target. They share the feature matrix."""
        if len(self.targets) < 2:
            return [self]
        own_weights = self.weight is not None and self.weight.ndim == 2
        return [
            replace(
                self,
                y=self.y[:, i],
                targets=(target,),
                weight=self.weights[:, i] if own_weights else self.weight,
            )
            for i, target in enumerate(self.targets)
        ]

    def take(self, rows: Array) -> Self:
        weight, groups, time = (
            None if values is None else values[rows]
            for values in (self.weight, self.groups, self.time)
        )
        taken = replace(self, x=take_rows(self.x, rows), y=self.y[rows], groups=groups, time=time)
        return taken.with_weight(weight)

    def with_weight(self, weight: Array | None) -> Self:
        if weight is not None and weight.any():
            weight = weight / weight.max(axis=0)
            weight /= weight.mean(axis=0)
        return replace(self, weight=weight)

    def sample(self, max_rows: int, rng: np.random.Generator) -> Self:
        if len(self) <= max_rows:
            return self
        return self.take(np.sort(rng.choice(len(self), max_rows, replace=False)))

    def drop_unlabelled(self) -> Self:
        known = self.is_labelled
        return self if known.all() else self.take(np.flatnonzero(known))

    def drop_targets(self) -> Self:
        return replace(self, y=np.full(len(self), np.nan), targets=())

    def concatenate(self, other: "Dataset") -> Self:
        """Append the rows of `other`. If they lack groups or times, they are new and later ones."""
        x = stack_rows(self.x, other.x)
        weight = None if self.weight is None else np.concatenate([self.weight, other.weights])
        groups, time = (
            _append_keys(self.groups, other.groups, len(other)),
            _append_keys(self.time, other.time, len(other)),
        )
        return replace(
            self, x=x, y=np.concatenate([self.y, other.y]), weight=weight, groups=groups, time=time
        )


def stack_targets(columns: Sequence[Array], n_rows: int) -> Array:
    """Make the `y` of a dataset from a column for each target."""
    if len(columns) > 1:
        return np.stack(columns).T
    return columns[0] if columns else np.full(n_rows, np.nan)


def _append_keys(keys: Array | None, more: Array | None, count: int) -> Array | None:
    if keys is None:
        return None
    return np.concatenate([keys, keys.max() + 1 + np.arange(count) if more is None else more])
