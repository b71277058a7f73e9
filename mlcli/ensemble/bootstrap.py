"""Bootstrap aggregation, for forests and for bagging of any other base."""

from dataclasses import replace

import numpy as np

from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.core.monitor import FitContext
from mlcli.core.parallel import parallel_stream
from mlcli.engines.calibration import fit_sharpened
from mlcli.ensemble.averaging import mean_of, require_room
from mlcli.ensemble.base import FEW_MEMBERS, Refit
from mlcli.ensemble.monitor import Watched

# Quick members are fitted in batches of about this long, since a thread's turn has a price.
_BATCH_SECONDS = 0.03
_BATCH_CELLS = 2_000_000


def bag(
    refit: Refit, count: int, seconds: float, unit: str, data: Dataset, context: FitContext
) -> Model:
    """The mean of `count` models, each fitted to a resample of the rows in about `seconds`."""
    watched, weights = Watched(data, context, count), data.weights
    pool, shown = np.flatnonzero(weights), len(watched.train)
    total = np.zeros((len(watched), len(data.prior)))
    unseen_total, unseen_count = np.zeros_like(total[:shown]), np.zeros(shown)

    def fit_batch(size: int, rng: np.random.Generator) -> list[tuple[Model, Array, Array]]:
        """Each member, its outputs on the watched rows, and which of those it never saw."""
        picks = pool[rng.integers(len(pool), size=(size, len(pool)))]
        draws = [np.bincount(rows, None, len(data)) for rows in picks]
        batch = [refit(drawn * weights, rng) for drawn in draws]
        return [
            (member, watched.outputs(member), np.flatnonzero(drawn[watched.train_rows] == 0))
            for member, drawn in zip(batch, draws, strict=True)
        ]

    # The size never depends on the threads, because a batch shares one stream of random numbers.
    size = max(1, int(min(_BATCH_SECONDS / seconds, _BATCH_CELLS / total.size, count / 4)))
    sizes = [min(size, count - start) for start in range(0, count, size)]
    members: list[Model] = []
    context.begin("squared error", unit, count, can_diverge=False)
    jobs = zip(sizes, context.rng.spawn(len(sizes)), strict=True)
    for batch in parallel_stream(lambda job: fit_batch(*job), jobs):
        for member, outputs, unseen in batch:
            members.append(member)
            total += outputs
            unseen_total[unseen] += outputs[unseen]
            unseen_count[unseen] += 1
            if len(members) in watched.steps:
                watched.record(len(members), watched.row_errors(total / len(members)))
        require_room(members[0], count)
        if not context.advance(len(members), count):
            break
    context.curve.converged = len(members) >= FEW_MEMBERS

    mean = mean_of(members, np.ones(len(members)))
    scored = np.flatnonzero(unseen_count * watched.train.weights)
    if not len(scored):
        return mean
    out_of_bag = unseen_total[scored] / unseen_count[scored, None]
    truth = replace(watched.train, x=watched.train.x[:, :0]).take(scored)
    context.details.update(_out_of_bag_score(out_of_bag, truth))
    if not data.classes or len(members) < FEW_MEMBERS:
        return mean
    return chained(mean, fit_sharpened(out_of_bag, truth, 1 / (len(members) * data.classes)))


def _out_of_bag_score(outputs: Array, truth: Dataset) -> dict[str, float]:
    """Each row is predicted by the members that never saw it."""
    if truth.classes:
        right = outputs.argmax(axis=1) == truth.labels
        return {"out_of_bag_accuracy": float(np.average(right, weights=truth.weight))}
    residual = np.average((outputs[:, 0] - truth.y) ** 2, weights=truth.weight)
    spread = np.average((truth.y - truth.prior[0]) ** 2, weights=truth.weight)
    return {"out_of_bag_r2": float(1 - residual / spread)} if spread else {}
