"""Rows as columns, parsed by pandas a piece at a time on every thread.

pandas' own threads hold the file, the pieces and the result at once, three times the memory.
"""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mlcli.core.limits import FEWER_ROWS, require_memory
from mlcli.core.matrix import Array
from mlcli.core.parallel import parallel_stream
from mlcli.core.resources import get_memory_limit
from mlcli.core.warning_filter import ignore_warnings
from mlcli.io.content import Content, view_bytes
from mlcli.io.csv.dialect import Dialect
from mlcli.io.numbers import is_marker
from mlcli.io.table import BLANK, Column
from mlcli.io.verbatim import make_string_column, skips_spaces

# A piece has a price for each column, so those of a wide table are larger.
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 1 << 20, 16_000
_PROBED_PIECES = 40
# What pandas takes for a missing value.
_NOTHING, _BLANKS, _MARKERS = range(3)
_DEFAULT_MARKERS = ("", "NA", "NaN", "nan", "?", "N/A", "null", "NULL")


@dataclass(frozen=True, eq=False)
class ParsedRows:
    """By place in the row. A column that was to be numbers is absent if it held anything else."""

    columns: dict[int, Column]
    rows: int
    line_breaks: int
    # Whether every row has every field, nothing more, and no line break inside a cell.
    is_regular: bool


def parse_rows(content: Content, layout: Dialect, numeric: Collection[int]) -> ParsedRows:
    """Raises what pandas raises. Columns not in `numeric` keep their spelling."""
    parser = _Parser(content, layout, numeric)
    bounds = list(_bounds(content, layout))
    try:
        return parser.joined(bounds)
    except pd.errors.ParserError:
        if len(bounds) == 2:
            raise
    # A piece may have ended at a line break inside quotes. A whole file may warn of mixed types.
    with ignore_warnings():
        return parser.joined([layout.body, len(content)])


def _bounds(content: Content, layout: Dialect) -> Iterator[int]:
    """Where each piece starts, and where the last one ends."""
    size = _PIECE_BYTES * (2 if len(content) > 64 * _PIECE_BYTES else 1)
    i, size = layout.body, max(size, _PIECE_BYTES_A_COLUMN * layout.width)
    yield i
    while 0 < (end := content.find(b"\n", i + size) + 1) < len(content):
        # The search has brought the pages around its result into memory.
        with view_bytes(content, i, end):
            yield (i := end)
    yield len(content)


@dataclass(frozen=True, eq=False)
class _Piece:
    # Numbers, or each row's index into the piece's own distinct texts.
    values: dict[int, Array]
    texts: dict[int, list[str]]
    rows: int
    line_breaks: int
    is_regular: bool


