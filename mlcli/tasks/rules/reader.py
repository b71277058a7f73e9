"""The three layouts that baskets come in, each read as a table with a row per basket."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io.categories import fit_levels
from mlcli.io.content import Content, compute_digest, display_name
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import read_table
from mlcli.io.csv.writer import format_line, format_rows
from mlcli.io.extra_rows import drop_extra_rows
from mlcli.io.parsing import parse_numbers
from mlcli.io.source import CsvSource, Source
from mlcli.io.table import BLANK, StringColumn, Table, fold_name, renumber_by_appearance, to_strings
from mlcli.io.verbatim import VerbatimColumn, copy_column
from mlcli.tasks.rules.line_reader import (
    drop_labels,
    first_names,
    looks_like_lines,
    name_items,
    read_lines,
    split_item_lists,
)
from mlcli.tasks.rules.transactions import ItemVocabulary

_ID = "(id|no|nr|num|number|code)"
_GOODS = "(item|product|article|sku|stock)"
_TRANSACTION = f"(transaction|trans|txn|invoice|order|basket|receipt|cart|bill|session){_ID}?|tid"
_BUYER = f"(customer|member|user|client){_ID}?"
_QUANTITY = "(item|order|line)?(quantity|qty|units)(sold|ordered|purchased)?"
_SAMPLE_ROWS = 300
_LEDGER_ROWS = 100
# Names are better items than codes.
_ITEMS = (f"{_GOODS}(name|title|desc|description)?", "description", f"{_GOODS}({_ID}|s)")


@dataclass(frozen=True)
class TransactionLayout:
    """What the user has said about a file's layout."""

    layout: str = "auto"
    transaction: str | None = None
    item: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class TransactionTable(Table):
    """Baskets whose items are listed. Any columns are those of each basket's first row."""

    # The basket of each entry, and its item.
    owners: Array
    entries: StringColumn
    transaction: str | None = None
    item: str | None = None
    # What `predict` writes before its suggestions.
    labels: dict[str, StringColumn] = field(default_factory=dict)
    # The baskets that hold nothing but returns.
    returns: Array = field(default_factory=lambda: np.empty(0, int))


def read_baskets(
    source: Source, options: ReadOptions, shape: TransactionLayout, spelled: Collection[str] = ()
) -> tuple[Table, str]:
    """Read a TransactionTable or an ordinary table, and its fingerprint.

    The columns `spelled` are kept as text.
    """
    is_open = shape == TransactionLayout()
    if isinstance(source, CsvSource):
        content, options = source.read_content(options.encoding), source.adapt_options(options)
        if shape.layout == "lines" or (is_open and looks_like_lines(content, source.name, options)):
            return _lines(content, source.name, options, ()), compute_digest(content)
        try:
            table, fingerprint = (
                _table(content, source.name, options, shape, spelled),
                compute_digest(content),
            )
        except UserError as error:
            hint = " If each line is a basket, add -s layout=lines." if is_open else ""
            raise UserError(error.problem, (error.hint + hint).strip()) from None
    else:
        table, digest = source.read(options, lambda name, sample: True)
        fingerprint = digest.result()
        if shape.layout == "lines" or (is_open and _lists_items(table)):
            return regroup_table(table, ItemVocabulary(())), fingerprint
    return _apply_layout(drop_extra_rows(table), shape), fingerprint


def _lists_items(table: Table) -> bool:
    """Whether a table that has column names would have a basket a line as a CSV file."""
    top = {name: to_strings(column[:_SAMPLE_ROWS]) for name, column in table.columns.items()}
    text = format_line(top, exact=True) + format_rows(top, {}, exact=True)
    return looks_like_lines(text.encode(), table.source, ReadOptions(sep=","))


def _apply_layout(table: Table, shape: TransactionLayout) -> Table:
    if shape.layout == "table":
        return table
    transaction, item = _key_columns(table, shape)
    if transaction and item:
        return group_by_transaction(table, transaction, item)
    if shape == TransactionLayout():
        return table
    missing = "item" if transaction else "transaction"
    raise UserError(
        f"It is not clear which column of {table.source} holds the {missing}.",
        f"Add -s {missing}=COL, from {join_limited([*table.columns], 12)}; or -s layout=table.",
    )


