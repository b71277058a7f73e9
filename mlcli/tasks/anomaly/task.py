"""A score for how odd each row is, and a threshold from which it is flagged."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlcli.algorithms.anomaly.base import USUAL_CONTAMINATION, Typical
from mlcli.core import registry
from mlcli.core.composition import chained
from mlcli.core.dataset import Array, Dataset
from mlcli.core.errors import UserError, quoted
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.core.splitters import PARTS
from mlcli.io.numbers import to_number
from mlcli.io.table import Column, RawTable
from mlcli.io.target import Target
from mlcli.metrics.predictions import THRESHOLD_METRICS, best_threshold
from mlcli.metrics.uncertainty import Z95, intervals
from mlcli.model_selection.session import timed
from mlcli.render.blocks import Advice, Cell, Finding, Result, Table, figure
from mlcli.render.views.common import metrics_table
from mlcli.tasks import unsupervised
from mlcli.tasks.anomaly.scores import LABEL_METRICS, against_labels, synthetic_auc, threshold_for
from mlcli.tasks.anomaly.top_anomalies import odd_rows_table, oddest_rows
from mlcli.tasks.base import Opened, TableFamily
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import Config
from mlcli.workflows.suggestions import command, data_command, train_command

_ODDEST_AT_TRAINING, _ODDEST_AT_EVALUATION = 5, 10
_GOOD_AUC = 0.8


class Anomaly(TableFamily):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        unsupervised.refuse_supervised_options(config)
        if len(config.target) > 1:
            raise UserError("Anomalies are scored against one target.", "--drop the others.")
        experiment = super().prepare(replace(config, positive=None), learners, task)
        experiment.config = replace(experiment.config, positive=config.positive)
        target = _target_of(experiment.targets, config.positive)
        if target and len(target.classes) == 2 and config.positive is None:
            target = _with_rarer_class(target, experiment)
        if config.threshold not in THRESHOLD_METRICS:
            _typed_threshold(config.threshold)
        elif not (target and target.positive is not None and experiment.dev):
            raise UserError("A threshold is chosen on dev labels, and there are none.")
        if target is None:
            return experiment
        experiment.schema = replace(experiment.table_schema, targets=(target,))
        role = "left out of the features"
        if target.positive is not None:
            role = f"{quoted(target.classes[target.positive])} marks an anomaly; never trained on"
        elif target.classes:
            role += "; name the anomalous class with --positive"
        return unsupervised.with_target_fact(experiment, role)

    def fit(self, prepared: Experiment, learner: Learner[Model], context: FitContext) -> Run:
        run = unsupervised.fit_without_labels(prepared, learner, context)
        assert run.model is not None
        parts, target = unsupervised.parts_of(prepared), _target_of(prepared.targets)
        with timed(run.seconds, "score"):
            model = run.model = chained(Typical.of(parts["train"]), run.model)
            scores = {part: model.predict(data.x)[:, 0] for part, data in parts.items()}
            run.threshold, source = _choose_threshold(prepared, run, scores)
            for part, data in parts.items():
                run.metrics[part], run.baseline = _measure(
                    model, data, scores[part], target, run.threshold
                )
        context.details["threshold"] = f"{figure(run.threshold)} ({source})"
        odd = []
        for part, data in parts.items():
            # The rows of a ready dev part are in another file.
            if len(places := np.flatnonzero(prepared.parts == PARTS.index(part))):
                odd += oddest_rows(model, data, scores[part], places, target, _ODDEST_AT_TRAINING)
        odd = sorted(odd, key=lambda row: (-row.score, row.row))[:_ODDEST_AT_TRAINING]
        run.extra = {"threshold": run.threshold, "oddest": [asdict(row) for row in odd]}
        # The screen has room for the explained variance only where there are no labels.
        names = list(run.judged_metrics)[: len(LABEL_METRICS) + 1]
        run.blocks = [
            metrics_table({"baseline": run.baseline, **run.metrics}, names),
            odd_rows_table(
                "Oddest rows" + " outside test" * bool(prepared.rows["test"]), odd, target
            ),
        ]
        return run

    def advise(
        self, prepared: Experiment, run: Run, rivals: Sequence[Run], model_path: str
    ) -> Advice:
        config, labelled = unsupervised.config_of(prepared, run), "roc_auc" in run.judged_metrics
        advice = unsupervised.unfinished(run.context.curve) or _judge(prepared, run)
        commands = [unsupervised.predict_command(config, model_path, "flagged.csv")]
        if labelled and advice.verdict in ("underfitting", "no_signal"):
            supervised = replace(config, positive=None, threshold=None, metric=None)
            commands = [train_command(supervised, registry.DEFAULT, {})]
        elif labelled and prepared.rows["test"]:
            commands.append(command("evaluate", model_path, "--on", "test"))
        if not labelled and "reduction" in run.learner.tasks and prepared.config.task is None:
            commands.append(train_command(replace(config, task="reduction"), run.algorithm, {}))
        if prepared.dev and not rivals:
            commands.append(data_command("compare", replace(config, task=prepared.task)))
        return unsupervised.with_remedies(advice, prepared, run, commands)

    def metrics(self, prepared: Experiment) -> Sequence[str]:
        target = _target_of(prepared.targets)
        return LABEL_METRICS if target and target.positive is not None else ["synthetic_auc"]

    def check(self, opened: Opened) -> None:
        super().check(opened)
        if opened.saved.threshold is None:
            raise ValueError("a detector has no threshold")

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        model, part = opened.saved.model, unsupervised.load_features(opened, on)
        target = _target_of(opened.schema.targets, opened.options.positive)
        labelled = unsupervised.labelled(part, target)
        data, target = (labelled, target) if labelled else (part.tasks[0], None)
        scores, threshold = model.predict(data.x)[:, 0], _threshold_of(opened)
        metrics, baseline = _measure(model, data, scores, target, threshold)
        odd = oddest_rows(model, data, scores, part.rows, target, _ODDEST_AT_EVALUATION)
        scored = against_labels(scores, data, target, threshold)
        ranges = {k: v for k, v in intervals(scored).items() if k in metrics} if scored else {}
        rows: list[list[Cell]] = [
            [name, value, " to ".join(map(figure, ranges.get(name, ()))), baseline.get(name)]
            for name, value in metrics.items()
        ]
        note = f"Rows are flagged from score {figure(threshold)}."
        blocks = [
            Table("", ["", "score", "95% interval", "baseline"], rows, note),
            odd_rows_table("Oddest rows", odd, target),
        ]
        document = {"metrics": metrics, "baseline": baseline, "intervals": ranges}
        more = {"threshold": threshold, "oddest": [asdict(row) for row in odd]}
        return unsupervised.evaluation(opened, part, document | more, blocks)

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        outputs = self.outputs(opened, table)
        return unsupervised.component_columns(opened.saved.model, outputs) | {
            "anomaly": (outputs[:, 0] >= _threshold_of(opened)).astype(int),
            "anomaly_score": outputs[:, 0],
        }


def _target_of(targets: Sequence[Target], positive: str | None = None) -> Target | None:
    """Its positive class, if it has one, is the anomalous one: of any number of classes."""
    target = targets[0] if targets else None
    if positive is None:
        return target
    if target is None or target.levels is None:
        raise UserError("--positive needs a target with classes.")
    return replace(target, positive=target.levels.place_of(positive))


def _with_rarer_class(target: Target, experiment: Experiment) -> Target:
    labels = np.concatenate([data.y for data in unsupervised.parts_of(experiment).values()])
    first, second = np.sum(labels == 0), np.sum(labels == 1)
    return target if first == second else replace(target, positive=int(second < first))


def _typed_threshold(text: str | None) -> float | None:
    value = None if text is None else to_number(text)
    if text is not None and (value is None or not math.isfinite(value)):
        raise UserError(
            f"--threshold must be an anomaly score, not {quoted(text)}.",
            f"`train` can also choose it on dev labels, by {', '.join(THRESHOLD_METRICS)}.",
        )
    return value


def _threshold_of(opened: Opened) -> float:
    typed = _typed_threshold(opened.options.threshold)
    assert opened.saved.threshold is not None
    return opened.saved.threshold if typed is None else typed


def _choose_threshold(
    prepared: Experiment, run: Run, scores: dict[str, Array]
) -> tuple[float, str]:
    """The threshold, and where it comes from."""
    wanted, share = prepared.config.threshold, run.params["contamination"]
    if wanted not in THRESHOLD_METRICS and (typed := _typed_threshold(wanted)) is not None:
        return typed, "as given"
    if prepared.dev and (wanted or not share):
        dev = against_labels(scores["dev"], prepared.dev[0], _target_of(prepared.targets))
        if dev and dev.y.any():
            metric = wanted or "f1"
            return best_threshold(dev.rankings[0], dev.weights, metric), f"best {metric} on dev"
        if dev:
            message = "Dev has no labelled anomaly, so the threshold comes from contamination."
            run.context.findings.append(Finding("no_anomalies", message))
    share = share or USUAL_CONTAMINATION
    return threshold_for(
        share, scores["train"], prepared.train[0].weight
    ), f"contamination {share:g}"


def _measure(
    model: Model, data: Dataset, scores: Array, target: Target | None, threshold: float
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics, and those of a score drawn at random."""
    if scored := against_labels(scores, data, target, threshold):
        found = scored.metrics()
        metrics = {name: found[name] for name in LABEL_METRICS}
        share = float(np.average(scored.y, weights=scored.weights))
        baseline = {"roc_auc": 0.5, "average_precision": share, "precision": share}
    else:
        metrics, baseline = {"synthetic_auc": synthetic_auc(model, data)}, {"synthetic_auc": 0.5}
    metrics["flagged"] = float(np.average(scores >= threshold, weights=data.weight))
    return metrics | unsupervised.rebuilding_metrics(model, data), baseline


