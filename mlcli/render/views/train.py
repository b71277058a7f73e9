"""The results of `train` and `evaluate`. The module of each task adds its own part."""

from importlib import import_module
from typing import Any

from mlcli.core.formatting import format_number
from mlcli.core.learner import PREDICTIVE
from mlcli.core.params import flatten_settings, format_value
from mlcli.render.blocks import Block, DiagnosisBlock, Facts, View, make_bar_chart
from mlcli.render.suggestions import diagnosis_to_json
from mlcli.render.views.common import make_curve_chart
from mlcli.render.views.files import describe_saved_model
from mlcli.workflows.results import Evaluation, TrainResult

_RECORD_KEYS = (
    "task",
    "algorithm",
    "params",
    "rows",
    "metrics",
    "baseline",
    "seconds",
    "config",
    "id",
)


def import_task_view(task: str) -> Any:
    """Import the module with `describe_data`, `view_training` and `view_evaluation` for a task."""
    return import_module(f"{__package__}.{'supervised' if task in PREDICTIVE else task}")


def view_task_report(result: TrainResult) -> View:
    """View what only the result's task has: its score tables and its own JSON keys."""
    if result.report is None:
        return View({})
    view: View = import_task_view(result.task).view_training(result, result.report)
    return view


def train_result_to_json(result: TrainResult) -> dict[str, Any]:
    return {key: getattr(result, key) for key in _RECORD_KEYS} | {
        "validation": describe_validation(result),
        "learned_from": result.validation.learned_parts,
        "curve": vars(result.curve),
        "diagnosis": diagnosis_to_json(result.diagnosis, result.model_path),
        "details": result.details | result.best_params,
        "data_sha256": result.fingerprints.get("data"),
        "model": result.model_path,
    }


def describe_validation(result: TrainResult) -> dict[str, Any]:
    validation, structure = result.validation, result.validation.structure
    document = {"folds": validation.folds, "group": structure.group, "order_by": structure.order_by}
    if structure.metric is None:
        return document
    keys = ("metric", "random_score", "score")
    return document | {"detected": {key: getattr(structure, key) for key in keys}}


def view_train_result(result: TrainResult) -> View:
    facts = Facts([*import_task_view(result.task).describe_data(result), *_describe_model(result)])
    own, history = view_task_report(result), result.curve
    blocks: list[Block] = [facts, *own.blocks]
    # A fit that began at its solution has nothing to draw.
    if len(history.step) > (2 if history.converged else 1):
        blocks.append(make_curve_chart(history))
    blocks.append(DiagnosisBlock(result.diagnosis, result.model_path))
    if result.model_path:
        blocks.append(Facts([("Saved", describe_saved_model(result))]))
    # A fit without a curve still has its scores to draw.
    scores = {
        part: found.get(result.metric)
        for part, found in {"baseline": result.baseline, **result.metrics}.items()
    }
    plot = make_bar_chart(result.metric, result.metric, scores)
    document = train_result_to_json(result) | own.document
    return View(
        document, blocks, result.findings, 0 if result.trained else 1, [plot] if plot.ticks else []
    )


def _describe_model(result: TrainResult) -> list[tuple[str, str]]:
    params = flatten_settings(result.params)
    words = [
        result.algorithm,
        *(f"{name}={format_value(params[name])}" for name in result.given_params if name in params),
    ]
    if "fit" in result.seconds:
        words.append(f"({result.seconds['fit']:.2f}s)")
    details = ", ".join(
        f"{name.replace('_', ' ')} {format_number(value) if isinstance(value, float) else value}"
        for name, value in result.details.items()
    )
    return [("Model", " ".join(words)), ("", details)] if details else [("Model", " ".join(words))]


def view_evaluation_result(evaluation: Evaluation) -> View:
    document = {
        "algorithm": evaluation.algorithm,
        "model": evaluation.model_path,
        **{key: getattr(evaluation, key) for key in ("on", "rows", "metrics", "baseline")},
        "diagnosis": diagnosis_to_json(evaluation.diagnosis, evaluation.model_path),
    }
    is_missed = any(finding.code == "limit_missed" for finding in evaluation.findings)
    view = View(document, [], evaluation.findings, 1 if is_missed else 0)
    return view.extend(
        import_task_view(evaluation.task).view_evaluation(evaluation, evaluation.report)
    )
