"""Compressing heavy-tailed numbers, so that distances between rows reflect their ratios."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mlcli.core.composition import transform_features
from mlcli.core.dataset import Dataset
from mlcli.core.findings import Finding
from mlcli.core.fitting import FitContext
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array, FeatureMatrix, get_dense_block
from mlcli.core.model import Transformer
from mlcli.preprocessing.pipeline import FittedStep, Step

_SAMPLE_ROWS = 5000
_MIN_DISTINCT = 20
# The kurtosis of a normal distribution is 3, and that of an exponential one 9.
_HEAVY_KURTOSIS = 7


@dataclass(frozen=True, eq=False)
class TailCompressor(Transformer):
    """Applies asinh((x − origin) / unit): linear near the origin, and logarithmic far from it."""

    places: Array
    origins: Array
    units: Array

    def transform(self, x: Array) -> Array:
        dense = get_dense_block(x).copy(order="F")
        with np.errstate(over="ignore"):
            dense[:, self.places] = np.arcsinh((dense[:, self.places] - self.origins) / self.units)
        return replace(x, dense=dense) if isinstance(x, FeatureMatrix) else dense


@dataclass(frozen=True)
class TailCompression(Step):
    """Compresses each heavy-tailed number, where that at least halves its kurtosis."""

    def fit(self, train: Dataset, context: FitContext) -> FittedStep:
        sample = get_dense_block(train.sample(_SAMPLE_ROWS, np.random.default_rng(0)).x)
        # The parts of a date are no amounts.
        numbers = [
            i
            for i in train.find_columns("number")
            if train.features[i].name == train.features[i].column
        ]
        with np.errstate(all="ignore"):
            found = {i: own for i in numbers if (own := _fit_compression(sample[:, i]))}
        if not found:
            return FittedStep(train)
        compressor = TailCompressor(np.array(list(found)), *np.array(list(found.values())).T)
        names = join_limited([quote(train.features[i].name) for i in found])
        message = (
            f"Distances are on a log scale in these heavy-tailed columns: {names}. "
            "--scale standard turns that off."
        )
        apply = partial(transform_features, compressor, train.features)
        return FittedStep(
            apply(train), apply, compressor, findings=(Finding("heavy_tails", message),)
        )


def _fit_compression(column: Array) -> tuple[float, float] | None:
    """Find the origin and the unit for a column, or None if it is to stay as it is."""
    values = column[~np.isnan(column)]
    if len(values) < _MIN_DISTINCT or not (kurtosis := _compute_kurtosis(values)) > _HEAVY_KURTOSIS:
        return None
    # Zero, unless the values lie far from it.
    origin = float(np.clip(0, *np.quantile(values, [0.01, 0.99])))
    distances = np.abs(values[values != origin] - origin)
    if len(np.unique(distances)) < _MIN_DISTINCT:
        return None
    unit = float(np.quantile(distances, 0.25))
    is_cured = _compute_kurtosis(np.arcsinh((values - origin) / unit)) < kurtosis / 2
    return (origin, unit) if is_cured else None


def _compute_kurtosis(values: Array) -> float:
    deviations = values - values.mean()
    squares = (deviations / np.abs(deviations).max()) ** 2
    return float(np.mean(squares * squares) / squares.mean() ** 2)
