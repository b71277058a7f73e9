"""An ordinary table as its encoded parts and folds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Dataset, TargetInfo, stack_targets
from mlcli.core.errors import UserError
from mlcli.core.learner import SUPERVISED
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import (
    DEV,
    PARTS,
    TRAIN,
    StratifiedKFold,
    assign_parts,
    iterate_folds,
    parse_shares,
)
from mlcli.engines.mutual_information import make_strata
from mlcli.io.encoders import fit_encoder
from mlcli.io.table import Column, concatenate_columns
from mlcli.io.target import Target
from mlcli.model_selection.cross_validation import Fold
from mlcli.tasks.run import DataSplits, DataSummary
from mlcli.tasks.typed_table import TypedTable

_AUTOMATIC_FOLDS = 5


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
    # The parts that the saved model is to learn from.
    learned_parts: tuple[str, ...] = ("train",)
    # The predictions of reference fits, which the diagnoses of several runs share.
    reference_cache: dict[tuple[str, int], Any] = field(default_factory=dict)

    @property
    def parts(self) -> dict[str, Dataset]:
        return {"train": self.train} if self.dev is None else {"train": self.train, "dev": self.dev}

    @property
    def holdout(self) -> Fold:
        return Fold(self.train, self.dev, may_tune=True)

    def assign_folds(self, count: int) -> tuple[Array, Array]:
        """Return the rows of train and dev, and the fold of each."""
        assert self.typed is not None and self.split_ids is not None
        rows = np.flatnonzero(self.split_ids <= DEV)
        return rows, self.typed.assign_folds(rows, count, self.spec.seed)

    def make_folds(self, count: int) -> Iterator[Fold]:
        """Divide train and dev into folds, each with an encoding fitted on its training rows."""
        if self.typed is None or self.schema is None:
            # Rows that came as a matrix have no encoding to fit.
            both = self.train if self.dev is None else self.train.concatenate(self.dev)
            pairs = StratifiedKFold(count).split(both, np.random.default_rng(self.spec.seed))
            yield from (Fold(both.take(train), both.take(valid)) for train, valid in pairs)
            return
        typed, (rows, fold_ids) = self.typed, self.assign_folds(count)
        for train, valid in iterate_folds(fold_ids, by_time=typed.times is not None):
            schema = typed.fit_schema(rows[train], self.schema.targets, self.spec, [])
            yield Fold(typed.encode(schema, rows[train]), typed.encode(schema, rows[valid]))

    def merge(self, parts: Sequence[str]) -> "TableSplits":
        """Make these parts the training rows, with their levels and words learned again."""
        typed, schema, split_ids = self.typed, self.schema, self.split_ids
        if typed is not None and schema is not None and split_ids is not None:
            is_merged = np.isin(split_ids, [PARTS.index(part) for part in parts])
            split_ids, rows = np.where(is_merged, TRAIN, split_ids), np.flatnonzero(is_merged)
            if self.dev_columns is None or "dev" not in parts:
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
        return replace(self, train=train, dev=None, schema=schema, split_ids=split_ids)

    def _concatenate_dev(self) -> Dataset:
        """Join train and dev as they are encoded. A class that train lacks counts as no label."""
        assert self.dev is not None
        known = [np.where(s.is_labelled, s.y, np.nan) for s in self.dev.split_by_target()]
        return self.train.concatenate(replace(self.dev, y=stack_targets(known, len(self.dev))))

    def with_folds(self, max_dev_rows: int) -> "TableSplits":
        """Settle an automatic `cv`: folds if dev is smaller than this, and they can be made."""
        count = self.spec.n_folds
        is_small = self.rows["dev"] < max_dev_rows and len(self.train) < 10 * max_dev_rows
        if self.spec.cv is None and is_small and self.task in SUPERVISED and not self.spec.dev:
            with suppress(UserError):
                if self.typed is not None:
                    self.assign_folds(_AUTOMATIC_FOLDS)
                count = _AUTOMATIC_FOLDS
        return replace(self, spec=replace(self.spec, cv=count if count > 1 else None))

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
