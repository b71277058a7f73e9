"""Dimensionality reduction: explained variance, the scree plot and loadings."""

from collections.abc import Sequence

import numpy as np

from mlcli.algorithms.pca import PCAModel
from mlcli.core.matrix import Array
from mlcli.render.blocks import Cell, Chart, Series, TableBlock, View
from mlcli.render.views.common import (
    describe_scored,
    describe_table,
    label_step,
    make_metrics_table,
    recall_diagnosis,
)
from mlcli.tasks.reduction import ReductionReport
from mlcli.workflows.results import Evaluation, TrainResult

_METRICS = ("explained_variance", "reconstruction_error")
_SCREE_POINTS, _SCREE_ROWS = 50, 6
_MAX_LISTED = 20
_SHOWN_COMPONENTS, _SHOWN_FEATURES = 5, 6


def describe_data(result: TrainResult) -> list[tuple[str, str]]:
    return describe_table(result, lambda _: "left out of the features")


def view_training(result: TrainResult, report: ReductionReport) -> View:
    scores, pca = make_metrics_table(result.metrics, _METRICS), report.pca
    if pca is None:
        return View({}, [scores])
    document = {
        "variance_shares": pca.shares,
        "loadings": {"features": report.features, "axes": pca.axes.T[:_MAX_LISTED]},
    }
    return View(
        document, [scores, _make_scree_plot(pca), _make_loadings_table(pca.axes, report.features)]
    )


def view_evaluation(evaluation: Evaluation, report: ReductionReport) -> View:
    scores = make_metrics_table(
        {"train": report.train_metrics, evaluation.on: evaluation.metrics}, _METRICS
    )
    return View({}, [describe_scored(evaluation), scores, *recall_diagnosis(evaluation)])


def _make_scree_plot(pca: PCAModel) -> Chart:
    shares, kept = pca.shares, pca.components
    totals, drawn = np.cumsum(shares), shares[: max(_SCREE_POINTS, kept)].tolist()
    listed = sorted({*range(min(_SCREE_ROWS, len(shares))), kept - 1})
    rows: list[list[Cell]] = [[label_step(i + 1, kept), shares[i], totals[i]] for i in listed]
    series, table = (
        Series("share", range(1, len(drawn) + 1), drawn),
        TableBlock("", ["component", "share", "total"], rows),
    )
    return Chart("Share of the variance by component", "component", [series], table=table)


def _make_loadings_table(axes: Array, names: Sequence[str]) -> TableBlock:
    axes = axes[:, :_SHOWN_COMPONENTS]
    # Each component's largest loading is shown before any component's second largest.
    by_rank = np.argsort(-np.abs(axes), axis=0, kind="stable").ravel().tolist()
    shown = list(dict.fromkeys(by_rank))[:_SHOWN_FEATURES]
    rows = [[names[i], *np.where(np.abs(axes[i]) < 1e-3, 0, axes[i]).tolist()] for i in shown]
    title = "Loadings" if len(shown) == len(names) else "Largest loadings (--json has more)"
    return TableBlock(title, ["", *(f"pc{i + 1}" for i in range(axes.shape[1]))], rows)
