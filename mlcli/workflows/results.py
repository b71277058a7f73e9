"""The typed results of `train`, `compare`, `tune` and `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from mlcli.core import registry
from mlcli.core.errors import RunFailed, UserError
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.formatting import format_number, pluralize
from mlcli.io.frame import make_frame_of_rows
from mlcli.metrics.registry import choose_default_metric
from mlcli.metrics.scoring import flatten_metrics
from mlcli.tasks.fitted_model import RunRecord
from mlcli.tasks.run import DataSummary, Scores, TaskReport
from mlcli.tasks.supervised.evaluation import PredictionReport
from mlcli.tasks.supervised.scored_rows import ScoredRows
from mlcli.workflows.result import Result
from mlcli.workflows.trained_model import TrainedModel

if TYPE_CHECKING:
    import pandas as pd

    from mlcli.model_selection.search import Trial


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TrainResult(RunRecord, Result):
    """The result of `mlcli.train`.

    Attributes
    ----------
    model : TrainedModel
        The model, with `predict` and `save`.
    task, algorithm : str
    params : dict
        The algorithm's settings, with the automatic ones filled in.
    rows : dict
        The size of each part: train, dev and test.
    metrics : dict
        By part and then by metric, as in ``metrics["dev"]["log_loss"]``.
    baseline : dict
        The metrics of always predicting the mean or the class frequencies.
    predictions : DataFrame
        The held-out predictions behind the dev metrics, with the index of their rows.
    curve : History
        The cost after each step of the fit.
    diagnosis : Diagnosis
        The `verdict`, its `evidence`, and the suggestions in `next`.
    validation : Validation
        The `folds`, the `structure` that the rows were split by, and the `learned_parts`.
    findings : tuple of Finding
        Notes about the data and the run.
    """

    data: DataSummary
    # The metric that runs of this task are ranked by.
    metric: str
    # The names of the settings that the user gave.
    given_params: tuple[str, ...]
    # How fast the model predicts rows that are already read.
    rows_per_second: float | None = None
    held_out: ScoredRows | None = None
    # Both are None if the fit diverged.
    report: TaskReport | None = None
    trained: TrainedModel | None = None

    @property
    def model(self) -> TrainedModel:
        if self.trained is None:
            raise RunFailed("There is no model, because the fit diverged.", self.diagnosis.evidence)
        return self.trained

    @property
    def predictions(self) -> "pd.DataFrame":
        if self.held_out is None:
            raise UserError("Only a model of a target, with dev rows or folds, has these.")
        return self.held_out.to_frame()

    @property
    def model_path(self) -> str | None:
        return self.trained.path if self.trained else None

    def to_record(self) -> RunRecord:
        return RunRecord(**{item.name: getattr(self, item.name) for item in fields(RunRecord)})

    def __repr__(self) -> str:
        part = "dev" if "dev" in self.metrics else "train"
        score = _format_score(self.metrics.get(part, {}), self.metric)
        words = (self.algorithm, score and f"{part} {score}", self.diagnosis.verdict)
        return f"<{type(self).__name__} {', '.join(filter(None, words))}>"


@dataclass(frozen=True, kw_only=True)
class LeaderboardEntry:
    """One algorithm of a comparison. Only one whose `status` is ok has scores."""

    algorithm: str
    # ok, failed or skipped
    status: str
    reason: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The folds behind its dev metrics. One that adds nothing on dev may be spared the others.
    folds: int = 1
    # Whether a paired test cannot tell it from the best. None where there is no such test.
    tied: bool | None = None
    diagnosis: Diagnosis | None = None
    details: dict[str, Any] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def validation_metrics(self) -> dict[str, Any]:
        """The metrics on dev rows or out of fold, or on train rows if there are no others."""
        return self.metrics.get("dev") or self.metrics.get("train", {})


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Leaderboard(Result):
    """The result of `mlcli.compare`.

    Attributes
    ----------
    best : str
        The name of the winning algorithm.
    model : TrainedModel
        Its model.
    simplest : str or None
        The simplest algorithm that is tied with the best.
    results : list of LeaderboardEntry
        Every algorithm, the best first.
    expected : dict
        The metrics to expect on new rows, free of the luck of having won.
    winner : TrainResult
        The winner's run, as `mlcli.train` would report it.
    """

    metric: str
    results: list[LeaderboardEntry]
    winner: TrainResult
    baseline: dict[str, Any]
    # The number of folds, or None for a holdout.
    cv: int | None
    # The metrics of choosing a winner on some validation rows and scoring it on the others.
    expected: dict[str, float]
    findings: tuple[Finding, ...]

    @property
    def best(self) -> str:
        return self.winner.algorithm

    @property
    def simplest(self) -> str | None:
        """The simplest algorithm that is tied with the best."""
        tied = {entry.algorithm for entry in self.results if entry.tied}
        return next((name for name in registry.SIMPLEST_FIRST if name in tied), None)

    @property
    def model(self) -> TrainedModel:
        return self.winner.model

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """The metrics that the winner was ranked by."""
        return self.results[0].metrics

    @property
    def predictions(self) -> "pd.DataFrame":
        """The winner's held-out predictions."""
        return self.winner.predictions

    @property
    def diagnosis(self) -> Diagnosis:
        return self.winner.diagnosis

    def to_frame(self) -> "pd.DataFrame":
        """Tabulate each algorithm's status, verdict and validation metrics, the best first."""
        return make_frame_of_rows(
            {
                "algorithm": entry.algorithm,
                "status": entry.status,
                "tied": entry.tied,
                "verdict": entry.diagnosis and entry.diagnosis.verdict,
                **flatten_metrics(entry.validation_metrics),
            }
            for entry in self.results
        )

    def __repr__(self) -> str:
        score = _format_score(self.results[0].validation_metrics, self.metric)
        return f"<Leaderboard of {len(self.results)}, best {self.best}, {score}>"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TuneResult(TrainResult):
    """The result of `mlcli.tune`: the winner's `TrainResult`, with every trial of the search."""

    trials: "list[Trial]"
    # The number of folds that trials were scored in, or None for the dev set.
    cv: int | None
    # The options that train the winner again, by config key.
    winner_options: dict[str, Any]
    # Where those were written, if anywhere.
    config_file: str | None = None

    @property
    def best(self) -> str:
        return self.algorithm


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation(Scores, Result):
    """The result of `mlcli.evaluate`.

    Attributes
    ----------
    on : str
        The part or the table that was scored.
    rows : int
    metrics, baseline : dict
        By metric, as in ``metrics["accuracy"]``.
    intervals : dict
        The 95% confidence interval of each metric that has one.
    predictions : DataFrame
        The predictions that were scored, with the index of their rows.
    findings : sequence of Finding
    """

    task: str
    algorithm: str
    model_path: str | None
    # The table or environment that the model was trained with.
    trained_on: str
    # The verdict on a new table, or else that of training.
    diagnosis: Diagnosis

    @property
    def predictions(self) -> "pd.DataFrame":
        if not isinstance(self.report, PredictionReport):
            raise UserError("Only a model of a target has these.")
        return self.report.scored_rows.to_frame()

    def __repr__(self) -> str:
        score = _format_score(self.metrics, choose_default_metric(self.metrics))
        return (
            f"<Evaluation of {self.algorithm} on {self.on}, {pluralize(self.rows, 'row')}, {score}>"
        )


def _format_score(metrics: Mapping[str, Any], name: str) -> str:
    return "" if metrics.get(name) is None else f"{name} {format_number(metrics[name])}"
