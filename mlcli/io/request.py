"""The body of a request as a source of rows: JSON objects, or CSV."""

import hashlib
import json
import math
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.limits import MAX_COLUMNS, require_memory
from mlcli.core.parallel import get_pool
from mlcli.io.csv.dialect import ReadOptions, normalize_text
from mlcli.io.csv.reader import KeepsText
from mlcli.io.numbers import is_marker
from mlcli.io.schema import Schema
from mlcli.io.source import Source
from mlcli.io.table import Column, StringColumn, Table, fold_name

REQUEST_NAME = "the request"


class _Number(str):
    """A JSON number as it was spelled, which matters where it is a category."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number)
# JSON's numbers are never ambiguous, so they give a reader no sample of text to judge by.
_NO_SAMPLE = frozenset[str]()


def parse_json_rows(body: bytes) -> list[dict[str, Any]]:
    """Parse a JSON list of objects. A lone object is one row."""
    try:
        document = _DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise UserError(f"The request is not valid JSON: {error}.") from None
    rows = document if isinstance(document, list) else [document]
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise UserError(
                f"Row {number} of the request is not a JSON object.",
                'Send a list of rows, as in [{"column": value}].',
            )
    return rows


@dataclass
class JsonRowSource(Source):
    """Parsed JSON rows, whose values become the cells that a CSV file would have."""

    name: str
    rows: list[dict[str, Any]]
    # The columns that every row must have, by folded name. Empty if they are not known.
    needed: Collection[str]
    # Text is read as it was in this schema's file.
    schema: Schema | None = None

    def read(
        self, options: ReadOptions, keeps_text: KeepsText, fingerprint: str | None = None
    ) -> tuple[Table, Future[str]]:
        digest = get_pool().submit(self.compute_fingerprint, options)
        return next(self.read_batches(options, keeps_text)), digest

    def compute_fingerprint(self, options: ReadOptions) -> str:
        return hashlib.sha256(json.dumps(self.rows).encode()).hexdigest()

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        keys = list(dict.fromkeys(key for row in self.rows for key in row))
        if len(keys) > MAX_COLUMNS:
            raise UserError(f"{len(keys):,} columns are more than the limit, {MAX_COLUMNS:,}.")
        is_needed = [not self.needed or fold_name(key) in self.needed for key in keys]
        require_memory(16 * len(self.rows) * sum(is_needed), "The request", "Send fewer rows.")
        # Other columns are only named, for the message about one that is misspelled.
        blank = np.full(len(self.rows), np.nan)
        columns = {
            normalize_text(key): self._read_column(key, options, keeps_text) if needed else blank
            for key, needed in zip(keys, is_needed, strict=True)
        }
        if len(columns) < len(keys):
            raise UserError(f"Two columns of {self.name} have the same name.", "Drop one.")
        yield Table(
            self.name,
            columns,
            len(self.rows),
            lambda row: f"row {row + 1}",
            self.schema.separator if self.schema else ",",
            decimal=options.decimal,
            dates=options.dates,
        )

    def _read_column(self, key: str, options: ReadOptions, keeps_text: KeepsText) -> Column:
        cells = [self._read_cell(number, row, key) for number, row in enumerate(self.rows, 1)]
        are_numbers = all(isinstance(cell, _Number) or is_marker(cell.strip()) for cell in cells)
        is_text = keeps_text(normalize_text(key), _NO_SAMPLE)
        if are_numbers and not is_text and (self.needed or _Number in map(type, cells)):
            return np.array([float(c) if isinstance(c, _Number) else math.nan for c in cells])
        if (options.decimal or (self.schema and self.schema.decimal)) == "," and not is_text:
            cells = [c.replace(".", ",") if isinstance(c, _Number) else c for c in cells]
        places: dict[str, int] = {}
        codes = [places.setdefault(str(cell), len(places)) for cell in cells]
        return StringColumn.of(np.array(codes), places)

    def _read_cell(self, number: int, row: dict[str, Any], key: str) -> str:
        if self.needed and key not in row:
            raise UserError(
                f"Row {number} of {self.name} lacks column {quote(key)}.", "Send null for a blank."
            )
        if isinstance(value := row.get(key), str):
            return value
        if value is None or isinstance(value, bool):
            return "" if value is None else str(value)
        raise UserError(
            f"Column {quote(key)} has a list or an object on row {number} of {self.name}.",
            "Send a number, text or null.",
        )
