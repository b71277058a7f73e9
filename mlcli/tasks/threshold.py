"""The decision threshold of a binary classifier."""

from collections.abc import Sequence
from dataclasses import replace

from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.splitters import list_choice_folds
from mlcli.io.numbers import to_number
from mlcli.metrics.error_costs import EXPECTED_COST, ErrorCosts, count_by_probability
from mlcli.metrics.predictions import Predictions, predict_classes
from mlcli.metrics.ranking import find_best_threshold
from mlcli.metrics.registry import THRESHOLD_METRICS
from mlcli.model_selection.cross_validation import CVResult
from mlcli.tasks.fitted_model import FittedModel

_FOLDS = 5
_MIN_COST, _MAX_COST = 1e-15, 1e15


def _require_binary(targets: Sequence[TargetInfo], flag: str) -> None:
    if len(targets) > 1 or targets[0].positive is None:
        raise UserError(f"{flag} needs one target with two classes.")


def parse_threshold(
    targets: Sequence[TargetInfo], text: str | None, otherwise: float | None = None
) -> float | None:
    """Parse the threshold that the user gave, if any."""
    if text is None:
        return otherwise
    _require_binary(targets, "--threshold")
    value = to_number(text)
    if value is None or not 0 <= value <= 1:
        raise UserError(
            f"--threshold must be from 0 to 1, not {quote(text)}.",
            f"`train` can also choose it on dev, by {', '.join(THRESHOLD_METRICS)}.",
        )
    return value


def parse_error_costs(targets: Sequence[TargetInfo], spec: RunSpec) -> ErrorCosts | None:
    if spec.error_costs is None:
        return None
    _require_binary(targets, "--error-costs")
    if spec.class_weight:
        raise UserError("--error-costs and --class-weight both set the decision.", "Give one.")
    pairs = [pair.partition("=") for pair in spec.error_costs.split(",")]
    costs = {name.strip().lower(): to_number(value.strip()) or 0.0 for name, _, value in pairs}
    are_amounts = all(_MIN_COST <= cost <= _MAX_COST for cost in costs.values())
    if len(pairs) != 2 or costs.keys() != {"fp", "fn"} or not are_amounts:
        raise UserError(
            f"--error-costs takes two costs above 0, not {quote(spec.error_costs)}.",
            "Write fp=1,fn=5 if a missed positive costs five times as much as a false alarm.",
        )
    return ErrorCosts(**costs)


def get_threshold_metric(spec: RunSpec) -> str | None:
    """Get the metric that chooses the threshold, if any does."""
    if spec.threshold is None:
        return None if spec.error_costs is None else EXPECTED_COST
    return spec.threshold if spec.threshold in THRESHOLD_METRICS else None


def with_error_costs(result: CVResult, costs: ErrorCosts | None) -> CVResult:
    if costs is None:
        return result
    predictions, baselines = (
        {part: [replace(own, error_costs=costs)] for part, (own,) in parts.items()}
        for parts in (result.predictions, result.baselines)
    )
    return replace(result, predictions=predictions, baselines=baselines)


def count_classes(scored: Predictions) -> Array:
    """Count the rows of each of two classes by their probability."""
    positive = scored.target.positive
    return count_by_probability(
        scored.outputs[:, positive], scored.labels == positive, scored.weights
    )


def _find_threshold(dev: Predictions, metric: str) -> float:
    if metric == EXPECTED_COST and dev.error_costs:
        return dev.error_costs.find_threshold(count_classes(dev))
    return find_best_threshold(dev.rankings[0], dev.weights, metric)


def choose_threshold(
    spec: RunSpec, targets: Sequence[TargetInfo], result: CVResult
) -> float | None:
    """Choose the threshold on dev if the spec has a metric for that, and otherwise parse it."""
    if (metric := get_threshold_metric(spec)) is None:
        return parse_threshold(targets, spec.threshold)
    if "dev" not in result.predictions and (costs := parse_error_costs(targets, spec)):
        return costs.find_threshold(None)
    return _find_threshold(result.predictions["dev"][0], metric)


def resolve_threshold(fitted: FittedModel, request: RunSpec, swaps: bool = False) -> float | None:
    """Take the threshold that a call gives or prices, or else the model's own.

    With `swaps`, the call's costs are about the class that is not the model's positive one.
    """
    targets = [target.info for target in fitted.require_schema().targets]
    costs = parse_error_costs(targets, request)
    if costs is None or request.threshold is not None:
        return parse_threshold(targets, request.threshold, fitted.threshold)
    counts = fitted.calibration.class_counts if fitted.calibration else None
    return (costs.swap() if swaps else costs).find_threshold(counts)


def cross_fit_threshold(dev: Predictions, metric: str) -> Predictions:
    """Decide each row by the threshold that is best on the other folds of these rows."""
    decisions = dev.predicted.copy()
    for others, own in list_choice_folds(dev.to_dataset(), _FOLDS):
        threshold = _find_threshold(dev.take(others), metric)
        decisions[own] = predict_classes(dev.outputs[own], dev.target, threshold)
    return replace(dev, decisions=decisions)
