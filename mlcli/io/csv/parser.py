"""Rows as columns, parsed by pandas a piece at a time on every thread.

pandas' own threads hold the file, the pieces and the result at once, three times the memory.
"""

import csv
import io
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mlcli.core.dataset import Array
from mlcli.core.limits import FEWER_ROWS, require_memory
from mlcli.core.parallel import parallel_stream
from mlcli.core.resources import memory
from mlcli.io.content import Content, viewed
from mlcli.io.csv.dialect import Layout
from mlcli.io.numbers import is_marker
from mlcli.io.table import BLANK, Cells, Column

# A piece has a price for each column, so those of a wide table are larger.
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 1 << 20, 16_000
_PROBED_PIECES = 40
# What pandas takes for a missing value.
_NOTHING, _BLANKS, _MARKERS = range(3)
_USUAL_MARKERS = ("", "NA", "NaN", "nan", "?", "N/A", "null", "NULL")


@dataclass(frozen=True)
class Parsed:
    """By place in the row. A column that was to be numbers is absent if it held anything else."""

    columns: dict[int, Column]
    rows: int
    line_breaks: int
    # Whether every row has every field, nothing more, and no line break inside a cell.
    is_regular: bool


def parse_rows(content: Content, layout: Layout, numeric: Collection[int]) -> Parsed:
    """Raises what pandas raises. Columns not in `numeric` keep their spelling."""
    parser = _Parser(content, layout, numeric)
    bounds = list(_bounds(content, layout))
    with warnings.catch_warnings(action="ignore"):
        try:
            return parser.joined(bounds)
        except pd.errors.ParserError:
            if len(bounds) == 2:
                raise
        # A piece may have ended at a line break inside quotes.
        return parser.joined([layout.body, len(content)])


def _bounds(content: Content, layout: Layout) -> Iterator[int]:
    """Where each piece starts, and where the last one ends."""
    size = _PIECE_BYTES * (2 if len(content) > 64 * _PIECE_BYTES else 1)
    at, size = layout.body, max(size, _PIECE_BYTES_A_COLUMN * layout.width)
    yield at
    while 0 < (end := content.find(b"\n", at + size) + 1) < len(content):
        # The search has brought the pages around its result into memory.
        with viewed(content, at, end):
            yield (at := end)
    yield len(content)


@dataclass(frozen=True)
class _Piece:
    # Numbers, or each row's index into the piece's own distinct texts.
    values: dict[int, Array]
    texts: dict[int, list[str]]
    rows: int
    line_breaks: int
    is_regular: bool


class _Parser:
    def __init__(self, content: Content, layout: Layout, numeric: Collection[int]) -> None:
        self._content, self._layout, self._numeric = content, layout, numeric
        # Looking for blanks is slow, and for markers slower, so each waits until it is needed.
        found = {text for at in numeric for text in layout.samples[at] if is_marker(text)}
        self._missing = _MARKERS if found - {""} else _BLANKS if found else _NOTHING
        # pandas lets a first row be too long, so each piece begins with one that is sound.
        self._lead = layout.separator.join("0" * layout.width)

    def joined(self, bounds: list[int]) -> Parsed:
        columns: dict[int, Array] = {}
        texts: dict[int, list[str]] = {}
        rows, room, line_breaks, is_regular = 0, 0, 0, True
        spans = list(pairwise(bounds))
        pieces = parallel_stream(self._piece, spans, 4) if spans[1:] else map(self._piece, spans)
        for end, piece in zip(bounds[1:], pieces, strict=True):
            if end == bounds[1]:
                columns = piece.values
            columns = {at: column for at, column in columns.items() if at in piece.values}
            if rows + piece.rows >= room:
                row_size = sum(column.itemsize for column in columns.values())
                room = self._room(bounds, end, rows + piece.rows, row_size)
                for at, column in columns.items():
                    columns[at] = np.empty(room, column.dtype)
                    columns[at][:rows] = column[:rows]
            for at, own in piece.texts.items():
                codes, before = piece.values[at], texts.setdefault(at, [])
                codes[codes != BLANK] += len(before)
                before += own
            for at, column in columns.items():
                column[rows : rows + piece.rows] = piece.values[at]
            rows, line_breaks = rows + piece.rows, line_breaks + piece.line_breaks
            is_regular &= piece.is_regular
        typed = {
            at: Cells.of(column[:rows], texts[at]) if at in texts else column[:rows]
            for at, column in columns.items()
        }
        return Parsed(typed, rows, line_breaks, is_regular)

    def _room(self, bounds: list[int], end: int, rows: int, row_size: int) -> int:
        """A little over the rows to expect, given that there are `rows` up to byte `end`."""
        left, rate = bounds[-1] - end, rows / (end - bounds[0] + 1)
        if (rows + rate * left) * row_size > memory() / 4:
            # The first rows may be far shorter than the rest, so a refusal needs a wider look.
            spans = [span for span in pairwise(bounds) if span[0] >= end]
            spans = spans[:: 1 + len(spans) // _PROBED_PIECES]
            found = sum(piece.rows for piece in map(self._piece, spans))
            rate = found / (sum(stop - start for start, stop in spans) + 1)
        require_memory((rows + rate * left) * row_size, "The table", FEWER_ROWS)
        return int(1.1 * (rows + rate * left))

    def _piece(self, span: tuple[int, int]) -> _Piece:
        layout = self._layout
        with viewed(self._content, *span) as view:
            data = b"\n".join([self._lead.encode(), view])
        missing, values, texts = self._missing, {}, {}
        frame = self._frame(data, missing)
        for at, (_, series) in enumerate(frame.items()):
            column = series.to_numpy()[1:]
            if at not in self._numeric:
                codes, distinct = pd.factorize(column)
                values[at], texts[at] = codes.astype(np.int32), distinct.tolist()
            elif column.dtype.kind in "iuf":
                values[at] = column.astype(float, copy=False)
            elif missing != _MARKERS:
                self._missing = max(self._missing, missing + 1)
                return self._piece(span)
        characters = np.frombuffer(data, np.uint8)
        separators = np.count_nonzero(characters == ord(layout.separator))
        is_regular = b"\0" not in data and not any(
            any(texts[at]) for at in range(len(layout.names), layout.width)
        )
        for at, own in texts.items() if b'"' in data else ():
            is_regular &= not any("\n" in text or "\r" in text for text in own)
            counts = np.bincount(values[at] + 1, minlength=len(own) + 1)[1:]
            separators -= int(np.dot([text.count(layout.separator) for text in own], counts))
        is_regular &= separators == len(frame) * (layout.width - 1)
        line_breaks = int(np.count_nonzero(characters == ord("\n"))) - 1
        return _Piece(values, texts, len(frame) - 1, line_breaks, is_regular)

    @cached_property
    def _markers(self) -> dict[Any, list[str]]:
        """What stands for a missing value in each column."""
        markers = {at: [""] for at in range(self._layout.width)}
        for at in self._numeric:
            markers[at] = list({*_USUAL_MARKERS, *filter(is_marker, self._layout.samples[at])})
        return markers

    def _frame(self, data: bytes, missing: int) -> pd.DataFrame:
        layout = self._layout
        # Not "category", for which pandas turns 01 into 1.
        kinds: Any = {at: object for at in range(layout.width) if at not in self._numeric}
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
            skipinitialspace=b" " in data,
            skip_blank_lines=layout.width > 1,
            decimal=layout.decimal if layout.decimal not in (None, layout.separator) else ".",
            quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
            compression=None,
            # Slower, but a file that could not be cut into pieces must not be tokenised whole.
            low_memory=len(data) > 64 << 20,
        )
        return frame
