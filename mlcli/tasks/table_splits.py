"""An ordinary table as its encoded parts and folds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo, stack_targets
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import DEV, PARTS, TRAIN, StratifiedKFold, assign_parts, parse_shares
from mlcli.engines.mutual_information import make_strata
from mlcli.io.encoders import fit_encoder
from mlcli.io.table import Column, concatenate_columns
from mlcli.io.target import Target
from mlcli.model_selection.cross_validation import Fold
from mlcli.model_selection.folds import Folds, make_folds
from mlcli.tasks.run import DataSplits, DataSummary
from mlcli.tasks.typed_table import TypedTable


@dataclass(frozen=True)
class TableSummary(DataSummary):
    n_rows: int
    n_columns: int
    targets: tuple[TargetInfo, ...]
    is_task_inferred: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class TableSplits(DataSplits):
    train: Dataset
    dev: Dataset | None
    # Kept for a long table only where folds or a refit need it, as it doubles the memory.
    typed: TypedTable | None = None
    # The feature columns of a ready dev part.
    dev_columns: dict[str, Column] | None = None
    # By option, each row's place in its table.
    positions: dict[str, Array] = field(default_factory=dict)
    # Where runs are scored out of fold. They stay in a merge that has just their rows.
    folds: Folds | None = None
    # The parts that the saved model is to learn from.
    learned_parts: tuple[str, ...] = ("train",)
    # The predictions of reference fits, which the diagnoses of several runs share.
    reference_cache: dict[tuple[str, int, int], Any] = field(default_factory=dict)

    @property
    def parts(self) -> dict[str, Dataset]:
        return {"train": self.train} if self.dev is None else {"train": self.train, "dev": self.dev}

    @property
    def holdout(self) -> Fold:
        return Fold(self.train, self.dev, may_tune=True)

    def merge(self, parts: Sequence[str]) -> "TableSplits":
        """Make these parts the training rows, with their levels and words learned again."""
        typed, schema, split_ids = self.typed, self.schema, self.split_ids
        folds = self.folds if tuple(parts) == PARTS[:2] and not self.spec.dev else None
        if typed is not None and schema is not None and split_ids is not None:
            is_merged = np.isin(split_ids, [PARTS.index(part) for part in parts])
            split_ids, rows = np.where(is_merged, TRAIN, split_ids), np.flatnonzero(is_merged)
            if folds is not None:
                train = folds.pooled
            elif self.dev_columns is None or "dev" not in parts:
                schema = typed.fit_schema(rows, schema.targets, self.spec, [])
                train = typed.encode(schema, rows)
            else:
                train = self._concatenate_dev()
                columns = {
                    name: replace(
                        typed.features[name],
                        values=concatenate_columns(typed.features[name].values[rows], values),
                    )
                    for name, values in self.dev_columns.items()
                }
                rows = np.arange(len(train))
                encoder = fit_encoder(columns, rows, [])
                x = encoder.encode({name: own.values for name, own in columns.items()}, rows)
                schema = replace(schema, encoder=encoder)
                train = replace(train, x=x, features=encoder.features)
        else:
            train = self._concatenate_dev()
        return replace(self, train=train, dev=None, schema=schema, split_ids=split_ids, folds=folds)

    def _concatenate_dev(self) -> Dataset:
        """Join train and dev as they are encoded. A class that train lacks counts as no label."""
        assert self.dev is not None
        known = [np.where(s.is_labelled, s.y, np.nan) for s in self.dev.split_by_target()]
        return self.train.concatenate(replace(self.dev, y=stack_targets(known, len(self.dev))))

    def with_folds(self, count: int) -> "TableSplits":
        """Divide train and dev into folds. Their levels and words are then learned from both.

        Those use no target, and one encoding lets the models of the folds be averaged.
        """
        typed, schema, split_ids, seed = self.typed, self.schema, self.split_ids, self.spec.seed
        pooled, has_dev = self.train, self.dev is not None and not self.spec.dev
        if typed is not None and schema is not None and split_ids is not None:
            rows = np.flatnonzero(split_ids <= DEV)
            is_dev = split_ids[rows] == DEV
            if has_dev:
                schema = typed.fit_schema(rows, schema.targets, self.spec, [])
                pooled = typed.encode(schema, rows)

            def assign(own: Array, count: int) -> Array:
                return typed.assign_folds(rows[own], count, seed)

        else:
            pooled = self._concatenate_dev() if has_dev else pooled
            is_dev = np.arange(len(pooled)) >= len(self.train)

            def assign(own: Array, count: int) -> Array:
                return StratifiedKFold(count).assign(pooled.take(own), np.random.default_rng(seed))

        folds = make_folds(pooled, is_dev, count, assign)
        parts = (pooled.take(np.flatnonzero(own)) for own in (~is_dev, is_dev))
        train, dev = parts if has_dev else (self.train, self.dev)
        spec = replace(self.spec, cv=count)
        return replace(self, spec=spec, schema=schema, train=train, dev=dev, folds=folds)

    def without_folds(self) -> "TableSplits":
        return replace(self, spec=replace(self.spec, cv=1), folds=None)

    def with_targets(self, targets: tuple[Target, ...]) -> "TableSplits":
        """Describe the same labels in another way, such as with another positive class."""
        assert self.schema is not None and isinstance(self.summary, TableSummary)
        infos = tuple(target.info for target in targets)
        return replace(
            self,
            schema=replace(self.schema, targets=targets),
            summary=replace(self.summary, targets=infos),
            train=replace(self.train, targets=infos),
            dev=self.dev and replace(self.dev, targets=infos),
        )


def split_dataset(data: Dataset, spec: RunSpec) -> TableSplits:
    """Split rows of one target that are already encoded into train and dev, with no test part."""
    train_share, dev_share, _ = parse_shares(spec.split, len(data))
    shares = (train_share / (train_share + dev_share), dev_share / (train_share + dev_share))
    strata = make_strata(data.y, True) if data.n_classes else np.zeros(len(data), np.intp)
    split_ids = assign_parts(
        strata, data.groups, data.time, shares, np.random.default_rng(spec.seed)
    )
    train, dev = (data.take(np.flatnonzero(split_ids == part)) for part in (TRAIN, DEV))
    return TableSplits(
        spec=spec,
        task=data.targets[0].task,
        rows={"train": len(train), "dev": len(dev), "test": 0},
        summary=TableSummary("X", len(data), len({f.column for f in data.features}), data.targets),
        split_ids=split_ids,
        train=train,
        dev=dev,
        learned_parts=("train", "dev"),
    )