def _judge(prepared: Experiment, run: Run) -> Advice:
    train = run.metrics["train"]["flagged"]
    if not prepared.dev:
        return Advice(None, f"{train:.1%} of the rows are flagged. None were held out as a check.")
    dev, data = run.metrics["dev"], prepared.dev[0]
    flagged = f"The threshold flags {train:.1%} of train and {dev['flagged']:.1%} of dev"
    # Dev may simply hold more anomalies, so those that are known to be such don't count.
    usual, alarms = (m["flagged"] * (1 - m.get("precision", 0)) for m in run.metrics.values())
    if alarms > 1.5 * usual + 3 * math.sqrt(max(usual, 1 / len(data)) / len(data)):
        return Advice("overfitting", f"{flagged}: new rows look odd just for being new.")
    if not math.isfinite(auc := dev.get("roc_auc", math.nan)):
        return Advice(
            "good_fit", f"{flagged}. Only labels can tell whether those are the right rows."
        )
    rows = np.count_nonzero(~np.isnan(data.y))
    anomalies = np.count_nonzero(data.y == prepared.targets[0].positive)
    ranked = f"An anomaly outscores a normal row in {auc:.1%} of dev pairs"
    # The spread of the AUC of random scores (Mann and Whitney).
    if auc < 0.5 + Z95 * math.sqrt((rows + 1) / (12 * anomalies * (rows - anomalies))):
        return Advice("no_signal", f"{ranked}, which chance could do with {anomalies:,} of them.")
    if auc < _GOOD_AUC:
        return Advice(
            "underfitting", f"{ranked}. Many do not look odd; a classifier may find them."
        )
    return Advice("good_fit", f"{ranked}.")
