"""The quantile transform and soft clipping, which keep outliers from ruling a distance."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer

_KNOTS, _SAMPLE_ROWS = 65, 10_000
# No number ends up farther than this many standard deviations from its mean.
REACH = 4.0


@dataclass(frozen=True, eq=False)
class QuantileEncoder(Transformer):
    """Standardizes and softly clips each number, and appends its rank among the training rows."""

    numbers: Array
    center: Array
    scale: Array
    # A row for each number: its quantiles, and their ranks with mean 0 and variance 1.
    quantiles: Array
    ranks: Array

    def transform(self, x: Array) -> Array:
        out = np.empty((len(x), x.shape[1] + len(self.numbers)))
        out[:, : x.shape[1]] = x
        standard = (x[:, self.numbers] - self.center) / self.scale
        out[:, self.numbers] = standard / np.sqrt(1 + (standard / REACH) ** 2)
        for i, column in enumerate(self.numbers):
            out[:, x.shape[1] + i] = np.interp(x[:, column], self.quantiles[i], self.ranks[i])
        return out


def fit_quantile_encoder(data: Dataset, rng: np.random.Generator) -> QuantileEncoder:
    numbers = data.find_columns("number")
    ordered = np.sort(data.sample(_SAMPLE_ROWS, rng).x[:, numbers].T, axis=1)
    quantiles = ordered[:, np.linspace(0, ordered.shape[1] - 1, _KNOTS).round().astype(np.intp)]
    # Equal values share their mean rank.
    ranks = np.sign(quantiles[:, :, None] - quantiles[:, None, :]).mean(axis=2) * np.sqrt(3)
    scale = ordered.std(axis=1)
    return QuantileEncoder(
        numbers, ordered.mean(axis=1), np.where(scale > 0, scale, 1.0), quantiles, ranks
    )
