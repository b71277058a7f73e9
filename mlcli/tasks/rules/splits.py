"""A file of baskets read, split and turned into items, ready to be mined."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlcli.core import splitters
from mlcli.core.dataset import Array
from mlcli.core.errors import UserError, counted, quoted
from mlcli.core.parallel import set_threads
from mlcli.io.content import digest_of, read_content
from mlcli.io.table import RawTable
from mlcli.model_selection.session import timed
from mlcli.render.blocks import Finding
from mlcli.tasks.reading import data_source, read_options
from mlcli.tasks.rules import items
from mlcli.tasks.rules.learner import AssociationRules
from mlcli.tasks.rules.reader import Listed, Shape, read_baskets, read_new_baskets
from mlcli.tasks.rules.transactions import Baskets, Stock
from mlcli.tasks.run import Prepared, split_fact
from mlcli.tasks.typed_table import divide
from mlcli.workflows.config import SUPERVISED_KEYS, Config

_INAPPLICABLE = (
    *SUPERVISED_KEYS,
    "positive",
    "order",
    "scale",
    "pca",
    "remove_outliers",
    "weight",
    "threshold",
)


@dataclass
class Market(Prepared):
    """`baskets` has train, and dev if a split was asked for."""

    baskets: dict[str, Baskets] = field(default_factory=dict)
    # The settings that read the file in the same way without guessing.
    shape: Shape = field(default_factory=Shape)


def prepare_baskets(config: Config, learner: AssociationRules) -> Market:
    config.refuse(_INAPPLICABLE, "Mining rules")
    market = Market(config, "rules", {})
    with timed(market.seconds, "read"):
        file, market.digests["data"] = read_training_file(config, learner)
    with timed(market.seconds, "prepare"):
        if isinstance(file, Listed):
            parts, stock = _divide_listed(file, config, learner)
        else:
            parts, stock = _divide_table(file, config, learner)
        # Items that only other parts have are in no rule, which is no fault of the file.
        baskets = items.baskets_of(replace(file, findings=[]), stock) if stock.items else None
        if baskets is None or baskets.sizes.max() < 2:
            raise UserError(
                f"No basket in {file.source} has two items, so there can be no rules.",
                "Check its separator (--sep) and its layout (-s layout=...).",
            )
        market.parts, market.findings, market.shape = parts, file.findings, _shape_of(stock)
        for number, part in enumerate(splitters.PARTS):
            some = baskets.take(np.flatnonzero(parts == number))
            if source := getattr(config, part, None):
                ready, market.digests[part] = read_new_file(source, config, stock)
                some = items.baskets_of(ready, stock)
                market.findings += ready.findings
            market.rows[part] = len(some)
            if some and number != splitters.TEST:
                market.baskets[part] = some
        market.facts = _facts(file, baskets, market.rows, inferred=learner.layout == "auto")
    return market


def read_training_file(config: Config, learner: AssociationRules) -> tuple[RawTable, str]:
    """A row per basket, and the file's digest."""
    set_threads(config.threads)
    shape = Shape(learner.layout, learner.transaction, learner.item)
    if shape.layout in ("auto", "transactions"):
        shape = replace(shape, transaction=shape.transaction or config.group)
    elif shape.transaction or shape.item:
        raise UserError(f"The layout {shape.layout} has no transaction or item column.")
    source = data_source(config)
    content = read_content(source, config.encoding)
    spelled = [name for name, kind in config.types.items() if kind != "number"]
    return read_baskets(content, source, read_options(config), shape, spelled), digest_of(content)


def read_new_file(
    source: str, config: Config, stock: Stock, kept: tuple[str, ...] = ()
) -> tuple[RawTable, str]:
    set_threads(config.threads)
    content = read_content(source, config.encoding)
    return read_new_baskets(content, source, read_options(config), stock, kept), digest_of(content)


def _shape_of(stock: Stock) -> Shape:
    layout = "table" if stock.columns else "transactions" if stock.item else "lines"
    return Shape(layout, stock.transaction, stock.item)


def _splitting(config: Config) -> Config:
    """Everything is train, unless a split is asked for."""
    is_asked = config.split != "auto" or config.dev or config.order_by
    return config if is_asked else replace(config, split="100")


def _divide_listed(file: Listed, config: Config, learner: AssociationRules) -> tuple[Array, Stock]:
    if config.target:
        raise UserError(
            "Listed items have no target to score against.",
            "To keep the rules that lead to one item, add -s then=ITEM.",
        )
    if not file.columns and (config.drop or config.types or config.group or config.order_by):
        raise UserError(
            f"{file.source} has a basket a line, and so no columns to name.",
            "-s ignore=ITEM leaves an item out; -s layout=table reads the file as a table.",
        )
    if used := {*map(file.require, config.drop)} & {file.transaction, file.item}:
        raise UserError(
            f"{quoted(used.pop() or '')} makes the baskets, so it cannot be dropped.",
            "Choose other columns with -s transaction=COL -s item=COL.",
        )
    names = [file.require(name) for name in (config.group, config.order_by) if name]
    keys = replace(file, columns={name: file.columns[name] for name in names}, findings=[])
    parts = divide(keys, {}, replace(_splitting(config), drop=(), types={}), False, True)[1]
    # A line of bare separators is an empty row of a spreadsheet, not a basket.
    if not file.columns:
        parts[np.bincount(file.owners, minlength=file.rows) == 0] = splitters.UNUSED
    return parts, items.listed_stock(file, np.flatnonzero(parts == splitters.TRAIN), learner.ignore)


def _divide_table(file: RawTable, config: Config, learner: AssociationRules) -> tuple[Array, Stock]:
    config = replace(config, target=tuple(map(file.require, config.target)))
    for name in config.target:
        message = (
            f"Left out {quoted(name)}: rules are never mined from a target. For the rules that "
            f"lead to it, use -s {quoted(f'then={name}', 200)} in place of --target."
        )
        file.findings.append(Finding("target_left_out", message, name))
    rows, parts = divide(file, {}, _splitting(config), False, True)
    train = np.flatnonzero(parts == splitters.TRAIN)
    if len(train) == file.rows:
        file.findings[:] = [found for found in file.findings if found.code != "duplicate_rows"]
    forced = [file.require(name) for name in config.types]
    return parts, items.table_stock(
        file, rows.features, train, forced, learner.bins, learner.ignore
    )


def _facts(
    file: RawTable, baskets: Baskets, rows: dict[str, int], inferred: bool
) -> list[tuple[str, str]]:
    stock, count = baskets.stock, np.count_nonzero(baskets.sizes)
    shape = _shape_of(stock)
    about = {
        "lines": "one basket a line",
        "transactions": f"baskets by {quoted(stock.transaction or '')}, "
        f"items from {quoted(stock.item or '')}",
        "table": f"a basket a row, items from {counted(len(stock.columns), 'column')}",
    }[shape.layout]
    return [
        (
            "Data",
            f"{file.source}: {counted(len(stock.items), 'item')}, "
            f"{len(baskets.items) / count:.1f} in an average basket",
        ),
        ("Layout", f"{shape.layout}{' (inferred)' * inferred}: {about}"),
        ("Baskets", split_fact(rows)),
    ]
