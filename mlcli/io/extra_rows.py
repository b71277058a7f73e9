"""Rows that are not data: more header rows above a table, and totals and notes below it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, islice, pairwise

import numpy as np

from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io import dates, numbers
from mlcli.io.amounts import find_amount
from mlcli.io.date_format import looks_like_date
from mlcli.io.number_format import choose_decimal_marks, choose_number_format, count_shapes
from mlcli.io.table import BLANK, Column, StringColumn, Table, find_blanks, to_strings

_MAX_HEADER_ROWS, _MAX_FOOTER_ROWS, _SAMPLE_ROWS = 3, 10, 50
# Among fewer rows, an ordinary one often stands out or adds up the others by chance.
_FEW_ROWS = 8
_TOTAL_WORD = (
    r"(?:(?:grand|sub|overall)[ -]?)?totals?|sum|summe|gesamt(?:summe|ergebnis)?|insgesamt|totaal"
    r"|totale|totalt|total g[eé]n[eé]ral|suma|razem|итого|всего|合计|合計|总计|総計"
)
_STATISTIC = r"average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|std\.? ?dev|mittelwert"
_BARE_LABEL = re.compile(rf"\W*(?:{_TOTAL_WORD}|{_STATISTIC})\W*", re.IGNORECASE)
_TOTAL = re.compile(rf"\W*(?:{_TOTAL_WORD})\W*", re.IGNORECASE)
_LABEL = re.compile(
    rf"\W*(?:(?:{_TOTAL_WORD})\b.{{0,40}}|.{{1,40}} (?:sub)?total|{_STATISTIC}|all|overall)\W*",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(?:sources?|notes?|quelle) ?:"
    r"|(?:generated|exported|printed|downloaded)(?::| on| by| at| from)"
    r"|©|copyright |\*+ ?\w+ |end of (?:report|file)|\(?\d+ (?:rows|records)\b",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"refused|declined|withheld|pending|tb[acd]|error|don.?t know|not? \w+", re.IGNORECASE
)


def drop_extra_rows(table: Table, known: Sequence[Mapping[str, str]] = ()) -> Table:
    """Leave out the rows that are not data. `known` are the header rows that training had."""
    return _drop_summary_rows(_drop_header_rows(table, known))


def drop_extra_rows_in_batches(
    batches: Iterable[Table], known: Sequence[Mapping[str, str]]
) -> Iterator[Table]:
    """Leave out the extra rows at the start of the first batch and at the end of the last."""
    held = None
    for table in batches:
        if held is not None:
            yield held
        held = _drop_header_rows(table, known) if held is None else table
    if held is not None:
        yield _drop_summary_rows(held, keeps_places=True)


def is_summary_line(cells: Sequence[str]) -> bool:
    """Say whether the filled cells of a line are a total with its numbers, or a note."""
    first, *others = cells or [""]
    if not others:
        return bool(_NOTE.match(first))
    return bool(_TOTAL.fullmatch(first)) and all(map(numbers.is_number, others))


def _drop_header_rows(table: Table, known: Sequence[Mapping[str, str]]) -> Table:
    """Leave out rows of units or wording under the header."""
    count, most = 0, min(_MAX_HEADER_ROWS, table.rows - 1) if _fills_two_columns(table) else 0
    while count < most and (
        any(_repeats(table, count, row) for row in known) or _is_header_row(table, count)
    ):
        count += 1
    if not count:
        return table
    skipped = tuple(
        {name: _get_text(column, row) for name, column in table.columns.items()}
        for row in range(count)
    )
    example = next(filter(None, skipped[0].values()), "")
    message = (
        f"Skipped {pluralize(count, 'row')} of units or wording under the header of "
        f"{table.source}, from {table.locate(0)}: {quote(example)}."
    )
    table.findings.append(Finding("header_rows", message))
    return replace(table.take(np.arange(count, table.rows)), header_rows=skipped)


@np.errstate(all="ignore")
def _drop_summary_rows(table: Table, keeps_places: bool = False) -> Table:
    """Leave out totals, subtotals and closing notes.

    With `keeps_places` only those that end the table go, so that no other row moves.
    """
    if table.rows < 3 or not _fills_two_columns(table):
        return table
    extra = np.zeros(table.rows, bool)
    end = table.rows
    while end > max(2, table.rows - _MAX_FOOTER_ROWS) and _is_note(table, end - 1):
        end -= 1
    extra[end:] = True
    extra[_find_totals(table, end)] = True
    if not extra.any():
        return table
    empty = table.find_empty_rows()
    dropped = np.logical_and.accumulate((extra | empty)[::-1])[::-1] if keeps_places else extra
    if not (dropped & extra & ~empty).any():
        dropped = np.zeros(table.rows, bool)
    extra &= ~empty
    for rows, verb in ((extra & dropped, "Left out"), (extra & ~dropped, "Kept in place")):
        if rows.any():
            row = int(rows.argmax())
            label = next(filter(None, (_get_text(own, row) for own in table.columns.values())), "")
            message = (
                f"{verb} {pluralize(int(rows.sum()), 'row')} of totals or notes in "
                f"{table.source}, such as {table.locate(row)}: {quote(label)}."
            )
            table.findings.append(Finding("summary_rows", message))
    return table.drop(dropped)


def _fills_two_columns(table: Table) -> bool:
    """In a lone column, even beside an empty target, any odd cell would pass for a remark."""
    filled = (True for column in table.columns.values() if not find_blanks(column).all())
    return len([*islice(filled, 2)]) == 2


def _get_text(column: Column, row: int) -> str:
    if isinstance(column, StringColumn):
        return "" if column.codes[row] == BLANK else column.values[column.codes[row]]
    return str(to_strings(column[row : row + 1]).texts()[0])


def _is_value(text: str) -> bool:
    return bool(find_amount(text)) or looks_like_date(text)


def _holds(column: Column, rows: slice, is_kind: Callable[[str], object] = _is_value) -> bool:
    """Say whether these rows have numbers or dates, and no other text."""
    if not isinstance(column, StringColumn):
        return not np.isnan(column[rows]).all()
    texts = [column.values[code] for code in set(column.codes[rows].tolist()) - {BLANK}]
    texts = [text for text in texts if not numbers.is_marker(text)]
    return bool(texts) and sum(map(bool, map(is_kind, texts))) >= 0.9 * len(texts)


def _repeats(table: Table, row: int, header: Mapping[str, str]) -> bool:
    found = {name: own for name, text in header.items() if text and (own := table.find(name))}
    return bool(found) and all(
        _get_text(table.columns[own], row) == header[name] for name, own in found.items()
    )


def _is_header_row(table: Table, row: int) -> bool:
    """A header row has no number, and text that is foreign to most of the columns it fills."""
    if any(
        not isinstance(c, StringColumn) and not np.isnan(c[row]) for c in table.columns.values()
    ):
        return False
    start = min(_MAX_HEADER_ROWS, max(row + 1, table.rows - 3))
    below, among_values, foreign, usual, filled = slice(start, start + _SAMPLE_ROWS), 0, 0, 0, 0
    for column in table.columns.values():
        if not isinstance(column, StringColumn) or numbers.is_marker(_get_text(column, row)):
            continue
        text, filled = _get_text(column, row), filled + 1
        is_alone = not np.any(column.codes[start:] == column.codes[row])
        if numbers.is_number(text) or dates.looks_like_date(text):
            return False
        if not is_alone or _is_value(text) or _NO_ANSWER.fullmatch(text):
            usual += 1
        elif _holds(column, below):
            among_values += 1
        elif len(column.values) <= table.rows / 8 and _is_foreign(text, column[start:]):
            foreign += 1
    if among_values:
        return among_values + foreign > usual and (among_values + foreign > 1 or filled == 1)
    return foreign > 2 * usual and foreign >= min(3, max(2, len(table.columns)))


def _is_foreign(text: str, rest: StringColumn) -> bool:
    """Where other values occur only once, one more is no surprise unless it is wordier."""
    lengths = (len(own.split()) for own in compress(rest.values, rest.counts))
    return 1 not in rest.counts or "?" in text or len(text.split()) > max(lengths)


def _is_note(table: Table, row: int) -> bool:
    """Say whether a row is empty, or has only a remark in its first cell."""
    first, *others = table.columns.values()
    if not all(find_blanks(column[row : row + 1])[0] for column in others):
        return False
    if not (text := _get_text(first, row)):
        return True
    is_foreign = (
        " " in text and not _is_value(text) and _holds(first, slice(min(row, _SAMPLE_ROWS)))
    )
    return is_foreign or (len(others) > 1 and bool(_NOTE.match(text)))


def _find_totals(table: Table, end: int) -> list[int]:
    """Find the totals among the rows before `end`. A table with any has one first or last."""
    labelled = np.zeros(end, bool)
    labels: dict[int, str] = {}
    for column in table.columns.values():
        if isinstance(column, StringColumn) and any(
            _LABEL.fullmatch(_get_text(column, row)) for row in (0, end - 1)
        ):
            marks = column.mapped([bool(_LABEL.fullmatch(text)) for text in column.values], 0) > 0
            # A label that many rows have is a category.
            if marks.sum() <= max(0.25 * end, 1):
                labelled |= marks[:end]
                labels |= {
                    row: _get_text(column, row) for row in np.flatnonzero(marks[:end]).tolist()
                }
    if not labels:
        return [end - 1] if _is_unlabelled_total(table, end - 1) else []
    parsed = (_read_numbers(table, column) for column in table.columns.values())
    amounts = [values[:end] for values in parsed if values is not None]
    data, rows = np.flatnonzero(~labelled), sorted(labels)
    if not len(data):
        return []

    def adds_up(row: int, part: Array | slice) -> bool:
        sums = [_is_sum(own[row], own[part]) for own in amounts if np.isfinite(own[row])]
        return any(sums) and (len(data) >= _FEW_ROWS or 2 * sum(sums) > len(sums))

    # Among small numbers, one row may add up those above it by chance, but most rows do not.
    groups = [slice(last + 1, row) for last, row in pairwise([-1, *rows]) if row > last + 1]
    has_subtotals = sum(adds_up(group.stop, group) for group in groups) > max(1, 0.6 * len(groups))
    subtotals = {group.stop for group in groups if has_subtotals}

    def is_grand_total(row: int) -> bool:
        is_bare = _BARE_LABEL.fullmatch(labels[row]) and [*labels.values()].count(labels[row]) == 1
        return adds_up(row, data) or bool(
            is_bare and _stands_out(table, row, labels, data, amounts)
        )

    outer = (row for row in rows if not data[0] < row < data[-1])
    return sorted(subtotals.union(filter(is_grand_total, outer)))


def _read_numbers(table: Table, column: Column) -> Array | None:
    if not isinstance(column, StringColumn):
        return column
    if not _holds(column, slice(1, _SAMPLE_ROWS), find_amount):
        return None
    shapes = count_shapes(column.values)
    marks = choose_decimal_marks(table, column.values, shapes)[0]
    return column.mapped(choose_number_format(shapes, marks, None).read(column.values, marks)[0])


def _is_sum(total: float, values: Array) -> bool:
    """Say whether `total` is the sum of several values, but for their rounding."""
    values = values[np.isfinite(values) & (values != 0)]
    if len(values) < 2 or not total:
        return False
    return bool(abs(total - values.sum()) <= 1e-3 * abs(total) and total not in values)


def _is_mean(mean: float, values: Array) -> bool:
    return bool(abs(mean - values.mean()) <= 0.005 * values.std())


def _stands_out(
    table: Table, row: int, labels: Mapping[int, str], data: Array, amounts: Sequence[Array]
) -> bool:
    """Say whether a row with a label such as Total differs from data in some other way too."""
    cells = [(_get_text(column, row), column[data]) for column in table.columns.values()]
    if any(text == labels[row] and _holds(rest, slice(_SAMPLE_ROWS)) for text, rest in cells):
        return True
    # Max and Min are also people's names.
    is_name = labels[row].lower() in ("max", "min") and not {row - 1, row + 1} & labels.keys()
    if is_name or len(data) < _FEW_ROWS:
        return False
    has_gap = any(not text and not find_blanks(rest).any() for text, rest in cells)
    present = [(own[row], own[data][np.isfinite(own[data])]) for own in amounts]
    present = [(v, rest) for v, rest in present if np.isfinite(v) and len(rest) and np.ptp(rest)]
    if 2 * sum(_is_mean(value, rest) for value, rest in present) > len(present):
        return True
    if not _TOTAL.fullmatch(labels[row]):
        statistics = sum(v in (r.min(), r.max(), np.median(r), len(r)) for v, r in present)
        return has_gap or 2 * statistics > len(present)
    if has_gap:
        return not present or any(abs(value) > np.abs(rest).max() for value, rest in present)
    return any(v > max(2 * np.abs(rest).max(), rest.sum() / 2) for v, rest in present)


def _is_unlabelled_total(table: Table, row: int) -> bool:
    """Say whether a row's first filled cell is its column's sum, and the rest sums or means."""
    filled = (own for own in table.columns.values() if not numbers.is_marker(_get_text(own, row)))
    first = next(filled, None)
    if first is None or row < 5:
        return False
    # The first rows rule out nearly every table, and spare parsing a whole column.
    head = [_get_text(first, i) for i in (*range(min(row, _SAMPLE_ROWS)), row)]
    values = _read_numbers(table, StringColumn.from_texts(np.array(head, object)))
    if values is None or not abs(values[-1]) > 2 * np.fmax.reduce(np.abs(values[:-1])):
        return False
    for column in chain([first], filled):
        values = _read_numbers(table, column)
        if values is None or not len(rest := values[:row][np.isfinite(values[:row])]):
            return False
        is_mean = column is not first and _is_mean(values[row], rest)
        if not (is_mean or _is_sum(values[row], rest)):
            return False
    return True
