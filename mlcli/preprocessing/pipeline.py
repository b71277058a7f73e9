"""Fitting any learner to features as they come from the file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.composition import NeverCertain, Pipeline, chained
from mlcli.core.dataset import Array, Dataset, Derived, Feature
from mlcli.core.learner import SUPERVISED, Learner, Model, MultitaskLearner
from mlcli.core.monitor import FitContext
from mlcli.preprocessing.numeric import fit_design

_HELD_OUT = 0.2
_MOST_HELD_OUT = 20_000
# A scaled copy of a table this long costs more, in time and memory, than scaling it at each pass.
_LONG, _WIDEST_LAZY = 150_000, 500


def fit(
    learner: Learner[Model], data: Dataset, context: FitContext, scaling: str | None = None
) -> Pipeline:
    """A model that takes rows like those of `data`, with the encoding that `learner` needs."""
    learner = learner.adapted(data)
    if learner.needs_dev and context.dev is None:
        learner = _settled(learner, [data], context, scaling)
    steps: list[Model] = []
    dev = context.dev
    if learner.scaling is not None:
        steps.append(design := fit_design(data, scaling or learner.scaling))
        features = design.describe(data.features)
        is_lazy = learner.reads_blocks and len(data) > _LONG and len(features) <= _WIDEST_LAZY
        is_lazy &= not len(design.words)
        x: Any = (
            Derived(data.x, design.predict, len(features)) if is_lazy else design.predict(data.x)
        )
        data = replace(data, x=x, features=features)
        context.dev = dev and replace(dev, x=design.predict(dev.x), features=features)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            steps.append(learner.fit(data, context))
    finally:
        context.dev = dev
    if data.classes and set(learner.tasks) & set(SUPERVISED):
        steps.append(NeverCertain((data.classes,)))
    return chained(*steps)


def fit_tasks(
    learner: Learner[Model],
    tasks: Sequence[Dataset],
    dev: Sequence[Dataset],
    context: FitContext,
    scaling: str | None = None,
) -> Pipeline:
    """As `fit`, for several targets in one model."""
    learner = learner.adapted(tasks[0])
    if learner.needs_dev and not dev:
        learner = _settled(learner, tasks, context, scaling)
    assert isinstance(learner, MultitaskLearner)
    design = fit_design(tasks[0], scaling or learner.scaling or "none")
    features = design.describe(tasks[0].features)

    def encoded(parts: Sequence[Dataset]) -> list[Dataset]:
        x = design.predict(parts[0].x) if parts else None
        return [replace(part, x=x, features=features) for part in parts if x is not None]

    with np.errstate(over="ignore", invalid="ignore"):
        model = learner.fit_tasks(encoded(tasks), encoded(dev), context)
    return chained(design, model, NeverCertain(tuple(task.classes for task in tasks)))


def transformed(
    step: Model, features: tuple[Feature, ...], data: Dataset, dev: Dataset | None
) -> tuple[Dataset, Dataset | None]:
    def apply(rows: Dataset) -> Dataset:
        return replace(rows, x=step.predict(rows.x), features=features)

    return apply(data), None if dev is None else apply(dev)


def _settled(
    learner: Learner[Model], tasks: Sequence[Dataset], context: FitContext, scaling: str | None
) -> Learner[Model]:
    """Without dev rows, make the learner's choices on a share of train, then hand that back."""
    count = len(tasks[0])
    share, is_held = min(_HELD_OUT, _MOST_HELD_OUT / count), np.zeros(count, bool)
    for rows in class_rows(tasks[0]) if len(tasks) == 1 else [np.arange(count)]:
        is_held[context.rng.choice(rows, int(share * len(rows) + 0.5), replace=False)] = True
    # Each of several targets must keep a row that counts.
    for task in tasks if len(tasks) > 1 else ():
        is_held[np.argmax(task.weights * ~np.isnan(task.y))] = False
    if not is_held.any():
        return learner
    rest, held = (
        [task.take(np.flatnonzero(rows)) for task in tasks] for rows in (~is_held, is_held)
    )
    trial = context.child(held[0])
    trial.on_progress = context.on_progress
    try:
        if len(tasks) == 1:
            fit(learner, rest[0], trial, scaling)
        else:
            fit_tasks(learner, rest, held, trial, scaling)
    finally:
        context.safe_settings = trial.safe_settings
    context.choose(**trial.chosen)
    return replace(learner, **trial.chosen)


def class_rows(data: Dataset) -> list[Array]:
    """The labelled rows, by class where there are classes."""
    if not data.classes:
        return [np.flatnonzero(~np.isnan(data.y))]
    return [np.flatnonzero(data.y == label) for label in range(data.classes)]
