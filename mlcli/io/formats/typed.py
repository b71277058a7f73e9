"""What the formats with typed cells share: Parquet, JSON Lines and SQLite."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.limits import FEWER_ROWS, MAX_COLUMNS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import get_pool
from mlcli.io.content import display_name
from mlcli.io.csv.dialect import ReadOptions, match_names_by_position, normalize_text
from mlcli.io.csv.reader import KeepsText
from mlcli.io.frame import MAX_EXACT
from mlcli.io.source import FileSource
from mlcli.io.table import Column, StringColumn, Table, find_blanks, fold_name
from mlcli.io.verbatim import CopiedColumn, VerbatimColumn

BATCH_CELLS = 1_000_000
# About what a cell takes as a Python object, with its share of the row.
_OBJECT_BYTES = 50
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows of a file: floats, or the text of any other values, under the file's names."""

    columns: Sequence[tuple[str, Array | CopiedColumn]]
    rows: int
    locate: Callable[[int], str]
    # The columns that the file declares to be categories.
    categories: Collection[str] = ()
    # An empty pandas Categorical for each column whose categories are ordered.
    ordered: Mapping[str, Any] = field(default_factory=dict)
    # The SHA-256 of the source, if these are all of its rows.
    fingerprint: Callable[[], str] = str


@dataclass
class TypedSource(FileSource):
    """A file that names its columns and types its cells, and so has no layout to detect."""

    @abstractmethod
    def read_cells(self, options: ReadOptions, is_whole: bool) -> Iterator[Batch]:
        """Yield one batch or more, or with `is_whole` just one."""

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        (batch,) = self.read_cells(options, is_whole=True)
        digest = get_pool().submit(batch.fingerprint)
        if fingerprint is not None:
            self.require_unchanged(digest.result(), fingerprint)
        table = self._make_table(batch, options)
        table = table.drop(table.find_empty_rows())
        if not table.rows:
            raise UserError(f"{table.source} has no rows.")
        return table, digest

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        for batch in self.read_cells(options, is_whole=False):
            yield self._make_table(batch, options)

    def _make_table(self, batch: Batch, options: ReadOptions) -> Table:
        source = display_name(self.name)
        if (width := len(batch.columns)) > MAX_COLUMNS:
            raise UserError(f"{width:,} columns are more than the limit, {MAX_COLUMNS:,}.")
        names = _name_columns([name for name, _ in batch.columns], options, source)
        columns: dict[str, Column] = {}
        codes, kinds, ordered = [], {}, {}
        for name, (own_name, cells) in zip(names, batch.columns, strict=True):
            if name in columns:
                raise UserError(
                    f"Two columns of {source} are named {quote(name)}.",
                    "Give each duplicate a name of its own, or remove it.",
                )
            column = columns[name] = _normalize(cells, is_kept(name, options))
            if own_name in batch.categories:
                kinds[name] = "category"
            elif _holds_digit_strings(cells, column):
                codes.append(name)
            if own_name in batch.ordered:
                ordered[name] = batch.ordered[own_name]
        for name in options.expected:
            # An object that is null in every row shows none of its keys.
            parents = (name[:i] for i, mark in enumerate(name) if mark == ".")
            if name not in columns and any(
                p in columns and find_blanks(columns[p]).all() for p in parents
            ):
                columns[name] = np.full(batch.rows, np.nan)
        # Without one true number, the file is a dump of text, whose types say nothing.
        if any(
            isinstance(column, np.ndarray) and not np.isnan(column).all()
            for column in columns.values()
        ):
            kinds |= dict.fromkeys(codes, "category")
        return Table(
            source,
            columns,
            batch.rows,
            batch.locate,
            decimal=options.decimal,
            dates=options.dates,
            kinds=kinds,
            get_series=ordered.get if ordered else None,
        )


def is_kept(name: str, options: ReadOptions) -> bool:
    return bool(options.kept) and fold_name(name) in map(fold_name, options.kept)


def _name_columns(own: Sequence[str], options: ReadOptions, source: str) -> Sequence[str]:
    numbered = [f"c{i}" for i in range(1, len(own) + 1)]
    names = [" ".join(normalize_text(name).splitlines()) for name in own]
    if options.header is not False:
        return [name or number for name, number in zip(names, numbered, strict=True)]
    if not options.positions:
        return numbered
    if set(names) <= set(options.positions[0]):
        return names
    return match_names_by_position(options.positions, len(own), source)


def _normalize(cells: Array | CopiedColumn, keeps_original: bool) -> Column:
    if not isinstance(cells, CopiedColumn):
        return cells
    if keeps_original:
        return VerbatimColumn.from_original(cells)
    return StringColumn.of(cells.codes, cells.values)


def _holds_digit_strings(cells: Array | CopiedColumn, column: Column) -> bool:
    if not (isinstance(cells, CopiedColumn) and cells.is_text and isinstance(column, StringColumn)):
        return False
    return bool(column.values) and all(map(str.isdigit, column.values))


def require_room(cells: int, source: str) -> None:
    """Refuse a table whose cells would not fit in memory as Python objects."""
    require_memory(_OBJECT_BYTES * cells, f"The rows of {display_name(source)}", FEWER_ROWS)


def convert_values(
    name: str, values: Sequence[Any], options: ReadOptions
) -> Iterator[tuple[str, Array | CopiedColumn]]:
    """Convert Python values. The keys of objects, and the places in vectors, become columns."""
    types = set(map(type, values)) - {type(None)}
    if list in types and _are_vectors(values):
        values = [dict(enumerate(value)) if type(value) is list else value for value in values]
        types = types - {list} | {dict}
    if dict in types:
        objects = [value if type(value) is dict else {} for value in values]
        for key in list_keys(objects):
            yield from convert_values(f"{name}.{key}", [one.get(key) for one in objects], options)
        if types != {dict}:
            rest = [None if type(value) is dict else value for value in values]
            yield from convert_values(name, rest, options)
        return
    if types <= {int, float} and not (types == {int} and is_kept(name, options)):
        is_exact = int not in types or all(
            -MAX_EXACT < value < MAX_EXACT for value in values if type(value) is int
        )
        if is_exact:
            yield name, np.array(values, float)
            return
    texts = values if types == {str} else [*map(spell_value, values)]
    codes, distinct = _factorize(texts)
    yield name, CopiedColumn(codes, distinct, is_text=types == {str})


def list_keys(objects: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """List the keys of any of `objects`, in the order in which they first appear."""
    keys: dict[Any, Any] = {}
    for one in objects:
        keys.update(one)
    if len(keys) > MAX_COLUMNS:
        raise UserError(f"{len(keys):,} columns are more than the limit, {MAX_COLUMNS:,}.")
    return list(keys)


def _are_vectors(values: Sequence[Any]) -> bool:
    """Lists of whole numbers are more likely IDs, whose places mean nothing."""
    types = {type(item) for value in values if type(value) is list for item in value}
    return float in types and types <= {int, float, type(None)}


def _factorize(texts: Sequence[str | None]) -> tuple[Array, list[str]]:
    places: dict[str | None, int] = {None: -1}
    codes = np.array([places.setdefault(text, len(places) - 1) for text in texts], np.int32)
    # JSON can spell half of a character, which no file can be written with.
    return codes, [_SURROGATE.sub("\ufffd", text) for text in places if text is not None]


def spell_value(value: Any) -> str | None:
    if isinstance(value, list):
        if any(isinstance(item, dict | list) for item in value):
            return json.dumps(value, ensure_ascii=False, default=str)
        return ";".join(filter(None, map(spell_value, value)))
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value.hex()
    return None if pd.isna(value) else str(value)
