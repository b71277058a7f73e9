"""A file's rows: typed, screened, and dealt to train, dev and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import splitters
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.engines.mutual_information import strata_of
from mlcli.io import infer, screening
from mlcli.io.categories import fit_levels
from mlcli.io.encoders import fit_encoder
from mlcli.io.table import Cells, Column, RawTable, as_cells, blanks_in
from mlcli.io.target import Target
from mlcli.render.blocks import Finding
from mlcli.storage.model_file import Schema
from mlcli.tasks.reading import row_weights
from mlcli.workflows.config import Config

# Up to this share of rows, copies are kept together without a word.
_FEW_COPIES = 0.02


@dataclass(frozen=True)
class Rows:
    """A file's typed columns, before anything is fitted to them."""

    table: RawTable
    features: dict[str, infer.Typed]
    targets: dict[str, Column]
    weight: Array | None
    strata: Array
    # Rows that share a unit stay in one part. `times` orders the rows, if --order-by is given.
    units: Array | None
    times: Array | None
    supervised: bool

    def fit_schema(
        self, train: Array, targets: Sequence[Target], config: Config, findings: list[Finding]
    ) -> Schema:
        forced = {self.table.require(name) for name in config.types}
        features = screening.drop_constants(self.features, train, forced, findings)
        # A target that is only scored against must not choose the words either.
        strata = self.strata[train] * self.supervised
        if (
            self.supervised
            and len(targets) == 1
            and not targets[0].classes
            and any(t.kind == "text" for t in features.values())
        ):
            strata = strata_of(targets[0].encode(self.targets[targets[0].column][train]), False)
        encoder = fit_encoder(features, train, strata, findings)
        table = self.table
        return Schema(encoder, tuple(targets), tuple(table.columns), table.separator, table.decimal)

    def encoded(self, saved: Schema, rows: Array, is_last: bool = False) -> list[Dataset]:
        """The last call frees the features as it goes, so that the table is never held twice."""
        columns = {name: typed.values for name, typed in self.features.items()}
        if is_last:
            self.features.clear()
            for name in columns:
                if not isinstance(self.table.columns[name], Cells):
                    del self.table.columns[name]
        x = saved.encoder.encode(columns, rows)
        labels = [target.encode(self.targets[target.column][rows]) for target in saved.targets]
        return saved.datasets(x, labels, None if self.weight is None else self.weight[rows])


def is_labelled(targets: dict[str, Column], rows: int) -> Array:
    blank = [blanks_in(values) for values in targets.values()]
    return np.asarray(~np.all(blank, axis=0) if blank else np.ones(rows, bool))


def typed_features(table: RawTable, config: Config) -> dict[str, infer.Typed]:
    """Every column that may be a feature, without row numbers and IDs."""
    roles = [*config.target, *config.drop, *filter(None, (config.group, config.weight))]
    left_out = {table.require(name) for name in roles}
    if both := set(config.target) & {table.require(name) for name in config.drop}:
        raise UserError(f"{quoted(both.pop())} is the target, so it cannot be dropped.")
    forced = {table.require(name): kind for name, kind in config.types.items()}
    names = infer.in_fixed_order([name for name in table.columns if name not in left_out])
    typed = {name: infer.type_column(table, name, forced.get(name)) for name in names}
    return screening.drop_identifiers(typed, forced, table.findings)


def divide(
    table: RawTable,
    targets: dict[str, Column],
    config: Config,
    supervised: bool,
    keeps_unlabelled: bool,
) -> tuple[Rows, Array]:
    features = typed_features(table, config)
    labelled = is_labelled(targets if supervised else {}, table.rows)
    names = listing([quoted(name) for name in targets])
    if not labelled.any():
        raise UserError(f"The target {names} is blank in every row.")
    if not labelled.all() and not keeps_unlabelled:
        message = f"Left out {counted(int((~labelled).sum()), 'row')} without a value for {names}."
        table.findings.append(Finding("missing_target", message, config.target[0]))
    pool = np.flatnonzero(labelled)
    labels = next((values for values in targets.values() if isinstance(values, Cells)), None)
    strata = np.zeros(table.rows, np.intp)
    if labels is not None:
        # By class and not by spelling, in an order that the order of the file does not affect.
        strata = np.minimum(fit_levels(labels, "", []).match(labels) + 1, 60_000)
    times = _times(table, config.order_by) if config.order_by else None
    units = None
    if config.group:
        units = _groups(table, config.group)
    elif times is None:
        # Spellings of one value make no difference to a model, and so none to what is a copy.
        compared = {
            n: _by_level(t.values) if t.kind == "category" else t.values
            for n, t in features.items()
        }
        units = _copies(compared | {n: _by_level(v) for n, v in targets.items()}, pool, table)
    weight = row_weights(table, config.weight) if config.weight else None
    rows = Rows(table, features, targets, weight, strata, units, times, supervised)
    parts = np.full(table.rows, splitters.TRAIN if keeps_unlabelled else splitters.UNUSED, np.uint8)
    parts[pool] = _assign(rows, pool, config)
    if config.group and keeps_unlabelled and units is not None:
        parts[~labelled & np.isin(units, units[parts != splitters.TRAIN])] = splitters.UNUSED
    return rows, parts


def _assign(rows: Rows, pool: Array, config: Config) -> Array:
    if config.dev:
        if config.split != "auto":
            raise UserError(
                "--dev and --split cannot both be given: with --dev, all of DATA is train."
            )
        return np.full(len(pool), splitters.TRAIN)
    train, dev, test = splitters.parse_shares(config.split, len(pool))
    if config.test:
        train, dev, test = train / (train + dev), dev / (train + dev), 0.0
    units = None if rows.units is None else np.unique(rows.units[pool], return_inverse=True)[1]
    if rows.times is None:
        order, sizes = splitters.shuffled_order(
            rows.strata[pool], units, np.random.default_rng(config.seed)
        )
    else:
        order, sizes, units = splitters.time_order(rows.times[pool], units)
    what = "group" if config.group else "distinct time" if config.order_by else "distinct row"
    parts = splitters.cut(order, sizes, (train, dev, test), what)
    return parts if units is None else np.asarray(parts[units])


def _times(table: RawTable, column: str) -> Array:
    name = table.require(column)
    values = infer.type_column(replace(table, findings=[]), name).values
    if isinstance(values, Cells):
        values = infer.accept(infer.parse_numbers(table, name), table, name, "date or number")
    if (blank := np.isnan(values)).any():
        where = table.locate(int(blank.argmax()))
        raise UserError(f"Rows cannot be ordered by {quoted(name)}: it has no value on {where}.")
    return values


def _groups(table: RawTable, column: str) -> Array:
    cells = as_cells(table.columns[table.require(column)])
    codes = fit_levels(cells, column, []).match(cells)
    # A row without a group is a group of its own.
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def _by_level(column: Column) -> Column:
    return fit_levels(column, "", []).match(column) * 1.0 if isinstance(column, Cells) else column


def _copies(columns: dict[str, Column], pool: Array, table: RawTable) -> Array | None:
    groups = screening.copy_groups(columns, pool)
    if groups is None:
        return None
    if (copies := len(pool) - int(groups.max()) - 1) > _FEW_COPIES * len(pool):
        message = f"Kept {counted(copies, 'duplicate row')} in the same part as the original, "
        table.findings.append(
            Finding("duplicate_rows", f"{message}so that dev and test stay unseen.")
        )
    units = np.full(table.rows, -1)
    units[pool] = groups
    return units
