"""How a file is laid out, judged from its start: separator, titles, header and decimal mark."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec, module_from_spec
from itertools import islice, pairwise, zip_longest
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.limits import MAX_CELL_CHARACTERS, MAX_COLUMNS
from mlcli.io.content import Content, decode_text, display_name, not_text
from mlcli.io.dates import looks_like_date
from mlcli.io.numbers import detect_decimal_mark, is_marker, is_number


def _load_private_csv() -> Any:
    """Load a second instance of the csv module, with a field size limit of its own."""
    spec = find_spec(csv.reader.__module__)
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL_CHARACTERS)
    return module


_csv = _load_private_csv()


# In order of preference when they fit equally well: a comma may be a decimal comma.
_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_HEAD_BYTES = 1 << 18
_SAMPLE_ROWS = 200
_MAX_TITLES = 40
_SAMPLE_CELLS = 10_000
_BOM = b"\xef\xbb\xbf"
_STRUCTURED = re.compile(r'\s*(?:(\[\s*)?\{\s*"|(<\?xml|<!doctype|<html))', re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said about a file's layout."""

    # None expects a header, and refuses a first row that looks like data.
    header: bool | None = None
    sep: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    # Names that the caller will look for, which vouch for a header.
    expected: tuple[str, ...] = ()
    # The one column that is needed, if so; a file of that alone may have commas in its values.
    lone: tuple[str, ...] = ()
    # For a file without a header, the lists of names that its columns may have.
    positions: tuple[tuple[str, ...], ...] = ()
    # The columns that will be copied to the output, and so keep their spaces and Unicode form.
    kept: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dialect:
    """The layout of a CSV file."""

    separator: str
    quoted: bool
    # None for a column without a name.
    names: tuple[str | None, ...]
    has_header: bool
    # Where the rows begin, in bytes and as a line number.
    body: int
    first_line: int
    titles: int
    # The usual number of fields in a row, and the most among the first rows.
    usual_width: int
    width: int
    decimal: str | None
    # The distinct values that each column starts with.
    samples: tuple[frozenset[str], ...]
    is_verbatim: bool = False


def normalize_text(text: str) -> str:
    """Without the spaces around it, and in one Unicode form."""
    text = text.strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text).strip("\u200b\ufeff")


