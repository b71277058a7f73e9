"""A file of baskets read, split and turned into items, ready to be mined."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import splitters
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import PARTS, TEST
from mlcli.core.timing import measure_time
from mlcli.io.source import open_source
from mlcli.io.table import Table
from mlcli.tasks.reading import make_read_options
from mlcli.tasks.rules import items
from mlcli.tasks.rules.items import encode_purchases, encode_transactions
from mlcli.tasks.rules.learner import AssociationRules
from mlcli.tasks.rules.reader import (
    TransactionLayout,
    TransactionTable,
    read_baskets,
    read_new_baskets,
)
from mlcli.tasks.rules.transactions import ItemVocabulary, Transactions
from mlcli.tasks.run import DataSplits, DataSummary
from mlcli.tasks.typed_table import split_rows


@dataclass(frozen=True)
class TransactionSummary(DataSummary):
    n_items: int
    mean_basket_size: float
    # The settings that read the table in the same way without guessing.
    layout: TransactionLayout
    is_layout_inferred: bool
    # For an ordinary table, how many of its columns give items.
    n_columns: int


@dataclass(frozen=True, kw_only=True)
class TransactionSplits(DataSplits):
    summary: TransactionSummary
    # Train, and dev if a split was asked for.
    baskets: dict[str, Transactions]


def load_transactions(spec: RunSpec, learner: AssociationRules) -> TransactionSplits:
    seconds, fingerprints, rows, parts = dict[str, float](), {}, {}, {}
    with measure_time(seconds, "read"):
        file, fingerprints["data"] = read_training_baskets(spec, learner)
    with measure_time(seconds, "prepare"):
        if isinstance(file, TransactionTable):
            split_ids, vocabulary = _divide_listed(file, spec, learner)
        else:
            split_ids, vocabulary = _divide_table(file, spec, learner)
        # Items that only other parts have are in no rule, which is no fault of the file.
        quiet = replace(file, findings=[], lossy_columns=frozenset())
        baskets = encode_transactions(quiet, vocabulary) if vocabulary.items else None
        if baskets is None or baskets.sizes.max() < 2:
            raise UserError(
                f"No basket in {file.source} has two items, so there can be no rules.",
                "Check its separator (--sep) and its layout (-s layout=...).",
            )
        for number, part in enumerate(PARTS):
            some = baskets.take(np.flatnonzero(split_ids == number))
            if name := getattr(spec, part, None):
                ready, fingerprints[part] = read_new_baskets(
                    open_source(spec, name), make_read_options(spec), vocabulary
                )
                some = encode_purchases(ready, vocabulary)
                file.findings.extend(ready.findings)
            rows[part] = len(some)
            if some and number != TEST:
                parts[part] = some
    summary = TransactionSummary(
        file.source,
        len(vocabulary.items),
        len(baskets.items) / np.count_nonzero(baskets.sizes),
        _shape_of(vocabulary),
        learner.layout == "auto",
        len(vocabulary.columns),
    )
    return TransactionSplits(
        spec=replace(spec, sources={}),
        task="rules",
        rows=rows,
        summary=summary,
        findings=file.findings,
        seconds=seconds,
        fingerprints=fingerprints,
        split_ids=split_ids,
        baskets=parts,
    )


def read_training_baskets(spec: RunSpec, learner: AssociationRules) -> tuple[Table, str]:
    """A row per basket, and the file's digest."""
    shape = TransactionLayout(learner.layout, learner.transaction, learner.item)
    if shape.layout in ("auto", "transactions"):
        shape = replace(shape, transaction=shape.transaction or spec.group_column)
    elif shape.transaction or shape.item:
        raise UserError(f"The layout {shape.layout} has no transaction or item column.")
    spelled = [name for name, kind in spec.types.items() if kind != "number"]
    return read_baskets(open_source(spec, spec.data), make_read_options(spec), shape, spelled)


def _shape_of(vocabulary: ItemVocabulary) -> TransactionLayout:
    layout = "table" if vocabulary.columns else "transactions" if vocabulary.item else "lines"
    return TransactionLayout(layout, vocabulary.transaction, vocabulary.item)


def _splitting(spec: RunSpec) -> RunSpec:
    """Everything is train, unless a split is asked for."""
    is_asked = spec.split != "auto" or spec.dev or spec.time_column
    return spec if is_asked else replace(spec, split="100")


def _divide_listed(
    file: TransactionTable, spec: RunSpec, learner: AssociationRules
) -> tuple[Array, ItemVocabulary]:
    if spec.target:
        raise UserError(
            "Listed items have no target to score against.",
            "To keep the rules that lead to one item, add -s then=ITEM.",
        )
    if not file.columns and (spec.drop or spec.types or spec.group_column or spec.time_column):
        raise UserError(
            f"{file.source} has a basket a line, and so no columns to name.",
            "-s ignore=ITEM leaves an item out; -s layout=table reads the file as a table.",
        )
    if used := {*map(file.require, spec.drop)} & {file.transaction, file.item}:
        raise UserError(
            f"{quote(used.pop() or '')} makes the baskets, so it cannot be dropped.",
            "Choose other columns with -s transaction=COL -s item=COL.",
        )
    names = [file.require(name) for name in (spec.group_column, spec.time_column) if name]
    keys = replace(file, columns={name: file.columns[name] for name in names}, findings=[])
    parts = split_rows(keys, {}, replace(_splitting(spec), drop=(), types={}), False, True)[1]
    # A line of bare separators is an empty row of a spreadsheet, not a basket.
    if not file.columns:
        parts[np.bincount(file.owners, minlength=file.rows) == 0] = splitters.UNUSED
    parts[file.returns] = splitters.UNUSED
    return parts, items.fit_listed_vocabulary(
        file, np.flatnonzero(parts == splitters.TRAIN), learner.ignore
    )


def _divide_table(
    file: Table, spec: RunSpec, learner: AssociationRules
) -> tuple[Array, ItemVocabulary]:
    spec = replace(spec, target=tuple(map(file.require, spec.target)))
    for name in spec.target:
        message = (
            f"Left out {quote(name)}: rules are never mined from a target. For the rules that "
            f"lead to it, use -s {quote(f'then={name}', 200)} in place of --target."
        )
        file.findings.append(Finding("target_left_out", message, name))
    rows, parts = split_rows(file, {}, _splitting(spec), False, True)
    train = np.flatnonzero(parts == splitters.TRAIN)
    if len(train) == file.rows:
        file.findings[:] = [found for found in file.findings if found.code != "duplicate_rows"]
    forced = [file.require(name) for name in spec.types]
    return parts, items.fit_table_vocabulary(
        file, rows.features, train, forced, learner.bins, learner.ignore
    )
