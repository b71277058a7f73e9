"""The outputs of a network that serves one target or several, and their cost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.learner import Model
from mlcli.engines.losses import Loss, target_scale, usual_loss


@dataclass(frozen=True)
class Heads(Model):
    """Turns scores into each target's outputs. Numeric targets are learned standardised."""

    losses: tuple[Loss, ...]
    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    @property
    def columns(self) -> list[slice]:
        """Where each target's scores lie."""
        ends = np.cumsum([loss.width for loss in self.losses])
        return [slice(end - loss.width, end) for end, loss in zip(ends, self.losses, strict=True)]

    def predict(self, x: Array) -> Array:
        heads = zip(self.losses, self.centres, self.spreads, self.columns, strict=True)
        return np.hstack(
            [loss.outputs(centre + spread * x[:, own]) for loss, centre, spread, own in heads]
        )


def fit_heads(tasks: Sequence[Dataset]) -> tuple[Heads, Array]:
    """The heads, and the scores that predict each target's prior."""
    known = [task.labelled() for task in tasks]
    centres, spreads = zip(*map(target_scale, known), strict=True)
    heads = Heads(tuple(map(usual_loss, known)), centres, spreads)
    starts = [
        loss.start(task.prior - centre)
        for loss, task, centre in zip(heads.losses, known, centres, strict=True)
    ]
    return heads, np.concatenate(starts)


class TasksCost:
    """The mean over targets of each one's mean loss on the rows where it is known.

    With `smoothing`, the gradient is that for labels moved by this share towards the prior.
    """

    def __init__(self, heads: Heads, tasks: Sequence[Dataset], smoothing: float = 0.0) -> None:
        single = len(tasks) == 1
        self.name = heads.losses[0].name if single else "mean loss"
        # Several targets share no unit, but one has its own.
        self._unit = heads.spreads[0] * heads.spreads[0] if single else 1.0
        self._parts = []
        for at, (task, own) in enumerate(zip(tasks, heads.columns, strict=True)):
            known = task.y < (task.classes or np.inf)
            y = np.where(known, (task.y - heads.centres[at]) / heads.spreads[at], 0)
            weights = task.weights * known
            weights /= len(tasks) * (weights.mean() or 1.0)
            pulls = None
            if task.classes and smoothing:
                prior = np.bincount(y.astype(np.intp), weights * len(tasks), task.classes) / len(y)
                pulls = smoothing * (np.eye(task.classes) - prior)[:, -heads.losses[at].width :]
            self._parts.append(
                (heads.losses[at], own, y.astype(np.float32), weights.astype(np.float32), pulls)
            )

    def __call__(self, scores: Array, rows: Array) -> tuple[float, Array]:
        total, gradient = 0.0, np.empty_like(scores)
        for loss, own, y, weights, pulls in self._parts:
            truth, shares = y[rows], weights[rows] / len(rows)
            costs, slopes = loss.evaluate(scores[:, own], truth)
            if pulls is not None:
                slopes += pulls[truth.astype(np.intp)]
            np.multiply(slopes, shares[:, None], out=gradient[:, own])
            total += float(costs @ shares)
        return self._unit * total, gradient