class _Parser:
    def __init__(self, content: Content, layout: Dialect, numeric: Collection[int]) -> None:
        self._content, self._layout, self._numeric = content, layout, numeric
        # Looking for blanks is slow, and for markers slower, so each waits until it is needed.
        found = {text for i in numeric for text in layout.samples[i] if is_marker(text)}
        self._missing = _MARKERS if found - {""} else _BLANKS if found else _NOTHING
        # pandas lets a first row be too long, so each piece begins with one that is sound.
        self._lead = layout.separator.join("0" * layout.width)

    def joined(self, bounds: list[int]) -> ParsedRows:
        columns: dict[int, Array] = {}
        texts: dict[int, list[str]] = {}
        rows, room, line_breaks, is_regular = 0, 0, 0, True
        spans = list(pairwise(bounds))
        pieces = parallel_stream(self._piece, spans, 4) if spans[1:] else map(self._piece, spans)
        for end, piece in zip(bounds[1:], pieces, strict=True):
            if end == bounds[1]:
                columns = piece.values
            columns = {i: column for i, column in columns.items() if i in piece.values}
            if rows + piece.rows >= room:
                row_size = sum(column.itemsize for column in columns.values())
                room = self._room(bounds, end, rows + piece.rows, row_size)
                for i, column in columns.items():
                    columns[i] = np.empty(room, column.dtype)
                    columns[i][:rows] = column[:rows]
            for i, own in piece.texts.items():
                codes, before = piece.values[i], texts.setdefault(i, [])
                codes[codes != BLANK] += len(before)
                before += own
            for i, column in columns.items():
                column[rows : rows + piece.rows] = piece.values[i]
            rows, line_breaks = rows + piece.rows, line_breaks + piece.line_breaks
            is_regular &= piece.is_regular
        typed = {
            i: make_string_column(column[:rows], texts[i], self._layout.is_verbatim)
            if i in texts
            else column[:rows]
            for i, column in columns.items()
        }
        return ParsedRows(typed, rows, line_breaks, is_regular)

    def _room(self, bounds: list[int], end: int, rows: int, row_size: int) -> int:
        """A little over the rows to expect, given that there are `rows` up to byte `end`."""
        left, rate = bounds[-1] - end, rows / (end - bounds[0] + 1)
        if (rows + rate * left) * row_size > get_memory_limit() / 4:
            # The first rows may be far shorter than the rest, so a refusal needs a wider look.
            spans = [span for span in pairwise(bounds) if span[0] >= end]
            spans = spans[:: 1 + len(spans) // _PROBED_PIECES]
            found = sum(piece.rows for piece in map(self._piece, spans))
            rate = found / (sum(stop - start for start, stop in spans) + 1)
        require_memory((rows + rate * left) * row_size, "The table", FEWER_ROWS)
        return int(1.1 * (rows + rate * left))

    def _piece(self, span: tuple[int, int]) -> _Piece:
        layout = self._layout
        with view_bytes(self._content, *span) as view:
            data = b"\n".join([self._lead.encode(), view])
        missing, values, texts = self._missing, {}, {}
        frame = self._frame(data, missing)
        for i, (_, series) in enumerate(frame.items()):
            column = series.to_numpy()[1:]
            if i not in self._numeric:
                codes, distinct = pd.factorize(column)
                values[i], texts[i] = codes.astype(np.int32), distinct.tolist()
            elif column.dtype.kind in "iuf":
                values[i] = column.astype(float, copy=False)
            elif missing != _MARKERS:
                self._missing = max(self._missing, missing + 1)
                return self._piece(span)
        characters = np.frombuffer(data, np.uint8)
        separators = np.count_nonzero(characters == ord(layout.separator))
        is_regular = b"\0" not in data and not any(
            any(texts[i]) for i in range(len(layout.names), layout.width)
        )
        for i, own in texts.items() if b'"' in data else ():
            is_regular &= not any("\n" in text or "\r" in text for text in own)
            counts = np.bincount(values[i] + 1, minlength=len(own) + 1)[1:]
            separators -= int(np.dot([text.count(layout.separator) for text in own], counts))
        is_regular &= separators == len(frame) * (layout.width - 1)
        line_breaks = int(np.count_nonzero(characters == ord("\n"))) - 1
        return _Piece(values, texts, len(frame) - 1, line_breaks, is_regular)

    @cached_property
    def _markers(self) -> dict[Any, list[str]]:
        """What stands for a missing value in each column."""
        markers = {i: [""] for i in range(self._layout.width)}
        for i in self._numeric:
            markers[i] = list({*_DEFAULT_MARKERS, *filter(is_marker, self._layout.samples[i])})
        return markers

    def _frame(self, data: bytes, missing: int) -> pd.DataFrame:
        layout = self._layout
        # Not "category", for which pandas turns 01 into 1.
        kinds: Any = {i: object for i in range(layout.width) if i not in self._numeric}
        frame: pd.DataFrame = pd.read_csv(
            io.BytesIO(data),
            sep=layout.separator,
            header=None,
            names=list(range(layout.width)),
            index_col=False,
            dtype=kinds or None,
            keep_default_na=False,
            na_filter=missing != _NOTHING,
            na_values=self._markers if missing == _MARKERS else [""],
            skipinitialspace=skips_spaces(data, layout),
            skip_blank_lines=layout.width > 1,
            decimal=layout.decimal if layout.decimal not in (None, layout.separator) else ".",
            quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
            compression=None,
            # Slower, but a file that could not be cut into pieces must not be tokenised whole.
            low_memory=len(data) > 64 << 20,
        )
        return frame
