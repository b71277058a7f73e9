"""Where a table comes from: a file, standard input, or a DataFrame."""

import hashlib
import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError
from mlcli.core.parallel import get_pool
from mlcli.core.specs import FRAME_NAMES, RunSpec
from mlcli.io.content import (
    STANDARD_INPUT,
    Content,
    compute_digest,
    display_name,
    raw_bytes,
    read_content,
    read_start,
)
from mlcli.io.csv.dialect import ReadOptions, match_names_by_position
from mlcli.io.csv.reader import KeepsText, read_batches, read_table
from mlcli.io.frame import read_frame
from mlcli.io.table import Column, StringColumn, Table

_SIGNATURES = {
    "parquet": rb"PAR1",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "sqlite": rb"SQLite format 3\0",
    "json lines": rb'(\xef\xbb\xbf)?\s*\{\s*"',
}
_SUFFIXES = {
    "parquet": (".parquet", ".pq"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "sqlite": (".sqlite", ".sqlite3", ".db"),
    "json lines": (".jsonl", ".ndjson"),
}
_SELECTIONS = {"sheet": "a workbook", "query": "an SQLite database"}


class Source(ABC):
    """A table that can be read, whole or in batches, and recognised later by its fingerprint."""

    name: str
    restore_hint: ClassVar[str] = "Restore it or train again."

    @abstractmethod
    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        """Read the table, and start on its SHA-256. Refuse it if that is not `fingerprint`."""

    @abstractmethod
    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]: ...

    @abstractmethod
    def compute_fingerprint(self, options: ReadOptions) -> str:
        """Compute the SHA-256 that `read` would give."""

    def make_rereadable(self) -> Self:
        """Make a source that can be read more than once, which a pipe cannot."""
        return self

    def require_unchanged(self, found: str, expected: str) -> None:
        if found != expected:
            raise UserError(
                f"{display_name(self.name)} has changed since training, "
                "so the train/dev/test split "
                "cannot be recovered.",
                f"{self.restore_hint} To score all of it as new data, name it after the model.",
            )


@dataclass
class FileSource(Source):
    """A file, or standard input."""

    name: str
    # The file's bytes, for a process that cannot read the file itself.
    preloaded: bytes | None = None
    # The options that decide which cells the file gives.
    sheet: str | None = None
    query: str | None = None
    decimal: str | None = None
    # Whether those are for this file alone, and not also for ready parts.
    is_alone: bool = True
    # The option that chooses among the tables of this kind of file.
    option: ClassVar[str | None] = None

    def preload(self) -> Self:
        return self if self.preloaded is not None else replace(self, preloaded=raw_bytes(self.name))

    def make_rereadable(self) -> Self:
        return self if self.name != STANDARD_INPUT and Path(self.name).is_file() else self.preload()

    def holds_other_tables(self) -> bool:
        return False


@dataclass
class CsvSource(FileSource):
    """A CSV file."""

    def adapt_options(self, options: ReadOptions) -> ReadOptions:
        """Add what the source knows of the layout of its content."""
        return options

    def adapt_keeps_text(self, keeps_text: KeepsText) -> KeepsText:
        """Add what the source knows of the types of its cells."""
        return keeps_text

    def compute_fingerprint(self, options: ReadOptions) -> str:
        return compute_digest(self.read_content(options.encoding))

    def read_content(self, encoding: str | None) -> Content:
        return read_content(self.name, encoding, self.preloaded)

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        content = self.read_content(options.encoding)
        if fingerprint is not None:
            self.require_unchanged(compute_digest(content), fingerprint)
        options, keeps_text = self.adapt_options(options), self.adapt_keeps_text(keeps_text)
        table = read_table(content, self.name, options, keeps_text)
        if not table.rows:
            raise UserError(f"{table.source} has a header but no rows.")
        # Reading fills every core, and what follows it leaves one free.
        return table, get_pool().submit(lambda: fingerprint or compute_digest(content))

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        return read_batches(self.name, options, keeps_text, self.preloaded)


@dataclass
class FrameSource(Source):
    """A DataFrame."""

    name: str
    frame: pd.DataFrame

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        table = self._convert(options)
        digest = get_pool().submit(_hash_columns, dict(table.columns))
        if fingerprint is not None:
            self.require_unchanged(digest.result(), fingerprint)
        return table, digest

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        yield self._convert(options)

    def compute_fingerprint(self, options: ReadOptions) -> str:
        return _hash_columns(self._convert(options).columns)

    def _convert(self, options: ReadOptions) -> Table:
        table = replace(
            read_frame(self.frame, self.name), decimal=options.decimal, dates=options.dates
        )
        if table.has_header or not options.positions:
            return table
        names = match_names_by_position(options.positions, len(table.columns), self.name)
        renamed = dict(zip(table.columns, names, strict=True))
        return replace(
            table,
            columns={renamed[name]: column for name, column in table.columns.items()},
            kinds={renamed[name]: kind for name, kind in table.kinds.items()},
            lossy_columns=frozenset(map(renamed.__getitem__, table.lossy_columns)),
            get_series=None,
        )


def _hash_columns(columns: Mapping[str, Column]) -> str:
    digest = hashlib.sha256()
    for name, column in columns.items():
        texts, values = (
            (column.values, column.codes) if isinstance(column, StringColumn) else ([], column)
        )
        digest.update(json.dumps([name, texts]).encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()


def make_source(data: object, key: str = "data") -> Source:
    """Wrap the path or the DataFrame that was given for the option `key`."""
    if isinstance(data, pd.DataFrame):
        return FrameSource(FRAME_NAMES[key], data)
    if isinstance(data, str | os.PathLike):
        return open_file(os.fspath(data))
    raise UserError(f"{key} must be a pandas DataFrame or a path, not {type(data).__name__}.")


def open_file(name: str) -> FileSource:
    """Open a file in the format that its first bytes show, or else its suffix."""
    start, suffix = read_start(name), Path(name.lower().removesuffix(".gz")).suffix
    kind = next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start)), None)
    # Programs do save CSV as .xls or .db, but the text of JSON Lines may be in any encoding.
    if kind is None and (not start or suffix in _SUFFIXES["json lines"]):
        kind = next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes), None)
    if kind == "parquet":
        from mlcli.io.formats.parquet import ParquetSource

        return ParquetSource(name)
    if kind == "workbook":
        from mlcli.io.formats.workbook import WorkbookSource

        return WorkbookSource(name)
    if kind == "sqlite":
        from mlcli.io.formats.sqlite import SqliteSource

        return SqliteSource(name)
    if kind == "json lines":
        from mlcli.io.formats.json_lines import JsonLinesSource

        return JsonLinesSource(name)
    return CsvSource(name)


def open_source(spec: RunSpec, name: str | None) -> Source:
    """Find the source that an option of `spec` names."""
    if name is None:
        raise UserError("Name a table's file, or a config that has one with -c.", "See --help.")
    source: Source = spec.sources.get(name) or open_file(name)
    if not isinstance(source, FileSource):
        return source
    is_alone = not (spec.dev or spec.test)
    for key, kind in _SELECTIONS.items():
        is_idle = is_alone and getattr(spec, key) is not None and key != source.option
        if is_idle and (name == STANDARD_INPUT or Path(name).exists()):
            raise UserError(f"--{key} is for {kind}, which {display_name(name)} is not.")
    return replace(
        source, sheet=spec.sheet, query=spec.query, decimal=spec.decimal, is_alone=is_alone
    )
