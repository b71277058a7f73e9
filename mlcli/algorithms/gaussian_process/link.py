"""The link from a regression on class indicators to class probabilities."""

from collections import deque
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.losses import Softmax, safe_log, softmax
from mlcli.engines.optimizers import quasi_newton

_MAX_CELLS, _MAX_STEPS = 60_000, 25
# An estimated probability is bent away from 0 over this share of the class's frequency.
SOFTNESS = 0.15
# The mean and precision of the Gaussian prior on the coefficients.
_PRIOR, _PRECISION = np.array([1.0, 1.0, 0.0]), 0.3


@dataclass(frozen=True, eq=False)
class IndicatorLink(Transformer):
    """softmax(a·p + b·log p + c·log prior), where p is each class's prior plus its regression."""

    prior: Array
    # The regression is of standardized indicators, of which two classes have one.
    scale: float
    coefficients: Array

    def transform(self, x: Array) -> Array:
        return softmax(self.expand(x) @ self.coefficients)

    def expand(self, x: Array) -> Array:
        shares = self.prior + self.scale * (np.hstack([-x, x]) if x.shape[1] == 1 else x)
        positive = (shares + np.hypot(shares, 2 * SOFTNESS * self.prior)) / 2
        terms = np.broadcast_arrays(shares, safe_log(positive), safe_log(self.prior))
        return np.stack(terms, axis=2)


def fit_link(held_out: Array, data: Dataset, scale: float) -> IndicatorLink:
    """Fit the link to held-out predictions of `data`, which are NaN where a row has none."""
    rows = np.flatnonzero(~np.isnan(held_out[:, 0]))
    rows = rows[:: 1 + len(rows) * data.n_classes // _MAX_CELLS]
    terms, loss = (
        IndicatorLink(data.prior, scale, _PRIOR).expand(held_out[rows]),
        Softmax(data.n_classes),
    )
    y, weights = data.y[rows], data.weights[rows]

    def evaluate(coefficients: Array) -> tuple[float, Array]:
        (costs, slopes), offset = loss.evaluate(terms @ coefficients, y), coefficients - _PRIOR
        gradient = (slopes * weights[:, None]).ravel() @ terms.reshape(-1, len(_PRIOR))
        cost = costs @ weights + _PRECISION * offset @ offset / 2
        return cost / len(y), (gradient + _PRECISION * offset) / len(y)

    last = deque(islice(quasi_newton(evaluate, _PRIOR, tolerance=1e-6), _MAX_STEPS), maxlen=1)
    return IndicatorLink(data.prior, scale, last[0][0] if last else _PRIOR)
