"""Which items the training rows have, and finding them in any file."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, listing, quoted, unknown
from mlcli.io import infer, screening
from mlcli.io.categories import UNSEEN, Levels, fit_levels
from mlcli.io.numbers import is_marker, to_number
from mlcli.io.table import BLANK, Cells, Column, RawTable, as_cells, folded_name
from mlcli.render.blocks import Finding
from mlcli.tasks.rules.reader import Listed
from mlcli.tasks.rules.transactions import Baskets, ItemColumn, Stock

# A column with no more distinct numbers than this has an item for each.
_FEW_NUMBERS = 8
_TRUTH = {"true": 1.0, "false": 0.0}


def listed_stock(file: Listed, train: Array, ignore: Collection[str] | None) -> Stock:
    """`ignore` is None for the placeholders of a missing item."""
    entries = file.entries
    ignored = _ignored(entries.values, ignore)
    if ignored and ignore is None:
        count = counted(int(np.isin(entries.texts(), ignored).sum()), "entry", "entries")
        message = (
            f"Left out {listing([*map(quoted, ignored)])} ({count}) as a placeholder for no item. "
            "-s 'ignore=[]' keeps it."
        )
        file.findings.append(Finding("placeholder", message, file.item))
    entries = _without(entries, ignored)[np.isin(file.owners, train)]
    levels = fit_levels(entries, file.item or "the items", file.findings)
    return Stock(
        levels.names, levels.fold, ignored, file.transaction, file.item, (), tuple(file.columns)
    )


def _ignored(items: Collection[str], ignore: Collection[str] | None) -> tuple[str, ...]:
    if ignore is None:
        return tuple(filter(is_marker, items))
    for name in ignore:
        if folded_name(name) not in map(folded_name, items):
            raise unknown("item", name.strip(), items)
    unwanted = {*map(folded_name, ignore)}
    return tuple(item for item in items if folded_name(item) in unwanted)


def _without(entries: Cells, ignored: Collection[str]) -> Cells:
    return Cells.of(entries.codes, ("" if text in ignored else text for text in entries.values))


def table_stock(
    table: RawTable,
    features: Mapping[str, infer.Typed],
    train: Array,
    forced: Collection[str],
    bins: int,
    ignore: Collection[str] | None,
) -> Stock:
    """`forced` names the columns whose kind the user gave."""
    usable = {n: typed for n, typed in features.items() if typed.kind in ("number", "category")}
    if others := [quoted(name) for name in features if name not in usable]:
        message = f"Left out, as dates or text: {listing(others)}. --type COL=category keeps one."
        table.findings.append(Finding("not_items", message))
    flags = {name for name in usable if name not in forced and _is_flag(usable[name].values[train])}
    usable = screening.drop_constants(usable, train, {*forced, *flags}, table.findings)
    columns = []
    for name, typed in usable.items():
        values = typed.values[train]
        if name in flags:
            columns.append(ItemColumn(name, "flag"))
        elif isinstance(values, Cells):
            levels = fit_levels(values, name, table.findings)
            columns.append(ItemColumn(name, "category", levels.names, fold=levels.fold))
        else:
            columns.append(_numeric_column(name, values[~np.isnan(values)], bins))
    items = tuple(item for column in columns for item in column.items)
    ignored = _ignored(items, ignore or ())
    return Stock(items, ignored=ignored, columns=tuple(columns), header=tuple(table.columns))


def _flags(column: Column) -> Array:
    """1 or 0 for each row, where a blank is 0; anything else if the cell is no flag."""
    if not isinstance(column, Cells):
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
        f"{low:.12g}" + f"..{high:.12g}" * (high > low)
        for low, high in zip(starts, distinct[lasts].tolist(), strict=True)
    )
    return ItemColumn(name, "number" if is_few else "range", levels, tuple(starts))


def baskets_of(file: RawTable, stock: Stock) -> Baskets:
    """Items that are not in `stock` are left out, with a finding."""
    if isinstance(file, Listed):
        entries = _without(file.entries, stock.ignored)
        items = _matched(Levels(stock.items, stock.fold), entries, file, file.item)
        return Baskets.of(stock, file.rows, file.owners, items)
    absent = [quoted(column.name) for column in stock.columns if not file.find(column.name)]
    if len(absent) == len(stock.columns):
        raise UserError(f"{file.source} has none of the model's columns: {listing(absent)}.")
    if absent:
        message = f"Not in {file.source}, and so taken as blank: {listing(absent)}."
        file.findings.append(Finding("missing_column", message))
    owners, found, offset = [], [], 0
    for column in stock.columns:
        if name := file.find(column.name):
            codes = _codes(replace(column, name=name), file)
            owners.append(np.flatnonzero(codes >= 0))
            found.append(offset + codes[codes >= 0])
        offset += len(column.items)
    baskets = Baskets.of(stock, file.rows, np.concatenate(owners), np.concatenate(found))
    return baskets.keeping(~np.isin(stock.items, stock.ignored)[baskets.items])


def _codes(column: ItemColumn, table: RawTable) -> Array:
    """Each row's place among the column's items, or a negative number."""
    name, cells = column.name, table.columns[column.name]
    if column.kind == "category":
        return _matched(Levels(column.levels, column.fold), as_cells(cells), table, name)
    if column.kind == "flag":
        flags = _flags(cells)
        if (stray := flags < 0).any():
            where = table.locate(int(stray.argmax()))
            raise UserError(f"{quoted(name)} must be 0 or 1 on {where} of {table.source}.")
        return np.where(flags > 0, 0, BLANK)
    values = infer.accept(infer.parse_numbers(table, name), table, name, "number")
    starts = np.array(column.starts)
    codes = np.searchsorted(starts[1:], values, "right")
    return np.where(
        starts[codes] == values if column.kind == "number" else ~np.isnan(values), codes, BLANK
    )


def _matched(levels: Levels, cells: Cells, file: RawTable, column: str | None) -> Array:
    codes = levels.match(cells)
    if (codes == UNSEEN).any():
        where = f" in {quoted(column)}" if column else ""
        message = f"Left out items{where} that training never saw: {levels.unseen(cells, codes)}."
        file.findings.append(Finding("unseen_category", message, column))
    return codes
