"""Weights for a blend of models, chosen on rows that none of them was trained on."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.engines.calibration import fit_sharpness
from mlcli.engines.losses import log_of, softmax

_FOLDS = 5
_MOST_CELLS = 200_000
_ROUNDS = 20


@dataclass(frozen=True)
class Mixture(Model):
    """Takes its members' outputs side by side. Probabilities are averaged, then sharpened."""

    weights: Array
    sharpness: float | None

    def predict(self, x: Array) -> Array:
        mean = np.einsum("imk,m->ik", x.reshape(len(x), len(self.weights), -1), self.weights)
        return np.asarray(
            mean if self.sharpness is None else softmax(self.sharpness * log_of(mean))
        )


def fit_mixture(outputs: Array, truth: Dataset) -> Mixture:
    """Greedy selection with replacement (Caruana et al.), whose coarse weights resist noise.

    `outputs` is rows × members × outputs.
    """
    rows = np.arange(len(truth))[:: -(-outputs[:, 0].size // _MOST_CELLS)]
    outputs, truth = outputs[rows], truth.take(rows)
    if truth.classes:
        shares = outputs[np.arange(len(truth)), :, truth.labels]
    else:
        shares = outputs[:, :, 0] - truth.y[:, None]
        shares /= np.abs(shares).max() or 1.0
    counts, total = np.zeros(outputs.shape[1]), np.zeros((len(truth), 1))
    for size in range(1, _ROUNDS + 1):
        trials = (total + shares) / size
        best = np.argmin(truth.weights @ (-log_of(trials) if truth.classes else trials**2))
        counts[best] += 1
        total = total + shares[:, best, None]
    weights = counts / _ROUNDS
    if not truth.classes:
        return Mixture(weights, None)
    return Mixture(weights, fit_sharpness(log_of(np.einsum("imk,m->ik", outputs, weights)), truth))


def held_out_blend(outputs: Array, truth: Dataset, rng: np.random.Generator) -> Array:
    """Each row's blend under weights that were chosen on the other rows."""
    if len(truth) < 2:
        return np.asarray(outputs.mean(axis=1))
    folds = rng.permutation(len(truth)) % _FOLDS
    blended = np.empty_like(outputs[:, 0])
    for fold in np.unique(folds):
        others, own = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        mixture = fit_mixture(outputs[others], truth.take(others))
        blended[own] = mixture.predict(outputs[own].reshape(len(own), -1))
    return blended
