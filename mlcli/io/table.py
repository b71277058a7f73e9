"""A table as it was read: columns of plain numbers, or of text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, quoted, unknown
from mlcli.io.csv.dialect import tidy
from mlcli.render.blocks import Finding

BLANK = -1


@dataclass(frozen=True)
class Cells:
    """A column of text: each row's index into the distinct `values`, or BLANK."""

    codes: Array
    values: list[str]

    @staticmethod
    def of(codes: Array, texts: Iterable[str]) -> "Cells":
        """Texts that are equal once tidied become one value, and empty ones become blank."""
        places = {"": BLANK}
        moved = [places.setdefault(tidy(text), len(places) - 1) for text in texts]
        return Cells(np.array([*moved, BLANK], np.int32)[codes], list(places)[1:])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Cells":
        return Cells(self.codes[rows], self.values)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def mapped(self, by_value: Sequence[float] | Array, blank: float = np.nan) -> Array:
        return np.asarray(np.append(np.asarray(by_value, float), blank)[self.codes])

    def texts(self) -> Array:
        return np.asarray(np.array([*self.values, ""], object)[self.codes])


Column: TypeAlias = Array | Cells


def blanks_in(column: Column) -> Array:
    return np.asarray(column.codes == BLANK if isinstance(column, Cells) else np.isnan(column))


def as_cells(column: Column) -> Cells:
    if isinstance(column, Cells):
        return column
    codes, numbers = pd.factorize(column)
    return Cells.of(codes, (repr(number).removesuffix(".0") for number in numbers.tolist()))


def folded_name(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


@dataclass(frozen=True)
class RawTable:
    source: str
    columns: dict[str, Column]
    rows: int
    # Says where a row is, for a message. It may read the file again.
    locate: Callable[[int], str]
    separator: str = ","
    has_header: bool = True
    # The decimal mark and the order of day and month, where the file or the user has settled them.
    decimal: str | None = None
    dates: str | None = None
    findings: list[Finding] = field(default_factory=list)

    def find(self, name: str) -> str | None:
        """The column called `name`, in whatever letter case and spacing."""
        if name in self.columns:
            return name
        matches = self._by_folded_name.get(folded_name(name), [])
        if len(matches) > 1:
            raise UserError(f"{quoted(name)} could be {' or '.join(map(quoted, matches))}.")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise unknown("column", name, self.columns, f" in {self.source}")
        return found

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(folded_name(name), []).append(name)
        return names


def column_of(series: "pd.Series[Any]") -> Column:
    if series.dtype.kind in "iuf":
        return series.to_numpy(float, na_value=np.nan)
    try:
        codes, values = pd.factorize(series.to_numpy(object))
    except TypeError:
        raise UserError(
            f"Column {quoted(str(series.name))} holds lists or other objects."
        ) from None
    return Cells.of(codes, map(str, values))


def table_of_frame(frame: Any) -> RawTable:
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    if frame.empty:
        raise UserError("The DataFrame is empty.")
    names = [tidy(str(name)) for name in frame.columns]
    if len(set(names)) < len(names):
        raise UserError("The DataFrame has two columns with one name.")
    columns = {name: column_of(frame.iloc[:, at]) for at, name in enumerate(names)}
    unnamed = frame.columns.equals(pd.RangeIndex(len(names)))
    return RawTable(
        "the DataFrame", columns, len(frame), lambda row: f"row {row}", has_header=not unnamed
    )
