"""Predictions as output columns, alone or beside the truth and their rows' numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlcli.core.matrix import Array
from mlcli.io.frame import make_frame
from mlcli.io.labels import LabelColumn
from mlcli.io.schema import Schema
from mlcli.io.source import FrameSource
from mlcli.io.table import BLANK, Column
from mlcli.io.target import Target
from mlcli.metrics.predictions import Predictions

if TYPE_CHECKING:
    import pandas as pd


def make_suffix(target: Target, targets: Sequence[Target]) -> str:
    return f"_{target.column}" if len(targets) > 1 else ""


def make_prediction_columns(
    target: Target, suffix: str, predicted: Array, outputs: Array
) -> dict[str, Column]:
    """Make `prediction` of the numbers or class indices, and a probability for each class."""
    return {f"prediction{suffix}": _make_target_column(target, predicted)} | {
        f"p{suffix}_{label}": outputs[:, i] for i, label in enumerate(target.classes)
    }


def _make_target_column(target: Target, values: Array) -> Column:
    """A class that is missing, or that training never saw, is blank."""
    if not target.classes:
        return values
    is_known = values < len(target.classes)
    codes = np.where(is_known, values, BLANK).astype(np.intp)
    return LabelColumn(codes, list(target.classes), target.label_type if is_known.all() else None)


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The predictions behind a score."""

    predictions: Sequence[Predictions]
    targets: Sequence[Target]
    # By row and target, whether there is a true value, and so a prediction.
    is_scored: Array
    # Each row's place in its table, from 0, and its fold if there were several.
    positions: Array
    folds: Array | None
    # The index of the whole table, if that is a DataFrame.
    index: "pd.Index[Any] | None"

    def _list_rows(self) -> Array:
        rows = np.flatnonzero(self.is_scored.any(axis=1))
        return np.asarray(rows[np.argsort(self.positions[rows])])

    def make_columns(self) -> dict[str, Column]:
        """Make a row for each scored row, in the order of the table."""
        rows = self._list_rows()
        columns: dict[str, Column] = {"row": self.positions[rows] + 1}
        if self.folds is not None:
            columns["fold"] = self.folds[rows]
        for own, target, mask in zip(self.predictions, self.targets, self.is_scored.T, strict=True):
            values = np.full((len(mask), 2 + own.outputs.shape[1]), np.nan)
            values[mask] = np.column_stack([own.y, own.predicted, own.outputs])
            values, suffix = values[rows], make_suffix(target, self.targets)
            columns[f"actual{suffix}"] = _make_target_column(target, values[:, 0])
            columns |= make_prediction_columns(target, suffix, values[:, 1], values[:, 2:])
        return columns

    def to_frame(self) -> "pd.DataFrame":
        """The index is that of the rows in their DataFrame, or as pandas would read their file."""
        positions = self.positions[self._list_rows()]
        index = positions if self.index is None else self.index[positions]
        return make_frame(self.make_columns()).set_axis(index)


def make_scored_rows(
    predictions: Sequence[Predictions],
    schema: Schema,
    y: Array,
    positions: Array,
    source: object,
    folds: Array | None = None,
) -> ScoredRows:
    """`y` and `positions` are of all rows that were predicted, with a target or without."""
    index = source.frame.index if isinstance(source, FrameSource) else None
    is_scored = ~np.isnan(y).reshape(len(y), -1)
    return ScoredRows(predictions, schema.targets, is_scored, positions, folds, index)
