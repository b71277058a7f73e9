"""The three layouts that baskets come in, each read as a table with a row per basket."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.io.categories import fit_levels
from mlcli.io.content import Content, display_name
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import read_table
from mlcli.io.table import BLANK, Cells, RawTable, as_cells, folded_name
from mlcli.render.blocks import Finding
from mlcli.tasks.rules.line_reader import first_names, looks_like_lines, read_lines, unlisted
from mlcli.tasks.rules.transactions import Stock

_ID = "(id|no|nr|num|number|code)"
_GOODS = "(item|product|article|sku|stock)"
_TRANSACTION = f"(transaction|trans|txn|invoice|order|basket|receipt|cart|bill|session){_ID}?|tid"
_BUYER = f"(customer|member|user|client){_ID}?"
# Names are better items than codes.
_ITEMS = (f"{_GOODS}(name|title|desc|description)?", "description", f"{_GOODS}({_ID}|s)")


@dataclass(frozen=True)
class Shape:
    """What the user has said about a file's layout."""

    layout: str = "auto"
    transaction: str | None = None
    item: str | None = None


@dataclass(frozen=True, kw_only=True)
class Listed(RawTable):
    """Baskets whose items are listed. Any columns are those of each basket's first row."""

    # The basket of each entry, and its item.
    owners: Array
    entries: Cells
    transaction: str | None = None
    item: str | None = None
    # What `predict` writes before its suggestions.
    labels: dict[str, Cells] = field(default_factory=dict)


def read_baskets(
    content: Content, source: str, options: ReadOptions, shape: Shape, spelled: Collection[str] = ()
) -> RawTable:
    """A Listed, or an ordinary table. The columns `spelled` are kept as text."""
    is_open = shape == Shape()
    if shape.layout == "lines" or (is_open and looks_like_lines(content, source, options)):
        return _lines(content, source, options, ())
    try:
        table = _table(content, source, options, shape, spelled)
    except UserError as error:
        hint = " If each line is a basket, add -s layout=lines." * is_open
        raise UserError(error.problem, (error.hint + hint).strip()) from None
    if shape.layout == "table":
        return table
    transaction, item = _key_columns(table, shape)
    if transaction and item:
        return by_transaction(table, transaction, item)
    if is_open:
        return table
    missing = "item" if transaction else "transaction"
    raise UserError(
        f"It is not clear which column of {table.source} holds the {missing}.",
        f"Add -s {missing}=COL, from {listing([*table.columns], 12)}; or -s layout=table.",
    )


def read_new_baskets(
    content: Content, source: str, options: ReadOptions, stock: Stock, kept: Collection[str] = ()
) -> RawTable:
    """A file for a model with this stock. Listed items may come in either of their layouts."""
    shape = Shape("auto", stock.transaction, stock.item)
    named = replace(
        options, expected=stock.header, positions=(stock.header,) if stock.header else ()
    )
    if stock.columns:
        categories = [column.name for column in stock.columns if column.kind == "category"]
        return _table(content, source, named, shape, [*categories, *kept])
    items = {folded_name(item) for item in stock.items}
    names = [
        name for name in first_names(content, source, options) if folded_name(name) not in items
    ]
    keys = {folded_name(name) for name in (stock.transaction, stock.item) if name}
    is_table = bool(keys & {*map(folded_name, names)}) or all(
        _named(names, *patterns) for patterns in ([_TRANSACTION], _ITEMS[:2])
    )
    if keys and options.header is False and names:
        is_table |= not looks_like_lines(content, source, options)
    if not is_table:
        return _lines(content, source, options, stock.items)
    return regrouped(_table(content, source, named, shape, kept), stock)


def regrouped(table: RawTable, stock: Stock) -> Listed:
    """A table of listed items: by transaction if it has such columns, else a basket a row."""
    keys = [name for name in (stock.transaction, stock.item) if name]
    if any(map(table.find, keys)):
        return by_transaction(table, *map(table.require, keys))
    transaction, item = _named(table.columns, _TRANSACTION), _named(table.columns, *_ITEMS[:2])
    if transaction and item:
        return by_transaction(table, transaction, item)
    texts = np.column_stack([as_cells(column).texts() for column in table.columns.values()])
    owners, places = np.nonzero(texts != "")
    entries = Cells.of(*pd.factorize(texts[owners, places]))
    owners, entries = unlisted(owners, entries, stock.items)
    return Listed(
        table.source,
        {},
        table.rows,
        table.locate,
        findings=table.findings,
        owners=owners,
        entries=entries,
    )


