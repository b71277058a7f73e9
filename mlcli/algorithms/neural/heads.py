"""The outputs of a network that serves one target or several, and their cost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mlcli.core.cost import Cost
from mlcli.core.dataset import Dataset
from mlcli.core.matrix import Array
from mlcli.core.model import Transformer
from mlcli.engines.costs import ScaledLoss, fit_scaled_loss
from mlcli.engines.losses import Loss


@dataclass(frozen=True)
class OutputHeads(Transformer):
    """The output heads, which turn scores into each target's predictions.

    Numeric targets are learned standardized.
    """

    losses: tuple[Loss, ...]
    centers: tuple[float, ...]
    scales: tuple[float, ...]

    @property
    def columns(self) -> list[slice]:
        """Where each target's scores lie."""
        ends = np.cumsum([loss.width for loss in self.losses])
        return [slice(end - loss.width, end) for end, loss in zip(ends, self.losses, strict=True)]

    def transform(self, x: Array) -> Array:
        heads = zip(self.losses, self.centers, self.scales, self.columns, strict=True)
        return np.hstack(
            [loss.inverse_link(center + scale * x[:, own]) for loss, center, scale, own in heads]
        )


def fit_heads(
    tasks: Sequence[Dataset],
    fit_loss: Callable[[Dataset], ScaledLoss] = lambda task: fit_scaled_loss(task, Cost()),
) -> tuple[OutputHeads, Array]:
    """The heads, and the scores of each target's best constant prediction."""
    known = [task.drop_unlabelled() for task in tasks]
    each = [fit_loss(task) for task in known]
    heads = OutputHeads(*zip(*((own.loss, own.center, own.scale) for own in each), strict=True))
    starts = [own.fit_intercept(task) for own, task in zip(each, known, strict=True)]
    return heads, np.concatenate(starts)


class MultitaskLoss:
    """The mean over targets of each one's mean loss on the rows where it is known.

    With `smoothing`, the gradient is that for labels moved by this share towards the prior.
    """

    def __init__(
        self, heads: OutputHeads, tasks: Sequence[Dataset], smoothing: float = 0.0
    ) -> None:
        single = len(tasks) == 1
        self.name = heads.losses[0].name if single else "mean loss"
        # Several targets share no unit, but one has its own.
        scaled = [*map(ScaledLoss, heads.losses, heads.centers, heads.scales)]
        self._unit = scaled[0].unit if single else 1.0
        self._parts = []
        for i, (task, own) in enumerate(zip(tasks, heads.columns, strict=True)):
            known = task.y < (task.n_classes or np.inf)
            y = np.where(known, scaled[i].standardize(task.y), 0)
            weights = task.weights * known
            weights /= len(tasks) * (weights.mean() or 1.0)
            pulls = None
            if task.n_classes and smoothing:
                prior = np.bincount(y.astype(np.intp), weights * len(tasks), task.n_classes) / len(
                    y
                )
                pulls = smoothing * (np.eye(task.n_classes) - prior)[:, -heads.losses[i].width :]
            self._parts.append(
                (heads.losses[i], own, y.astype(np.float32), weights.astype(np.float32), pulls)
            )

    def compute_row_costs(self, scores: Array) -> Array:
        """Compute the weighted cost of every row."""
        each = (loss.evaluate(scores[:, own], y)[0] * w for loss, own, y, w, _ in self._parts)
        return np.asarray(sum(each))

    def __call__(self, scores: Array, rows: Array) -> tuple[float, Array]:
        total, gradient = 0.0, np.empty_like(scores)
        for loss, own, y, weights, pulls in self._parts:
            truth, shares = y[rows], weights[rows] / len(rows)
            costs, gradients = loss.evaluate(scores[:, own], truth)
            if pulls is not None:
                gradients += pulls[truth.astype(np.intp)]
            np.multiply(gradients, shares[:, None], out=gradient[:, own])
            total += float(costs @ shares)
        return self._unit * total, gradient
