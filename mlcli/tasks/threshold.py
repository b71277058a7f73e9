"""The decision threshold of a binary classifier."""

from collections.abc import Sequence
from dataclasses import replace

from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.formatting import quote
from mlcli.core.splitters import list_choice_folds
from mlcli.io.numbers import to_number
from mlcli.metrics.predictions import Predictions, predict_classes
from mlcli.metrics.ranking import find_best_threshold
from mlcli.metrics.registry import THRESHOLD_METRICS
from mlcli.model_selection.cross_validation import CVResult

_FOLDS = 5


def parse_threshold(
    targets: Sequence[TargetInfo], text: str | None, otherwise: float | None = None
) -> float | None:
    """Parse the threshold that the user gave, if any."""
    if text is None:
        return otherwise
    if len(targets) > 1 or targets[0].positive is None:
        raise UserError("--threshold needs one target with two classes.")
    value = to_number(text)
    if value is None or not 0 <= value <= 1:
        raise UserError(
            f"--threshold must be from 0 to 1, not {quote(text)}.",
            f"`train` can also choose it on dev, by {', '.join(THRESHOLD_METRICS)}.",
        )
    return value


def choose_threshold(
    text: str | None, targets: Sequence[TargetInfo], result: CVResult
) -> float | None:
    """Choose the threshold on dev if `text` names a metric, and otherwise parse it."""
    if text is None or text not in THRESHOLD_METRICS:
        return parse_threshold(targets, text)
    (dev,) = result.predictions["dev"]
    return find_best_threshold(dev.rankings[0], dev.weights, text)


def cross_fit_threshold(dev: Predictions, metric: str) -> Predictions:
    """Decide each row by the threshold that is best on the other folds of these rows."""
    decisions = dev.predicted.copy()
    for others, own in list_choice_folds(dev.to_dataset(), _FOLDS):
        rest = dev.take(others)
        if rest.rankings:
            threshold = find_best_threshold(rest.rankings[0], rest.weights, metric)
            decisions[own] = predict_classes(dev.outputs[own], dev.target, threshold)
    return replace(dev, decisions=decisions)
