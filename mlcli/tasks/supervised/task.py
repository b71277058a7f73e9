"""Classes and numbers, for one target or several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, quoted
from mlcli.core.learner import Learner, Model, MultitaskLearner
from mlcli.core.monitor import FitContext
from mlcli.io.table import Cells, Column, RawTable
from mlcli.metrics.predictions import THRESHOLD_METRICS, best_threshold, decide, metric_names
from mlcli.metrics.scoring import (
    baseline_of,
    chosen_threshold,
    headline_metrics,
    merged_metrics,
    score,
)
from mlcli.model_selection.session import Session, timed
from mlcli.preprocessing.class_weight import class_weights, weighted
from mlcli.preprocessing.steps import Preparation
from mlcli.render.blocks import Advice, Block, Finding, Result
from mlcli.render.views.common import metrics_table
from mlcli.tasks.base import Opened, TableFamily
from mlcli.tasks.run import Run
from mlcli.tasks.supervised.diagnosis import advise, parse_goal
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config


class Supervised(TableFamily):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        experiment = super().prepare(config, learners, task)
        targets = experiment.targets
        on_dev = config.threshold in THRESHOLD_METRICS
        chosen_threshold(experiment.table_schema, "0.5" if on_dev else config.threshold)
        if on_dev and not experiment.dev:
            raise UserError("A threshold is chosen on dev, and there is no dev part.")
        if config.log_target and all(target.classes for target in targets):
            raise UserError(
                "--log-target needs a numeric target.", "Add --task regression if it is one."
            )
        if config.class_weight and not any(target.classes for target in targets):
            raise UserError("--class-weight needs a target with classes.")
        parse_goal(config, targets[0])
        if config.cv:
            experiment.fold_numbers(config.cv)
        return experiment

    def suits(self, prepared: Experiment, learner: Learner[Model]) -> bool:
        return all(target.task in learner.tasks for target in prepared.targets) and (
            not learner.needs_order
            or all(target.ordered and len(target.classes) > 2 for target in prepared.targets)
        )

    def fit(self, prepared: Experiment, learner: Learner[Model], context: FitContext) -> Run:
        is_one_model = len(prepared.train) == 1 or isinstance(learner, MultitaskLearner)
        run = Run(learner.adapted(prepared.train[0]) if is_one_model else learner, context)
        learner.import_libraries(prepared.train[0])
        with timed(run.seconds, "fit"):
            run.model = fit_model(prepared, learner, prepared.train, prepared.dev, context)
        with timed(run.seconds, "score"):
            self.score(prepared, run)
        alone = prepared.config.alone and len(prepared.targets) > 1 and is_one_model
        if prepared.dev and (alone or (learner.uses_unlabelled and len(prepared.targets) == 1)):
            with timed(run.seconds, "contrast"):
                _add_contrasts(prepared, learner, run)
        return run

    def score(self, prepared: Experiment, run: Run) -> None:
        assert run.model is not None
        schema, context = prepared.table_schema, run.context
        train = scored_train_rows(prepared, run.learner.most_scored)
        run.scored["train"] = score(schema, run.model.predict(train[0].x), train)
        if prepared.dev:
            outputs = run.model.predict(prepared.dev[0].x)
            if context.held_out is not None:
                outputs[prepared.dev[0].y < (prepared.dev[0].classes or np.inf)] = context.held_out
                context.held_out = outputs
            run.scored["dev"] = score(schema, outputs, prepared.dev)
        if (wanted := prepared.config.threshold) is not None:
            if wanted in THRESHOLD_METRICS:
                dev = run.scored["dev"][0]
                run.threshold = best_threshold(dev.rankings[0], dev.weights, wanted)
            else:
                run.threshold = chosen_threshold(schema, wanted)
            run.extra["threshold"] = context.details["threshold"] = run.threshold or 0.0
            run.scored = {
                p: [replace(s[0], threshold=run.threshold)] for p, s in run.scored.items()
            }
        baselines = {
            part: [baseline_of(s, task) for s, task in zip(scored, prepared.train, strict=True)]
            for part, scored in run.scored.items()
        }
        run.metrics = {
            part: merged_metrics(run.scored[part], baselines[part]) for part in run.scored
        }
        last = list(baselines.values())[-1]
        run.baseline = merged_metrics(last, last)
        run.extra["priors"] = [task.labelled().prior for task in prepared.train]
        run.extra["train_rows_scored"] = len(train[0])
        run.blocks = _score_tables(prepared, run, {})

    def advise(
        self, prepared: Experiment, run: Run, rivals: Sequence[Run], model_path: str
    ) -> Advice:
        return advise(prepared, run, rivals, model_path)

    def metrics(self, prepared: Experiment) -> Sequence[str]:
        if len(prepared.targets) > 1:
            return ["relative_cost"]
        names = metric_names(prepared.targets[0])
        return sorted(names, key=lambda name: name != "log_loss")

    def finish(self, prepared: Experiment, run: Run, context: FitContext) -> Model:
        assert run.model is not None
        if not (prepared.config.refit and prepared.dev):
            return run.model
        learner = replace(run.learner, **run.context.chosen)
        pairs = list(zip(prepared.train, prepared.dev, strict=True))
        x = pairs[0][0].joined(pairs[0][1])
        both = [replace(x, y=np.concatenate([a.y, _known(b)]), classes=a.classes) for a, b in pairs]
        model = fit_model(prepared, learner, both, [], context)
        if context.timed_out:
            message = (
                "The time limit cut the refit short, so the saved model is fitted on train alone."
            )
            run.context.findings.append(Finding("time_limit", message))
            return run.model
        message = "The saved model was refitted on train+dev; the scores are from before that."
        if any(dev.classes and (dev.y == dev.classes).any() for dev in prepared.dev):
            message += " Dev rows of a class that train lacks were left out."
        run.context.findings.append(Finding("refitted", message))
        if run.context.held_out is None:
            run.context.held_out = run.model.predict(prepared.dev[0].x)
        return model

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        from mlcli.tasks.supervised.evaluation import evaluate_supervised

        return evaluate_supervised(opened, on)

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        schema, columns = opened.schema, dict[str, Column]()
        outputs = schema.by_target(self.outputs(opened, table))
        threshold = chosen_threshold(schema, opened.options.threshold, opened.saved.threshold)
        for target, values in zip(schema.targets, outputs, strict=True):
            own = f"_{target.column}" if len(schema.targets) > 1 else ""
            if not target.classes:
                columns[f"prediction{own}"] = values[:, 0]
                continue
            columns[f"prediction{own}"] = Cells(
                decide(values, target, threshold), list(target.classes)
            )
            columns |= {f"p{own}_{label}": values[:, at] for at, label in enumerate(target.classes)}
        return columns


def _add_contrasts(prepared: Experiment, learner: Learner[Model], run: Run) -> None:
    """Fit again without what this run could draw on besides its own labels, to show its worth."""
    several = len(prepared.targets) > 1
    found = {}
    for target, train, dev in zip(prepared.targets, prepared.train, prepared.dev, strict=True):
        single = replace(prepared, schema=replace(prepared.table_schema, targets=(target,)))
        context = Session().context(prepared.config, "", run.context.deadline)
        model = fit_model(single, learner, [train.labelled()], [dev], context)
        scored = score(single.table_schema, model.predict(dev.x), [dev])[0]
        found[target.column] = replace(scored, threshold=run.threshold).metrics()
    if several:
        run.extra["alone"] = found
    else:
        run.extra["labelled_only"] = found[prepared.targets[0].column]
        unlabelled = int(np.isnan(prepared.train[0].y).sum())
        run.extra["unlabelled_rows"] = run.context.details["unlabelled_rows"] = unlabelled
    run.blocks = _score_tables(prepared, run, found)


def fit_model(
    prepared: Experiment,
    learner: Learner[Model],
    train: Sequence[Dataset],
    dev: Sequence[Dataset],
    context: FitContext,
) -> Model:
    """With the class weights and the preparation that the config asks for."""
    config = prepared.config
    for target in prepared.targets:
        if target.task not in learner.tasks:
            raise UserError(
                f"This algorithm does not do {target.task}, which {quoted(target.column)} needs."
            )
        if learner.needs_order and not target.ordered and len(target.classes) > 2:
            raise UserError(
                f"The classes of {quoted(target.column)} have no known order.",
                "List them from lowest to highest: --order low,medium,high",
            )
    weights = [class_weights(config, *pair) for pair in zip(prepared.targets, train, strict=True)]
    train, dev = ([*map(weighted, tasks, weights)] for tasks in (train, dev))
    return preparation_of(config).fit_tasks(learner, train, dev, context)


def preparation_of(config: Config) -> Preparation:
    return Preparation(
        config.scale,
        config.select,
        config.pca,
        config.remove_outliers,
        config.detector,
        config.log_target,
    )


def _known(data: Dataset) -> Array:
    return np.where(data.y < (data.classes or np.inf), data.y, np.nan)


def scored_train_rows(prepared: Experiment, most: int) -> list[Dataset]:
    tasks = prepared.train
    rows = np.flatnonzero(~np.all([np.isnan(task.y) for task in tasks], axis=0))
    if len(rows) == len(tasks[0]) <= most:
        return tasks
    if len(rows) > most:
        rows = np.sort(
            np.random.default_rng(prepared.config.seed).choice(rows, most, replace=False)
        )
    first = tasks[0].take(rows)
    return [replace(first, y=task.y[rows], classes=task.classes) for task in tasks]


def _score_tables(prepared: Experiment, run: Run, contrasts: dict[str, Any]) -> list[Block]:
    several, blocks = len(prepared.targets) > 1, list[Block]()
    scored = run.extra["train_rows_scored"]
    is_sample = scored == run.learner.most_scored < len(prepared.train[0])
    labels = {"train": f"train ({scored:,} rows)" if is_sample else "train", "dev": "dev"}
    for target in prepared.targets:
        rows = {"baseline": run.baseline} | {labels[part]: m for part, m in run.metrics.items()}
        rows = {label: found[target.column] if several else found for label, found in rows.items()}
        if contrasts:
            rows["dev, trained alone" if several else "dev, labelled only"] = contrasts[
                target.column
            ]
        names = headline_metrics(target, run.learner.needs_order or bool(prepared.config.order))
        blocks.append(metrics_table(rows, names, target.column * several))
    return blocks
