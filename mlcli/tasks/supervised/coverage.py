"""How often the intervals or sets of a model hold the truth, on labelled rows."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.matrix import Array, take_rows
from mlcli.core.splitters import list_choice_folds
from mlcli.engines.mutual_information import bin_by_quantile
from mlcli.inspection.conformal import Conformal, ConformalIntervals, fit_conformal
from mlcli.metrics.decisions import estimate_rate
from mlcli.metrics.predictions import Predictions

_FOLDS, _BANDS = 10, 5


@dataclass(frozen=True, eq=False)
class RangeOutcomes:
    """For each row, whether its range holds the truth, and its width or number of classes."""

    is_covered: Array
    sizes: Array

    def take(self, rows: Array) -> "RangeOutcomes":
        return RangeOutcomes(self.is_covered[rows], self.sizes[rows])


@dataclass(frozen=True)
class Coverage:
    rows: int
    coverage: float
    interval: tuple[float, float]
    # The mean width of the intervals, or the mean number of classes in a set.
    mean_size: float

    @staticmethod
    def of(outcomes: RangeOutcomes, scored: Predictions) -> "Coverage":
        rate = estimate_rate(outcomes.is_covered, scored)
        size = float(outcomes.sizes @ scored.weights / (scored.weights.sum() or np.nan))
        return Coverage(len(scored), rate.value, rate.interval, size)


@dataclass(frozen=True)
class CoverageReport:
    level: float
    overall: Coverage
    # For numbers, by fifths of the predictions, each under its lowest and highest.
    bands: dict[tuple[float, float], Coverage]


def check_ranges(
    conformal: Conformal, level: float, scored: Predictions, data: Dataset, rows: Array
) -> RangeOutcomes:
    """Hold the ranges of `scored`, which are of these `rows` of `data`, against the truth."""
    if isinstance(conformal, ConformalIntervals):
        x = take_rows(data.x, rows)
        lower, upper = conformal.predict(level, scored.outputs, x, data.features).T
        return RangeOutcomes((lower <= scored.y) & (scored.y <= upper), upper - lower)
    is_member = conformal.predict(level, scored.outputs)
    is_truth = scored.labels[:, None] == np.arange(is_member.shape[1])
    return RangeOutcomes((is_member & is_truth).any(axis=1), is_member.sum(axis=1))


def cross_fit_ranges(
    conformal: Conformal, level: float, scored: Predictions, data: Dataset, rows: Array
) -> RangeOutcomes:
    """Check the rows that calibrated `conformal`, each fold by a calibration on the others."""
    floor = conformal.floor if isinstance(conformal, ConformalIntervals) else 0.0
    outcomes = RangeOutcomes(np.zeros(len(scored), bool), np.zeros(len(scored)))
    folds = list_choice_folds(scored.to_dataset(), _FOLDS)
    fits = [fit_conformal(scored.take(others), data, rows[others], floor) for others, _ in folds]
    if not fits or not all(fit.scores.supports(level) for fit in fits):
        raise UserError(
            f"The dev rows are too few both to make an interval of {level:g} and to check it.",
            "Check it with --on test, or on another file.",
        )
    for fit, (_, own) in zip(fits, folds, strict=True):
        found = check_ranges(fit, level, scored.take(own), data, rows[own])
        outcomes.is_covered[own], outcomes.sizes[own] = found.is_covered, found.sizes
    return outcomes


def summarize_coverage(
    level: float, outcomes: RangeOutcomes, scored: Predictions
) -> CoverageReport:
    bands = {}
    if not scored.target.classes:
        codes = bin_by_quantile(scored.predicted, _BANDS)
        for rows in (np.flatnonzero(codes == code) for code in np.unique(codes)):
            own = scored.take(rows)
            span = float(own.predicted.min()), float(own.predicted.max())
            bands[span] = Coverage.of(outcomes.take(rows), own)
    return CoverageReport(level, Coverage.of(outcomes, scored), bands)
