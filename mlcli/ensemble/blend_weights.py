"""Weights for a blend of models, chosen on rows that none of them was trained on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mlcli.core import registry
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
# The weights are pulled towards their prior as if by this many rows, or by more for many members.
_PRIOR_ROWS, _PRIOR_ROWS_PER_MEMBER = 8, 0.45
# An algorithm is not worth storing or running under the first weight, nor under the second unless
# it adds this much to the log likelihood of a row.
_MIN_WEIGHT, _SURE_WEIGHT, _MIN_GAIN = 0.03, 0.1, 1e-4
# A variant with less than this share of its algorithm's best weight hands its own to the others.
_MIN_VARIANT_SHARE = 0.3
# No member's certainty counts for more than these odds.
MIN_PROBABILITY = 1e-4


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
    return np.asarray(np.log(np.maximum(probabilities, MIN_PROBABILITY)))


@dataclass(frozen=True, eq=False)
class BlendPrior:
    """The weights of the members before any row is seen, and the number of each one's algorithm."""

    weights: Array
    algorithms: Array


def make_blend_prior(names: Iterable[str]) -> BlendPrior:
    """Several variants of an algorithm share its weight."""
    algorithms, numbers, counts = np.unique(
        [*map(registry.get_member_algorithm, names)], return_inverse=True, return_counts=True
    )
    weights = np.array([registry.ALGORITHMS[name].prior_weight for name in algorithms])
    return BlendPrior((weights / weights.sum() / counts)[numbers], numbers)


def fit_blend_weights(outputs: Array, truth: Dataset, prior: BlendPrior) -> WeightedAverage:
    """The most probable weights under a Dirichlet prior. Members that add nothing get 0.

    `outputs` is rows × members × outputs.
    """
    rows = np.arange(len(truth))[:: -(-outputs[:, 0].size // _MAX_CELLS)]
    outputs, truth = outputs[rows], truth.take(rows)
    errors = outputs - truth.outputs[:, None]
    unit = 1.0 if truth.n_classes else compute_typical_size(errors, None)
    scores = compute_log_probabilities(outputs) if truth.n_classes else errors / unit
    # By member, a product with the weights is one pass over memory.
    scores = np.ascontiguousarray(scores.transpose(1, 0, 2)).reshape(len(prior.weights), -1)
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

    weights = _maximize_posterior(evaluate, prior.weights, len(truth))
    weights = _prune(evaluate, weights, prior.algorithms, len(truth))
    if not truth.n_classes:
        return WeightedAverage(weights, None)
    blended = (weights @ scores).reshape(len(truth), -1)
    return WeightedAverage(weights, fit_inverse_temperature(blended, truth, prior_precision=20))


def _maximize_posterior(evaluate: Objective, prior: Array, rows: int) -> Array:
    """Take quasi-Newton steps in the logarithms of the weights."""
    strength = max(_PRIOR_ROWS, _PRIOR_ROWS_PER_MEMBER * len(prior))

    def evaluate_logits(logits: Array) -> tuple[float, Array]:
        weights = softmax(logits[None])[0]
        cost, gradient = evaluate(weights)
        cost -= strength * float(prior @ safe_log(weights))
        gradient = weights * (gradient - gradient @ weights) + strength * (weights - prior)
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


def _prune(evaluate: Objective, weights: Array, algorithms: Array, rows: int) -> Array:
    """Set the weights of the algorithms that add nothing to 0, and then those of minor variants."""
    least, totals = evaluate(weights)[0], np.bincount(algorithms, weights)
    for algorithm in np.argsort(totals, kind="stable")[:-1]:
        rest, share = weights * (algorithms != algorithm), weights[algorithms == algorithm].sum()
        rest /= rest.sum()
        if share < _MIN_WEIGHT or (
            share < _SURE_WEIGHT and evaluate(rest)[0] < least + _MIN_GAIN * rows
        ):
            weights = rest
    for algorithm in np.unique(algorithms[weights > 0]):
        own = weights[algorithms == algorithm]
        kept = own * (own >= _MIN_VARIANT_SHARE * own.max())
        weights[algorithms == algorithm] = kept * (own.sum() / kept.sum())
    return weights


def predict_blend_out_of_fold(outputs: Array, truth: Dataset, prior: BlendPrior) -> Array:
    """Each row's blend under weights that were chosen on the other rows."""
    # A lone group has no others to choose on, and gets the prior weights.
    unfitted = WeightedAverage(prior.weights, 1.0 if truth.n_classes else None)
    blended = unfitted.transform(outputs.reshape(len(outputs), -1))
    for others, own in list_choice_folds(truth, _FOLDS):
        average = fit_blend_weights(outputs[others], truth.take(others), prior)
        blended[own] = average.transform(outputs[own].reshape(len(own), -1))
    return blended
