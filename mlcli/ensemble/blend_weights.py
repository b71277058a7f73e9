"""Weights for a blend of models, chosen on rows that none of them was trained on."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.engines.calibration import fit_sharpness
from mlcli.engines.losses import softmax

_FOLDS = 5
_MOST_CELLS = 50_000
_ROUNDS = 60
# The weights are pulled towards their prior as if by this many rows.
_PRIOR_ROWS = 5
# A member with less weight than this is not worth storing or running.
_LEAST_WEIGHT = 0.03
# No member's certainty counts for more than these odds.
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Mixture(Model):
    """Takes its members' outputs side by side. It averages numbers, or log probabilities."""

    weights: Array
    # The factor on the mean log probabilities; None for numbers.
    sharpness: float | None

    def predict(self, x: Array) -> Array:
        outputs = x.reshape(len(x), len(self.weights), -1)
        if self.sharpness is None:
            return _mean(outputs, self.weights)
        return softmax(self.sharpness * _mean(_scores(outputs), self.weights))


def _mean(outputs: Array, weights: Array) -> Array:
    return np.asarray(weights @ outputs)


def _scores(probabilities: Array) -> Array:
    return np.asarray(np.log(np.maximum(probabilities, _LEAST_PROBABILITY)))


def fit_mixture(outputs: Array, truth: Dataset, prior: Array) -> Mixture:
    """The most probable weights under a Dirichlet prior, by exponentiated gradient steps.

    `outputs` is rows × members × outputs.
    """
    rows = np.arange(len(truth))[:: -(-outputs[:, 0].size // _MOST_CELLS)]
    outputs, truth = outputs[rows], truth.take(rows)
    wanted, row_weights = truth.outputs, truth.weights[:, None]
    scores = _scores(outputs) if truth.classes else outputs - wanted[:, None]
    weights = prior = prior / prior.sum()
    for _ in range(_ROUNDS):
        blended = _mean(scores, weights)
        if truth.classes:
            slopes = softmax(blended) - wanted
        else:
            # The Gaussian likelihood, at the variance that the blend leaves.
            slopes = blended / (np.mean(row_weights * blended**2) or 1.0)
        gradient = np.einsum("ik,imk->m", row_weights * slopes, scores)
        gradient += _PRIOR_ROWS * (1 - prior / weights) - gradient @ weights
        weights = weights * np.exp(np.clip(-gradient / (_PRIOR_ROWS + 0.3 * len(truth)), -0.5, 0.5))
        weights /= weights.sum()
    weights = weights * (weights >= _LEAST_WEIGHT)
    weights /= weights.sum()
    if not truth.classes:
        return Mixture(weights, None)
    return Mixture(weights, fit_sharpness(_mean(scores, weights), truth, doubt=20))


def held_out_blend(outputs: Array, truth: Dataset, prior: Array, rng: np.random.Generator) -> Array:
    """Each row's blend under weights that were chosen on the other rows."""
    if len(truth) < 2:
        return _mean(outputs, prior / prior.sum())
    folds = rng.permutation(len(truth)) % _FOLDS
    blended = np.empty_like(outputs[:, 0])
    for fold in np.unique(folds):
        others, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        mixture = fit_mixture(outputs[others], truth.take(others), prior)
        blended[own] = mixture.predict(outputs[own].reshape(len(own), -1))
    return blended
