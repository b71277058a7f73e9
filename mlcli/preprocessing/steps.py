"""Optional steps before a supervised fit. Each is fitted on train rows and saved in the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlcli.core import registry
from mlcli.core.composition import Columns, SideBySide, chained
from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.errors import UserError, counted, listing, quoted
from mlcli.core.learner import Learner, Model, MultitaskLearner
from mlcli.core.monitor import FitContext
from mlcli.engines.mutual_information import feature_gains
from mlcli.preprocessing.pipeline import fit, fit_tasks, transformed
from mlcli.render.blocks import Finding


@dataclass(frozen=True)
class Exponential(Model):
    """Undoes log(y + shift)."""

    shift: float

    def predict(self, x: Array) -> Array:
        return np.asarray(np.exp(np.minimum(x, 700)) - self.shift)


@dataclass(frozen=True)
class Preparation:
    scale: str | None = None
    select: int | None = None
    pca: int | None = None
    remove_outliers: float | None = None
    detector: str = registry.DETECTOR
    log_target: bool = False

    def fit_tasks(
        self,
        learner: Learner[Model],
        tasks: Sequence[Dataset],
        dev: Sequence[Dataset],
        context: FitContext,
    ) -> Model:
        """One model whose outputs are those of all targets, side by side."""
        if len(tasks) > 1 and isinstance(learner, MultitaskLearner):
            if self != Preparation(scale=self.scale):
                raise UserError(
                    "With several targets in one model, only --scale prepares the data."
                )
            return fit_tasks(learner, tasks, dev, context, self.scale)
        models = []
        for at, task in enumerate(tasks):
            own = context if at == 0 else context.child()
            own.dev = dev[at].labelled() if dev else None
            own.dev = own.dev or None
            models.append(
                self.fit(learner, task if learner.uses_unlabelled else task.labelled(), own)
            )
        if len(models) == 1:
            return models[0]
        context.held_out, context.chosen = None, {}
        return SideBySide(tuple(models))

    def fit(self, learner: Learner[Model], data: Dataset, context: FitContext) -> Model:
        steps: list[Model] = []
        if self.remove_outliers:
            data = self._without_outliers(data, context)
        if self.select and self.select < len(data.features):
            kept = _most_informative(data, self.select, context)
            steps.append(Columns(kept))
            features = tuple(data.features[at] for at in kept)
            data, context.dev = transformed(steps[-1], features, data, context.dev)
        if self.pca:
            reducer = registry.create(registry.REDUCER, {"components": self.pca})
            steps.append(fit(reducer, data.unlabelled(), context.child(), self.scale))
            names = [f"pc{at + 1}" for at in range(steps[-1].predict(data.x[:1]).shape[1])]
            features = tuple(Feature(name, name) for name in names)
            data, context.dev = transformed(steps[-1], features, data, context.dev)
        # Scaling the components again would raise the last, which are noise, to the first.
        scale = "none" if self.pca else self.scale
        if not self.log_target or data.classes:
            return chained(*steps, fit(learner, data, context, scale))
        lowest = float(np.nanmin(data.y))
        if lowest < 0:
            raise UserError(f"--log-target needs a target of 0 or more, but it has {lowest:g}.")
        # Zeros need a shift, which must not swamp a target in small units.
        back = Exponential(0.0 if lowest else min(1.0, float(data.y[data.y > 0].min())))

        def logged(rows: Dataset) -> Dataset:
            return replace(rows, y=np.log(np.maximum(rows.y, lowest / 2) + back.shift))

        context.dev = None if context.dev is None else logged(context.dev)
        model = fit(learner, logged(data), context, scale)
        context.curve.cost += " of the log"
        if context.held_out is not None:
            context.held_out = back.predict(context.held_out)
        return chained(*steps, model, back)

    def _without_outliers(self, data: Dataset, context: FitContext) -> Dataset:
        detector = registry.create(self.detector)
        if "anomaly" not in detector.tasks:
            raise UserError(
                f"{self.detector} does not detect anomalies.", "See `mlcli algorithms`."
            )
        detector = detector.for_task("anomaly")
        scores = fit(detector, data.unlabelled(), context.child()).predict(data.x)[:, 0]
        kept = np.ones(len(data), bool)
        kept[np.argsort(-scores, kind="stable")[: int((self.remove_outliers or 0) * len(data))]] = (
            False
        )
        # A rare class is odd by nature, and must not lose more than half of its rows.
        for label in range(data.classes):
            rows = np.flatnonzero(data.y == label)
            kept[rows[np.argsort(scores[rows], kind="stable")[: (len(rows) + 1) // 2]]] = True
        message = f"Left out {counted(int((~kept).sum()), 'anomalous train row')}; dev is whole."
        context.findings.append(Finding("outliers_removed", message))
        return data.take(np.flatnonzero(kept))


def _most_informative(data: Dataset, count: int, context: FitContext) -> Array:
    gains = feature_gains(data.labelled().sample(20_000, context.rng))
    best = np.argsort(-gains, kind="stable")[:count]
    names = listing([quoted(data.features[at].name) for at in best], 10)
    context.findings.append(Finding("selected", f"Kept the most informative features: {names}."))
    return np.sort(best)
