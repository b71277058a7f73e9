"""What is kept of a run: the model for predicting, and apart from it the record of its training."""

from dataclasses import dataclass, field, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.composition import PipelineModel, chain_models
from mlcli.core.errors import UserError
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.fitting import History
from mlcli.core.matrix import Array
from mlcli.core.model import Model
from mlcli.core.specs import FRAME_NAMES, RunSpec
from mlcli.core.stored import InvalidModel, Stored
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.inspection.drift.gross_changes import find_gross_changes
from mlcli.inspection.drift.summary import TrainingSummary, list_watched_features
from mlcli.inspection.shap.background import Background
from mlcli.io.content import STANDARD_INPUT
from mlcli.io.schema import Schema
from mlcli.io.table import Column, Table
from mlcli.metrics.baseline import Baseline
from mlcli.tasks import TASK_NAMES
from mlcli.tasks.calibration import Calibration
from mlcli.tasks.validation import Validation


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedModel(Stored):
    """Everything that prediction needs."""

    algorithm: str
    task: str
    model: Model
    schema: Schema | None = None
    threshold: float | None = None
    # A factor on each class's probability when the predicted class is chosen.
    class_weights: tuple[float, ...] = ()
    feature_statistics: FeatureStatistics | None = None
    # What new rows are compared with. Models of earlier versions have none.
    training_summary: TrainingSummary | None = None
    # What predictions are explained against. Models of earlier versions have none.
    background: Background | None = None
    # The reading options of the training file.
    header: bool | None = None
    sep: str | None = None
    # What intervals and thresholds are made from. Models of earlier versions have none.
    calibration: Calibration | None = None

    def check(self) -> None:
        if self.task not in TASK_NAMES or self.algorithm not in registry.ALGORITHMS:
            raise InvalidModel("its task or its algorithm is unknown")
        if self.calibration and not self.calibration.matches(self.require_schema().targets):
            raise InvalidModel("its calibration does not match its targets")
        if (summary := self.training_summary) and not (
            0
            <= summary.places.min()
            <= summary.places.max()
            < len(list_watched_features(self.require_schema().encoder.features))
        ):
            raise InvalidModel("its training summary describes a feature that does not exist")
        if self.background and not self.background.matches(self.require_schema().encoder.features):
            raise InvalidModel("its background does not match its features")

    @property
    def pipeline(self) -> PipelineModel:
        return chain_models(self.model)

    def require_schema(self) -> Schema:
        if self.schema is None:
            raise InvalidModel("it has no schema")
        return self.schema

    def encode_and_check(self, table: Table, columns: dict[str, Column], rows: slice) -> Array:
        """Encode rows of a table's parsed columns, and add gross changes to its findings."""
        encoder = self.require_schema().encoder
        x = encoder.encode(dict(columns), rows)
        if summary := self.training_summary:
            table.findings.extend(find_gross_changes(summary, encoder.features, x, table.findings))
        return x

    def adapt_spec(self, spec: RunSpec) -> RunSpec:
        """Make the spec for a new file. No header, or an unusual separator, carries over."""
        header = False if spec.header is None and self.header is False else spec.header
        is_usual = self.sep in (None, ",", ";", "|", "\t", "\\t", "tab")
        return replace(spec, header=header, sep=spec.sep or (None if is_usual else self.sep))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RunRecord(Stored):
    """The record of a training run, which `evaluate`, `explain`, `diagnose` and `report` read."""

    task: str
    algorithm: str
    # The algorithm's settings, with the automatic ones filled in.
    params: dict[str, Any]
    # The size of each part.
    rows: dict[str, int]
    # By part, and then by metric.
    metrics: dict[str, dict[str, Any]]
    baseline: dict[str, Any]
    curve: History
    diagnosis: Diagnosis
    details: dict[str, Any]
    # The settings that were tuned on validation rows.
    best_params: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...]
    seconds: dict[str, float]
    # The options of the run, by config key.
    config: dict[str, Any]
    # The SHA-256 of each table that was used, by its option.
    fingerprints: dict[str, str]
    # Its id in the run store, if it is in one.
    id: str | None = None
    # The part of each row of the data.
    split_ids: Array | None = None
    # Each target's mean or class frequencies in train.
    priors: tuple[tuple[float, ...], ...] = ()
    # The dev predictions to score in place of the model's, if the model learned from dev rows.
    oof_predictions: Array | None = None
    validation: Validation = field(default_factory=Validation)
    # Further results that a migrated file held.
    extra: dict[str, Any] = field(default_factory=dict)

    def get_baseline(self) -> Baseline:
        """Get the baseline for new rows. A record of format 1 has only its priors."""
        return self.validation.baseline or Baseline(self.priors)


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A fitted model with its record, and the options of the call that is using it."""

    fitted: FittedModel
    record: RunRecord
    # The options that it was trained with, and those given now. `request.data` is a table to use.
    spec: RunSpec
    request: RunSpec

    @property
    def schema(self) -> Schema:
        return self.fitted.require_schema()

    @property
    def new_data_spec(self) -> RunSpec:
        return replace(self.fitted.adapt_spec(self.request), weight=self.spec.weight)

    def locate_part(self, part: str) -> tuple[str, RunSpec]:
        """Return the option whose table holds a part, and the training spec with that as `data`."""
        if not self.record.rows.get(part):
            raise UserError(
                f"This model was trained without a {part} part.",
                "Train with one, or give `evaluate` another file or --on train.",
            )
        key = part if part in self.record.fingerprints else "data"
        name, sources = (
            self.request.data or getattr(self.spec, key),
            {**self.spec.sources, **self.request.sources},
        )
        if name == STANDARD_INPUT and not self.request.data:
            raise UserError(
                "This model was trained from standard input.",
                f"Train from a file, or pipe the same data to: mlcli evaluate MODEL - --on {part}",
            )
        if name in FRAME_NAMES.values() and name not in sources:
            raise UserError(
                "This model was trained from a DataFrame, which its file does not hold.",
                f"Pass the same DataFrame: mlcli.evaluate(model, frame, on={part!r}). "
                "Or name other data.",
            )
        return key, replace(self.spec, data=name, sources=sources)
