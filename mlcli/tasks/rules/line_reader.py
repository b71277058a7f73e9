"""A file with one basket a line: telling it from a table, and reading it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice, pairwise

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.io.content import Content, decode_text, display_name
from mlcli.io.csv.dialect import (
    ReadOptions,
    normalize_text,
    parse_separator,
    read_head,
    read_records,
)
from mlcli.io.numbers import is_marker, is_number
from mlcli.io.table import BLANK, StringColumn

_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 300
_MANY_LABELS = 30
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_HEADING = re.compile(
    r"(item|product|article)(\(s\)|[ _.#]?\d+)|(item|product|article|basket|transaction)s|basket",
    re.IGNORECASE,
)


def _sample(
    content: Content, source: str, options: ReadOptions
) -> tuple[int, str, list[list[str]]]:
    """Where the lines begin, their separator, and the fields of the first that hold any."""
    start, head = read_head(content, source)
    if declared := _DECLARED.match(head):
        start, head = start + len(declared[0].encode()), head[declared.end() :]
    marks = parse_separator(options) or (declared and declared[1]) or _SEPARATORS
    if marks == _SEPARATORS and re.fullmatch(r"[0-9 \r\n]+", head):
        marks = " "
    samples = {
        mark: [row[2] for row in islice(read_records(head, mark), _SAMPLE_LINES)] for mark in marks
    }
    # The separator divides the most lines; a comma is the likeliest where none does.
    mark = max(
        marks, key=lambda mark: sum(len(row) > 1 for row in samples[mark]) or (mark == ",") / 2
    )
    rows = [[normalize_text(field) for field in row] for row in samples[mark]]
    return start, mark, [row for row in rows if any(row)]


def first_names(content: Content, source: str, options: ReadOptions) -> list[str]:
    """The fields among which a header would be, allowing for titles above it."""
    return list(chain.from_iterable(_sample(content, source, options)[2][:10]))


def looks_like_lines(content: Content, source: str, options: ReadOptions) -> bool:
    """Baskets vary in size, leave no gaps, repeat no item, and have one in any position."""
    rows = _sample(content, source, options)[2]
    baskets = [[field for field in row if field and not is_marker(field)] for row in rows]
    sizes = Counter(map(len, baskets))
    widest = max(sizes, default=0)
    if widest < 2:
        return True
    gaps = sum(row[: len(items)] != items for row, items in zip(rows, baskets, strict=True))
    repeats = sum(len(set(items)) < len(items) for items in baskets) > 0.3 * len(rows)
    if _name_items(baskets[0]) and not repeats:
        # Beside a heading such as "items", a first column that repeats names the transaction.
        return widest > 2 or len(sizes) > 1 or len({row[0] for row in rows}) > 0.9 * len(rows)
    counts = Counter(chain.from_iterable(baskets))
    places = Counter(item for _, item in {pair for items in baskets for pair in enumerate(items)})
    mixed = sum(count for item, count in counts.items() if places[item] > 1) / counts.total()
    usual, usual_count = sizes.most_common(1)[0]
    top = next(items for items in baskets if len(items) >= usual)
    has_names = len(top) == widest and all(counts[name] == 1 for name in top)
    if usual_count > 0.9 * len(rows):
        return mixed > 0.5 and not (gaps or has_names or repeats or any(map(is_number, counts)))
    is_packed, is_shuffled = gaps < 0.1 * len(rows), mixed > 0.2 and not repeats
    if has_names:
        return is_packed and is_shuffled and len(sizes) > 2
    is_ragged = Counter(map(len, rows)).most_common(1)[0][1] <= 0.9 * len(rows)
    is_varied = len(sizes) > 3 and 2 * min(sizes) <= widest
    return is_ragged or (is_packed and (is_shuffled or is_varied))


def read_lines(
    content: Content,
    source: str,
    options: ReadOptions,
    known: Collection[str],
    findings: list[Finding],
) -> tuple[list[int], Array, StringColumn]:
    """Each basket's line, and each entry's basket and item. `known` items are never a header."""
    start, separator, _ = _sample(content, source, options)
    text, name = decode_text(content[start:], source), display_name(source)
    lines, rows = [], []
    for first, last, fields in read_records(text, separator):
        if last > first:
            raise UserError(
                f"Line {first} of {name} opens a quote that would swallow the baskets after it.",
                'Close the quote or remove it. Inside a quoted item, write a quote as "".',
            )
        if len(fields) > 1 or (fields and fields[0].strip()):
            lines.append(first)
            rows.append(fields)
    owners, entries = _entries(rows)
    if not len(owners):
        raise UserError(f"{name} is empty.")
    top, last = int(owners[0]), int(owners[-1])
    where = f"Line {lines[top]} of {name}"
    has_header = options.header
    if has_header is None and top < last:
        has_header = _is_header(entries[owners == top], entries, known, where, findings)
    skipped = top + 1 if has_header else 0
    if skipped > last:
        raise UserError(f"{name} has a header but no baskets.")
    body = owners >= skipped
    owners, entries = _without_labels(owners[body] - skipped, entries[body], known, findings)
    return lines[skipped : last + 1], *split_item_lists(owners, entries, known)


def _entries(rows: Sequence[Sequence[str]]) -> tuple[Array, StringColumn]:
    entries = StringColumn.from_texts(np.array([*chain.from_iterable(rows)], object))
    filled = entries.codes != BLANK
    return np.repeat(np.arange(len(rows)), [*map(len, rows)])[filled], entries[filled]


def _is_header(
    first: StringColumn,
    entries: StringColumn,
    known: Collection[str],
    where: str,
    findings: list[Finding],
) -> bool:
    """A first line is a basket unless it reads like headings and shares no item with the rest."""
    names = first.texts().tolist()
    if (entries.counts[first.codes] > 1).any() or set(names) & set(known):
        return False
    line = f"{where}, {quote(','.join(names), 40)},"
    if is_header := _are_headings(names, entries):
        message = f"{line} was taken for a header. --no-header keeps it as a basket."
        findings.append(Finding("header", message))
    elif not known:
        message = f"{line} shares no item with the others. If it is a header, add --header."
        findings.append(Finding("header", message))
    return is_header


def _name_items(names: Sequence[str]) -> bool:
    """Whether these read like "Item 1, Item 2" or "ID, Items"."""
    return bool(names) and all(map(_HEADING.fullmatch, names[1:] or names))


def _are_headings(names: Sequence[str], entries: StringColumn) -> bool:
    """Also the "0, 1, 2" or "V1, V2" that programs write, unless items are numbered so too."""
    numbers = [int(m[1]) if (m := re.search(r"(\d{1,9})$", name)) else -2 for name in names]
    if numbers[-1] >= 0 and _are_numbered([text for text in entries.values if text not in names]):
        return False
    counts_up = len(names) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    return counts_up or _name_items(names)


def _are_numbered(texts: Iterable[str]) -> bool:
    return all(text[-1].isdigit() for text in texts)


def _without_labels(
    owners: Array, entries: StringColumn, known: Collection[str], findings: list[Finding]
) -> tuple[Array, StringColumn]:
    """Without first fields, such as 17 or T17, that only number the baskets."""
    leads = np.diff(owners, prepend=-1) > 0
    labels = entries.codes[leads]
    if len(labels) < 3 or leads.all() or (entries.counts[labels] > 1).any():
        return owners, entries
    texts = entries[leads].texts()
    # Where the items are numbered too, a few distinct ones prove nothing.
    is_chance = len(labels) < _MANY_LABELS and _are_numbered(entries.values)
    if is_chance or not _are_numbered(texts) or set(texts) & set(known):
        return owners, entries
    message = f"Left out the first field of each line, such as {quote(texts[0])}: it is an ID."
    findings.append(Finding("id_column", message))
    return owners[~leads], entries[~leads]


def split_item_lists(
    owners: Array, entries: StringColumn, known: Collection[str]
) -> tuple[Array, StringColumn]:
    """Where every basket is a single cell such as "milk, bread", the items that those list."""
    if (np.diff(owners) == 0).any():
        return owners, entries
    items = set(known)
    mark = max(_SEPARATORS, key=lambda mark: sum(mark in text for text in entries.values))
    lists = [[text] if text in items else text.split(mark) for text in entries.values]
    places, listed = _entries([lists[code] for code in entries.codes])
    return owners[places], listed
