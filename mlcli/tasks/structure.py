"""Detecting repeated subjects and time, by measuring whether a random split is too optimistic."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import registry
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError
from mlcli.core.fitting import FitContext
from mlcli.core.matrix import Array
from mlcli.core.specs import NONE, RunSpec
from mlcli.core.splitters import KFold, assign_parts, iterate_folds
from mlcli.io.table import StringColumn, find_blanks, to_strings
from mlcli.io.target import fit_target
from mlcli.metrics.predictions import Predictions
from mlcli.metrics.uncertainty import Estimate
from mlcli.model_selection.cross_validation import Fold, cross_validate
from mlcli.preprocessing.pipeline import Pipeline
from mlcli.tasks.reading import read_groups, read_times
from mlcli.tasks.structure_candidates import is_subject_name, may_be_subject, may_be_time
from mlcli.tasks.typed_table import TypedTable
from mlcli.tasks.validation import Structure

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 40, 4000, 200_000
_MAX_CANDIDATES = 3
_FOLDS, _LATE_SHARE = 3, 0.25
# The share by which the error must rise, for a column whose name is a hint and for any other.
_MIN_RISE_NAMED, _MIN_RISE = 0.1, 0.2
_MIN_RISE_IN_TIME = 0.15
# A rise under this share of the target's variance is of no consequence.
_NEGLIGIBLE = 0.002
_QUICK_FIT = {"trees": 40, "learning_rate": 0.3, "leaves": 24, "min_leaf": 3, "bins": 256}


@dataclass(frozen=True)
class _Comparison:
    """Predictions of the same rows under a random split, and under a split by one column."""

    random: Predictions
    structured: Predictions

    def measure_rise(self, groups: Array | None, errors: float) -> float:
        """Measure the share by which the error rises. It is 0 unless clear of its noise."""
        truth = self.random.to_dataset().outputs
        # Errors are in units of the target's spread, so that none overflows.
        scale = np.abs(truth - truth.mean(axis=0)).max() or 1.0
        before, after, variance = (
            (((outputs - truth) / scale) ** 2).sum(axis=1)
            for outputs in (self.random.outputs, self.structured.outputs, truth.mean(axis=0))
        )
        rise = Estimate.of(after - before, self.random.weights, groups)
        if not rise.exceeds(errors) or rise.mean < _NEGLIGIBLE * variance.mean():
            return 0.0
        return float(rise.mean / max(before.mean(), 1e-300))

    def describe(self, structure: Structure) -> Structure:
        metric = "accuracy" if self.random.target.classes else "rmse"
        scores = [own.metrics()[metric] for own in (self.random, self.structured)]
        if metric == "accuracy" and scores[0] < scores[1] + 0.02:
            metric = "log_loss"
            scores = [own.metrics()[metric] for own in (self.random, self.structured)]
        return replace(structure, metric=metric, random_score=scores[0], score=scores[1])


def detect_structure(typed: TypedTable, spec: RunSpec) -> Structure:
    """Find the one column, if any, under which a random split overstates the score the most."""
    values = next(iter(typed.targets.values()))
    rows = np.flatnonzero(~find_blanks(values))
    if len(rows) < _MIN_ROWS:
        return Structure()
    labels = values.codes if isinstance(values, StringColumn) else values
    # A column whose type the user gave is meant as a feature.
    forced = {typed.table.require(column) for column in spec.types}
    places = {column: place for place, column in enumerate(typed.table.columns)}
    subjects = [
        column
        for column, own in typed.features.items()
        if spec.group != NONE
        and column not in forced
        and may_be_subject(column, own, labels, places[column])
    ]
    subjects.sort(key=lambda column: not is_subject_name(column))
    times = [
        column
        for column, own in typed.features.items()
        if spec.order_by != NONE and may_be_time(column, own)
    ]
    sample = rows[:: 1 + len(rows) // _MAX_ROWS]
    times.sort(key=lambda column: -len(to_strings(typed.features[column].values[sample]).values))
    found = [(0.0, Structure())]
    # A table that cannot be fitted is refused later, with its own message.
    with suppress(UserError):
        found += [_try_groups(typed, rows, column) for column in subjects[:_MAX_CANDIDATES]]
        found += [_try_time(typed, rows, column) for column in times[:_MAX_CANDIDATES]]
    # Of columns that are about as good, such as a date and its year, the first is the finest.
    best = max(rise for rise, _ in found)
    return next(structure for rise, structure in found if rise >= 0.5 * best)


def _try_groups(typed: TypedTable, rows: Array, column: str) -> tuple[float, Structure]:
    rng, groups = np.random.default_rng(0), read_groups(typed.table, column)
    # The sample takes whole groups, each thinned so that there are enough of them.
    order = rows[
        np.lexsort((rng.random(len(rows)), rng.permutation(groups.max() + 1)[groups[rows]]))
    ]
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    places = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    count = _count_sample_rows(typed)
    sample = np.sort(order[places < count // min(len(starts), 50)][:count])
    data, groups = _encode_sample(typed, sample), np.unique(groups[sample], return_inverse=True)[1]
    comparison = _Comparison(
        _predict_out_of_fold(data, KFold(_FOLDS).assign(data, rng)),
        _predict_out_of_fold(data, KFold(_FOLDS).assign(replace(data, groups=groups), rng)),
    )
    least, errors = (_MIN_RISE_NAMED, 1.65) if is_subject_name(column) else (_MIN_RISE, 3.0)
    rise = comparison.measure_rise(groups, errors)
    return (rise if rise >= least else 0.0), comparison.describe(Structure(group=column))


def _try_time(typed: TypedTable, rows: Array, column: str) -> tuple[float, Structure]:
    rng = np.random.default_rng(0)
    sample = np.sort(rng.permutation(rows)[: _count_sample_rows(typed)])
    data, times = _encode_sample(typed, sample), read_times(typed.table, column, True)[sample]
    shares = (1 - _LATE_SHARE, _LATE_SHARE)
    fold_ids = assign_parts(np.zeros(len(times), np.intp), None, times, shares, rng).astype(int) - 1
    random = _predict_out_of_fold(data, KFold(_FOLDS + 1).assign(data, rng))
    comparison = _Comparison(
        random.take(np.flatnonzero(fold_ids == 0)), _predict_out_of_fold(data, fold_ids)
    )
    rise = comparison.measure_rise(None, 2.5)
    structure = comparison.describe(Structure(order_by=column))
    return (rise if rise >= _MIN_RISE_IN_TIME else 0.0), structure


def _count_sample_rows(typed: TypedTable) -> int:
    return int(np.clip(_MAX_CELLS // len(typed.features), 500, _MAX_ROWS))


def _encode_sample(typed: TypedTable, rows: Array) -> Dataset:
    """Encode rows with the first target, as though they were independent."""
    name, values = next(iter(typed.targets.items()))
    schema = typed.fit_schema(rows, [fit_target(name, values[rows], None, (), [])], RunSpec(), [])
    return replace(typed.encode(schema, rows), weight=None)


def _predict_out_of_fold(data: Dataset, fold_ids: Array) -> Predictions:
    """Predict the rows that have a fold with a quick model, and return them in their order."""
    learner = Pipeline(registry.create(registry.DEFAULT, _QUICK_FIT | {"early_stopping": False}))
    pairs = list(iterate_folds(fold_ids, by_time=False))
    folds = (Fold(data.take(train), data.take(valid)) for train, valid in pairs)
    (pooled,) = cross_validate(learner, folds, lambda _: FitContext()).predictions["dev"]
    return pooled.take(np.argsort(np.concatenate([valid for _, valid in pairs])))
