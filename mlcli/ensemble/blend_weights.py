"""Weights for a blend of models, chosen on rows that none of them was trained on."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.splitters import list_choice_folds
from mlcli.engines.calibration import fit_inverse_temperature
from mlcli.engines.costs import compute_typical_size, evaluate_likelihood
from mlcli.engines.losses import Softmax, safe_log, softmax
from mlcli.engines.optimizers import Objective, quasi_newton

_FOLDS = 5
_MAX_CELLS = 50_000
_MAX_STEPS, _TOLERANCE = 60, 1e-5
# The weights are pulled towards their prior as if by this many rows.
_PRIOR_ROWS = 8
# A member is not worth storing or running under the first weight, nor under the second unless it
# adds this much to the log likelihood of a row.
_MIN_WEIGHT, _SURE_WEIGHT, _MIN_GAIN = 0.03, 0.1, 1e-4
# No member's certainty counts for more than these odds.
_MIN_PROBABILITY = 1e-4


@dataclass(frozen=True, eq=False)
class WeightedAverage(Transformer):
    """A weighted average of the members' numbers, or of their log probabilities."""

    weights: Array
    # The factor on the mean log probabilities; None for numbers.
    sharpness: float | None

    def transform(self, x: Array) -> Array:
        outputs = x.reshape(len(x), len(self.weights), -1)
        if self.sharpness is None:
            return _mean(outputs, self.weights)
        return softmax(self.sharpness * _mean(compute_log_probabilities(outputs), self.weights))


def _mean(outputs: Array, weights: Array) -> Array:
    return np.asarray(weights @ outputs)


def compute_log_probabilities(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, _MIN_PROBABILITY)))


def fit_blend_weights(outputs: Array, truth: Dataset, prior: Array) -> WeightedAverage:
    """The most probable weights under a Dirichlet prior. Members that add nothing get 0.

    `outputs` is rows × members × outputs.
    """
    rows = np.arange(len(truth))[:: -(-outputs[:, 0].size // _MAX_CELLS)]
    outputs, truth = outputs[rows], truth.take(rows)
    errors = outputs - truth.outputs[:, None]
    unit = 1.0 if truth.n_classes else compute_typical_size(errors, None)
    scores = compute_log_probabilities(outputs) if truth.n_classes else errors / unit
    # By member, a product with the weights is one pass over memory.
    scores = np.ascontiguousarray(scores.transpose(1, 0, 2)).reshape(len(prior), -1)
    loss = Softmax(truth.n_classes)

    def evaluate(weights: Array) -> tuple[float, Array]:
        """The negative log likelihood, and its gradient in the weights."""
        blended = (weights @ scores).reshape(len(truth), -1)
        if truth.n_classes:
            costs, slopes = loss.evaluate(blended, truth.y)
            cost = float(costs @ truth.weights)
        else:
            own = truth.targets[0].cost
            cost, slopes = evaluate_likelihood(own, blended, truth.y / unit, truth.weights)
        return cost, scores @ (truth.weights[:, None] * slopes).ravel()

    weights = _maximize_posterior(evaluate, prior / prior.sum(), len(truth))
    least = evaluate(weights)[0]
    for member in np.argsort(weights, kind="stable")[:-1]:
        rest = weights * (np.arange(len(weights)) != member)
        rest /= rest.sum()
        if weights[member] < _MIN_WEIGHT or (
            weights[member] < _SURE_WEIGHT and evaluate(rest)[0] < least + _MIN_GAIN * len(truth)
        ):
            weights = rest
    if not truth.n_classes:
        return WeightedAverage(weights, None)
    blended = (weights @ scores).reshape(len(truth), -1)
    return WeightedAverage(weights, fit_inverse_temperature(blended, truth, prior_precision=20))


def _maximize_posterior(evaluate: Objective, prior: Array, rows: int) -> Array:
    """Take quasi-Newton steps in the logarithms of the weights."""

    def evaluate_logits(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits[None])[0]
        cost, gradient = evaluate(weights)
        cost -= _PRIOR_ROWS * float(prior @ safe_log(weights))
        gradient = weights * (gradient - gradient @ weights) + _PRIOR_ROWS * (weights - prior)
        return cost / rows, gradient / rows

    logits = np.log(prior)
    steps = quasi_newton(
        evaluate_logits, logits, precondition=lambda g: g / (prior + 0.05), tolerance=0
    )
    costs = [math.inf]
    for logits, cost in islice(steps, _MAX_STEPS):  # noqa: B007
        costs.append(cost)
        if len(costs) > 3 and costs[-3] - cost < _TOLERANCE:
            break
    return softmax(logits[None]).ravel()


def predict_blend_out_of_fold(outputs: Array, truth: Dataset, prior: Array) -> Array:
    """Each row's blend under weights that were chosen on the other rows."""
    # A lone group has no others to choose on, and gets the prior weights.
    unfitted = WeightedAverage(prior / prior.sum(), 1.0 if truth.n_classes else None)
    blended = unfitted.transform(outputs.reshape(len(outputs), -1))
    for others, own in list_choice_folds(truth, _FOLDS):
        average = fit_blend_weights(outputs[others], truth.take(others), prior)
        blended[own] = average.transform(outputs[own].reshape(len(own), -1))
    return blended
