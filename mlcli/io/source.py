"""Where a table comes from: a CSV file, standard input, or a DataFrame."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError
from mlcli.core.parallel import get_pool
from mlcli.core.specs import FRAME_NAMES, SourceSpec
from mlcli.io.content import Content, compute_digest, display_name, raw_bytes, read_content
from mlcli.io.csv.dialect import ReadOptions, match_names_by_position
from mlcli.io.csv.reader import KeepsText, read_batches, read_table
from mlcli.io.frame import read_frame
from mlcli.io.table import Column, StringColumn, Table


class Source(ABC):
    """A table that can be read, whole or in batches, and recognised later by its fingerprint."""

    name: str

    @abstractmethod
    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        """Read the table, and start on its SHA-256. Refuse it if that is not `fingerprint`."""

    @abstractmethod
    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]: ...

    def require_unchanged(self, found: str, expected: str) -> None:
        if found != expected:
            raise UserError(
                f"{display_name(self.name)} has changed since training, "
                "so the train/dev/test split "
                "cannot be recovered.",
                "Restore it or train again. "
                "To score all of it as new data, name it after the model.",
            )


@dataclass
class CsvSource(Source):
    """A CSV file, or standard input."""

    name: str
    # The file's bytes, for a process that cannot read the file itself.
    preloaded: bytes | None = None

    def preload(self) -> Self:
        return replace(self, preloaded=raw_bytes(self.name))

    def read_content(self, encoding: str | None) -> Content:
        return read_content(self.name, encoding, self.preloaded)

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        content = self.read_content(options.encoding)
        if fingerprint is not None:
            self.require_unchanged(compute_digest(content), fingerprint)
        table = read_table(content, self.name, options, keeps_text)
        if not table.rows:
            raise UserError(f"{table.source} has a header but no rows.")
        # Reading fills every core, and what follows it leaves one free.
        return table, get_pool().submit(lambda: fingerprint or compute_digest(content))

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        return read_batches(self.name, options, keeps_text)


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
        return CsvSource(os.fspath(data))
    raise UserError(f"{key} must be a pandas DataFrame or a path, not {type(data).__name__}.")


def open_source(spec: SourceSpec, name: str | None) -> Source:
    """Find the source that an option of `spec` names."""
    if name is None:
        raise UserError("Name a CSV file, or a config that has one with -c.", "See --help.")
    source: Source = spec.sources.get(name) or CsvSource(name)
    return source
