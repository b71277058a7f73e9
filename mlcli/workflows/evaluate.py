"""Score a trained model, and hold it to the user's limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mlcli.core.errors import UserError, unknown_name_error
from mlcli.core.findings import Diagnosis, Finding
from mlcli.core.formatting import format_number, quote
from mlcli.core.learner import PREDICTIVE
from mlcli.core.parallel import limit_threads
from mlcli.core.splitters import PARTS
from mlcli.io.numbers import is_plain
from mlcli.metrics.scoring import flatten_metrics
from mlcli.tasks import get_task
from mlcli.tasks.fitted_model import RunRecord
from mlcli.tasks.run import Scores
from mlcli.tasks.supervised.evaluation import (
    NO_BREAKDOWN,
    Breakdown,
    PredictionReport,
    evaluate_supervised,
)
from mlcli.tasks.supervised.new_table import diagnose_new_table
from mlcli.workflows.config import Config
from mlcli.workflows.predictions_file import PredictionsFile
from mlcli.workflows.results import Evaluation
from mlcli.workflows.trained_model import TrainedModel


@dataclass(frozen=True)
class ScoreLimit:
    metric: str
    value: float
    # Whether the score must be at least `value`, or at most.
    is_floor: bool

    @staticmethod
    def parse(text: str, is_floor: bool) -> "ScoreLimit":
        metric, _, value = text.rpartition("=")
        if not metric or not is_plain(value.strip()):
            raise UserError(
                f"A limit is written METRIC=VALUE, such as accuracy=0.9, not {quote(text)}."
            )
        return ScoreLimit(metric.strip(), float(value), is_floor)

    def check(self, scores: Mapping[str, float]) -> Finding | None:
        if self.metric not in scores:
            raise unknown_name_error("metric", self.metric, scores)
        score = scores[self.metric]
        if score >= self.value if self.is_floor else score <= self.value:
            return None
        side = "under" if self.is_floor else "over"
        return Finding(
            "limit_missed", f"{self.metric} is {format_number(score)}, {side} {self.value:g}."
        )


def evaluate(
    model: TrainedModel,
    request: Config,
    on: str | None = None,
    limits: Sequence[ScoreLimit] = (),
    breakdown: Breakdown = NO_BREAKDOWN,
) -> Evaluation:
    if on not in (None, *PARTS):
        raise unknown_name_error("part", str(on), PARTS)
    task, loaded = get_task(model.task), model.bind(request)
    request.refuse_for_task(model.task, task.title)
    inputs = [request.data, model.path, *model.list_input_files()]
    file = PredictionsFile(request.predictions, inputs) if request.predictions else None
    with limit_threads(request.threads):
        if breakdown == NO_BREAKDOWN:
            scores = task.evaluate(loaded, on)
        elif model.task in PREDICTIVE:
            scores = evaluate_supervised(loaded, on, breakdown)
        else:
            raise UserError(
                f"--by and --interval need a model of a target, and {model.algorithm} has none."
            )
    found = [*filter(None, (limit.check(flatten_metrics(scores.metrics)) for limit in limits))]
    if file and isinstance(scores.report, PredictionReport):
        found += file.write(scores.report.scored_rows)
    is_new_table = bool(request.data) and scores.on not in PARTS
    return Evaluation(
        **vars(replace(scores, findings=(*scores.findings, *found))),
        task=model.task,
        algorithm=model.algorithm,
        model_path=model.path,
        trained_on=loaded.spec.env or loaded.spec.data or "",
        diagnosis=_diagnose(scores, loaded.record) if is_new_table else loaded.record.diagnosis,
    )


def _diagnose(scores: Scores, record: RunRecord) -> Diagnosis:
    """Judge a new table, of which the verdict at training says nothing."""
    if isinstance(scores.report, PredictionReport):
        return diagnose_new_table(scores, scores.report, record)
    return Diagnosis(None, "Only a supervised model is judged on a new table.", table=scores.on)
