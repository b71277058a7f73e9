"""A table as it was read: columns of plain numbers, or of text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.io.csv.dialect import normalize_text
from mlcli.io.numbers import is_marker

BLANK = -1


@dataclass(frozen=True, eq=False)
class StringColumn:
    """A column of text: each row's index into the distinct `values`, or BLANK."""

    codes: Array
    values: list[str]

    @staticmethod
    def of(codes: Array, texts: Iterable[str]) -> "StringColumn":
        """Texts that are equal once tidied become one value, and empty ones become blank."""
        places = {"": BLANK}
        moved = [places.setdefault(normalize_text(text), len(places) - 1) for text in texts]
        return StringColumn(np.array([*moved, BLANK], np.int32)[codes], list(places)[1:])

    @staticmethod
    def from_texts(texts: Array) -> "StringColumn":
        return StringColumn.of(*pd.factorize(texts))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "StringColumn":
        return StringColumn(self.codes[rows], self.values)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def mapped(self, by_value: Sequence[float] | Array, blank: float = np.nan) -> Array:
        return np.asarray(np.append(np.asarray(by_value, float), blank)[self.codes])

    def sample_values(self, most: int = 200) -> list[str]:
        """Pick some distinct values from all over the column, without markers of missing ones."""
        return [t for t in self.values[:: 1 + len(self.values) // most] if not is_marker(t)]

    def texts(self) -> Array:
        return np.asarray(np.array([*self.values, ""], object)[self.codes])


Column: TypeAlias = Array | StringColumn


def renumber_by_appearance(codes: Array) -> Array:
    """Number the distinct values from 0, in the order in which they first appear."""
    return pd.factorize(codes)[0]


def find_blanks(column: Column) -> Array:
    return np.asarray(
        column.codes == BLANK if isinstance(column, StringColumn) else np.isnan(column)
    )


def to_strings(column: Column) -> StringColumn:
    if isinstance(column, StringColumn):
        return column
    codes, numbers = pd.factorize(column)
    return StringColumn.of(codes, (repr(number).removesuffix(".0") for number in numbers.tolist()))


def _drop_unused(column: Column) -> Column:
    """Forget the values that no row has, which would still count in typing the column."""
    if not isinstance(column, StringColumn) or column.counts.all():
        return column
    is_used = column.counts > 0
    codes = np.append(np.cumsum(is_used) - 1, BLANK).astype(np.int32)[column.codes]
    return replace(column, codes=codes, values=list(compress(column.values, is_used)))


def fold_name(name: str) -> str:
    return " ".join(normalize_text(name).casefold().split())


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, and the findings made while reading them."""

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
    # The kind of each text column whose source declares one.
    kinds: Mapping[str, str] = field(default_factory=dict)
    # The columns of a DataFrame that have missing values.
    null_columns: frozenset[str] = frozenset()
    # Those of them whose missing values may once have been text such as NA or None.
    lossy_columns: frozenset[str] = frozenset()
    # The source's own column, for a source that has dtypes.
    get_series: Callable[[str], Any] | None = None
    # The decimal mark if the user gave it, which outweighs what a column only suggests.
    given_decimal: str | None = None
    # The rows of units or wording that stood under the header, by column.
    header_rows: tuple[dict[str, str], ...] = ()
    # Whether it is read to be compared with training, so that wholly new categories are no fault.
    may_differ: bool = False
    # Each row's place among the rows that were read, if any have been left out.
    positions: Array | None = None

    def list_positions(self) -> Array:
        return np.arange(self.rows) if self.positions is None else self.positions

    def take(self, rows: Array) -> "Table":
        """Keep these rows, which are in rising order."""
        if len(rows) == self.rows:
            return self

        def get_series(name: str) -> Any:
            series = self.get_series and self.get_series(name)
            return series.iloc[rows] if isinstance(series, pd.Series) else series

        return replace(
            self,
            columns={name: _drop_unused(column[rows]) for name, column in self.columns.items()},
            rows=len(rows),
            positions=self.list_positions()[rows],
            locate=lambda row: self.locate(rows[row]),
            get_series=get_series if self.get_series else None,
        )

    def drop(self, is_dropped: Array) -> "Table":
        return self.take(np.flatnonzero(~is_dropped)) if is_dropped.any() else self

    def find_empty_rows(self) -> Array:
        empty = np.ones(self.rows, bool)
        for column in self.columns.values():
            empty &= find_blanks(column)
            if not empty.any():
                break
        return empty

    def drop_rows(self) -> "Table":
        """Keep only the names and the dialect, which are cheap to send to another process."""
        columns: dict[str, Column] = dict.fromkeys(self.columns, np.empty(0))
        return replace(self, columns=columns, rows=0, locate=str, findings=[], get_series=None)

    def find(self, name: str) -> str | None:
        """The column called `name`, in whatever letter case and spacing."""
        if name in self.columns:
            return name
        matches = self._by_folded_name.get(fold_name(name), [])
        if len(matches) > 1:
            raise UserError(f"{quote(name)} could be {' or '.join(map(quote, matches))}.")
        return matches[0] if matches else None

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise unknown_name_error("column", name, self.columns, f" in {self.source}")
        return found

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(fold_name(name), []).append(name)
        return names


def concatenate_columns(first: Column, second: Column) -> Column:
    if isinstance(first, StringColumn) or isinstance(second, StringColumn):
        return StringColumn.from_texts(
            np.concatenate([to_strings(c).texts() for c in (first, second)])
        )
    return np.concatenate([first, second])
