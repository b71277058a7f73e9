"""The held-out predictions of a run: which rows they are of, and the calibration on them."""

from collections.abc import Mapping

import numpy as np

from mlcli.core.dataset import Dataset
from mlcli.core.deadline import pause_cutoff
from mlcli.core.errors import UserError
from mlcli.core.learner import PREDICTIVE
from mlcli.core.matrix import Array
from mlcli.core.splitters import DEV
from mlcli.inspection.conformal import fit_conformal
from mlcli.tasks.calibration import Calibration
from mlcli.tasks.run import DataSplits, Run
from mlcli.tasks.supervised.scored_rows import ScoredRows, make_scored_rows
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.threshold import count_classes


def _find_held_out(splits: TableSplits) -> tuple[Dataset, Array]:
    """Find the dataset that has the held-out rows, and those rows in the order of prediction."""
    if splits.folds:
        return splits.folds.pooled, splits.folds.validated_rows
    assert splits.dev is not None
    return splits.dev, np.arange(len(splits.dev))


def calibrate(splits: DataSplits, run: Run) -> Calibration | None:
    """Summarize the held-out predictions of a run, if it has a target to predict."""
    if not isinstance(splits, TableSplits) or splits.task not in PREDICTIVE:
        return None
    if not (each := run.predictions.get("dev")):
        return Calibration()
    (data, rows), conformal = _find_held_out(splits), []
    with pause_cutoff():
        for own, held, train in zip(
            each, data.split_by_target(), splits.train.split_by_target(), strict=True
        ):
            floor = -np.inf if (train.y < 0).any() or (held.y < 0).any() else 0.0
            conformal.append(fit_conformal(own, data, rows[held.has_target[rows]], floor))
    is_binary = len(each) == 1 and each[0].target.positive is not None
    return Calibration(tuple(conformal), count_classes(each[0]) if is_binary else None)


def require_held_out(splits: DataSplits) -> None:
    if not splits.rows["dev"] and splits.spec.n_folds == 1:
        raise UserError("--predictions needs held-out rows, and there are none.", "Add --cv 5.")


def collect_held_out(
    splits: DataSplits, run: Run, sources: Mapping[str, object]
) -> ScoredRows | None:
    """Pair the held-out predictions of a run with their rows in the table that they came from."""
    each = run.predictions.get("dev") if splits.task in PREDICTIVE else None
    if not (each and isinstance(splits, TableSplits) and splits.schema):
        return None
    assert splits.split_ids is not None
    (data, rows), spec, folds = _find_held_out(splits), splits.spec, None
    key = "dev" if spec.dev and not splits.folds else "data"
    positions = splits.positions[key]
    if splits.folds:
        positions = positions[splits.split_ids <= DEV]
        sizes = [len(valid) for _, valid in splits.folds.pairs]
        folds = np.repeat(1 + np.arange(len(sizes)), sizes)
    elif key == "data":
        positions = positions[splits.split_ids == DEV]
    source = sources.get(getattr(spec, key))
    return make_scored_rows(each, splits.schema, data.y[rows], positions[rows], source, folds)
