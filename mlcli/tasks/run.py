"""What every task hands back: split data, a scored fit, and the scores of a saved model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mlcli.core import registry
from mlcli.core.findings import Finding
from mlcli.core.fitting import FitResult
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.specs import RunSpec
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.inspection.drift.summary import TrainingSummary
from mlcli.inspection.shap.background import Background
from mlcli.io.schema import Schema
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.registry import get_metric
from mlcli.tasks.validation import Structure, Validation


@dataclass(frozen=True)
class DataSummary:
    """What a run learned from, for its report. Each task has a subclass."""

    source: str


@dataclass(frozen=True)
class TaskReport:
    """The results that only one task has. Each task has its subclasses."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DataSplits:
    """Data that is read, split and encoded, ready for any number of fits. It can be pickled."""

    spec: RunSpec
    task: str
    # The size of each part.
    rows: dict[str, int]
    summary: DataSummary
    findings: Sequence[Finding] = ()
    seconds: dict[str, float] = field(default_factory=dict)
    # The SHA-256 of each table that was used, by its option.
    fingerprints: dict[str, str] = field(default_factory=dict)
    schema: Schema | None = None
    # The part of each row of `spec.data`.
    split_ids: Array | None = None
    structure: Structure = field(default_factory=Structure)


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """One algorithm, fitted and scored."""

    # As it was asked for. `fit.params` has the automatic settings filled in.
    learner: Learner[Any]
    fit: FitResult[Any]
    # By part, and then by metric.
    metrics: dict[str, dict[str, Any]]
    baseline: dict[str, Any]
    report: TaskReport
    seconds: dict[str, float]
    # By part, and then by target. Only supervised runs have them.
    predictions: dict[str, list[Predictions]] = field(default_factory=dict)
    # The baseline's predictions of the same rows.
    baselines: dict[str, list[Predictions]] = field(default_factory=dict)
    # A weight for each output, if classes are weighted in the decision.
    class_weights: tuple[float, ...] = ()
    validation: Validation = field(default_factory=Validation)
    # The model of each fold, if their mean is to be saved. For a blend, the runs that it holds.
    fold_models: tuple[Predictor, ...] = ()
    members: "tuple[Run, ...]" = ()
    # The schema of a refitted model. Any other has that of the splits.
    schema: Schema | None = None
    threshold: float | None = None
    feature_statistics: FeatureStatistics | None = None
    training_summary: TrainingSummary | None = None
    rows_per_second: float | None = None
    background: Background | None = None
    # The size of each part, where only the fit decides that.
    rows: dict[str, int] | None = None

    @property
    def algorithm(self) -> str:
        return registry.get_name(self.learner)

    @property
    def resolved_learner(self) -> Learner[Any]:
        return self.learner.with_params(self.fit.params)

    @property
    def tuned_learner(self) -> Learner[Any]:
        """The learner that repeats this fit without validation rows."""
        return self.resolved_learner.with_params(self.fit.best_params)

    @property
    def validation_metrics(self) -> dict[str, Any]:
        """The metrics on dev rows, or on train rows if there are none."""
        return self.metrics.get("dev") or self.metrics["train"]

    def get_cost(self, metric: str) -> float:
        """Get a validation metric as a cost, where lower is better. Infinite if undefined."""
        value = self.validation_metrics.get(metric)
        return math.inf if value is None or math.isnan(value) else get_metric(metric).to_cost(value)

    def with_findings(self, *findings: Finding) -> "Run":
        return replace(self, fit=replace(self.fit, findings=(*self.fit.findings, *findings)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores:
    """A fitted model's scores on one set of rows."""

    # The part that was scored, or the name of a new table.
    on: str
    rows: int
    metrics: dict[str, Any]
    baseline: dict[str, Any]
    report: TaskReport
    # The 95% confidence interval of each metric that has one.
    intervals: dict[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
