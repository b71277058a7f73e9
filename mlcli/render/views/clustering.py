"""Clustering: the profile of each cluster, a scatter plot, and the search for k."""

from typing import Any

import numpy as np

from mlcli.algorithms.cluster.base import ClusterCountSearch
from mlcli.core.dataset import TargetInfo
from mlcli.core.formatting import format_number, pluralize, shorten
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
from mlcli.tasks.clustering.traits import Trait
from mlcli.workflows.results import Evaluation, TrainResult

_MAX_CLUSTERS = 20
_MAX_LABELS = 10
_SEARCH_ROWS = 7
_DRAWN_CLUSTERS = 10
# The clusters share this many lines, so that their table fits on one screen.
_SCREEN_LINES = 24
_MAX_TRAITS = 6
_MAX_NAME_WIDTH, _MAX_LABEL_WIDTH = 28, 36


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    return describe_table(result, lambda _: "only scored against, never trained on")


def view_training(result: TrainResult, report: ClusteringReport) -> View:
    part = "+".join(result.validation.learned_parts)
    if report.is_sample:
        part = f"{sum(profile.rows for profile in report.profiles):,} rows of {part}"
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
            {
                "cluster": profile.cluster,
                "rows": profile.rows,
                "centre": profile.center,
                "traits": [vars(trait) for trait in profile.traits],
            }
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
    shown, total = profiles[:_MAX_CLUSTERS], sum(profile.rows for profile in profiles)
    lines = min(_MAX_TRAITS, max(_SCREEN_LINES // len(shown), 2))
    rows: list[list[Cell]] = []
    for profile in shown:
        own = [_describe_trait(trait) for trait in profile.traits]
        if profile.words:
            own.insert(0, [f"words: {' '.join(profile.words)}", "", ""])
        lead: list[Cell] = [profile.cluster, f"{profile.rows:,} ({profile.rows / total:.0%})"]
        for cells in own[:lines] or [["(like all rows)" if profile.rows else "", "", ""]]:
            rows.append([*lead, *cells])
            lead = ["", ""]
    note = "Numbers are means. --json has every column"
    if hidden := len(profiles) - len(shown):
        note += f", and {pluralize(hidden, 'more cluster')}"
    header = ["cluster", "rows", "set apart by", "here", "overall"]
    return TableBlock(f"Clusters in {part}", header, rows, f"{note}.")


def _describe_trait(trait: Trait) -> list[str]:
    name = shorten(trait.column, _MAX_NAME_WIDTH)
    if trait.level is not None:
        label = f"{name}: {shorten(trait.level, _MAX_LABEL_WIDTH - len(name))}"
        return [label, f"{trait.value:.0%}", f"{trait.overall:.0%}"]
    values = (v if isinstance(v, str) else format_number(v) for v in (trait.value, trait.overall))
    if isinstance(trait.value, str):
        return [f"{'later' if trait.difference > 0 else 'earlier'} {name}", *values]
    return [f"{'high' if trait.difference > 0 else 'low'} {name}", *values]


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
