"""Clustering: the profile of each cluster, a scatter plot, and the search for k."""

from typing import Any

import numpy as np

from mlcli.algorithms.cluster.base import ClusterCountSearch
from mlcli.core.dataset import TargetInfo
from mlcli.core.formatting import format_number, pluralize
from mlcli.core.matrix import Array
from mlcli.render.blocks import Block, Cell, Chart, Series, TableBlock, View
from mlcli.render.views.common import (
    describe_scored,
    describe_table,
    label_step,
    make_metrics_table,
    recall_diagnosis,
)
from mlcli.tasks.clustering.report import ClusteringReport, ClusterProfile, Projection
from mlcli.workflows.results import Evaluation, TrainResult

_MAX_CLUSTERS = 20
_MAX_LABELS = 10
_SEARCH_ROWS = 7
_DRAWN_CLUSTERS = 10
# The characters of an 80-column line that are left for features.
_ROOM = 64


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    return describe_table(result, lambda _: "only scored against, never trained on")


def view_training(result: TrainResult, report: ClusteringReport) -> View:
    part = f"{sum(p.rows for p in report.profiles):,} train rows" if report.is_sample else "train"
    scores = make_metrics_table(
        {"one cluster": result.baseline} | result.metrics, list(result.metrics["train"])
    )
    view = View({}, [scores]).extend(_view_clusters(report, part))
    if report.search is None:
        return view
    return view.extend(View({"trials": vars(report.search)}, [_make_search_chart(report.search)]))


def view_evaluation(evaluation: Evaluation, report: ClusteringReport) -> View:
    scores = make_metrics_table({evaluation.on: evaluation.metrics}, list(evaluation.metrics))
    view = View({}, [describe_scored(evaluation), scores]).extend(
        _view_clusters(report, evaluation.on)
    )
    return view.extend(View({}, recall_diagnosis(evaluation)))


def _view_clusters(report: ClusteringReport, part: str) -> View:
    clusters: list[dict[str, Any]] = []
    for profile in report.profiles:
        clusters.append(
            {"cluster": profile.cluster, "rows": profile.rows, "centre": profile.center}
        )
        if profile.words is not None:
            clusters[-1]["words"] = profile.words
    blocks: list[Block] = [_make_profile_table(report.profiles, part)]
    if (target := report.target) and report.target_by_cluster is not None:
        blocks.append(_make_target_table(report.target_by_cluster, target, part))
        for cluster, counts in zip(
            clusters, report.target_by_cluster if target.classes else (), strict=False
        ):
            cluster["labels"] = dict(zip(target.classes, counts, strict=False))
    if report.projection:
        blocks.append(_make_scatter(report.projection, len(clusters)))
    return View({"clusters": clusters}, blocks)


def _make_profile_table(profiles: list[ClusterProfile], part: str) -> TableBlock:
    shown, has_words = profiles[:_MAX_CLUSTERS], profiles[0].words is not None
    names, room = list[str](), _ROOM // 2 if has_words else _ROOM
    for name in shown[0].center:
        cells = [profile.center[name] for profile in shown]
        texts = [format_number(cell) if isinstance(cell, float) else cell or "" for cell in cells]
        room -= 2 + max(map(len, [*name.split(), *texts]))
        if names and room < 0:
            break
        names.append(name)
    header = ["cluster", "rows", *names]
    rows: list[list[Cell]] = [[p.cluster, p.rows, *map(p.center.get, names)] for p in shown]
    if has_words:
        header.append("top words")
        rows = [[*row, " ".join(p.words or ())] for row, p in zip(rows, shown, strict=True)]
    hidden = {"cluster": len(profiles) - len(shown), "column": len(shown[0].center) - len(names)}
    more = " and ".join(pluralize(count, f"more {noun}") for noun, count in hidden.items() if count)
    title = (
        f"Clusters in {part}: means, the most separating column first"
        if names
        else f"Clusters in {part}"
    )
    return TableBlock(title, header, rows, more and f"--json has {more}.")


def _make_target_table(by_cluster: Array, target: TargetInfo, part: str) -> TableBlock:
    title = f"Clusters in {part} by {target.column}"
    if not target.classes:
        return TableBlock(
            title, ["cluster", "mean"], list(enumerate(by_cluster.tolist()))[:_MAX_CLUSTERS]
        )
    commonest = np.sort(np.argsort(-by_cluster[:, :-1].sum(axis=0), kind="stable")[:_MAX_LABELS])
    columns = {target.classes[i]: by_cluster[:, i] for i in commonest}
    if (others := by_cluster.sum(axis=1) - by_cluster[:, commonest].sum(axis=1)).any():
        columns["(other)"] = others
    rows = np.column_stack([np.arange(len(by_cluster)), *columns.values()]).tolist()
    return TableBlock(title, ["cluster", *columns], rows[:_MAX_CLUSTERS])


def _make_search_chart(search: ClusterCountSearch) -> Chart:
    """Draw the elbow of the cost, beside the criterion of the values of k round the chosen one."""
    ks, chosen = range(1, len(search.costs) + 1), search.ranking[0]
    near = sorted(sorted(ks, key=lambda k: abs(k - chosen))[:_SEARCH_ROWS])
    rows: list[list[Cell]] = [
        [label_step(k, chosen), search.costs[k - 1], search.scores[k - 1]] for k in near
    ]
    table, series = (
        TableBlock("", ["k", "cost", search.criterion], rows),
        Series("train", ks, search.costs.tolist()),
    )
    return Chart(f"{search.cost.capitalize()} by k", "k", [series], table=table)


def _make_scatter(projection: Projection, k: int) -> Chart:
    series = [
        Series(str(cluster), *projection.points[projection.clusters == cluster].T.tolist())
        for cluster in range(min(k, _DRAWN_CLUSTERS))
    ]
    which, (across, up) = (
        "Clusters" if k == len(series) else f"The {len(series)} largest clusters",
        projection.names,
    )
    return Chart(f"{which}: {up} against {across}", across, series, "scatter")