def by_transaction(table: RawTable, transaction: str, item: str) -> Listed:
    """Baskets in the order of their first rows."""
    if transaction == item:
        raise UserError(f"{quoted(item)} cannot be both the transaction and the item.")
    names = as_cells(table.columns[transaction])
    codes = fit_levels(names, transaction, []).match(names)
    rows = np.flatnonzero(codes != BLANK)
    if not len(rows):
        raise UserError(f"The transaction {quoted(transaction)} is blank in every row.")
    if lost := table.rows - len(rows):
        message = f"Left out {counted(lost, 'row')} without a value for {quoted(transaction)}."
        table.findings.append(Finding("missing_transaction", message, transaction))
    _note_returns(table)
    owners = np.full(table.rows, BLANK)
    owners[rows] = pd.factorize(codes[rows])[0]
    first = rows[np.unique(owners[rows], return_index=True)[1]]
    entries = as_cells(table.columns[item])
    return Listed(
        table.source,
        {name: column[first] for name, column in table.columns.items()},
        len(first),
        lambda row: table.locate(first[row]),
        *(table.separator, table.has_header, table.decimal, table.dates, table.findings),
        owners=owners,
        entries=Cells(np.where(owners == BLANK, BLANK, entries.codes), entries.values),
        transaction=transaction,
        item=item,
        labels={transaction: names[first]},
    )


def _lines(content: Content, source: str, options: ReadOptions, known: Collection[str]) -> Listed:
    findings: list[Finding] = []
    lines, owners, entries = read_lines(content, source, options, known, findings)
    return Listed(
        *(display_name(source), {}, len(lines), lambda row: f"line {lines[row]}"),
        findings=findings,
        owners=owners,
        entries=entries,
    )


def _table(
    content: Content, source: str, options: ReadOptions, shape: Shape, spelled: Collection[str]
) -> RawTable:
    keys = [name for name in (shape.transaction, shape.item) if name]
    texts = {folded_name(name) for name in (*keys, *spelled)}

    def keeps_text(name: str, sample: frozenset[str]) -> bool:
        return folded_name(name) in texts or bool(_named([name], _TRANSACTION, *_ITEMS))

    options = replace(options, expected=(*options.expected, *keys))
    table = read_table(content, source, options, keeps_text)
    if not table.rows:
        raise UserError(f"{table.source} has a header but no rows.")
    return table


def _named(names: Collection[str], *patterns: str) -> str | None:
    """The name that fits the earliest of `patterns`, whatever its case and punctuation."""
    bare = {name: re.sub(r"[\W_]", "", name).casefold() for name in names}
    return next((name for p in patterns for name in names if re.fullmatch(p, bare[name])), None)


def _key_columns(table: RawTable, shape: Shape) -> tuple[str | None, str | None]:
    """The transaction and item columns, as far as they are given or plain to see."""
    transaction, item = (name and table.require(name) for name in (shape.transaction, shape.item))
    free = [name for name in table.columns if name not in (transaction, item)]
    # Beside many other columns, a buyer is more likely just one more fact about the row.
    transaction = transaction or _named(free, _TRANSACTION, *[_BUYER] * (len(table.columns) <= 3))
    item = item or _named(free, *_ITEMS)
    if len(table.columns) == 2:
        first, second = table.columns
        if transaction == second or item == first:
            first, second = second, first
        if shape != Shape() or transaction or _are_runs(table, first, second):
            transaction, item = first, second
    if shape == Shape() and transaction:
        repeats = len(as_cells(table.columns[transaction]).values) < table.rows
        return (transaction, item) if repeats else (None, None)
    return transaction, item


def _are_runs(table: RawTable, transaction: str, item: str) -> bool:
    """Whether equal values of one column stand together, over items that recur in other runs."""
    groups, items = (as_cells(table.columns[name]) for name in (transaction, item))
    runs = 1 + int(np.count_nonzero(np.diff(groups.codes)))
    pairs = len(np.unique(groups.codes.astype(int) * (len(items.values) + 1) + items.codes))
    return 2 < runs == len(groups.values) and pairs > max(0.8 * table.rows, 1.5 * len(items.values))


def _note_returns(table: RawTable) -> None:
    name = _named(table.columns, "quantity|qty")
    amounts = table.columns[name] if name else None
    if name and isinstance(amounts, np.ndarray) and (count := int(np.sum(amounts < 0))):
        message = (
            f"{quoted(name)} is negative in {counted(count, 'row')}. Such returns count as items; "
            "remove those rows if they should not."
        )
        table.findings.append(Finding("returns", message, name))
