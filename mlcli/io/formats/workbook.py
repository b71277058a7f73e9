"""A sheet of a workbook. People lay one out as they do a CSV file, so it is read as one."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.limits import FEWER_ROWS, require_memory
from mlcli.io.content import Content, display_name, open_seekable
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import KeepsText, read_batches, read_table
from mlcli.io.formats.typed import require_room
from mlcli.io.frame import MAX_EXACT
from mlcli.io.numbers import detect_decimal_mark
from mlcli.io.source import CsvSource
from mlcli.io.table import Table, fold_name

_SAMPLE_ROWS = 200
# A formula that gives text has the type "str", and may rightly give none.
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+[0-9]+)"(?![^>]*t="str")[^>]*>'
    rb"<f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"
)
_DIMENSION = re.compile(rb'<dimension ref="(?:[A-Z]+[0-9]+:)?([A-Z]{1,3})([0-9]{1,7})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]*><[vfi]')
_MANY_CELLS = 20_000_000
# zipfile raises a RuntimeError for an unknown version, and expat a ValueError for an encoding.
_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, LookupError, RuntimeError, ValueError),
)


@dataclass(frozen=True)
class _SheetText:
    """A sheet as CSV with a line for each row, and the decimal mark of its numbers."""

    content: bytes
    decimal: str
    filled_rows: list[int]
    # Its first numeric cells of up to three decimals, as they are spelled.
    numbers: frozenset[str]


@dataclass
class WorkbookSource(CsvSource):
    """An Excel or OpenDocument workbook. Its fingerprint is that of the sheet's values."""

    option = "sheet"

    def read_content(self, encoding: str | None) -> Content:
        return self._text.content

    def adapt_options(self, options: ReadOptions) -> ReadOptions:
        decimal = self._text.decimal
        return replace(options, sep=_choose_separator(decimal), decimal=decimal)

    def adapt_keeps_text(self, keeps_text: KeepsText) -> KeepsText:
        """A numeric cell of 1.125 is no 1125, whatever marks a model's training file had."""
        return lambda name, sample: keeps_text(name, sample - self._text.numbers)

    def read_batches(self, options: ReadOptions, keeps_text: KeepsText) -> Iterator[Table]:
        options, keeps_text = self.adapt_options(options), self.adapt_keeps_text(keeps_text)
        table = read_table(self._text.content, self.name, options, keeps_text)
        if len(table.columns) == 1:
            # An empty cell of a lone column is a row, as it is in CSV.
            options = replace(options, encoding=None)
            yield from read_batches(self.name, options, keeps_text, self._text.content)
            return
        places = self._text.filled_rows[-(table.rows + table.has_header) :]
        if table.rows and (gaps := places[-1] - places[0] + 1 - len(places)):
            message = f"Left out {pluralize(gaps, 'empty row')} inside the table of {table.source}."
            table.findings.append(Finding("empty_rows", message))
        yield table

    def holds_other_tables(self) -> bool:
        return len(self._open(self._read_bytes()).sheet_names) > 1

    @cached_property
    def _text(self) -> _SheetText:
        sheet = self._load_sheet()
        rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
        top, left = sheet.start or (0, 0)
        # A cell that is merged down a column stands for each of its rows.
        for (first, column), (last, _) in self._list_merged(sheet):
            if 0 <= first - top < len(rows) and 0 <= column - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
        # Numbers are written with the mark of those that the sheet holds as text.
        texts = (cell for row in rows[:_SAMPLE_ROWS] for cell in row if isinstance(cell, str))
        decimal = self.decimal or detect_decimal_mark(texts) or "."
        text = io.StringIO()
        text.write("\n" * top)
        writer = csv.writer(text, delimiter=_choose_separator(decimal), lineterminator="\n")
        writer.writerows([_spell_cell(cell, decimal) for cell in row] for row in rows)
        filled_rows = [i for i, row in enumerate(rows) if row.count("") < len(row)]
        floats = {cell for row in rows[:_SAMPLE_ROWS] for cell in row if isinstance(cell, float)}
        numbers = frozenset(_spell_cell(cell, decimal) for cell in floats if round(cell, 3) == cell)
        return _SheetText(text.getvalue().encode(), decimal, filled_rows, numbers)

    def _list_merged(self, sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
        try:
            return sheet.merged_cell_ranges
        except CalamineError:
            return []

    def _read_bytes(self) -> bytes:
        with open_seekable(self.name, self.preloaded) as file:
            return file.read()

    def _open(self, content: bytes) -> CalamineWorkbook:
        try:
            return CalamineWorkbook.from_filelike(io.BytesIO(content))
        except PasswordError:
            raise UserError(f"{self._label} has a password.", "Save it without one.") from None
        except CalamineError:
            raise self._make_damage_error() from None

    @property
    def _label(self) -> str:
        return display_name(self.name)

    def _make_damage_error(self) -> UserError:
        return UserError(
            f"{self._label} is damaged, has a password, or is not a workbook.",
            "If it is a zip archive, unpack it first.",
        )

    def _load_sheet(self) -> CalamineSheet:
        content = self._read_bytes()
        book = self._open(content)
        listed = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        names = [one.name for one in listed]
        wanted = [name for name in names if fold_name(name) == fold_name(self.sheet or "")]
        visible = [one.name for one in listed if one.visible == SheetVisibleEnum.Visible]
        try:
            sheets = [_read_sheet(book, content, name) for name in wanted or visible]
            sheets = [sheet for sheet in sheets if sheet.height]
            if self.sheet is not None and not wanted and (self.is_alone or len(sheets) != 1):
                raise unknown_name_error("sheet", self.sheet, names, f" in {self._label}")
            if len(sheets) > 1:
                shown = join_limited([quote(sheet.name) for sheet in sheets], 30)
                raise UserError(
                    f"{self._label} has several sheets: {shown}.", "Choose one with --sheet NAME."
                )
            if not sheets:
                what = f"Sheet {quote(wanted[0])} of {self._label}" if wanted else self._label
                raise UserError(f"{what} is empty.")
            if cell := _UNCALCULATED.search(_read_sheet_xml(content, sheets[0].name)):
                raise UserError(
                    f"Cell {cell[1].decode()} of {self._label} has a formula without its value.",
                    "Open the file in a spreadsheet program and save it, which calculates them.",
                )
        except _DAMAGE:
            raise self._make_damage_error() from None
        return sheets[0]


def _read_sheet(book: CalamineWorkbook, content: bytes, name: str) -> CalamineSheet:
    """calamine allocates every cell up to the last, and ends the process if it cannot."""
    xml = _read_sheet_xml(content, name)
    # The stated size also counts cells that only have a format.
    if _count_cells(_DIMENSION.findall(xml[:4096])) > _MANY_CELLS:
        require_room(_count_cells(_FILLED_CELL.findall(xml)), f"sheet {quote(name)}")
    is_open_document = b"application/vnd.oasis.opendocument" in content[:100]
    return book.get_sheet_by_name(name, load_merged_cells=not is_open_document)


def _count_cells(references: list[tuple[bytes, bytes]]) -> int:
    """Count the cells up to the last column and the last row among these, such as (AB, 12)."""
    letters = max((column for column, _ in references), key=lambda c: (len(c), c), default=b"")
    width = sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
    return int(width * max((int(row) for _, row in references), default=0))


def _read_sheet_xml(content: bytes, name: str) -> bytes:
    """Read a sheet of an xlsx file. Other workbooks give nothing."""
    if not content.startswith(b"PK"):
        return b""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return b""
        require_memory(sum(one.file_size for one in archive.infolist()), "The workbook", FEWER_ROWS)
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = [
            v for s in sheets if s.get("name") == name for k, v in s.items() if k.endswith("}id")
        ]
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
            if link.get("Id") in ids:
                return archive.read(str(PurePosixPath("/xl", link.attrib["Target"]))[1:])
    return b""


def _choose_separator(decimal: str) -> str:
    return ";" if decimal == "," else ","


def _spell_cell(cell: Any, decimal: str) -> str:
    if isinstance(cell, str):
        # A lone carriage return would make the reader take each one for the end of a line.
        return cell.replace("\r", "\n") if "\r" in cell and "\n" not in cell else cell
    if isinstance(cell, float):
        is_whole = cell.is_integer() and abs(cell) < MAX_EXACT
        return str(int(cell)) if is_whole else repr(cell).replace(".", decimal)
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return f"-{clock}" if cell.days < 0 else clock
    return cell.value if isinstance(cell, CellError) else str(cell)
