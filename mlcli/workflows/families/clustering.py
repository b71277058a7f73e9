"""Groups of similar rows. A target is only scored against."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.algorithms.preparation import Preparation
from mlcli.algorithms.unsupervised.gaussian_mixture import GaussianClusters
from mlcli.analysis.clusters import Grouping
from mlcli.core.context import FitContext
from mlcli.core.dataset import Dataset
from mlcli.core.errors import UserError, counted
from mlcli.core.learner import Learner, Model
from mlcli.core.result import Advice, Block, Facts, Result
from mlcli.data.table import Column, RawTable
from mlcli.data.target import Target
from mlcli.storage.config import Config
from mlcli.workflows import cluster_blocks
from mlcli.workflows.blocks import metrics_table
from mlcli.workflows.cluster_advice import advise
from mlcli.workflows.experiment import Experiment
from mlcli.workflows.families.base import Opened, TableFamily, load_part
from mlcli.workflows.run import Run
from mlcli.workflows.session import timed

_SUPERVISED_OPTIONS = ("select", "log_target", "class_weight", "threshold", "goal", "refit", "cv")


class Clustering(TableFamily):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        for name in _SUPERVISED_OPTIONS:
            if getattr(config, name):
                hint = "To fit on every row, use --split 100." * (name == "refit")
                raise UserError(f"--{name.replace('_', '-')} does not apply to clustering.", hint)
        if len(set(config.target)) > 1:
            raise UserError("Clusters are scored against one target.", "--drop the others.")
        return super().prepare(config, learners, task)

    def fit(self, prepared: Experiment, learner: Learner[Model], context: FitContext) -> Run:
        config, train = prepared.config, prepared.train[0]
        run = Run(learner.adapted(train), context)
        context.dev = _unlabelled(prepared.dev[0]) if prepared.dev else None
        steps = Preparation(config.scale, None, config.pca, config.remove_outliers, config.detector)
        with timed(run.seconds, "fit"):
            run.model = steps.fit(run.learner, _unlabelled(train), context)
        run.learner = replace(run.learner, **context.chosen)
        with timed(run.seconds, "score"):
            _score(prepared, run)
        return run

    def advise(
        self, prepared: Experiment, run: Run, rivals: Sequence[Run], model_path: str
    ) -> Advice:
        return advise(prepared, run, _groupings(prepared, run), model_path)

    def metrics(self, prepared: Experiment) -> Sequence[str]:
        return ["silhouette", "inertia", *["adjusted_rand"] * bool(prepared.train[0].classes)]

    def evaluate(self, opened: Opened, on: str | None) -> Result:
        part = load_part(opened, on)
        grouping = Grouping.of(opened.saved.model, part.tasks[0])
        metrics, clusters = grouping.metrics(), cluster_blocks.describe(grouping)
        facts = [
            ("Model", f"{opened.path} ({opened.saved.algorithm})"),
            ("Rows", f"{part.name}: {counted(len(grouping.rows), 'row')}"),
        ]
        blocks: list[Block] = [
            Facts(facts),
            metrics_table({part.name: metrics}, list(metrics)),
            cluster_blocks.clusters_table(clusters, part.name),
            *_views(grouping, opened.schema.targets, part.name),
        ]
        document = {"on": part.name, "rows": len(grouping.rows), "metrics": metrics}
        return Result(document | {"clusters": clusters}, blocks, part.findings)

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        return {"cluster": self.outputs(opened, table)[:, 0].astype(np.int64)}


def _unlabelled(data: Dataset) -> Dataset:
    return replace(data, y=np.full(len(data), np.nan), classes=0)


def _groupings(prepared: Experiment, run: Run) -> dict[str, Grouping]:
    assert run.model is not None
    rng = np.random.default_rng(prepared.config.seed)
    parts = {"train": prepared.train[0].sample(run.learner.most_scored, rng)}
    parts |= {"dev": prepared.dev[0]} if prepared.dev else {}
    return {part: Grouping.of(run.model, rows) for part, rows in parts.items()}


def _score(prepared: Experiment, run: Run) -> None:
    groupings = _groupings(prepared, run)
    train = groupings["train"]
    run.metrics = {part: grouping.metrics() for part, grouping in groupings.items()}
    run.baseline = groupings.get("dev", train).baseline(train)
    if isinstance(train.model, GaussianClusters):
        run.metrics["train"]["bic"] = train.model.bic(train.points)
    clusters = run.extra["clusters"] = cluster_blocks.describe(train)
    if train.rows.classes:
        labels = prepared.targets[0].classes
        for cluster, counts in zip(clusters, train.label_counts().astype(int), strict=True):
            cluster["labels"] = dict(zip(labels, counts, strict=False))
    name = "train" if train.rows is prepared.train[0] else f"{len(train.rows):,} train rows"
    run.blocks = [
        metrics_table({"one cluster": run.baseline} | run.metrics, list(run.metrics["train"])),
        cluster_blocks.clusters_table(clusters, name),
        *_views(train, prepared.targets, name),
    ]
    if trials := train.model.trials:
        run.context.details["k"] = f"{train.k}, chosen by {trials.criterion}"
        run.extra["trials"] = vars(trials)
        run.blocks.append(cluster_blocks.trials_chart(trials))


def _views(grouping: Grouping, targets: Sequence[Target], part: str) -> list[Block]:
    tables = [cluster_blocks.labels_table(grouping, target, part) for target in targets]
    return [*tables, *cluster_blocks.scatter(grouping)]
