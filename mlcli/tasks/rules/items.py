"""Which items the training rows have, and finding them in any file."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mlcli.core.deadline import require_time
from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.io import infer, parsing, screening
from mlcli.io.categories import UNSEEN, Levels, fit_levels
from mlcli.io.numbers import is_marker, to_number
from mlcli.io.table import BLANK, Column, StringColumn, Table, fold_name, to_strings
from mlcli.tasks.rules.reader import TransactionTable
from mlcli.tasks.rules.transactions import ItemColumn, ItemVocabulary, Transactions

# A column with no more distinct numbers than this has an item for each.
_FEW_NUMBERS = 8
_TRUTH = {"true": 1.0, "false": 0.0}


def fit_listed_vocabulary(
    file: TransactionTable, train: Array, ignore: Collection[str] | None
) -> ItemVocabulary:
    """`ignore` is None for the placeholders of a missing item."""
    entries = file.entries
    ignored = _ignored(entries.values, ignore)
    if ignored and ignore is None:
        count = pluralize(int(np.isin(entries.texts(), ignored).sum()), "entry", "entries")
        message = (
            f"Left out {join_limited([*map(quote, ignored)])} ({count}) "
            "as a placeholder for no item. "
            "-s 'ignore=[]' keeps it."
        )
        file.findings.append(Finding("placeholder", message, file.item))
    entries = _without(entries, ignored)[np.isin(file.owners, train)]
    levels = fit_levels(entries, file.item or "the items", file.findings)
    return ItemVocabulary(
        levels.names, levels.fold, ignored, file.transaction, file.item, (), tuple(file.columns)
    )


def _ignored(items: Collection[str], ignore: Collection[str] | None) -> tuple[str, ...]:
    if ignore is None:
        return tuple(filter(is_marker, items))
    for name in ignore:
        if fold_name(name) not in map(fold_name, items):
            raise unknown_name_error("item", name.strip(), items)
    unwanted = {*map(fold_name, ignore)}
    return tuple(item for item in items if fold_name(item) in unwanted)


def _without(entries: StringColumn, ignored: Collection[str]) -> StringColumn:
    return StringColumn.of(
        entries.codes, ("" if text in ignored else text for text in entries.values)
    )


def fit_table_vocabulary(
    table: Table,
    features: Mapping[str, infer.TypedColumn],
    train: Array,
    forced: Collection[str],
    bins: int,
    ignore: Collection[str] | None,
) -> ItemVocabulary:
    """`forced` names the columns whose kind the user gave."""
    usable = {n: typed for n, typed in features.items() if typed.kind in ("number", "category")}
    if others := [quote(name) for name in features if name not in usable]:
        message = (
            f"Left out, as dates or text: {join_limited(others)}. --type COL=category keeps one."
        )
        table.findings.append(Finding("not_items", message))
    flags = {name for name in usable if name not in forced and _is_flag(usable[name].values[train])}
    usable = screening.drop_constants(usable, train, {*forced, *flags}, table.findings)
    columns = []
    for name, typed in usable.items():
        require_time()
        values = typed.values[train]
        if name in flags:
            columns.append(ItemColumn(name, "flag"))
        elif isinstance(values, StringColumn):
            levels = fit_levels(values, name, table.findings)
            columns.append(ItemColumn(name, "category", levels.names, fold=levels.fold))
        else:
            column = _numeric_column(name, values[~np.isnan(values)], bins)
            columns.append(replace(column, format=typed.number_format))
    items = tuple(item for column in columns for item in column.items)
    ignored = _ignored(items, ignore or ())
    return ItemVocabulary(
        items, ignored=ignored, columns=tuple(columns), header=tuple(table.columns)
    )


def _flags(column: Column) -> Array:
    """1 or 0 for each row, where a blank is 0; anything else if the cell is no flag."""
    if not isinstance(column, StringColumn):
        return np.nan_to_num(column)
    numbers = (_TRUTH.get(text.lower(), to_number(text)) for text in column.values)
    return np.nan_to_num(column.mapped([-1 if number is None else number for number in numbers]))


def _is_flag(column: Column) -> bool:
    flags = _flags(column)
    return bool(flags.any() and np.isin(flags, (0, 1)).all())


def _numeric_column(name: str, values: Array, bins: int) -> ItemColumn:
    """Ranges hold about as many rows each, and are named by their least and greatest values."""
    distinct = np.unique(values)
    is_few = len(distinct) <= max(_FEW_NUMBERS, bins)
    lasts = np.arange(len(distinct))
    if not is_few:
        quantiles = np.quantile(values, np.arange(1, bins + 1) / bins, method="inverted_cdf")
        lasts = np.unique(np.searchsorted(distinct, quantiles))
        # Where nearly every row has the greatest value, it stands against the rest.
        lasts = lasts if len(lasts) > 1 else np.append(lasts - 1, lasts)
    starts = distinct[np.append(0, lasts[:-1] + 1)].tolist()
    levels = tuple(
        f"{low:.12g}..{high:.12g}" if high > low else f"{low:.12g}"
        for low, high in zip(starts, distinct[lasts].tolist(), strict=True)
    )
    return ItemColumn(name, "number" if is_few else "range", levels, tuple(starts))


def encode_transactions(file: Table, vocabulary: ItemVocabulary) -> Transactions:
    """Items that are not in `vocabulary` are left out, with a finding."""
    if isinstance(file, TransactionTable):
        entries = _without(file.entries, vocabulary.ignored)
        items = _matched(Levels(vocabulary.items, vocabulary.fold), entries, file, file.item)
        return Transactions.of(vocabulary, file.rows, file.owners, items)
    absent = [quote(column.name) for column in vocabulary.columns if not file.find(column.name)]
    if len(absent) == len(vocabulary.columns):
        raise UserError(f"{file.source} has none of the model's columns: {join_limited(absent)}.")
    if absent:
        message = f"Not in {file.source}, and so taken as blank: {join_limited(absent)}."
        file.findings.append(Finding("missing_column", message))
    owners, found, offset = [], [], 0
    for column in vocabulary.columns:
        require_time()
        if name := file.find(column.name):
            codes = _codes(replace(column, name=name), file)
            owners.append(np.flatnonzero(codes >= 0))
            found.append(offset + codes[codes >= 0])
        offset += len(column.items)
    baskets = Transactions.of(vocabulary, file.rows, np.concatenate(owners), np.concatenate(found))
    return baskets.keeping(~np.isin(vocabulary.items, vocabulary.ignored)[baskets.items])


def encode_purchases(file: Table, vocabulary: ItemVocabulary) -> Transactions:
    """Encode the baskets that count in a score, which those of nothing but returns do not."""
    returns = file.returns if isinstance(file, TransactionTable) else np.empty(0)
    return encode_transactions(file, vocabulary).take(np.setdiff1d(np.arange(file.rows), returns))


def _codes(column: ItemColumn, table: Table) -> Array:
    """Each row's place among the column's items, or a negative number."""
    name, cells = column.name, table.columns[column.name]
    if column.kind == "category":
        levels = Levels(column.levels, column.fold)
        levels.refuse_lost_levels(table, name)
        return _matched(levels, to_strings(cells), table, name)
    if column.kind == "flag":
        flags = _flags(cells)
        if (stray := flags < 0).any():
            where = table.locate(int(stray.argmax()))
            raise UserError(f"{quote(name)} must be 0 or 1 on {where} of {table.source}.")
        return np.where(flags > 0, 0, BLANK)
    values = parsing.read_later_numbers(table, name, column.format, column.unit)
    starts = np.array(column.starts)
    codes = np.searchsorted(starts[1:], values, "right")
    return np.where(
        starts[codes] == values if column.kind == "number" else ~np.isnan(values), codes, BLANK
    )


def _matched(levels: Levels, cells: StringColumn, file: Table, column: str | None) -> Array:
    codes = levels.match(cells)
    if (codes == UNSEEN).any():
        where = f" in {quote(column)}" if column else ""
        message = f"Left out items{where} that training never saw: {levels.unseen(cells, codes)}."
        file.findings.append(Finding("unseen_category", message, column))
    return codes
