"""Reading a table with pandas, on its fast path, and checking what it would let pass in silence."""

import csv
import io
import mmap
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted
from mlcli.core.result import Finding
from mlcli.core.threads import map_blocks
from mlcli.data.faults import rows_with_lines, widest_row
from mlcli.data.layout import Layout, ReadOptions, find_layout
from mlcli.data.numbers import doubtful_point, is_marker, is_plain
from mlcli.data.source import Content, decoded, display_name, read_blocks
from mlcli.data.table import Cells, Column, RawTable, blanks_in, column_of

# Given a column's name and first values, whether its spelling must be kept even if it is numbers.
KeepsText: TypeAlias = Callable[[str, frozenset[str]], bool]

_ANY_TEXT = re.compile(rb"\S")
_BATCH_BYTES = 16 << 20
_SCAN_BYTES = 1 << 18
_USUAL_MARKERS = ("", "NA", "NaN", "nan", "?", "N/A", "null", "NULL")


def read_table(
    content: Content,
    source: str,
    options: ReadOptions,
    keeps_text: KeepsText = lambda name, sample: False,
) -> RawTable:
    """All of a file, without its empty rows."""
    content = _with_line_feeds(content)
    layout = find_layout(content, source, options)
    table = _Body(content, layout, source, options, keeps_text).table()
    return _without_rows(table, _empty_rows(table))


def read_batches(source: str, options: ReadOptions, keeps_text: KeepsText) -> Iterator[RawTable]:
    """A file in bounded memory. Rows of bare separators count, unless they end the file."""
    blocks = (
        _with_line_feeds(block) for block in read_blocks(source, options.encoding, _BATCH_BYTES)
    )
    pending = bytes(next(blocks, b""))
    layout = find_layout(pending, source, options)
    for block in chain(blocks, [None]):
        end = len(pending) if block is None else _last_record_end(pending, layout)
        if end > layout.body or block is None:
            body = _Body(pending[:end], layout, source, options, keeps_text)
            table = body.table()
            if block is None:
                empty = _empty_rows(table)
                ending = np.logical_and.accumulate(empty[::-1])[::-1]
                if ending.any() and layout.width > 1:
                    count = counted(int(ending.sum()), "row")
                    message = f"Left out {count} of bare separators at the end."
                    table.findings.append(Finding("empty_rows", message))
                table = _without_rows(table, ending)
            yield table
            line = layout.first_line + pending.count(b"\n", layout.body, end)
            layout = replace(body.layout, body=0, first_line=line, titles=0)
            pending = pending[end:]
        pending += bytes(block or b"")


def _last_record_end(content: bytes, layout: Layout) -> int:
    """Just past the last line that holds a value and ends outside quotes."""
    filler = b' \r\n"' + layout.separator.encode()
    filled = len(content[: content.rfind(b"\n") + 1].rstrip(filler))
    end = filled and content.find(b"\n", filled) + 1
    if not layout.quoted or content.count(b'"', layout.body, end) % 2 == 0:
        return end
    # An odd count may also come from a quote inside a cell, which is an ordinary character.
    text = content[layout.body : end].decode(errors="surrogateescape")
    start = max((first for first, _, _ in rows_with_lines(text, layout)), default=1)
    kept = "".join(islice(io.StringIO(text, newline=""), start - 1))
    return layout.body + len(kept.encode(errors="surrogateescape"))


def _with_line_feeds(content: Content) -> Content:
    head = content[: 1 << 16].rstrip(b"\r")
    if head.count(b"\r") == head.count(b"\r\n"):
        return content
    return content[:].replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _empty_rows(table: RawTable) -> Array:
    empty = np.ones(table.rows, bool)
    for column in table.columns.values():
        empty &= blanks_in(column)
        if not empty.any():
            break
    return empty


def _without_rows(table: RawTable, dropped: Array) -> RawTable:
    if not dropped.any():
        return table
    kept = np.flatnonzero(~dropped)
    columns = {name: column[kept] for name, column in table.columns.items()}
    return replace(
        table, columns=columns, rows=len(kept), locate=lambda row: table.locate(kept[row])
    )


