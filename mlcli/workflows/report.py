"""Gathering everything that a report shows about one run or several."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from mlcli.core.errors import TimedOut, UserError
from mlcli.core.findings import Suggestion, suggest_training
from mlcli.core.learner import PREDICTIVE, SUPERVISED
from mlcli.inspection.model_summary import ModelSummary
from mlcli.model_selection.session import Progress, Session, ignore_progress, open_session
from mlcli.storage.atomic import check_output
from mlcli.tasks import get_task
from mlcli.tasks.base import TableTask
from mlcli.tasks.fitted_model import RunRecord
from mlcli.tasks.parts import load_fitted_parts
from mlcli.tasks.supervised.evaluation import Breakdown
from mlcli.workflows.config import Config
from mlcli.workflows.diagnose import LearningCurve, compute_learning_curve
from mlcli.workflows.drift import DriftResult, measure_drift
from mlcli.workflows.evaluate import evaluate
from mlcli.workflows.explain import Importance, compute_importance, summarize
from mlcli.workflows.explain_rows import summarize_shapley_values
from mlcli.workflows.refitter import Refitter
from mlcli.workflows.result import Result
from mlcli.workflows.results import Evaluation
from mlcli.workflows.suggestions import complete_suggestion
from mlcli.workflows.trained_model import TrainedModel

_USUAL_LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class RunReport:
    model_path: str | None
    record: RunRecord
    # The table or environment that it learned from, and the command that repeats it.
    source: str
    repeat: Suggestion
    # What takes the data to find out, or why that is left out.
    evaluation: Evaluation | None = None
    learning_curve: LearningCurve | None = None
    importance: Importance | None = None
    # The output that Shapley values explain, and each column's mean absolute value.
    shapley_sizes: tuple[str, dict[str, float]] | None = None
    summary: ModelSummary | None = None
    left_out: str = ""
    drift: DriftResult | None = None


@dataclass(frozen=True)
class Report(Result):
    # Where the page is to be written.
    path: str
    runs: list[RunReport]


def report(
    models: Sequence[TrainedModel],
    request: Config,
    progress: Progress = ignore_progress,
    new_data: str | None = None,
    by: Sequence[str] = (),
) -> Report:
    """Gather the report. `new_data` names a table to check for drift, and `by` subgroups."""
    path = request.out or "report.html"
    inputs = [file for model in models for file in (model.path, *model.list_input_files())]
    check_output(path, [*inputs, new_data])
    if Path(path).suffix.lower() not in (".html", ".htm") and Path(path).is_file():
        raise UserError(f"{path} exists and is not a page.", "Name another file.")
    with open_session(request, progress) as session:
        drifts = [
            measure_drift(model, replace(request, data=new_data)) if new_data else None
            for model in models
        ]
        runs = [
            replace(_report_run(model, request, session, tuple(by)), drift=drift)
            for model, drift in zip(models, drifts, strict=True)
        ]
    return Report(path, runs)


def _evaluate_with_coverage(
    model: TrainedModel, request: Config, on: str | None, by: tuple[str, ...]
) -> Evaluation:
    """Check the usual intervals too, if the model has them and its dev rows can check them."""
    if on is None:
        with suppress(UserError):
            return evaluate(model, request, on, (), Breakdown(by, _USUAL_LEVEL))
    return evaluate(model, request, on, (), Breakdown(by))


def _report_run(
    model: TrainedModel, request: Config, session: Session, by: tuple[str, ...]
) -> RunReport:
    config, loaded = model.get_training_config(), model.bind(request)
    repeat = complete_suggestion(suggest_training(model.algorithm), config)
    found = RunReport(model.path, loaded.record, config.data or config.env or "", repeat)
    try:
        parts = load_fitted_parts(loaded) if isinstance(get_task(model.task), TableTask) else []
        if len(parts) > 1 and model.task in SUPERVISED:
            found = replace(
                found, learning_curve=compute_learning_curve(Refitter(model, parts, None, session))
            )
        on = "train" if len(parts) == 1 else None
        found = replace(found, evaluation=_evaluate_with_coverage(model, request, on, by))
    except UserError as refusal:
        return replace(found, left_out=refusal.problem)
    if not parts:
        return found
    try:
        found = replace(found, summary=summarize(loaded, parts))
        found = replace(found, importance=compute_importance(loaded, parts[-1]))
        if model.task not in PREDICTIVE:
            return found
        return replace(found, shapley_sizes=summarize_shapley_values(model, parts[-1].data.x))
    except TimedOut as error:
        return replace(found, left_out=error.problem)
