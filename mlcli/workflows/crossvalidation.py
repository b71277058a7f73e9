"""Scores from K folds of train+dev."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.algorithms import registry
from mlcli.analysis.metrics import Scored
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner, Model
from mlcli.workflows.experiment import Experiment
from mlcli.workflows.families.base import Family
from mlcli.workflows.families.supervised import Supervised, fit_model, scored_train_rows
from mlcli.workflows.run import Prepared, Run
from mlcli.workflows.scoring import baseline_of, merged_metrics, score
from mlcli.workflows.session import Session, timed


def cross_validate(
    family: Family[Any], prepared: Prepared, learner: Learner[Model], session: Session, run: Run
) -> Run:
    """`run` with the scores of all folds' predictions, pooled.

    A fold's fit gets no dev rows, so one that stops early does so on a share of its own train rows.
    """
    if not isinstance(family, Supervised) or not isinstance(prepared, Experiment):
        raise UserError("--cv needs a supervised task.")
    count, seconds = prepared.config.cv or 0, dict[str, float]()
    scored: dict[str, list[list[Scored]]] = {"train": [], "dev": []}
    baselines: dict[str, list[list[Scored]]] = {"train": [], "dev": []}
    for number, fold in enumerate(prepared.folds(count), 1):
        context = session.context(prepared.config, f"{registry.name_of(learner)}, fold {number}")
        with timed(seconds, "fit"):
            model = fit_model(fold, learner, fold.train, [], context)
        with timed(seconds, "score"):
            train = scored_train_rows(fold, learner.most_scored // count)
            for part, tasks in (("train", train), ("dev", fold.dev)):
                scored[part].append(score(fold.table_schema, model.predict(tasks[0].x), tasks))
                baselines[part].append([*map(baseline_of, scored[part][-1], fold.train)])
    pooled = {part: _pooled(folds, run.threshold) for part, folds in scored.items()}
    plain = {part: _pooled(folds, None) for part, folds in baselines.items()}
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
