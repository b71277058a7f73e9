"""Detrending, by which trees carry a trend in time past their last date."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core.composition import PipelineModel, PredictorUnion, chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.fitting import FitResult
from mlcli.core.matrix import Array, is_sparse
from mlcli.core.model import Predictor

_MIN_TIMES, _MAX_ROWS, _MAX_LEVELS = 8, 20_000, 200
_YEAR = 365.25 * 86_400
_BLOCKS, _MIN_T_STATISTIC = 10, 2.0
_RECENT_SHARE = 1 / 3


@dataclass(frozen=True, eq=False)
class TrendModel(Predictor):
    """A linear trend in one feature, plus a model of what the trend leaves."""

    residual: Predictor
    feature: int
    # The trend is 0 at `origin`, the last time of training, which a blank time is taken to be.
    origin: float
    slope: float

    def predict(self, x: Array) -> Array:
        return np.asarray(self.residual.predict(x) + self.compute_trend(x)[:, None])

    def compute_trend(self, x: Array) -> Array:
        return np.asarray(self.slope * np.nan_to_num(x[:, self.feature] - self.origin))


def fit_detrended(
    fit: Callable[[Dataset, Dataset | None], FitResult[PipelineModel]],
    train: Dataset,
    valid: Dataset | None,
) -> FitResult[PipelineModel]:
    """Call `fit` on the target less its trend, if it has a steady one."""
    feature = _find_time_feature(train)
    if feature is None or not (slope := _estimate_slope(train, feature)):
        return fit(train, valid)
    trend = TrendModel(PredictorUnion(()), feature, float(np.nanmax(train.x[:, feature])), slope)

    def subtract(data: Dataset) -> Dataset:
        return replace(data, y=data.y - trend.compute_trend(data.x))

    result = fit(subtract(train), valid and subtract(valid))
    oof = result.oof_predictions
    if oof is not None and valid is not None:
        oof = oof + trend.compute_trend(valid.x)[:, None]
    model = chain_models(replace(trend, residual=result.model))
    return replace(result, model=model, oof_predictions=oof)


def _find_time_feature(data: Dataset) -> int | None:
    """Find the feature that is the rows' time, in any unit."""
    if data.time is None or data.n_classes or len(data.targets) != 1 or is_sparse(data.x):
        return None
    rows = slice(None, None, 1 + len(data) // 1000)
    if len(np.unique(data.time[rows])) < _MIN_TIMES:
        return None
    for feature in data.find_columns("number"):
        values = data.x[rows, feature]
        known = ~np.isnan(values)
        times = data.time[rows][known]
        varies = known.mean() > 0.9 and np.ptp(values[known]) > 0 and np.ptp(times) > 0
        if varies and np.corrcoef(values[known], times)[0, 1] > 1 - 1e-9:
            return int(feature)
    return None


def _estimate_slope(data: Dataset, feature: int) -> float:
    """Estimate the recent slope, shrunk by how well a random walk would explain the whole rise."""
    rows = np.flatnonzero(~np.isnan(data.x[:, feature]))
    data = data.take(rows[:: 1 + len(rows) // _MAX_ROWS])
    times, scale = data.x[:, feature] - data.x[:, feature].max(), np.abs(data.y).max() or 1.0
    adjusted = _remove_controls(data, times, data.y / scale)
    # A test of drift: whether the steps between the means of consecutive blocks average 0.
    ranks = np.searchsorted(np.sort(times), times) * _BLOCKS // len(times)
    blocks = np.unique(ranks, return_inverse=True)[1]
    steps = np.diff(np.bincount(blocks, adjusted) / np.bincount(blocks))
    recent = times >= np.quantile(times, 1 - _RECENT_SHARE)
    if len(steps) < _MIN_TIMES // 2 or not steps.mean() or not np.ptp(times[recent]):
        return 0.0
    centered = times[recent] - times[recent].mean()
    slope = centered @ adjusted[recent] / (centered @ centered)
    shrinkage = 1 - _MIN_T_STATISTIC**2 * steps.var(ddof=1) / len(steps) / steps.mean() ** 2
    return float(slope * scale * shrinkage) if shrinkage > 0 and slope * steps.mean() > 0 else 0.0


def _remove_controls(data: Dataset, times: Array, y: Array) -> Array:
    """Subtract the effects of categories and of the time of year, fitted beside a curve in time."""
    assert data.time is not None
    controls = [np.ones((len(data), 1))]
    for i in data.find_columns("category"):
        if sum(block.shape[1] for block in controls) + len(data.features[i].levels) < min(
            _MAX_LEVELS, len(data) / 4
        ):
            controls.append(data.x[:, [i]] == np.arange(1, len(data.features[i].levels)))
    if np.ptp(data.time) > 1.3 * _YEAR:
        angles = 2 * np.pi * data.time[:, None] / _YEAR * [1, 2]
        controls += [np.sin(angles), np.cos(angles)]
    curve = (times[:, None] / np.ptp(times)) ** [1, 2]
    design = np.hstack([curve, *controls])
    effects = np.linalg.lstsq(design.T @ design, design.T @ y)[0]
    return np.asarray(y - design[:, 2:] @ effects[2:])
