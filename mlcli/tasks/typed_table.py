"""A table whose columns are typed and screened, and its split into train, dev and test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import splitters
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import assign_folds, assign_parts
from mlcli.io import infer, screening
from mlcli.io.categories import fit_levels
from mlcli.io.encoders import fit_encoder
from mlcli.io.exposure import check_exposures
from mlcli.io.number_format import NumberFormat
from mlcli.io.schema import Schema
from mlcli.io.table import Column, StringColumn, Table, find_blanks
from mlcli.io.target import Target, type_target
from mlcli.tasks.reading import read_groups, read_times, read_weights
from mlcli.tasks.structure_candidates import is_subject_name

# Up to this share of rows, copies are kept together without a word.
_FEW_COPIES = 0.02
# An automatic split seeks this many dev rows of each class, unless classes are tiny or many.
_RARE_DEV_ROWS, _MIN_JUDGED_CLASS, _MAX_JUDGED_CLASSES = 50, 10, 20


@dataclass(frozen=True, eq=False)
class TypedTable:
    """A file's typed columns, before anything is fitted to them."""

    table: Table
    features: dict[str, infer.TypedColumn]
    targets: dict[str, Column]
    weight: Array | None
    strata: Array
    # Rows that share a unit stay in one part: a group, or else duplicates of a row.
    units: Array | None
    groups: Array | None
    times: Array | None
    supervised: bool
    target_formats: dict[str, NumberFormat | None]

    def fit_schema(
        self, train: Array, targets: Sequence[Target], spec: RunSpec, findings: list[Finding]
    ) -> Schema:
        forced = {self.table.require(name) for name in spec.types}
        forced |= {name for name, typed in self.features.items() if typed.is_exposure}
        features = screening.drop_constants(self.features, train, forced, findings)
        encoder = fit_encoder(features, train, findings)
        table = self.table
        return Schema(
            encoder,
            tuple(replace(t, format=self.target_formats.get(t.column)) for t in targets),
            tuple(table.columns),
            table.separator,
            table.decimal,
            tuple(sorted(table.null_columns)),
            skips_extra_rows=True,
            header_rows=table.header_rows,
        )

    def encode(self, schema: Schema, rows: Array, release: bool = False) -> Dataset:
        """Encode some rows. `release` frees the features meanwhile, so that none is held twice."""
        columns = {name: typed.values for name, typed in self.features.items()}
        if release:
            self.features.clear()
            for name in columns:
                if not isinstance(self.table.columns[name], StringColumn):
                    del self.table.columns[name]
        x = schema.encoder.encode(columns, rows)
        labels = [target.encode(self.targets[target.column][rows]) for target in schema.targets]
        weight, groups, times = (
            None if values is None else values[rows]
            for values in (self.weight, self.groups, self.times)
        )
        return schema.make_dataset(x, labels, weight, groups, times)

    def assign_folds(self, rows: Array, count: int, seed: int) -> Array:
        """Give each of `rows` the fold that predicts it, or −1 if it is only trained on."""
        labelled = find_labelled_rows(self.targets, len(self.strata))[rows]
        pool, fold_ids = rows[labelled], np.full(len(rows), -1)
        fold_ids[labelled] = assign_folds(
            *self.get_split_keys(pool), count, np.random.default_rng(seed)
        )
        return fold_ids

    def get_split_keys(self, rows: Array) -> tuple[Array, Array | None, Array | None]:
        units, times = (None if keys is None else keys[rows] for keys in (self.units, self.times))
        return self.strata[rows], units, times


def find_labelled_rows(targets: dict[str, Column], rows: int) -> Array:
    blank = [find_blanks(values) for values in targets.values()]
    return np.asarray(~np.all(blank, axis=0) if blank else np.ones(rows, bool))


def type_features(table: Table, spec: RunSpec) -> dict[str, infer.TypedColumn]:
    """Every column that may be a feature, without row numbers and IDs."""
    roles = [*spec.target, *spec.drop, *filter(None, (spec.group_column, spec.weight))]
    left_out = {table.require(name) for name in roles}
    if both := set(spec.target) & {table.require(name) for name in spec.drop}:
        raise UserError(f"{quote(both.pop())} is the target, so it cannot be dropped.")
    forced = {table.require(name): kind for name, kind in spec.types.items()}
    names = infer.sort_column_names([name for name in table.columns if name not in left_out])
    exposure = spec.exposure and table.require(spec.exposure)
    if exposure and (exposure in left_out or forced.setdefault(exposure, "number") != "number"):
        raise UserError(f"{quote(exposure)} is the exposure, so it can have no other role or type.")
    typed = {name: infer.type_column(table, name, forced.get(name)) for name in names}
    if exposure:
        check_exposures(typed[exposure].values, table, exposure)
        typed[exposure] = replace(typed[exposure], is_exposure=True)
    typed |= {
        name: replace(typed[name], is_subject=True)
        for name in names
        if typed[name].kind == "category" and is_subject_name(name)
    }
    return screening.drop_identifiers(typed, forced, table.findings)


