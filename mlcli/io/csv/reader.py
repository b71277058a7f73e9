"""Reading a table, whole or in batches, and checking what pandas would let pass in silence."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from typing import TypeAlias

import numpy as np
import pandas as pd

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.parallel import map_blocks
from mlcli.io.content import Content, decode_text, display_name, read_blocks, view_bytes
from mlcli.io.csv.dialect import Dialect, ReadOptions, detect_dialect
from mlcli.io.csv.parser import ParsedRows, parse_rows
from mlcli.io.csv.validation import rows_with_lines, widest_row
from mlcli.io.numbers import MAX_DIGITS, doubtful_point, is_marker, is_padded_decimal, is_plain
from mlcli.io.table import Column, StringColumn, Table, find_blanks

# Given a column's name and first values, whether its spelling must be kept even if it is numbers.
KeepsText: TypeAlias = Callable[[str, frozenset[str]], bool]

_BATCH_BYTES = 16 << 20
_SCAN_BYTES = 1 << 18
_POINT_AND_THREE = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})?|0")


def read_table(
    content: Content,
    source: str,
    options: ReadOptions,
    keeps_text: KeepsText = lambda name, sample: False,
) -> Table:
    """All of a file, without its empty rows."""
    content = _with_line_feeds(content)
    layout = detect_dialect(content, source, options)
    table = _Body(content, layout, source, options, keeps_text).table()
    return table.drop(table.find_empty_rows())


def read_batches(
    source: str, options: ReadOptions, keeps_text: KeepsText, preloaded: bytes | None = None
) -> Iterator[Table]:
    """A file in bounded memory. Rows of bare separators count, unless they end the file."""
    blocks = map(_with_line_feeds, read_blocks(source, options.encoding, _BATCH_BYTES, preloaded))
    pending = bytes(next(blocks, b""))
    layout = detect_dialect(pending, source, options)
    for block in chain(blocks, [None]):
        end = len(pending) if block is None else _last_record_end(pending, layout)
        if end > layout.body or block is None:
            body = _Body(pending[:end], layout, source, options, keeps_text)
            table = body.table()
            if block is None:
                empty = table.find_empty_rows()
                ending = np.logical_and.accumulate(empty[::-1])[::-1]
                if layout.width == 1 and (filled := pending.rstrip()).endswith(b'""'):
                    # A quoted blank is a cell, and only the empty lines after it are no rows.
                    ending[: table.rows + 1 - pending.count(b"\n", len(filled))] = False
                if ending.any() and layout.width > 1:
                    count = pluralize(int(ending.sum()), "row")
                    message = f"Left out {count} of bare separators at the end."
                    table.findings.append(Finding("empty_rows", message))
                table = table.drop(ending)
            yield table
            line = layout.first_line + body.line_breaks
            layout = replace(body.layout, body=0, first_line=line, titles=0)
            pending = pending[end:]
        pending += bytes(block or b"")


def _last_record_end(content: bytes, layout: Dialect) -> int:
    """Just past the last line that holds a value and ends outside quotes."""
    filler = b' \r\n"' + layout.separator.encode()
    filled = content.rfind(b"\n") + 1
    while filled and content[filled - 1] in filler:
        filled -= 1
    end = filled and content.find(b"\n", filled) + 1
    if not (layout.quoted and b'"' in content and content.count(b'"', layout.body, end) % 2):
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


class _Body:
    """The rows of a file whose layout is known."""

    def __init__(
        self,
        content: Content,
        layout: Dialect,
        source: str,
        options: ReadOptions,
        keeps_text: KeepsText,
    ) -> None:
        self.layout, self._content, self._source, self._options = layout, content, source, options
        taken = set(layout.names)
        self._names = [
            name or (f"c{i}" if f"c{i}" not in taken else f"unnamed {i}")
            for i, name in enumerate(layout.names, 1)
        ]
        decimal = layout.decimal or "."
        self._numeric = {
            i
            for i, (name, sample) in enumerate(zip(self._names, layout.samples, strict=False))
            if all(is_plain(text, decimal) or is_marker(text) for text in sample)
            and not any(map(is_padded_decimal, sample))
            and (layout.decimal or layout.separator == "," or not doubtful_point(sample))
            # A lone column's markers must stay visible, or its rows would pass for empty ones.
            and not (
                keeps_text(name, sample) or (len(self._names) == 1 and any(map(is_marker, sample)))
            )
        }

    def table(self) -> Table:
        parsed = self._checked_rows()
        self._rows, self.line_breaks = parsed.rows, parsed.line_breaks
        # Text further down, or a code such as 007, means that the first rows misled.
        misread = self._numeric - parsed.columns.keys()
        whole = {i for i in self._numeric - misread if _is_whole(parsed.columns[i])}
        if whole and self._has_padded_codes():
            misread |= whole
        misread |= {i for i in self._numeric - misread if self._is_lossy(i, parsed, i in whole)}
        if misread:
            self._numeric -= misread
            del parsed
            parsed = self._parse()
        layout, columns = self.layout, [parsed.columns[i] for i in range(len(self._names))]
        for name in reversed(layout.names[1:]):
            if name is not None or not self._rows or not find_blanks(columns[-1]).all():
                break
            columns.pop()
        table = Table(
            display_name(self._source),
            dict(zip(self._names, columns, strict=False)),
            self._rows,
            self._locate,
            *(layout.separator, layout.has_header, layout.decimal, self._options.dates),
        )
        _refuse_repeated_header(table)
        if layout.titles:
            message = (
                f"Skipped {pluralize(layout.titles, 'line')} above the table in {table.source}."
            )
            table.findings.append(Finding("title_lines", message))
        return table

    def _is_lossy(self, i: int, parsed: ParsedRows, is_whole: bool) -> bool:
        """Whether floats may hide long codes, or 1.240 beside 980 with its thousands point."""
        values, sample = parsed.columns[i], self.layout.samples[i]
        assert not isinstance(values, StringColumn)
        fits = all(_POINT_AND_THREE.fullmatch(text) or is_marker(text) for text in sample)
        if not (is_whole or fits):
            return False
        largest = np.fmax.reduce(values, initial=0)
        if not (fits and 100 <= largest < 1000) or self._options.decimal:
            return bool(is_whole and 10**MAX_DIGITS <= largest < np.inf)
        are_whole = np.rint(values) == values
        fractional = values[~are_whole & ~np.isnan(values)]
        if not (len(fractional) and np.any(values[are_whole] >= 100)):
            return False
        return bool(
            np.abs(fractional).min() > 1 and np.array_equal(fractional.round(3), fractional)
        )

    def _parse(self) -> ParsedRows:
        return parse_rows(self._content, self.layout, self._numeric)

    def _checked_rows(self) -> ParsedRows:
        try:
            parsed = self._parse()
            if parsed.is_regular:
                return parsed
        except (pd.errors.ParserError, UnicodeDecodeError):
            parsed = None
        parsed_as = self.layout
        self.layout = self._careful_layout()
        if parsed is not None and self.layout == parsed_as:
            return parsed
        try:
            return self._parse()
        except pd.errors.ParserError as error:
            raise UserError(f"Cannot read {display_name(self._source)}: {error}") from None

    def _careful_layout(self) -> Dialect:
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

    def _has_padded_codes(self) -> bool:
        """Whether any field starts with a zero and another digit."""
        body, separator = self.layout.body, ord(self.layout.separator)

        def holds_one(part: slice) -> bool:
            with view_bytes(self._content, body + part.start, body + part.stop + 2) as view:
                text = np.frombuffer(view, np.uint8)
                starts = (text[:-2] == separator) | (text[:-2] <= ord('"'))
                return bool(np.any(starts & (text[1:-1] == ord("0")) & (text[2:] - ord("0") < 10)))

        return any(map_blocks(holds_one, len(self._content) - body, _SCAN_BYTES))

    def _text(self) -> str:
        return decode_text(self._content[self.layout.body :], self._source, self.layout.first_line)

    @cached_property
    def _lines(self) -> list[int]:
        return [first for first, _, _ in rows_with_lines(self._text(), self.layout)]

    def _locate(self, row: int) -> str:
        line = row + 1
        # Only blank lines and quoted line breaks set rows and lines apart.
        line_count = self.line_breaks + (self._content[-1:] != b"\n")
        if line_count != self._rows and row < len(self._lines):
            line = self._lines[row]
        return f"line {self.layout.first_line - 1 + line}"


def _is_whole(values: Column) -> bool:
    return not (isinstance(values, StringColumn) or np.any(np.abs(np.modf(values[:1000])[0]) > 0))


def _refuse_repeated_header(table: Table) -> None:
    """Files that were joined end to end would otherwise gain a row of names."""
    repeats = np.full(table.rows, table.has_header and len(table.columns) > 1)
    for name, column in table.columns.items():
        if not isinstance(column, StringColumn) or name not in column.values:
            return
        repeats &= column.codes == column.values.index(name)
    if repeats.any():
        where = table.locate(int(repeats.argmax()))
        raise UserError(f"The header of {table.source} is repeated on {where}.", "Remove it there.")
