"""Clustering. A target is only scored against."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlcli.algorithms.cluster.gaussian_mixture import GaussianMixtureModel
from mlcli.core.composition import PipelineModel
from mlcli.core.errors import UserError
from mlcli.core.findings import Diagnosis
from mlcli.core.fitting import FitContext
from mlcli.core.learner import Learner
from mlcli.core.matrix import Array
from mlcli.core.specs import RunSpec
from mlcli.core.timing import measure_time
from mlcli.io.table import Column, Table
from mlcli.preprocessing.heavy_tails import TailCompression
from mlcli.tasks.base import TableTask
from mlcli.tasks.clustering.assignment import ClusterAssignment
from mlcli.tasks.clustering.diagnosis import diagnose_clustering
from mlcli.tasks.clustering.report import ClusteringReport, describe_clusters
from mlcli.tasks.fitted_model import FittedModel, LoadedModel
from mlcli.tasks.load_table import load_table
from mlcli.tasks.parts import select_fit
from mlcli.tasks.run import Run, Scores
from mlcli.tasks.table_splits import TableSplits
from mlcli.tasks.unsupervised import attach_labels, fit_without_labels, load_features


class Clustering(TableTask):
    title = "Clustering"

    def load(
        self, spec: RunSpec, learners: Sequence[Learner[Any]], name: str | None
    ) -> TableSplits:
        if len(set(spec.target)) > 1:
            raise UserError("Clusters are scored against one target.", "--drop the others.")
        return load_table(spec, learners, name)

    def fit(self, splits: TableSplits, learner: Learner[Any], context: FitContext) -> Run:
        seconds: dict[str, float] = {}
        # Standardized as it is, a heavy tail leaves nearly all rows close together.
        steps = [] if splits.spec.scale else [TailCompression()]
        fit = fit_without_labels(splits, learner, context, seconds, steps)
        with measure_time(seconds, "score"):
            assignments = _assign_parts(splits, learner, fit.model)
            train, details = assignments["train"], dict(fit.details)
            metrics = {part: assignment.metrics() for part, assignment in assignments.items()}
            if isinstance(train.model, GaussianMixtureModel):
                metrics["train"]["bic"] = train.model.bic(train.points)
            if search := train.model.trials:
                details["k"] = f"{train.k}, chosen by {search.criterion}"
            return Run(
                learner=learner,
                fit=replace(fit, params=fit.params | fit.best_params, details=details),
                metrics=metrics,
                baseline=assignments.get("dev", train).baseline(train),
                report=describe_clusters(train, is_sample=train.rows is not splits.train),
                seconds=seconds,
            )

    def refit(self, splits: TableSplits, run: Run, context: FitContext) -> Run:
        refit = super().refit(splits, run, context)
        assert isinstance(run.report, ClusteringReport) and isinstance(
            refit.report, ClusteringReport
        )
        return replace(refit, report=replace(refit.report, search=run.report.search))

    def diagnose(self, splits: TableSplits, run: Run, rivals: Sequence[Run]) -> Diagnosis:
        return diagnose_clustering(splits, run, _assign_parts(splits, run.learner, run.fit.model))

    def list_metrics(self, splits: TableSplits) -> Sequence[str]:
        names = ["silhouette", "inertia"]
        return [*names, "adjusted_rand"] if splits.train.n_classes else names

    def evaluate(self, model: LoadedModel, on: str | None) -> Scores:
        model, on = select_fit(model, on)
        part, targets = load_features(model, on), model.schema.targets
        assignment = ClusterAssignment.of(
            model.fitted.pipeline, attach_labels(part, targets[0] if targets else None)
        )
        return Scores(
            on=part.name,
            rows=len(part.rows),
            metrics=assignment.metrics(),
            baseline={},
            report=describe_clusters(assignment),
            findings=part.findings,
        )

    def compute_outputs(self, model: PipelineModel, x: Array) -> Array:
        return model.assign(x)[:, None]

    def predict(self, fitted: FittedModel, table: Table, spec: RunSpec) -> dict[str, Column]:
        return {"cluster": self.apply(fitted, table)[:, 0].astype(np.int64)}


def _assign_parts(
    splits: TableSplits, learner: Learner[Any], model: PipelineModel
) -> dict[str, ClusterAssignment]:
    train = splits.train.sample(learner.max_eval_rows, np.random.default_rng(splits.spec.seed))
    return {
        part: ClusterAssignment.of(model, rows)
        for part, rows in (splits.parts | {"train": train}).items()
    }
