"""Reading the tables that a spec names: for training, or as a fitted model expects them."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.core.specs import FRAME_NAMES, RunSpec
from mlcli.engines.costs import check_target_values
from mlcli.io import infer, parsing
from mlcli.io.categories import fit_levels
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.extra_rows import drop_extra_rows, drop_extra_rows_in_batches
from mlcli.io.numbers import is_marker, is_plain
from mlcli.io.request import REQUEST_NAME
from mlcli.io.schema import Schema
from mlcli.io.source import open_source
from mlcli.io.table import StringColumn, Table, fold_name, to_strings
from mlcli.io.target import DEFAULT_NAMES, MAX_NUMBERED_CLASSES


def make_read_options(spec: RunSpec, kept: Sequence[str] = ()) -> ReadOptions:
    layout = (spec.header, spec.sep, spec.encoding, spec.decimal, spec.dates)
    return ReadOptions(*layout, expected=spec.target, kept=tuple(kept))


@dataclass(frozen=True)
class _TrainingTextColumns:
    """Says which columns of a training file keep their spelling even if they look like numbers."""

    targets: frozenset[str]
    others: frozenset[str]
    is_classification: bool

    def __call__(self, name: str, sample: frozenset[str]) -> bool:
        if fold_name(name) not in self.targets:
            return fold_name(name) in self.others
        has_fractions = any(
            not text.lstrip("+-").isdigit() and not is_marker(text) for text in sample
        )
        are_amounts = (
            has_fractions
            and len(sample) > MAX_NUMBERED_CLASSES
            and all(is_plain(text) or is_marker(text) for text in sample)
        )
        return self.is_classification or not are_amounts


def read_training_table(spec: RunSpec) -> tuple[Table, Future[str]]:
    """Read the table `spec.data`, and start on its fingerprint."""
    others = [name for name, kind in spec.types.items() if kind != "number"]
    keeps_text = _TrainingTextColumns(
        frozenset(map(fold_name, spec.target or DEFAULT_NAMES)),
        frozenset(map(fold_name, filter(None, [*others, spec.group_column]))),
        spec.task == "classification",
    )
    table, fingerprint = open_source(spec, spec.data).read(make_read_options(spec), keeps_text)
    table = drop_extra_rows(replace(table, given_decimal=spec.decimal))
    if spec.data not in FRAME_NAMES.values():
        _report_declared_codes(table, {*map(fold_name, (*spec.types, *spec.target, *spec.drop))})
    return table, fingerprint


def _report_declared_codes(table: Table, settled: Collection[str]) -> None:
    """Name the columns that would be numbers in a CSV file, where the user has not typed them."""
    for name in table.kinds:
        texts = to_strings(table.columns[name]).values
        if fold_name(name) not in settled and texts and all(map(is_plain, texts)):
            message = (
                f"{quote(name)} is read as categories, as {table.source} does not store it as "
                f"numbers. --type {quote(f'{name}=number', 200)} reads numbers."
            )
            table.findings.append(Finding("declared_category", message, name))


class NewDataReader:
    """Reads other tables as a model's training table was read."""

    def __init__(self, schema: Schema, spec: RunSpec, kept: Sequence[str] = ()) -> None:
        """The columns `kept` keep their spelling."""
        self._schema, self._spec = schema, spec
        targets = [target.column for target in schema.targets]
        labels = [target.column for target in schema.targets if target.classes]
        spelled = (*schema.encoder.keeps_text(), *labels, *kept, spec.group_column)
        self._text_columns = {fold_name(name) for name in spelled if name}
        self._marked_columns = set(map(fold_name, schema.list_marked_columns()))
        positions = (schema.columns, tuple(c for c in schema.columns if c not in targets))
        needed = tuple(encoder.column for encoder in schema.encoder.encoders)
        lone = needed if len(needed) == 1 else ()
        self._options = replace(
            make_read_options(spec, kept), expected=schema.columns, positions=positions, lone=lone
        )
        if lone and spec.header is False:
            # One column without a header gives nothing to judge a separator by.
            self._options = replace(self._options, sep=spec.sep or schema.separator)

    def read(self, name: str, fingerprint: str | None = None) -> tuple[Table, Future[str]]:
        table, found = open_source(self._spec, name).read(
            self._options, self._keeps_text, fingerprint
        )
        table = self._adopt_conventions(table)
        if self._schema.skips_extra_rows:
            table = drop_extra_rows(table, self._schema.header_rows)
        return table, found

    def compute_fingerprint(self, name: str) -> str:
        return open_source(self._spec, name).compute_fingerprint(self._options)

    def read_batches(self, name: str | None) -> Iterator[Table]:
        batches = open_source(self._spec, name).read_batches(self._options, self._keeps_text)
        tables = map(self._adopt_conventions, batches)
        # A program that passes rows expects a prediction for each of them.
        if not self._schema.skips_extra_rows or name in (*FRAME_NAMES.values(), REQUEST_NAME):
            return tables
        return drop_extra_rows_in_batches(tables, self._schema.header_rows)

    def _keeps_text(self, name: str, sample: frozenset[str]) -> bool:
        # Where training had decimal commas, 1.234 is not for pandas to decide.
        has_points = self._schema.decimal == "," and any("." in text for text in sample)
        has_marks = fold_name(name) in self._marked_columns and not all(map(str.isdigit, sample))
        return has_points or has_marks or fold_name(name) in self._text_columns

    def _adopt_conventions(self, table: Table) -> Table:
        table = replace(table, given_decimal=self._spec.decimal)
        if table.decimal is None and table.separator == self._schema.separator:
            table = replace(table, decimal=self._schema.decimal)
        return replace(table, lossy_columns=table.lossy_columns - set(self._schema.null_columns))

    def encode(self, table: Table, rows: Array | None = None) -> Dataset:
        """Encode some rows or all, with the spec's weights, groups and time where it has them."""
        spec, encoder, picked = (
            self._spec,
            self._schema.encoder,
            slice(None) if rows is None else rows,
        )
        x = encoder.encode(encoder.parse(table), picked)
        weight = (
            read_weights(table, spec.weight)[picked]
            if spec.weight and table.find(spec.weight)
            else None
        )
        groups = time = None
        if spec.group_column and table.find(spec.group_column):
            groups = np.unique(read_groups(table, spec.group_column)[picked], return_inverse=True)[
                1
            ]
        if spec.time_column and table.find(spec.time_column):
            with suppress(UserError):
                time = read_times(table, spec.time_column, allows_blanks=True)[picked]
        labels = [target.parse(table, picked) for target in self._schema.targets]
        places = np.arange(table.rows)[picked]
        for target, y in zip(self._schema.targets, labels, strict=True):
            check_target_values(
                target.cost, y, target.column, lambda i: table.locate(int(places[i]))
            )
        return self._schema.make_dataset(x, labels, weight, groups, time)


