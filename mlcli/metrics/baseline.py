"""The baseline that a model must beat: a constant, or in time the recent level or last season."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.engines.costs import compute_quantile
from mlcli.engines.rates import convert_to_rates
from mlcli.metrics.predictions import Predictions

_DAY = 86_400.0
# Cycles in years, quarters, days, months, hours or weeks, and then in the seconds of a date.
_PERIODS = (1.0, 4.0, 7.0, 12.0, 24.0, 52.0, _DAY, 7 * _DAY, 364 * _DAY, 365.25 * _DAY)
# The share of the rows that is recent, for numbers and for classes.
_RECENT_NUMBERS, _RECENT_CLASSES = 0.1, 0.25
_MIN_RECENT_ROWS, _MAX_PHASES = 20, 400


@dataclass(frozen=True, eq=False)
class Baseline(Stored):
    """Predicts a constant for each target, or one number by the same season before."""

    # Each target's mean, quantile or class frequencies. With an exposure, they are per unit of it.
    priors: tuple[tuple[float, ...], ...]
    # The seasonal naive forecast: the mean target at each phase of the last period.
    period: float | None = None
    phases: Array | None = None
    values: Array | None = None

    def predict_like(self, predictions: Sequence[Predictions]) -> list[Predictions]:
        """Predict the same rows, for each target."""
        return [
            replace(
                own,
                outputs=np.broadcast_to(
                    self._predict(np.array(prior), own.time)
                    * (1 if own.exposure is None else own.exposure[:, None]),
                    own.outputs.shape,
                ),
                threshold=None,
                class_weights=None,
                decisions=None,
            )
            for own, prior in zip(predictions, self.priors, strict=True)
        ]

    def _predict(self, prior: Array, time: Array | None) -> Array:
        if time is None or self.phases is None or self.values is None:
            return prior
        return np.asarray(np.interp(time, self.phases, self.values, period=self.period))[:, None]


def fit_baseline(train: Dataset) -> Baseline:
    """Fit the baseline. A season is used if it beats the recent level on the last quarter."""
    singles = [
        _drop_features(convert_to_rates(single, single.targets[0].cost)).drop_unlabelled()
        for single in train.split_by_target()
    ]
    level = Baseline(tuple(tuple(_compute_level(single).tolist()) for single in singles))
    data = singles[0]
    if data.time is None or data.n_classes or len(singles) > 1:
        return level
    is_late = data.time > np.quantile(data.time, 0.75)
    if not is_late.any():
        return level
    early, late = data.take(np.flatnonzero(~is_late)), data.take(np.flatnonzero(is_late))

    def compute_error(period: float | None) -> float:
        outputs = _add_season(level, early, period)._predict(_compute_level(early), late.time)
        columns = np.broadcast_to(outputs, (len(late), 1))
        scored, cost = (
            Predictions(columns, late.y, late.targets[0], late.weights),
            late.targets[0].cost,
        )
        return float(np.asarray(scored.row_costs("mae" if cost.is_squared else cost.metric)).mean())

    span = np.ptp(data.time[~is_late])
    periods = [period for period in _PERIODS if span / 1000 < period <= span]
    return _add_season(level, data, min([None, *periods], key=compute_error))


def _drop_features(data: Dataset) -> Dataset:
    return replace(data, x=np.empty((len(data), 0)), features=())


def _compute_constant(data: Dataset) -> Array:
    """Compute the constant prediction of the least cost."""
    level = data.targets[0].cost.quantile
    return data.prior if level is None else np.array([compute_quantile(data.y, level, data.weight)])


def _compute_level(data: Dataset) -> Array:
    if data.time is None:
        return _compute_constant(data)
    share = max(
        _RECENT_CLASSES if data.n_classes else _RECENT_NUMBERS, _MIN_RECENT_ROWS / len(data)
    )
    recent = data.take(np.flatnonzero(data.time >= np.quantile(data.time, max(0, 1 - share))))
    if not recent.weights.any():
        return _compute_constant(data)
    if data.targets[0].cost.quantile is not None:
        return _compute_constant(recent)
    # One row's worth of the overall frequencies keeps a class that is absent of late possible.
    return np.asarray((len(recent) * recent.prior + data.prior) / (len(recent) + 1))


def _add_season(level: Baseline, data: Dataset, period: float | None) -> Baseline:
    if period is None or data.time is None:
        return level
    rows = data.time > data.time.max() - period
    phases = data.time[rows] % period
    bins = np.unique(phases * _MAX_PHASES // period, return_inverse=True)[1]
    counts = np.bincount(bins)
    if len(counts) < 3:
        return level
    places, means = (np.bincount(bins, values) / counts for values in (phases, data.y[rows]))
    if data.targets[0].cost.has_log_link:
        # One row's worth of the level keeps every mean above 0, where a deviance is infinite.
        means = (counts * means + level.priors[0][0]) / (counts + 1)
    return Baseline(level.priors, period, places, means)