def read_new_baskets(
    source: Source,
    options: ReadOptions,
    vocabulary: ItemVocabulary,
    kept: Collection[str] = (),
    tidy: Callable[[Table], Table] = drop_extra_rows,
) -> tuple[Table, str]:
    """Read a table for a model with this vocabulary, and its fingerprint.

    `tidy` leaves out the rows that are not data, where the columns have meanings of their own.
    """
    if isinstance(source, CsvSource):
        content, options = source.read_content(options.encoding), source.adapt_options(options)
        table = _read_new_file(content, source.name, options, vocabulary, kept)
        fingerprint = compute_digest(content)
    else:
        table, digest = source.read(options, lambda name, sample: True)
        fingerprint = digest.result()
    if isinstance(table, TransactionTable):
        return table, fingerprint
    if vocabulary.columns or _find_known_keys(table, vocabulary):
        table = tidy(table)
    return table if vocabulary.columns else regroup_table(table, vocabulary), fingerprint


def _read_new_file(
    content: Content,
    source: str,
    options: ReadOptions,
    vocabulary: ItemVocabulary,
    kept: Collection[str] = (),
) -> Table:
    """A file for a model with this stock. Listed items may come in either of their layouts."""
    shape = TransactionLayout("auto", vocabulary.transaction, vocabulary.item)
    named = replace(
        options,
        expected=vocabulary.header,
        positions=(vocabulary.header,) if vocabulary.header else (),
    )
    if vocabulary.columns:
        categories = [column.name for column in vocabulary.columns if column.kind == "category"]
        return _table(content, source, named, shape, [*categories, *kept])
    items = {fold_name(item) for item in vocabulary.items}
    names = [name for name in first_names(content, source, options) if fold_name(name) not in items]
    keys = {fold_name(name) for name in (vocabulary.transaction, vocabulary.item) if name}
    is_table = bool(keys & {*map(fold_name, names)}) or all(
        _named(names, *patterns) for patterns in ([_TRANSACTION], _ITEMS[:2])
    )
    if keys and options.header is False and names:
        is_table |= not looks_like_lines(content, source, options)
    if not is_table:
        return _lines(content, source, options, vocabulary.items)
    return _table(content, source, named, shape, kept)


def _find_known_keys(table: Table, vocabulary: ItemVocabulary) -> list[str]:
    """Find the transaction and item columns by training's names or the usual ones, or neither."""
    keys = [name for name in (vocabulary.transaction, vocabulary.item) if name]
    if any(map(table.find, keys)):
        return [*map(table.require, keys)]
    transaction, item = _named(table.columns, _TRANSACTION), _named(table.columns, *_ITEMS[:2])
    return [transaction, item] if transaction and item else []


def regroup_table(table: Table, vocabulary: ItemVocabulary) -> TransactionTable:
    """A table of listed items: by transaction if it has such columns, else a basket a row."""
    if keys := _find_known_keys(table, vocabulary):
        return group_by_transaction(table, *keys)
    names = list(table.columns)
    if name_items(names) and not name_items(names[:1]):
        # As in "ID, Items", the first column only names the basket.
        names = names[1:]
    texts = np.column_stack([to_strings(table.columns[name]).texts() for name in names])
    owners, places = np.nonzero(texts != "")
    entries = StringColumn.from_texts(texts[owners, places])
    owners, entries = drop_labels(owners, entries, vocabulary.items, table.findings)
    owners, entries = split_item_lists(owners, entries, vocabulary.items)
    return TransactionTable(
        table.source,
        {
            name: column
            for name, column in table.columns.items()
            if isinstance(column, VerbatimColumn)
        },
        table.rows,
        table.locate,
        findings=table.findings,
        owners=owners,
        entries=entries,
    )


def group_by_transaction(table: Table, transaction: str, item: str) -> TransactionTable:
    """Baskets in the order of their first rows."""
    if transaction == item:
        raise UserError(f"{quote(item)} cannot be both the transaction and the item.")
    names = to_strings(table.columns[transaction])
    codes = fit_levels(names, transaction, []).match(names)
    rows = np.flatnonzero(codes != BLANK)
    if not len(rows):
        raise UserError(f"The transaction {quote(transaction)} is blank in every row.")
    if lost := table.rows - len(rows):
        message = f"Left out {pluralize(lost, 'row')} without a value for {quote(transaction)}."
        table.findings.append(Finding("missing_transaction", message, transaction))
    owners = np.full(table.rows, BLANK)
    owners[rows] = renumber_by_appearance(codes[rows])
    first = rows[np.unique(owners[rows], return_index=True)[1]]
    entries = to_strings(table.columns[item])
    is_held = (owners != BLANK) & ~_find_returns(table, owners, entries)
    return TransactionTable(
        table.source,
        {name: column[first] for name, column in table.columns.items()},
        len(first),
        lambda row: table.locate(first[row]),
        *(table.separator, table.has_header, table.decimal, table.dates, table.findings),
        owners=owners,
        entries=StringColumn(np.where(is_held, entries.codes, BLANK), entries.values),
        transaction=transaction,
        item=item,
        labels={transaction: copy_column(table, transaction)[first]},
        returns=np.setdiff1d(owners[rows], owners[is_held]),
    )