def read_weights(table: Table, column: str) -> Array:
    name = table.require(column)
    weights = parsing.parse_numbers(table, name).values
    if not (valid := (weights >= 0) & (weights < float("inf"))).all():
        raise UserError(
            f"The weight {quote(name)} on {table.locate(int(valid.argmin()))} of {table.source} "
            "must be a number of 0 or more."
        )
    return weights


def read_times(table: Table, column: str, allows_blanks: bool = False) -> Array:
    """Read the time of each row. A blank, if it is allowed, counts as the earliest."""
    name = table.require(column)
    typed = infer.type_column(replace(table, findings=[]), name)
    values = typed.values
    if isinstance(values, StringColumn):
        values = parsing.require_parsed(
            parsing.parse_numbers(table, name), table, name, "date or number"
        )
    elif typed.offsets is not None:
        values = values - typed.offsets
    blank = np.isnan(values)
    if blank.all() or (blank.any() and not allows_blanks):
        where = table.locate(int(blank.argmax()))
        raise UserError(f"Rows cannot be ordered by {quote(name)}: it has no value on {where}.")
    return np.where(blank, np.nanmin(values), values)


def read_groups(table: Table, column: str) -> Array:
    cells = to_strings(table.columns[table.require(column)])
    codes = fit_levels(cells, column, []).match(cells)
    # A row without a group is a group of its own.
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
