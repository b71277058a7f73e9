"""Summarizing the columns of a table, and checking it for faults."""

from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import pluralize
from mlcli.core.matrix import Array
from mlcli.core.splitters import TRAIN
from mlcli.engines.mutual_information import compute_information_gain, make_strata
from mlcli.inspection.data_checks import check_class_balance, check_target_leakage
from mlcli.io.categories import fit_levels
from mlcli.io.infer import TypedColumn, report_missing_numbers, type_column
from mlcli.io.number_format import unpack_bounds
from mlcli.io.table import Column, StringColumn, Table, find_blanks
from mlcli.io.tags import count_tags
from mlcli.io.target import DEFAULT_NAMES, fit_target, infer_task, parse_target
from mlcli.tasks.reading import read_training_table
from mlcli.tasks.typed_table import TypedTable, split_rows
from mlcli.workflows.config import Config
from mlcli.workflows.result import Result

HISTOGRAM_BINS = 8
_FEW_LEVELS = 30
_MAX_GAIN_ROWS = 100_000


@dataclass(frozen=True, kw_only=True)
class ColumnSummary:
    """The statistics of one column. Those that don't suit its type are None."""

    name: str
    # number, category, date, tags or text
    type: str
    blanks: int
    distinct: int | None = None
    # The most frequent values.
    top: tuple[str, ...] | None = None
    # The counts of `top`, or of equal ranges from `min` to `max`.
    histogram: list[int] | None = None
    min: float | str | None = None
    max: float | str | None = None
    mean: float | None = None
    # With the first target. The gain is in bits.
    information_gain: float | None = None
    correlation: float | None = None


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """The result of `mlcli.inspect`: a summary of each of the `columns`, and the `findings`."""

    source: str
    rows: int
    targets: list[str]
    columns: list[ColumnSummary]
    findings: list[Finding]

    @property
    def target(self) -> str | None:
        return self.targets[0] if self.targets else None

    def __repr__(self) -> str:
        counts = {"row": self.rows, "column": len(self.columns), "finding": len(self.findings)}
        return f"<Inspection of {', '.join(pluralize(n, noun) for noun, n in counts.items())}>"


def inspect(config: Config) -> Inspection:
    table = read_training_table(config)[0]
    usual = [name for name in map(table.find, DEFAULT_NAMES) if name]
    names = [table.require(name) for name in config.target] or (usual if len(usual) == 1 else [])
    config = replace(config, target=tuple(names), split="100", dev=None, test=None)
    targets = {
        name: parse_target(table, name, config.task or infer_task(table, name)) for name in names
    }
    typed, split_ids = split_rows(table, targets, config, bool(names), keeps_unlabelled=False)
    used, targets = np.flatnonzero(split_ids == TRAIN), typed.targets
    table.findings.extend(report_missing_numbers(typed.features))
    try:
        _check_trainable(typed, used, config)
    except UserError as refusal:
        table.findings.append(Finding("untrainable", refusal.problem))
    sample, columns = used[:: 1 + len(used) // _MAX_GAIN_ROWS], []
    for name in table.columns:
        column = _get_typed_column(table, name, typed.features, targets)
        summary = _summarize(name, column)
        if names and name in typed.features and column.kind not in ("text", "tags"):
            summary = _relate(summary, column.values[sample], targets[names[0]][sample])
        columns.append(summary)
    return Inspection(table.source, table.rows, names, columns, table.findings)


def _check_trainable(typed: TypedTable, rows: Array, config: Config) -> None:
    """Encode a sample as training would, and add the data checks' findings to the table's."""
    findings = typed.table.findings
    targets = [
        fit_target(name, values[rows], None, (), findings) for name, values in typed.targets.items()
    ]
    schema = typed.fit_schema(rows, targets, config, findings)
    sample = typed.encode(
        schema, rows[:: 1 + len(rows) * len(schema.encoder.features) // 20_000_000]
    )
    for target, single in zip(sample.targets, sample.split_by_target(), strict=False):
        findings += check_class_balance(single, target) + check_target_leakage(single, target)


def _get_typed_column(
    table: Table, name: str, features: dict[str, TypedColumn], targets: dict[str, Column]
) -> TypedColumn:
    if name in targets:
        return TypedColumn(
            "category" if isinstance(targets[name], StringColumn) else "number", targets[name]
        )
    return features.get(name) or type_column(replace(table, findings=[], dates="day-first"), name)


def _summarize(name: str, column: TypedColumn) -> ColumnSummary:
    values, blank = column.values, find_blanks(column.values)
    summary = ColumnSummary(name=name, type=column.kind, blanks=int(blank.sum()))
    if isinstance(values, StringColumn):
        if column.kind == "tags":
            by_tag = count_tags(values, column.separator)
            names, counts = tuple(by_tag), list(by_tag.values())
        else:
            levels = fit_levels(values, "", [])
            names, counts = levels.names, np.bincount(levels.match(values) + 1)[1:].tolist()
        return replace(
            summary,
            distinct=len(counts),
            top=names[:HISTOGRAM_BINS],
            histogram=counts[:HISTOGRAM_BINS],
        )
    present = values[~blank]
    if not len(present):
        return summary
    if column.number_format and column.number_format.bounds:
        present = unpack_bounds(present)[0]
    low, high = float(present.min()), float(present.max())
    shares = (present / 2 - low / 2) / (high / 2 - low / 2 or 1)
    bins = np.minimum(shares * HISTOGRAM_BINS, HISTOGRAM_BINS - 1).astype(np.intp)
    summary = replace(summary, histogram=np.bincount(bins, None, HISTOGRAM_BINS).tolist())
    if column.kind == "date":
        first, last = (
            str(np.datetime64(int(end), "s")).removesuffix("T00:00:00") for end in (low, high)
        )
        return replace(summary, min=first, max=last)
    return replace(summary, min=low, max=high, mean=low + float(shares.mean()) * (high - low))


def _discretize(column: Column) -> Array:
    if isinstance(column, StringColumn):
        codes = fit_levels(column, "", []).match(column) + 1
        # Among many values, one in a row or two would seem to tell everything about them.
        is_rare = (codes > _FEW_LEVELS) & (np.bincount(codes)[codes] < 5)
        return np.where(is_rare, _FEW_LEVELS + 1, codes)
    return make_strata(column, are_classes=False)


def _relate(summary: ColumnSummary, column: Column, target: Column) -> ColumnSummary:
    present = ~find_blanks(target)
    column, target = column[present], target[present]
    summary = replace(
        summary, information_gain=compute_information_gain(_discretize(column), _discretize(target))
    )
    if isinstance(column, StringColumn) or isinstance(target, StringColumn):
        return summary
    pair = np.array([column, target])[:, ~np.isnan(column)]
    if not (pair.size and np.ptp(pair, axis=1).all()):
        return summary
    return replace(
        summary,
        correlation=float(np.corrcoef(pair / np.abs(pair).max(axis=1, keepdims=True))[0, 1]),
    )