class _Body:
    """The rows of a file whose layout is known."""

    def __init__(
        self,
        content: Content,
        layout: Layout,
        source: str,
        options: ReadOptions,
        keeps_text: KeepsText,
    ) -> None:
        self.layout, self._content, self._source, self._options = layout, content, source, options
        self._bytes = np.frombuffer(content, np.uint8)[layout.body :]
        taken = set(layout.names)
        self._names = [
            name or (f"c{at}" if f"c{at}" not in taken else f"unnamed {at}")
            for at, name in enumerate(layout.names, 1)
        ]
        decimal = layout.decimal or "."
        self._numeric = {
            at
            for at, (name, sample) in enumerate(zip(self._names, layout.samples, strict=False))
            if all(is_plain(text, decimal) or is_marker(text) for text in sample)
            and (layout.decimal or layout.separator == "," or not doubtful_point(sample))
            # A lone column's markers must stay visible, or its rows would pass for empty ones.
            and not (
                keeps_text(name, sample) or (len(self._names) == 1 and any(map(is_marker, sample)))
            )
        }

    def table(self) -> RawTable:
        frame = self._checked_frame()
        self._rows = len(frame)
        columns: dict[int, Column] = {at: column_of(frame[at]) for at in range(len(self._names))}
        # Text further down, or a code such as 007, means that the first rows misled.
        misread = {at for at in self._numeric if frame[at].dtype.kind not in "iuf"}
        whole = {at for at in self._numeric - misread if _is_whole(frame[at].to_numpy())}
        if whole and self._scan(self._count_padded_codes):
            misread |= whole
        if misread:
            self._numeric -= misread
            frame = self._frame(sorted(misread))
            columns |= {at: column_of(frame[at]) for at in misread}
        layout = self.layout
        for at in reversed(range(1, len(self._names))):
            if layout.names[at] is not None or not len(frame) or not blanks_in(columns[at]).all():
                break
            del columns[at]
        table = RawTable(
            display_name(self._source),
            {self._names[at]: column for at, column in columns.items()},
            len(frame),
            self._locate,
            *(layout.separator, layout.has_header, layout.decimal, self._options.dates),
        )
        _refuse_repeated_header(table)
        if layout.titles:
            message = f"Skipped {counted(layout.titles, 'line')} above the table in {table.source}."
            table.findings.append(Finding("title_lines", message))
        return table

    def _checked_frame(self) -> pd.DataFrame:
        try:
            frame = self._frame()
            if self._is_regular(frame):
                return frame
        except (pd.errors.ParserError, UnicodeDecodeError):
            frame = None
        parsed_as = self.layout
        self.layout = self._careful_layout()
        if frame is not None and self.layout == parsed_as:
            return frame
        try:
            return self._frame()
        except pd.errors.ParserError as error:
            raise UserError(f"Cannot read {display_name(self._source)}: {error}") from None

    def _careful_layout(self) -> Layout:
        text, layout = self._text(), self.layout
        if "\0" in text:
            line = layout.first_line + text.count("\n", 0, text.index("\0"))
            raise UserError(f"Line {line} of {display_name(self._source)} holds a zero byte.")
        try:
            return replace(layout, width=widest_row(text, layout, self._source))
        except UserError:
            if layout.separator != "\t" or not layout.quoted:
                raise
        # Tab-separated prose is seldom quoted: its quotes are part of the text.
        layout = replace(layout, quoted=False)
        return replace(layout, width=widest_row(text, layout, self._source))

    def _frame(self, only: list[int] | None = None) -> pd.DataFrame:
        layout = self.layout
        if not _ANY_TEXT.search(self._content, layout.body):
            return pd.DataFrame(columns=range(layout.width), dtype=float)
        file: Any = None
        # pandas reads on several threads only from a path.
        if isinstance(self._content, mmap.mmap) and layout.first_line <= 1 + layout.has_header:
            file = Path(self._source).absolute()
        kinds: dict[Any, Any] = {}
        markers: dict[Any, list[str]] = {}
        for at in range(layout.width):
            sample = layout.samples[at] if at < len(layout.samples) else frozenset()
            markers[at] = [""]
            if at in self._numeric:
                markers[at] = list({*_USUAL_MARKERS, *filter(is_marker, sample)})
            else:
                # Not "category", for which pandas turns 01 into 1.
                kinds[at] = object
        with warnings.catch_warnings(action="ignore"):
            frame: pd.DataFrame = pd.read_csv(
                file or io.BytesIO(self._content[layout.body :]),
                sep=layout.separator,
                header=None,
                names=list(range(layout.width)),
                index_col=False,
                usecols=only if layout.usual_width == layout.width else None,
                skiprows=layout.first_line - 1 if file else 0,
                dtype=kinds or None,
                keep_default_na=False,
                na_values=markers,
                skipinitialspace=True,
                skip_blank_lines=layout.width > 1,
                decimal=layout.decimal if layout.decimal not in (None, layout.separator) else ".",
                quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
                compression=None,
            )
        return frame

    def _is_regular(self, frame: pd.DataFrame) -> bool:
        """Whether every row has every field, nothing more, and no line break inside a cell."""
        separator, inside = self.layout.separator, 0
        if any(frame[at].notna().any() for at in range(len(self._names), self.layout.width)):
            return False
        for at in frame.columns if self._content.find(b'"', self.layout.body) >= 0 else ():
            if frame[at].dtype.kind not in "iuf":
                counts = frame[at].value_counts(sort=False)
                texts = [str(text) for text in counts.index]
                if any("\n" in text or "\r" in text for text in texts):
                    return False
                inside += int(np.dot([text.count(separator) for text in texts], counts))
        found = self._scan(lambda part: np.count_nonzero(part[:-2] == ord(separator)))
        whole = self._content.find(b"\0") < 0
        return whole and found - inside == len(frame) * (self.layout.width - 1)

    def _scan(self, count: Callable[[Array], Any]) -> int:
        """The sum of `count` over stretches of the bytes, each with the two that follow it."""

        def over(part: slice) -> int:
            stretch = self._bytes[part.start : part.stop + 2]
            missing = part.stop - part.start + 2 - len(stretch)
            return int(count(np.pad(stretch, (0, missing)) if missing else stretch))

        return sum(map_blocks(over, len(self._bytes), _SCAN_BYTES))

    def _count_padded_codes(self, part: Array) -> int:
        starts = (part[:-2] == ord(self.layout.separator)) | (part[:-2] <= ord('"'))
        return int(np.count_nonzero(starts & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)))

    def _text(self) -> str:
        return decoded(self._content[self.layout.body :], self._source, self.layout.first_line)

    @cached_property
    def _lines(self) -> list[int]:
        return [first for first, _, _ in rows_with_lines(self._text(), self.layout)]

    def _locate(self, row: int) -> str:
        line = row + 1
        # Only blank lines and quoted line breaks set rows and lines apart.
        if self._line_count != self._rows and row < len(self._lines):
            line = self._lines[row]
        return f"line {self.layout.first_line - 1 + line}"

    @cached_property
    def _line_count(self) -> int:
        breaks = self._scan(lambda part: np.count_nonzero(part[:-2] == ord("\n")))
        return breaks + (self._content[-1:] != b"\n")


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or not np.any(np.modf(values[:1000])[0] > 0)


def _refuse_repeated_header(table: RawTable) -> None:
    """Files that were joined end to end would otherwise gain a row of names."""
    repeats = np.full(table.rows, table.has_header and len(table.columns) > 1)
    for name, column in table.columns.items():
        if not isinstance(column, Cells) or name not in column.values:
            return
        repeats &= column.codes == column.values.index(name)
    if repeats.any():
        where = table.locate(int(repeats.argmax()))
        raise UserError(f"The header of {table.source} is repeated on {where}.", "Remove it there.")