def type_table(
    table: Table, targets: dict[str, Column], spec: RunSpec, supervised: bool
) -> TypedTable:
    """Type the columns. The rows have no groups or time yet."""
    features = type_features(table, spec)
    forced = {table.require(name): kind for name, kind in spec.types.items()}
    typed = {name: type_target(table, name, own, forced.get(name)) for name, own in targets.items()}
    targets = {name: column.values for name, column in typed.items()}
    if not find_labelled_rows(targets if supervised else {}, table.rows).any():
        raise UserError(f"The target {join_limited([*map(quote, targets)])} is blank in every row.")
    labels = next((values for values in targets.values() if isinstance(values, StringColumn)), None)
    strata = np.zeros(table.rows, np.intp)
    if labels is not None:
        # By class and not by spelling, in an order that the order of the file does not affect.
        strata = np.minimum(fit_levels(labels, "", []).match(labels) + 1, 60_000)
    weight = read_weights(table, spec.weight) if spec.weight else None
    formats = {name: column.number_format for name, column in typed.items()}
    return TypedTable(
        table, features, targets, weight, strata, None, None, None, supervised, formats
    )


def split_typed_rows(
    typed: TypedTable, spec: RunSpec, keeps_unlabelled: bool, allows_blank_times: bool = False
) -> tuple[TypedTable, Array]:
    """Read the groups and time that `spec` names, and give each row its part."""
    table, targets, group, order_by = (
        typed.table,
        typed.targets,
        spec.group_column,
        spec.time_column,
    )
    labelled = find_labelled_rows(targets if typed.supervised else {}, table.rows)
    if not labelled.all() and not keeps_unlabelled:
        count, names = int((~labelled).sum()), join_limited([*map(quote, targets)])
        message = f"Left out {pluralize(count, 'row')} without a value for {names}."
        table.findings.append(Finding("missing_target", message, spec.target[0]))
    pool = np.flatnonzero(labelled)
    times = read_times(table, order_by, allows_blank_times) if order_by else None
    units = groups = read_groups(table, group) if group else None
    if group:
        typed.features.pop(table.require(group), None)
    elif times is None:
        # Spellings of one value make no difference to a model, and so none to what is a copy.
        compared = {
            n: _by_level(t.values) if t.kind == "category" else t.values
            for n, t in typed.features.items()
        }
        units = _copies(compared | {n: _by_level(v) for n, v in targets.items()}, pool, table)
    typed = replace(typed, units=units, groups=groups, times=times)
    parts = np.full(table.rows, splitters.TRAIN if keeps_unlabelled else splitters.UNUSED, np.uint8)
    parts[pool] = _assign(typed, pool, spec)
    if groups is not None and keeps_unlabelled:
        parts[~labelled & np.isin(groups, groups[parts != splitters.TRAIN])] = splitters.UNUSED
    return typed, parts


def split_rows(
    table: Table,
    targets: dict[str, Column],
    spec: RunSpec,
    supervised: bool,
    keeps_unlabelled: bool,
) -> tuple[TypedTable, Array]:
    """Type a table and split it as `spec` says, without detecting any structure."""
    return split_typed_rows(type_table(table, targets, spec, supervised), spec, keeps_unlabelled)


def _assign(rows: TypedTable, pool: Array, spec: RunSpec) -> Array:
    if spec.dev:
        if spec.split != "auto":
            raise UserError(
                "--dev and --split cannot both be given: with --dev, all of DATA is train."
            )
        return np.full(len(pool), splitters.TRAIN)
    train, dev, test = splitters.parse_shares(spec.split, len(pool))
    if spec.split == "auto" and rows.supervised:
        dev = test = max(dev, _find_share_for_rare_class(rows.strata[pool]))
        train = 1 - dev - test
    if spec.test:
        train, dev, test = train / (train + dev), dev / (train + dev), 0.0
    what = "group" if spec.group_column else "distinct time" if spec.time_column else "distinct row"
    return assign_parts(
        *rows.get_split_keys(pool), (train, dev, test), np.random.default_rng(spec.seed), what
    )


def _find_share_for_rare_class(strata: Array) -> float:
    """Find the share of dev, up to a fifth, that holds enough rows of the rarest class."""
    counts = np.bincount(strata)
    counts = counts[counts >= _MIN_JUDGED_CLASS]
    if not 2 <= len(counts) <= _MAX_JUDGED_CLASSES:
        return 0.0
    return min(0.2, math.ceil(100 * _RARE_DEV_ROWS / counts.min()) / 100)


def _by_level(column: Column) -> Column:
    return (
        fit_levels(column, "", []).match(column) * 1.0
        if isinstance(column, StringColumn)
        else column
    )


def _copies(columns: dict[str, Column], pool: Array, table: Table) -> Array | None:
    groups = screening.find_duplicate_groups(columns, pool)
    if groups is None:
        return None
    if (copies := len(pool) - int(groups.max()) - 1) > _FEW_COPIES * len(pool):
        kept = pluralize(copies, "duplicate or near-duplicate row")
        message = f"Kept {kept} in the same part as the original, "
        table.findings.append(
            Finding("duplicate_rows", f"{message}so that dev and test stay unseen.")
        )
    units = np.full(table.rows, -1)
    units[pool] = groups
    return units