def read_records(
    text: str, separator: str, quoting: bool = True
) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and fields of each record."""
    reader = _csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    last = 0
    try:
        for fields in reader:
            yield last + 1, (last := reader.line_num), fields
    except _csv.Error:
        raise UserError(
            f"A cell near line {last + 1} has over {MAX_CELL_CHARACTERS:,} characters.",
            "Look for a quote that is never closed.",
        ) from None


def read_head(content: Content, source: str) -> tuple[int, str]:
    """Where the text starts, and its first whole lines."""
    start = len(_BOM) if content[:3] == _BOM else 0
    end = content.find(b"\n", max(_HEAD_BYTES, 4 * content.find(b"\n")))
    head = decode_text(content[start : len(content) if end < 0 else end + 1], source)
    name = display_name(source)
    if "\0" in head:
        raise not_text(source, "UTF-8", ": it holds zero bytes")
    if not head.strip():
        raise UserError(f"{name} is empty.")
    if structured := _STRUCTURED.match(head):
        kind = "HTML or XML" if structured[2] else "JSON"
        raise UserError(f"{name} is {kind}, not a CSV file.", "Save it as CSV first.")
    return start, head


def parse_separator(options: ReadOptions) -> str | None:
    separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(options.sep or "", options.sep)
    if separator is not None and not re.fullmatch(r'[^"0-9\r\n\x80-\U0010ffff]', separator):
        raise UserError(f"--sep must be one character or 'tab', not {quote(separator)}.")
    return separator


def detect_dialect(content: Content, source: str, options: ReadOptions) -> Dialect:
    start, head = read_head(content, source)
    lines = io.StringIO(head, newline="").readlines()
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.IGNORECASE)
    given = parse_separator(options) or (declared and declared[1])
    if not given and normalize_text(lines[0]).strip('"').casefold() in map(
        str.casefold, options.lone
    ):
        given = _NO_SEPARATOR
    separator, quoting = max(
        (
            (mark, quoting)
            for mark in given or _SEPARATORS
            for quoting in ((True, False) if mark == "\t" else (True,))
        ),
        key=lambda choice: _regularity(head, *choice),
    )
    if not given and not _regularity(head, separator, quoting):
        separator, quoting = "\t" if "\t" in head or head.count(",") > len(lines) / 9 else ",", True
    rows = [
        row
        for row in islice(read_records(head, separator, quoting), _SAMPLE_ROWS)
        if _filled(row[2])
    ]
    if declared:
        rows = rows[1:]
    if not rows:
        raise UserError(f"{display_name(source)} is empty.")
    usual_width = Counter(len(row[2]) for row in reversed(rows)).most_common(1)[0][0]
    if usual_width > MAX_COLUMNS:
        raise UserError(f"{usual_width:,} columns are more than the limit, {MAX_COLUMNS:,}.")

    all_named = bool(options.positions) and set(map(normalize_text, rows[0][2])) <= set(
        options.positions[0]
    )
    has_header = options.header is not False or all_named
    titles = _count_titles(rows, usual_width, has_header, options)
    first_line, last_line, first = rows[titles]
    body = [row[2] for row in rows[titles + has_header :][: max(10, _SAMPLE_CELLS // usual_width)]]
    cells = [
        [normalize_text(cell) for cell in column] for column in zip_longest(*body, fillvalue="")
    ]
    names: tuple[str | None, ...] = (None,) * usual_width
    if has_header:
        names = tuple(" ".join(normalize_text(name).splitlines()) or None for name in first)
        # A header that recurs, as in files joined end to end, is refused later by its line.
        recurs = first in body and not any(map(is_number, first)) and any(map(is_number, body[0]))
        is_data = not recurs and _looks_like_data(names, cells, options.expected)
        if options.header is None and is_data:
            raise UserError(
                f"Line {first_line} of {display_name(source)} looks like data, not column names.",
                "Add --no-header to name the columns c1, c2, ...; or --header if these are names.",
            )
        _refuse_duplicates(names, source, first_line)
    elif options.positions:
        names = match_names_by_position(options.positions, usual_width, source, not any(cells[-1]))
    skipped = last_line if has_header else first_line - 1
    width = max(len(names), len(cells))
    samples = tuple(map(frozenset, cells)) + (frozenset(),) * (width - len(cells))
    decimal = options.decimal
    if decimal is None:
        numeric = (texts for texts in samples if all(is_number(t) or is_marker(t) for t in texts))
        decimal = _choose_decimal_mark(list(numeric), separator)
    return Dialect(
        separator=separator,
        quoted=quoting,
        names=names,
        has_header=has_header,
        body=start + len("".join(lines[:skipped]).encode()),
        first_line=skipped + 1,
        titles=titles,
        usual_width=usual_width,
        width=width,
        decimal=decimal,
        samples=samples,
        is_verbatim=bool(options.kept),
    )


def _choose_decimal_mark(samples: Sequence[frozenset[str]], separator: str) -> str | None:
    # Between commas, a cell such as 3,7 may be a list, and so counts only where no point does.
    if separator == "," and any(detect_decimal_mark(texts) == "." for texts in samples):
        return "."
    return detect_decimal_mark(text for texts in samples for text in texts)


def match_names_by_position(
    positions: Sequence[tuple[str, ...]], width: int, source: str, ends_empty: bool = False
) -> tuple[str, ...]:
    fitting = [names for names in positions if len(names) in (width, width - ends_empty)]
    if not fitting or fitting[0][: len(fitting[-1])] != fitting[-1]:
        counts = " or ".join(dict.fromkeys(str(len(names)) for names in positions))
        raise UserError(
            f"{display_name(source)} has no header, and its {width} columns cannot be matched to "
            f"the {counts} that the model was trained with.",
            "Give it a header, and add --header.",
        )
    return fitting[0]


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _regularity(head: str, separator: str, quoting: bool) -> float:
    """The share of the first rows that have the usual number of fields, if that is several."""
    if separator not in head:
        return 0
    rows = (row[2] for row in islice(read_records(head, separator, quoting), 40))
    widths = Counter(len(fields) for fields in rows if len(fields) > 1 or _filled(fields))
    width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(1, 0))
    return count / widths.total() if width > 1 else 0


def _count_titles(
    rows: list[tuple[int, int, list[str]]], width: int, has_header: bool, options: ReadOptions
) -> int:
    """Titles, comments and export details stand above the table, and fill less than a row."""
    usual = Counter(_filled(fields) for _, _, fields in reversed(rows)).most_common(1)[0][0]
    wanted = {name.casefold() for name in options.expected}
    for count, (_, _, fields) in enumerate(rows[:_MAX_TITLES]):
        filled, leads = _filled(fields), bool(fields[0].strip())
        # Without a header, a lone cell could also be a short row, which must not be lost.
        is_lone = (
            len(fields) == 1
            and not (options.positions and not has_header)
            and not is_number(normalize_text(fields[0]))
        )
        is_title = len(fields) != width and (fields[0].startswith("#") or is_lone)
        is_named = filled > 1 and wanted & {normalize_text(field).casefold() for field in fields}
        if has_header and filled < usual and not is_named:
            # A header names every column but a row index, so the true one is still to come.
            later = (row[2] for row in rows[count + 1 : _MAX_TITLES])
            full = next((row for row in later if _filled(row) >= usual - (not row[0])), None)
            names_follow = full is not None and not any(map(is_number, full))
            is_sparse = filled < usual - 1 or (leads and filled <= 2 and len(fields) != width)
            is_title |= (leads and filled == 1) or (is_sparse and names_follow)
        if not is_title:
            return count
    return 0


def _looks_like_data(
    names: Sequence[str | None], cells: Sequence[list[str]], expected: Sequence[str]
) -> bool:
    wanted = {name.casefold() for name in expected}
    like_data = like_names = 0
    for name, column in zip(names, cells, strict=False):
        values = {cell for cell in column if not is_marker(cell)}
        if name is None or is_marker(name) or not values:
            continue
        for is_kind in (is_number, looks_like_date):
            if all(map(is_kind, values)):
                if not is_kind(name):
                    return False
                like_data += 1
                break
        else:
            if name.casefold() in wanted and name not in values:
                return False
            like_data += name in values
            like_names += name not in values and 4 * len(values) < len(column)
    # Columns named 0, 1, 2 or 2019, 2020, 2021 are named all the same.
    whole = [int(name) for name in names if name and re.fullmatch(r"[0-9]{1,9}", name)]
    counts_up = len(whole) > 2 and all(b == a + 1 for a, b in pairwise(whole))
    return like_data > like_names and not (counts_up and len(whole) >= like_data)


def _refuse_duplicates(names: Sequence[str | None], source: str, line: int) -> None:
    for name, count in Counter(names).items():
        if name is not None and count > 1:
            raise UserError(
                f"Line {line} of {display_name(source)} names {count} columns {quote(name)}.",
                "Give each duplicate a name of its own, or remove it.",
            )
