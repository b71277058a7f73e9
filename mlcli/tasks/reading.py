"""Reading the files that a config names, for training or for a saved model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, quoted
from mlcli.core.parallel import pool, set_threads
from mlcli.io import infer
from mlcli.io.content import digest_of, read_content
from mlcli.io.csv.dialect import ReadOptions
from mlcli.io.csv.reader import KeepsText, read_batches, read_table
from mlcli.io.numbers import is_marker, is_plain
from mlcli.io.table import RawTable, folded_name
from mlcli.io.target import MOST_NUMBERED_CLASSES, USUAL_NAMES
from mlcli.storage.model_file import Schema
from mlcli.workflows.config import Config
from mlcli.workflows.memory import remembered


def read_options(config: Config) -> ReadOptions:
    return ReadOptions(
        config.header, config.sep, config.encoding, config.decimal, config.dates, config.target
    )


def data_source(config: Config) -> str:
    if config.data is None:
        raise UserError("Name a CSV file, or a config that has one with -c.", "See --help.")
    return config.data


def read_training_table(config: Config) -> tuple[RawTable, Future[str]]:
    """The data file and its digest."""
    targets = {folded_name(name) for name in config.target or USUAL_NAMES}
    spelled = {folded_name(name) for name, kind in config.types.items() if kind != "number"}
    spelled |= {folded_name(config.group)} if config.group else set()

    def keeps_text(name: str, sample: frozenset[str]) -> bool:
        if folded_name(name) not in targets:
            return folded_name(name) in spelled
        has_fractions = any(
            not text.lstrip("+-").isdigit() and not is_marker(text) for text in sample
        )
        are_amounts = (
            has_fractions
            and len(sample) > MOST_NUMBERED_CLASSES
            and all(is_plain(text) or is_marker(text) for text in sample)
        )
        return config.task == "classification" or not are_amounts

    source, options = data_source(config), read_options(config)
    key = (source, options, config.task == "classification", targets, spelled)
    table, digest = remembered("table", key, lambda: _read(source, options, keeps_text, config))
    infer.refuse_units_row(table)
    return replace(table, columns=dict(table.columns), findings=list(table.findings)), digest


def _read(
    source: str,
    options: ReadOptions,
    keeps_text: KeepsText,
    config: Config,
    must_be: str | None = None,
) -> tuple[RawTable, Future[str]]:
    set_threads(config.threads)
    content = read_content(source, options.encoding)
    if must_be is not None and digest_of(content) != must_be:
        raise UserError(
            f"{source} has changed since training, so its rows can no longer be told apart.",
            "Restore it or train again. To score all of it as new data, name it after the model.",
        )
    table = read_table(content, source, options, keeps_text)
    if not table.rows:
        raise UserError(f"{table.source} has a header but no rows.")
    # Reading fills every core, and what follows it leaves one free.
    return table, pool().submit(lambda: must_be or digest_of(content))


class NewData:
    """Reads other files as a model's training file was read."""

    def __init__(self, saved: Schema, config: Config, kept: Sequence[str] = ()) -> None:
        self._schema, self._config = saved, config
        targets = [target.column for target in saved.targets]
        labels = [target.column for target in saved.targets if target.classes]
        self._spelled = {
            folded_name(name) for name in (*saved.encoder.keeps_text(), *labels, *kept)
        }
        self.positions = (saved.columns, tuple(c for c in saved.columns if c not in targets))
        needed = tuple(coder.column for coder in saved.encoder.coders)
        lone = needed if len(needed) == 1 else ()
        self._options = replace(
            read_options(config), expected=saved.columns, positions=self.positions, lone=lone
        )
        if lone and config.header is False:
            # One column without a header gives nothing to judge a separator by.
            self._options = replace(self._options, sep=config.sep or saved.separator)

    def table(self, source: str, must_be: str | None = None) -> tuple[RawTable, Future[str]]:
        table, digest = _read(source, self._options, self._keeps_text, self._config, must_be)
        return self._with_saved_decimal(table), digest

    def batches(self, source: str) -> Iterator[RawTable]:
        set_threads(self._config.threads)
        return map(self._with_saved_decimal, read_batches(source, self._options, self._keeps_text))

    def _keeps_text(self, name: str, sample: frozenset[str]) -> bool:
        # Where training had decimal commas, 1.234 is not for pandas to decide.
        has_points = self._schema.decimal == "," and any("." in text for text in sample)
        return has_points or folded_name(name) in self._spelled

    def _with_saved_decimal(self, table: RawTable) -> RawTable:
        if table.decimal is None and table.separator == self._schema.separator:
            return replace(table, decimal=self._schema.decimal)
        return table

    def tasks(self, table: RawTable, rows: Array | None = None) -> list[Dataset]:
        """A dataset per target, sharing one matrix; or one without labels if there is no target."""
        encoder, picked = self._schema.encoder, slice(None) if rows is None else rows
        x = encoder.encode(encoder.parse(table), picked)
        weight = None
        if self._config.weight and table.find(self._config.weight):
            weight = row_weights(table, self._config.weight)[picked]
        labels = [target.parse(table, picked) for target in self._schema.targets]
        return self._schema.datasets(x, labels, weight)


def row_weights(table: RawTable, column: str) -> Array:
    name = table.require(column)
    weights = infer.parse_numbers(table, name).values
    if not (valid := (weights >= 0) & (weights < float("inf"))).all():
        raise UserError(
            f"The weight {quoted(name)} on {table.locate(int(valid.argmin()))} of {table.source} "
            "must be a number of 0 or more."
        )
    return weights
