"""The interface of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.deadline import is_past, pause_cutoff
from mlcli.core.errors import TimedOut
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.fitting import FitContext
from mlcli.core.learner import PREDICTIVE, Learner
from mlcli.core.matrix import Array, make_zeros
from mlcli.core.specs import RunSpec
from mlcli.core.stored import InvalidModel
from mlcli.inspection.shap.background import summarize_background
from mlcli.io.table import Column, Table
from mlcli.tasks.final_fit import adopt_refit
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.learned_rows import hash_encoded_rows
from mlcli.tasks.reading import NewDataReader
from mlcli.tasks.run import DataSplits, Run, Scores
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.training_summary import summarize_training

SplitsT = TypeVar("SplitsT", bound=DataSplits)

_STEP_CELLS = 8_000_000
# With one row, arrays of the wrong shape could still broadcast.
_PROBE_ROWS = 3


class Task(ABC, Generic[SplitsT]):
    """One kind of learning problem. It returns typed values, and neither prints nor writes."""

    # How messages name it.
    title: ClassVar[str] = "This algorithm"

    @abstractmethod
    def load(self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None) -> SplitsT:
        """Read and split the data for `learners`. `name` is None if the target decides the task."""

    @abstractmethod
    def fit(self, splits: SplitsT, learner: Learner[Any], context: FitContext) -> Run:
        """Fit and score. May raise Diverged."""

    @abstractmethod
    def diagnose(self, splits: SplitsT, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        """Judge a run. `rivals` are other fits to the same rows."""

    @abstractmethod
    def list_metrics(self, splits: SplitsT) -> Sequence[str]:
        """List the metrics that runs can be ranked by, the default first."""

    @abstractmethod
    def probe(self, fitted: FittedModel) -> None:
        """Try a loaded model on made-up rows. Arrays that don't fit each other raise an error."""

    @abstractmethod
    def evaluate(self, model: LoadedModel, on: str | None) -> Scores: ...

    @abstractmethod
    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        """Compute the output columns for the rows of `table`."""

    def read_batches(
        self, fitted: FittedModel, spec: RunSpec, kept: Sequence[str]
    ) -> Iterator[Table]:
        """Read the table to predict, a batch at a time. The columns `kept` keep their spelling."""
        return NewDataReader(fitted.require_schema(), spec, kept).read_batches(spec.data)

    def suits(self, splits: SplitsT, learner: Learner[Any]) -> bool:
        """Say whether `compare` should run `learner` unasked."""
        return splits.task in learner.tasks

    def estimate_fit_time(self, splits: SplitsT, learner: Learner[Any]) -> float:
        return 0.0

    def finish(self, splits: SplitsT, run: Run, context: FitContext) -> Run:
        """Give the chosen run the model that is to be saved."""
        return run


class TableTask(Task[TableSplits]):
    """A task that learns from the features of an ordinary table."""

    def estimate_fit_time(self, splits: TableSplits, learner: Learner[Any]) -> float:
        return sum(map(learner.estimate_fit_time, splits.train.split_by_target()))

    @abstractmethod
    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        """Apply a model in this task's role, with an output row for each row of `x`."""

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        """Repeat a run on splits without dev rows, with the choices that it made."""
        return replace(self.fit(splits, run.tuned_learner, context), schema=splits.schema)

    def try_refit(
        self, splits: TableSplits, parts: Sequence[str], run: Run, context: FitContext
    ) -> tuple[TableSplits, Run] | None:
        """Refit to `parts`, and return them merged with that run. None if time runs out first."""
        with suppress(TimedOut):
            # The models of folds need no time.
            if splits.folds or not is_past(context.deadline):
                merged = splits.merge(parts)
                refit = self.refit(merged, run, context)
                return None if refit.fit.timed_out else (merged, refit)
        return None

    def finish(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        learned = splits
        if len(splits.learned_parts) > 1:
            if refitted := self.try_refit(splits, splits.learned_parts, run, context):
                merged, refit = refitted
                run, learned = adopt_refit(splits, run, refit, splits.learned_parts), merged
            else:
                message = "There was no time to refit, so the saved model learned from train alone."
                run = run.with_findings(Finding("time_limit", message))
        if splits.schema is None:
            return run
        rows = learned.train if splits.task in PREDICTIVE else learned.train.drop_targets()
        # Sorted, they say nothing of the order of the rows.
        with pause_cutoff():
            hashes = np.sort(hash_encoded_rows(rows))
            background = summarize_background(learned.train)
        speeds = []

        def compute_outputs(x: Array) -> Array:
            start = perf_counter()
            outputs = self.compute_outputs(run.fit.model, x)
            speeds.append(len(x) / (perf_counter() - start))
            return outputs

        summary = summarize_training(learned, compute_outputs)
        run = replace(run, rows_per_second=speeds[0] if speeds else None)
        validation = replace(run.validation, row_hashes=hashes)
        return replace(run, validation=validation, training_summary=summary, background=background)

    def probe(self, fitted: FittedModel) -> None:
        schema = fitted.require_schema()
        spans = [feature.n_terms for feature in schema.encoder.features]
        outputs = self.compute_outputs(fitted.pipeline, make_zeros(_PROBE_ROWS, spans))
        width = outputs.shape[-1]
        if fitted.task in PREDICTIVE:
            width = sum(target.info.n_outputs for target in schema.targets)
        if outputs.shape != (_PROBE_ROWS, width or 1):
            raise InvalidModel("the outputs do not match the targets")

    def apply(self, fitted: FittedModel, table: Table) -> Array:
        """Compute the outputs for a new table, which is encoded a bounded piece at a time."""
        encoder, model = fitted.require_schema().encoder, fitted.pipeline
        columns, step = encoder.parse(table), max(1, _STEP_CELLS // len(encoder.features))
        pieces = [slice(i, i + step) for i in range(0, table.rows, step)]
        return np.vstack(
            [
                self.compute_outputs(model, fitted.encode_and_check(table, columns, rows))
                for rows in pieces
            ]
        )
