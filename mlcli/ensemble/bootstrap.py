"""Bootstrap aggregation, for forests and for bagging of any other base."""

from dataclasses import replace

import numpy as np

from mlcli.core.composition import chain_models
from mlcli.core.dataset import Dataset
from mlcli.core.learner import Refit
from mlcli.core.matrix import Array
from mlcli.core.model import Predictor
from mlcli.core.monitor import Monitor
from mlcli.core.parallel import parallel_stream
from mlcli.engines.calibration import fit_temperature_scaling
from mlcli.ensemble.averaging import make_weighted_mean, require_room
from mlcli.ensemble.base import FEW_MEMBERS
from mlcli.ensemble.monitor import EnsembleMonitor

# Quick members are fitted in batches of about this long, since a thread's turn has a price.
_BATCH_SECONDS = 0.03
_BATCH_CELLS = 2_000_000
_MIN_GROUPS = 10


def bag(
    refit: Refit,
    count: int,
    seconds: float,
    unit: str,
    data: Dataset,
    valid: Dataset | None,
    monitor: Monitor,
    share: float | None = None,
) -> Predictor:
    """The mean of `count` models, each fitted to a resample of the rows in about `seconds`.

    The resample is a bootstrap, or else a `share` of the rows, drawn without replacement.
    """
    watched, weights = EnsembleMonitor(data, valid, monitor, count), data.weights
    (units, pool), shown = _choose_units(data), len(watched.train)
    total = np.zeros((len(watched), len(data.prior)))
    unseen_total, unseen_count = np.zeros_like(total[:shown]), np.zeros(shown)

    def fit_batch(size: int, rng: np.random.Generator) -> list[tuple[Predictor, Array, Array]]:
        """Each member, its outputs on the watched rows, and which of those it never saw."""
        if share is None:
            picks = pool[rng.integers(len(pool), size=(size, len(pool)))]
        else:
            shuffled = rng.permuted(np.tile(pool, (size, 1)), axis=1)
            picks = shuffled[:, : max(1, round(share * len(pool)))]
        draws = [np.bincount(drawn, None, len(data))[units] for drawn in picks]
        batch = [refit(drawn * weights, rng) for drawn in draws]
        return [
            (member, watched.outputs(member), np.flatnonzero(drawn[watched.train_rows] == 0))
            for member, drawn in zip(batch, draws, strict=True)
        ]

    # The size never depends on the threads, because a batch shares one stream of random numbers.
    size = max(1, int(min(_BATCH_SECONDS / seconds, _BATCH_CELLS / total.size, count / 4)))
    sizes = [min(size, count - start) for start in range(0, count, size)]
    members: list[Predictor] = []
    monitor.begin("squared error", unit, count, can_diverge=False)
    jobs = zip(sizes, monitor.rng.spawn(len(sizes)), strict=True)
    for batch in parallel_stream(lambda job: fit_batch(*job), jobs):
        for member, outputs, unseen in batch:
            members.append(member)
            total += outputs
            unseen_total[unseen] += outputs[unseen]
            unseen_count[unseen] += 1
            if len(members) in watched.steps:
                watched.record(len(members), watched.row_errors(total / len(members)))
        require_room(members[0], count)
        if not monitor.advance(len(members), count):
            break
    monitor.history.converged = len(members) >= FEW_MEMBERS

    mean = make_weighted_mean(members, np.ones(len(members)))
    scored = np.flatnonzero(unseen_count * watched.train.weights)
    # With too few groups to resample, out-of-bag rows have their own group in the bag.
    if not len(scored) or (data.groups is not None and isinstance(units, slice)):
        return mean
    out_of_bag = unseen_total[scored] / unseen_count[scored, None]
    truth = replace(watched.train, x=watched.train.x[:, :0]).take(scored)
    monitor.details.update(_out_of_bag_score(out_of_bag, truth))
    if not data.n_classes or len(members) < FEW_MEMBERS:
        return mean
    return chain_models(
        mean, fit_temperature_scaling(out_of_bag, truth, 1 / (len(members) * data.n_classes))
    )


def _choose_units(data: Dataset) -> tuple[Array | slice, Array]:
    """Return each row's unit of resampling, which is its group or itself, and the units to draw."""
    counting = np.flatnonzero(data.weights)
    if data.groups is not None:
        groups = np.unique(data.groups, return_inverse=True)[1]
        if len(pool := np.unique(groups[counting])) >= _MIN_GROUPS:
            return groups, pool
    return slice(None), counting


def _out_of_bag_score(outputs: Array, truth: Dataset) -> dict[str, float]:
    """Each row is predicted by the members that never saw it."""
    if truth.n_classes:
        right = outputs.argmax(axis=1) == truth.labels
        return {"out_of_bag_accuracy": float(np.average(right, weights=truth.weight))}
    residual = np.average((outputs[:, 0] - truth.y) ** 2, weights=truth.weight)
    scale = np.average((truth.y - truth.prior[0]) ** 2, weights=truth.weight)
    return {"out_of_bag_r2": float(1 - residual / scale)} if scale else {}
