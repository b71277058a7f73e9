"""A file with one basket a line: telling it from a table, and reading it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice, pairwise

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io.content import Content, decode_text, display_name
from mlcli.io.csv.dialect import (
    ReadOptions,
    normalize_text,
    parse_separator,
    read_head,
    read_records,
)
from mlcli.io.extra_rows import is_summary_line
from mlcli.io.numbers import is_marker, is_number
from mlcli.io.table import BLANK, StringColumn

_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 300
_MANY_LABELS = 30
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
# Lines of numbers between spaces, below any titles.
_NUMBERED_ITEMS = re.compile(r"(?:(?:.*\n){1,5}?(?=(?:[0-9]+ [0-9 ]+\r?\n){3}))??[0-9 \r\n]+")
_MAX_TITLES = 20
_TITLE_MARKS = re.compile(r"^#|:$|: |\b\d{4}-\d\d-\d\d|\b\d\d?[/.]\d\d?[/.]\d{4}\b")
_TITLE_WORDS = re.compile(
    r"\b(report|export(ed)?|generated|data|sales|baskets|transactions|orders|purchases)\b",
    re.IGNORECASE,
)
_HEADING = re.compile(
    r"(item|product|article)(\(s\)|[ _.#]?\d+)|(item|product|article|basket|transaction)s|basket",
    re.IGNORECASE,
)


def _sample(
    content: Content, source: str, options: ReadOptions
) -> tuple[int, str, list[list[str]]]:
    """Where the lines begin, their separator, and the fields of the first ones."""
    start, head = read_head(content, source)
    if declared := _DECLARED.match(head):
        start, head = start + len(declared[0].encode()), head[declared.end() :]
    marks = parse_separator(options) or (declared and declared[1]) or _SEPARATORS
    if marks == _SEPARATORS and _NUMBERED_ITEMS.fullmatch(head):
        marks = " "
    samples = {
        mark: [row[2] for row in islice(read_records(head, mark), _SAMPLE_LINES)] for mark in marks
    }
    # The separator divides the most lines; a comma is the likeliest where none does.
    mark = max(
        marks, key=lambda mark: sum(len(row) > 1 for row in samples[mark]) or (mark == ",") / 2
    )
    rows = [[normalize_text(field) for field in row] for row in samples[mark]]
    return start, mark, rows


def _count_unshared(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """Count the first rows that have no item of another row, and no `known` one."""
    counts = Counter(filter(None, chain(known, *rows)))
    return next((i for i, row in enumerate(rows) if any(counts[x] > 1 for x in row)), len(rows))


def _count_titles(rows: Sequence[Sequence[str]], known: Collection[str], is_careful: bool) -> int:
    """Count the first rows that are titles: they share no item with others, and read like one.

    Unless `is_careful`, it is enough to be a lone cell with more words than any item has.
    """
    baskets, end = [[*filter(None, row)] for row in rows], _count_unshared(rows, known)
    if not 0 < end <= min(_MAX_TITLES, len(rows) - 1):
        return 0
    most_words = max(len(text.split()) for text in chain(known, *baskets[end:]))
    has_gaps = any(after and not before for before, after in pairwise(baskets[end:]))
    titles = 0
    for i, cells in enumerate(baskets[:end]):
        if name_items(cells):
            return i
        if not cells:
            # An empty line ends the titles, unless such lines also part the baskets.
            if titles == i or not (has_gaps or is_careful or max(map(len, baskets[:i])) > 2):
                titles = i + 1
        elif len(cells) == 1:
            is_wordy = not is_careful and len(cells[0].split()) > most_words
            if is_wordy or _TITLE_MARKS.search(cells[0]) or _TITLE_WORDS.search(cells[0]):
                titles = i + 1
        elif cells[0].startswith("#") or (len(cells) == 2 and any(map(_TITLE_MARKS.search, cells))):
            titles = i + 1
    return titles


def first_names(content: Content, source: str, options: ReadOptions) -> list[str]:
    """The fields among which a header would be, allowing for titles above it."""
    return list(chain.from_iterable(islice(filter(any, _sample(content, source, options)[2]), 10)))


def looks_like_lines(content: Content, source: str, options: ReadOptions) -> bool:
    """Baskets vary in size, leave no gaps, repeat no item, and have one in any position."""
    rows = _sample(content, source, options)[2]
    rows = [row for row in rows[_count_titles(rows, (), False) :] if any(row)]
    baskets = [[field for field in row if field and not is_marker(field)] for row in rows]
    sizes = Counter(map(len, baskets))
    widest = max(sizes, default=0)
    if widest < 2:
        return True
    gaps = sum(row[: len(items)] != items for row, items in zip(rows, baskets, strict=True))
    repeats = sum(len(set(items)) < len(items) for items in baskets) > 0.3 * len(rows)
    if name_items(baskets[0]) and not repeats:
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
    start, separator, top_rows = _sample(content, source, options)
    titles = _count_titles(top_rows, known, bool(known) or options.header is False)
    if options.header:
        # The header itself may read like a title.
        filled = [i for i in range(_count_unshared(top_rows, known)) if any(top_rows[i])]
        titles = min(titles, max(filled, default=0))
    if count := sum(map(any, top_rows[:titles])):
        first_title = quote(",".join(filter(None, next(filter(any, top_rows)))), 40)
        message = f"Skipped {pluralize(count, 'line')} above the baskets, from {first_title}."
        findings.append(Finding("title_lines", message))
    text, name = decode_text(content[start:], source), display_name(source)
    lines, rows = [], []
    for first, last, fields in islice(read_records(text, separator), titles, None):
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
    body = owners < _find_footer(owners, entries, known, findings)
    owners, entries = owners[body], entries[body]
    top, last = int(owners[0]), int(owners[-1])
    where = f"Line {lines[top]} of {name}"
    has_header = options.header
    if has_header is None and top < last:
        has_header = _is_header(entries[owners == top], entries, known, where, findings)
    skipped = top + 1 if has_header else 0
    if skipped > last:
        raise UserError(f"{name} has a header but no baskets.")
    body = owners >= skipped
    owners, entries = drop_labels(owners[body] - skipped, entries[body], known, findings)
    return lines[skipped : last + 1], *split_item_lists(owners, entries, known)


def _entries(rows: Sequence[Sequence[str]]) -> tuple[Array, StringColumn]:
    entries = StringColumn.from_texts(np.array([*chain.from_iterable(rows)], object))
    filled = entries.codes != BLANK
    return np.repeat(np.arange(len(rows)), [*map(len, rows)])[filled], entries[filled]


def _find_footer(
    owners: Array, entries: StringColumn, known: Collection[str], findings: list[Finding]
) -> int:
    """Find where the closing totals and notes begin. Their labels are items of no other line."""
    end = len(owners)
    while start := int(np.searchsorted(owners, owners[end - 1])):
        cells = [entries.values[code] for code in entries.codes[start:end]]
        if (
            entries.counts[entries.codes[start]] > 1
            or cells[0] in known
            or not is_summary_line(cells)
        ):
            break
        message = f"Left out a total or note below the baskets: {quote(','.join(cells), 40)}."
        findings.append(Finding("summary_rows", message))
        end = start
    return int(owners[end - 1]) + 1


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


def name_items(names: Sequence[str]) -> bool:
    """Whether these read like "Item 1, Item 2" or "ID, Items"."""
    return bool(names) and all(map(_HEADING.fullmatch, names[1:] or names))


def _are_headings(names: Sequence[str], entries: StringColumn) -> bool:
    """Also the "0, 1, 2" or "V1, V2" that programs write, unless items are numbered so too."""
    numbers = [int(m[1]) if (m := re.search(r"(\d{1,9})$", name)) else -2 for name in names]
    if numbers[-1] >= 0 and _are_numbered([text for text in entries.values if text not in names]):
        return False
    counts_up = len(names) > 1 and all(b == a + 1 for a, b in pairwise(numbers))
    return counts_up or name_items(names)


def _are_numbered(texts: Iterable[str]) -> bool:
    return all(text[-1].isdigit() for text in texts)


def drop_labels(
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
