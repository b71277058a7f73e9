"""Compare a table with the summary of the rows that a model learned from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.matrix import Array, get_dense_block, take_rows
from mlcli.core.parallel import limit_threads
from mlcli.core.specs import NONE, RunSpec
from mlcli.inspection.drift.comparison import ColumnChange, compare_columns, find_shifted_outputs
from mlcli.inspection.drift.shares import compute_group_size
from mlcli.inspection.drift.summary import (
    TrainingSummary,
    count_sample_rows,
    list_watched_features,
    make_watched_values,
)
from mlcli.inspection.importance import compute_permutation_importance, sample_for_importance
from mlcli.io.infer import TypedColumn
from mlcli.io.table import Table, to_strings
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import FittedModel
from mlcli.tasks.structure_candidates import is_subject_name, may_be_subject
from mlcli.tasks.training_summary import MIN_SUBJECTS, PREDICTED_ROWS, name_outputs, select_outputs
from mlcli.workflows.config import Config
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

_IMPORTANCE_ROWS = 300
_MAX_GROUP_SHARE = 0.1


@dataclass(frozen=True)
class ColumnDrift(ColumnChange):
    """A column's change, and its share of what moves the model's outputs."""

    importance: float


@dataclass(frozen=True)
class OutputDrift:
    """The mean of one output of the model, in training and now."""

    output: str
    drifted: bool
    training: float
    now: float


@dataclass(frozen=True, repr=False)
class DriftResult(Result):
    """How a table differs from a model's training rows.

    Attributes
    ----------
    columns : list of ColumnDrift
        Every column that the model reads, the most important first.
    predictions : list of OutputDrift
    group : str or None
        The column by which rows were taken to be related.
    """

    data: str
    rows: int
    training_rows: int
    group: str | None
    columns: list[ColumnDrift]
    predictions: list[OutputDrift]
    findings: list[Finding]
    # Whether drift makes the command fail.
    fails: bool = False

    def __repr__(self) -> str:
        count = sum(column.drifted for column in self.columns)
        return f"<DriftResult: {count} of {len(self.columns)} columns drifted>"

    @property
    def drifted(self) -> bool:
        """Whether any column has drifted."""
        return any(column.drifted for column in self.columns)


@dataclass(frozen=True, eq=False)
class _Sample:
    """A uniform sample of a stream of rows: those with the lowest random keys."""

    keys: Array
    values: Array
    outputs: Array
    labels: Array

    def merge(self, other: "_Sample", size: int) -> "_Sample":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        joined = [np.concatenate(pair) for pair in pairs]
        kept = np.argsort(joined[0])[:size]
        return _Sample(*(array[kept] for array in joined))


def measure_drift(model: TrainedModel, request: Config, fails: bool = False) -> DriftResult:
    """Compare `request.data`, which may be of any length and needs no target, with training."""
    fitted, task = model.fitted, get_task(model.task)
    if not isinstance(task, TableTask):
        raise UserError(f"Drift is measured for models of ordinary tables, not {model.algorithm}.")
    if (summary := fitted.training_summary) is None:
        raise UserError(
            f"{model.path or 'This model'} has no summary of its training rows, as an earlier "
            "mlcli made it.",
            "Train it again to measure drift.",
        )
    schema, spec = fitted.require_schema(), fitted.adapt_spec(request.to_run_spec())
    count = len(summary.output_means)

    def compute(x: Array) -> Array:
        return select_outputs(model.task, task.compute_outputs(fitted.pipeline, x), count)

    with limit_threads(request.threads), np.errstate(all="ignore"):
        spec = replace(spec, group=spec.group or summary.group)
        reader = _SampleReader(fitted, spec, compute, request.group_column is not None)
        sample = reader.read(task.read_batches(fitted, spec, ()))
        groups = _number_groups(sample.labels) if reader.group else None
        features = list_watched_features(schema.encoder.features)
        # A column that only has the shape of a subject is compared like any other.
        is_named = reader.group and (spec.group_column or is_subject_name(reader.group))
        subject = reader.group if is_named else None
        changes = compare_columns(summary, features, sample.values, groups, subject)
        importance = _measure_importance(summary, reader.examples, compute)
    findings = list(reader.findings.values())
    rescaled = {f.column for f in findings if f.code == "scale_changed"} - {subject}
    columns = [
        ColumnDrift(
            **vars(replace(change, drifted=change.drifted or change.column in rescaled)),
            importance=importance[change.column],
        )
        for change in changes
    ]
    columns.sort(key=lambda column: -column.importance)
    outputs, size = sample.outputs[:, :count], compute_group_size(groups)
    shifted = find_shifted_outputs(summary, outputs, size, min(summary.rows, PREDICTED_ROWS))
    # A model treats the rows that it learned differently, so its outputs alone raise no alarm.
    shifted &= any(column.drifted for column in columns)
    predictions = map(
        OutputDrift,
        name_outputs(model.task, schema, count),
        *(own.tolist() for own in (shifted, summary.output_means, outputs.mean(axis=0))),
    )
    return DriftResult(
        reader.source,
        reader.rows,
        summary.rows,
        reader.group,
        columns,
        list(predictions),
        findings,
        fails,
    )


class _SampleReader:
    """Reads batches of a table, checks every row for gross changes, and keeps a sample."""

    # Encoded rows of the first batch.
    examples: Dataset

    def __init__(
        self,
        fitted: FittedModel,
        spec: RunSpec,
        compute: Callable[[Array], Array],
        requires_group: bool,
    ) -> None:
        assert fitted.training_summary is not None
        self._fitted, self._summary = fitted, fitted.training_summary
        self._schema, self._spec, self._compute = fitted.require_schema(), spec, compute
        self._requires_group, self._rng = requires_group, np.random.default_rng(0)
        self._size = count_sample_rows(len(self._summary.places))
        self.source, self.rows = str(spec.data), 0
        self.group: str | None = None
        self.findings: dict[tuple[str, str | None], Finding] = {}

    def read(self, batches: Iterable[Table]) -> _Sample:
        sample = None
        for table in batches:
            if table.rows:
                highest = 1.0
                if sample is not None and len(sample.keys) == self._size:
                    highest = sample.keys.max()
                if new := self._sample_batch(table, highest):
                    sample = sample.merge(new, self._size) if sample else new
            for finding in table.findings:
                self.findings.setdefault((finding.code, finding.column), finding)
        if sample is None:
            raise UserError(f"{self.source} has a header but no rows.")
        return sample

    def _sample_batch(self, table: Table, highest_key: float) -> _Sample | None:
        encoder, summary = self._schema.encoder, self._summary
        columns = encoder.parse(replace(table, may_differ=True))
        x = self._fitted.encode_and_check(table, columns, slice(None))
        if not self.rows:
            self.source, self.group = table.source, self._choose_group(table)
            data = self._schema.make_dataset(x, [], None).drop_targets()
            count = min(_IMPORTANCE_ROWS, sample_for_importance(data))
            self.examples = data.take(self._rng.integers(len(data), size=count))
        self.rows += table.rows
        keys = self._rng.random(table.rows)
        rows = np.argsort(keys)[: min(self._size, np.count_nonzero(keys < highest_key))]
        if not len(rows):
            return None
        x, labels = take_rows(x, rows), np.zeros(len(rows), object)
        if self.group:
            labels = to_strings(table.columns[table.require(self.group)][rows]).texts()
        values = make_watched_values(x, encoder.features)[:, summary.places]
        return _Sample(keys[rows], values, self._compute(x), labels)

    def _choose_group(self, table: Table) -> str | None:
        """Take the group that was asked for or trained with, or else any likely subject."""
        if group := self._spec.group_column:
            return table.require(group) if self._requires_group else table.find(group)
        if self._spec.group == NONE:
            return None
        features, summary = list_watched_features(self._schema.encoder.features), self._summary
        others = {
            *(f.column for f in features if 0 < len(f.levels) < MIN_SUBJECTS),
            *(features[i].column for i in summary.places[summary.is_time]),
            *(target.column for target in self._schema.targets),
        }
        # Labels that never agree leave a column to be judged by its shape alone.
        labels, found = np.arange(table.rows), []
        for place, (name, column) in enumerate(table.columns.items()):
            if name in others:
                continue
            if is_subject_name(name):
                if len(to_strings(column).values) < 0.9 * table.rows:
                    return name
            elif may_be_subject(name, TypedColumn("category", column), labels, place):
                # An amount that is mostly zero has that shape too.
                is_even = to_strings(column).counts.max() <= _MAX_GROUP_SHARE * table.rows
                found += [name] if is_even else []
        return found[0] if found else None


def _number_groups(labels: Array) -> Array:
    """A row without a group is a group of its own."""
    codes = np.unique(labels, return_inverse=True)[1]
    return np.where(labels == "", len(labels) + np.arange(len(labels)), codes)


def _measure_importance(
    summary: TrainingSummary, examples: Dataset, compute: Callable[[Array], Array]
) -> dict[str, float]:
    """Measure each column's share of the change in the outputs when it is shuffled.

    Numbers and categories are drawn from the summary, as a column that has gone blank or out of
    range would seem not to matter in the new rows.
    """
    rng, dense = np.random.default_rng(0), get_dense_block(examples.x)
    features = list_watched_features(examples.features)
    kinds = [features[i].kind for i in summary.places]
    is_drawn = np.isin(kinds, ("number", "category")) & ~summary.is_time
    dense[:, summary.places[is_drawn]] = summary.draw(len(examples), rng)[:, is_drawn]
    usual = compute(examples.x)
    changes = compute_permutation_importance(
        lambda x: np.linalg.norm(compute(x) - usual, axis=1), examples, rng
    )
    total = sum(change.mean for change in changes.values()) or 1.0
    return {column: change.mean / total for column, change in changes.items()}
