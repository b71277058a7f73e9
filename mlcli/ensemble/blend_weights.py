"""Weights for a blend of models, chosen on rows that none of them was trained on."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.core.splitters import KFold
from mlcli.engines.calibration import fit_inverse_temperature
from mlcli.engines.losses import softmax

_FOLDS = 5
_MAX_CELLS = 50_000
_ROUNDS = 60
# The weights are pulled towards their prior as if by this many rows.
_PRIOR_ROWS = 5
# A member with less weight than this is not worth storing or running.
_MIN_WEIGHT = 0.03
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
        return softmax(self.sharpness * _mean(_scores(outputs), self.weights))


def _mean(outputs: Array, weights: Array) -> Array:
    return np.asarray(weights @ outputs)


def _scores(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, _MIN_PROBABILITY)))


def fit_blend_weights(outputs: Array, truth: Dataset, prior: Array) -> WeightedAverage:
    """The most probable weights under a Dirichlet prior, by exponentiated gradient steps.

    `outputs` is rows × members × outputs.
    """
    rows = np.arange(len(truth))[:: -(-outputs[:, 0].size // _MAX_CELLS)]
    outputs, truth = outputs[rows], truth.take(rows)
    wanted, row_weights = truth.outputs, truth.weights[:, None]
    scores = _scores(outputs) if truth.n_classes else outputs - wanted[:, None]
    weights = prior = prior / prior.sum()
    for _ in range(_ROUNDS):
        blended = _mean(scores, weights)
        if truth.n_classes:
            gradients = softmax(blended) - wanted
        else:
            # The Gaussian likelihood, at the variance that the blend leaves.
            gradients = blended / (np.mean(row_weights * blended**2) or 1.0)
        gradient = np.einsum("ik,imk->m", row_weights * gradients, scores)
        gradient += _PRIOR_ROWS * (1 - prior / weights) - gradient @ weights
        weights = weights * np.exp(np.clip(-gradient / (_PRIOR_ROWS + 0.3 * len(truth)), -0.5, 0.5))
        weights /= weights.sum()
    weights = weights * (weights >= _MIN_WEIGHT)
    weights /= weights.sum()
    if not truth.n_classes:
        return WeightedAverage(weights, None)
    return WeightedAverage(
        weights, fit_inverse_temperature(_mean(scores, weights), truth, prior_precision=20)
    )


def predict_blend_out_of_fold(
    outputs: Array, truth: Dataset, prior: Array, rng: np.random.Generator
) -> Array:
    """Each row's blend under weights that were chosen on the other rows."""
    # Rows that no fold predicts, such as the earliest by time, get the prior weights.
    unfitted = WeightedAverage(prior / prior.sum(), 1.0 if truth.n_classes else None)
    blended = unfitted.transform(outputs.reshape(len(outputs), -1))
    for train, valid in KFold(_FOLDS).split(truth, rng):
        average = fit_blend_weights(outputs[train], truth.take(train), prior)
        blended[valid] = average.transform(outputs[valid].reshape(len(valid), -1))
    return blended
