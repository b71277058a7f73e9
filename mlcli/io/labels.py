"""Class labels in the dtype that they had in a DataFrame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io.table import StringColumn


@dataclass(frozen=True)
class LabelType(Stored):
    """The original value of each class, as plain data, and the pandas dtype of those values."""

    dtype: str
    values: tuple[Any, ...]
    # For a categorical dtype: each class's index into `values`, which are then its categories.
    codes: tuple[int, ...] | None = None
    ordered: bool = False

    @staticmethod
    def from_labels(labels: "pd.Series[Any]") -> "LabelType":
        """Describe `labels`, which holds one value for each class."""
        if not isinstance(labels.dtype, pd.CategoricalDtype):
            return LabelType(str(labels.dtype), tuple(map(_to_plain, labels)))
        categories, codes = labels.cat.categories, tuple(labels.cat.codes.tolist())
        values = tuple(map(_to_plain, categories))
        return LabelType(str(categories.dtype), values, codes, bool(labels.cat.ordered))

    def restore(self, classes: Array) -> "pd.Series[Any]":
        """Turn class indices into labels."""
        values: Any = self.values
        if self.dtype.startswith("interval"):
            values = [pd.Interval(*value) for value in values]
        labels = pd.Series(list(values), dtype=self.dtype)
        if self.codes is None:
            return labels.take(classes).reset_index(drop=True)
        codes: Any = np.array(self.codes)[classes]
        return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels), self.ordered))


def _to_plain(value: Any) -> Any:
    if isinstance(value, pd.Interval):
        return _to_plain(value.left), _to_plain(value.right), value.closed
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


@dataclass(frozen=True)
class LabelColumn(StringColumn):
    """Predicted classes, which a DataFrame gets in the dtype of the training labels."""

    label_type: LabelType | None = None
