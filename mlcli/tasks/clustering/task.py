"""Groups of similar rows. A target is only scored against."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlcli.algorithms.cluster.gaussian_mixture import GaussianClusters
from mlcli.core.errors import UserError
from mlcli.core.learner import Learner, Model
from mlcli.core.monitor import FitContext
from mlcli.io.table import Column, RawTable
from mlcli.io.target import Target
from mlcli.model_selection.session import timed
from mlcli.preprocessing.steps import Preparation
from mlcli.render.blocks import Advice, Block, Result
from mlcli.render.views import clustering as cluster_blocks
from mlcli.render.views.common import metrics_table
from mlcli.tasks import unsupervised
from mlcli.tasks.base import Opened, TableFamily
from mlcli.tasks.clustering.assignment import Grouping
from mlcli.tasks.clustering.diagnosis import advise
from mlcli.tasks.run import Run
from mlcli.tasks.table_splits import Experiment
from mlcli.workflows.config import SUPERVISED_KEYS, Config


class Clustering(TableFamily):
    def prepare(
        self, config: Config, learners: Sequence[Learner[Model]], task: str | None
    ) -> Experiment:
        config.refuse((*SUPERVISED_KEYS, "threshold"), "Clustering")
        if len(set(config.target)) > 1:
            raise UserError("Clusters are scored against one target.", "--drop the others.")
        return super().prepare(config, learners, task)

    def fit(self, prepared: Experiment, learner: Learner[Model], context: FitContext) -> Run:
        config, train = prepared.config, prepared.train[0]
        run = Run(learner.adapted(train), context)
        context.dev = prepared.dev[0].unlabelled() if prepared.dev else None
        steps = Preparation(config.scale, None, config.pca, config.remove_outliers, config.detector)
        learner.import_libraries(train)
        with timed(run.seconds, "fit"):
            run.model = steps.fit(run.learner, train.unlabelled(), context)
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
        part, targets = unsupervised.load_features(opened, on), opened.schema.targets
        labelled = unsupervised.labelled(part, targets[0] if targets else None)
        grouping = Grouping.of(opened.saved.model, labelled or part.tasks[0])
        metrics, clusters = grouping.metrics(), cluster_blocks.describe(grouping)
        blocks: list[Block] = [
            metrics_table({part.name: metrics}, list(metrics)),
            cluster_blocks.clusters_table(clusters, part.name),
            *_views(grouping, targets if labelled else (), part.name),
        ]
        return unsupervised.evaluation(
            opened, part, {"metrics": metrics, "clusters": clusters}, blocks
        )

    def predict(self, opened: Opened, table: RawTable) -> dict[str, Column]:
        return {"cluster": self.outputs(opened, table)[:, 0].astype(np.int64)}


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
