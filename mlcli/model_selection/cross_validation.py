"""Scores from K folds of train+dev."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core import registry
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner, Model
from mlcli.metrics.predictions import Scored
from mlcli.metrics.scoring import baseline_of, merged_metrics, score
from mlcli.model_selection.session import Session, timed
from mlcli.tasks.base import Family
from mlcli.tasks.run import Prepared, Run
from mlcli.tasks.supervised.task import Supervised, fit_model, scored_train_rows
from mlcli.tasks.table_splits import Experiment

# By part, then by target.
Scores = dict[str, list[Scored]]


def fold_scores(
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    session: Session,
    deadline: float,
    seconds: dict[str, float],
    parts: Sequence[str] = ("train", "dev"),
) -> Iterator[tuple[Scores, Scores]]:
    """For each fold, the model's scores and the baseline's.

    A fold's fit gets no dev rows, so one that stops early does so on a share of its own train rows.
    """
    if not isinstance(family, Supervised) or not isinstance(prepared, Experiment):
        raise UserError("--cv needs a supervised task.")
    count = prepared.config.cv or 0
    for number, fold in enumerate(prepared.folds(count), 1):
        label = f"{registry.name_of(learner)}, fold {number}"
        context = session.context(prepared.config, label, deadline)
        with timed(seconds, "fit"):
            model = fit_model(fold, learner, fold.train, [], context)
        with timed(seconds, "score"):
            rows = {"train": scored_train_rows(fold, learner.most_scored // count), "dev": fold.dev}
            scored = {
                p: score(fold.table_schema, model.predict(rows[p][0].x), rows[p]) for p in parts
            }
        yield scored, {part: [*map(baseline_of, scored[part], fold.train)] for part in parts}


def cross_validate(
    family: Family[Any],
    prepared: Prepared,
    learner: Learner[Model],
    session: Session,
    run: Run,
    deadline: float,
) -> Run:
    """`run` with the scores of all folds' predictions, pooled."""
    seconds: dict[str, float] = {}
    folds = list(fold_scores(family, prepared, learner, session, deadline, seconds))
    pooled = {part: _pooled([own[part] for own, _ in folds], run.threshold) for part in folds[0][0]}
    plain = {part: _pooled([own[part] for _, own in folds], None) for part in pooled}
    metrics = {part: merged_metrics(pooled[part], plain[part]) for part in pooled}
    baseline = merged_metrics(plain["dev"], plain["dev"])
    return replace(run, scored=pooled, metrics=metrics, baseline=baseline, seconds=seconds)


def _pooled(folds: Sequence[Sequence[Scored]], threshold: float | None) -> list[Scored]:
    return [
        Scored(
            np.vstack([part.outputs for part in parts]),
            np.concatenate([part.y for part in parts]),
            parts[0].target,
            np.concatenate([part.weights for part in parts]),
            threshold,
        )
        for parts in zip(*folds, strict=True)
    ]