def _lines(
    content: Content, source: str, options: ReadOptions, known: Collection[str]
) -> TransactionTable:
    findings: list[Finding] = []
    lines, owners, entries = read_lines(content, source, options, known, findings)
    return TransactionTable(
        *(display_name(source), {}, len(lines), lambda row: f"line {lines[row]}"),
        findings=findings,
        owners=owners,
        entries=entries,
    )


def _table(
    content: Content,
    source: str,
    options: ReadOptions,
    shape: TransactionLayout,
    spelled: Collection[str],
) -> Table:
    keys = [name for name in (shape.transaction, shape.item) if name]
    texts = {fold_name(name) for name in (*keys, *spelled)}

    def keeps_text(name: str, sample: frozenset[str]) -> bool:
        return fold_name(name) in texts or bool(_named([name], _TRANSACTION, *_ITEMS))

    options = replace(options, expected=(*options.expected, *keys))
    table = read_table(content, source, options, keeps_text)
    if not table.rows:
        raise UserError(f"{table.source} has a header but no rows.")
    return table


def _named(names: Collection[str], *patterns: str) -> str | None:
    """The name that fits the earliest of `patterns`, whatever its case and punctuation."""
    bare = {name: re.sub(r"[\W_]", "", name).casefold() for name in names}
    return next((name for p in patterns for name in names if re.fullmatch(p, bare[name])), None)


def _key_columns(table: Table, shape: TransactionLayout) -> tuple[str | None, str | None]:
    """The transaction and item columns, as far as they are given or plain to see."""
    transaction, item = (name and table.require(name) for name in (shape.transaction, shape.item))
    free = [name for name in table.columns if name not in (transaction, item)]
    # Beside many other columns, a buyer is more likely just one more fact about the row.
    patterns = (_TRANSACTION, _BUYER) if len(table.columns) <= 3 else (_TRANSACTION,)
    transaction = transaction or _named(free, *patterns)
    item = item or _named(free, *_ITEMS)
    if len(table.columns) == 2:
        first, second = table.columns
        if transaction == second or item == first:
            first, second = second, first
        if shape != TransactionLayout() or transaction or _are_runs(table, first, second):
            transaction, item = first, second
    if shape == TransactionLayout() and transaction:
        repeats = len(to_strings(table.columns[transaction]).values) < table.rows
        return (transaction, item) if repeats else (None, None)
    return transaction, item


def _are_runs(table: Table, transaction: str, item: str) -> bool:
    """Whether equal values of one column stand together, over items that recur in other runs."""
    groups, items = (to_strings(table.columns[name]) for name in (transaction, item))
    runs = 1 + int(np.count_nonzero(np.diff(groups.codes)))
    pairs = len(np.unique(groups.codes.astype(int) * (len(items.values) + 1) + items.codes))
    return 2 < runs == len(groups.values) and pairs > max(0.8 * table.rows, 1.5 * len(items.values))


def _find_returns(table: Table, owners: Array, entries: StringColumn) -> Array:
    """Find the rows of items whose quantities in their basket sum to nothing or less."""
    name = _named(table.columns, _QUANTITY)
    amounts = parse_numbers(table, name).values if name else np.empty(0)
    if not name or not np.any(amounts <= 0):
        return np.zeros(table.rows, bool)
    # In a stock ledger it is the sales that are negative.
    sign = -1 if np.mean(amounts < 0) > 0.5 and len(amounts) >= _LEDGER_ROWS else 1
    items = fit_levels(entries, name, []).match(entries)
    pairs = renumber_by_appearance(owners * (len(entries.values) + 1) + items)
    is_return = np.bincount(pairs, np.nan_to_num(sign * amounts, nan=1))[pairs] <= 0
    if count := int(is_return.sum()):
        message = (
            f"Left out {pluralize(count, 'row')} that {quote(name)} shows to be returned or void."
        )
        table.findings.append(Finding("returns", message, name))
    return np.asarray(is_return)
