"""Columns that are copied to the output as their source had them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mlcli.core.matrix import Array
from mlcli.io.csv.dialect import Dialect
from mlcli.io.table import StringColumn, Table, to_strings


@dataclass(frozen=True, eq=False)
class CopiedColumn(StringColumn):
    """Cells with their own spaces and Unicode form, so that `values` may repeat."""

    # Whether the source says that they are text, even if they spell numbers.
    is_text: bool = False
    # Their type in a Parquet file.
    arrow_type: Any = None


@dataclass(frozen=True, eq=False)
class VerbatimColumn(StringColumn):
    """A normalised column that also has its original cells."""

    original: CopiedColumn

    @staticmethod
    def from_original(original: CopiedColumn) -> "VerbatimColumn":
        column = StringColumn.of(original.codes, original.values)
        return VerbatimColumn(column.codes, column.values, original)

    def __getitem__(self, rows: Array | slice) -> "VerbatimColumn":
        original = replace(self.original, codes=self.original.codes[rows])
        return VerbatimColumn(self.codes[rows], self.values, original)


@dataclass(frozen=True, eq=False)
class SeriesColumn(StringColumn):
    """A column of a DataFrame, with that column itself."""

    series: "pd.Series[Any]"


def make_string_column(codes: Array, texts: list[str], is_verbatim: bool) -> StringColumn:
    if is_verbatim:
        return VerbatimColumn.from_original(CopiedColumn(codes, texts))
    return StringColumn.of(codes, texts)


def skips_spaces(data: bytes, layout: Dialect) -> bool:
    """Say whether to skip the spaces before each cell of CSV text. Those before a quote must go."""
    if not layout.is_verbatim or layout.separator == " ":
        return b" " in data
    mark = re.escape(layout.separator.encode())
    # Whole quoted cells are matched too, so that nothing inside one is taken for a cell's start.
    cells = re.finditer(rb'[%b\n]( *)"(?:[^"]|"")*+"' % mark, data) if b' "' in data else ()
    return any(cell[1] for cell in cells)


def copy_column(table: Table, name: str) -> StringColumn:
    column = table.columns[name]
    if isinstance(column, VerbatimColumn):
        return column.original
    if table.get_series and isinstance(series := table.get_series(name), pd.Series):
        strings = to_strings(column)
        return SeriesColumn(strings.codes, strings.values, series)
    if isinstance(column, StringColumn):
        return column
    codes, numbers = pd.factorize(column)
    return CopiedColumn(codes, [*map(repr, numbers.tolist())])
