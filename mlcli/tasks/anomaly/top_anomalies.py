"""The rows with the highest anomaly scores, and the values that put them there."""

from dataclasses import dataclass

import numpy as np

from mlcli.core.composition import PipelineModel
from mlcli.core.dataset import Dataset, Feature, TargetInfo
from mlcli.core.matrix import Array
from mlcli.engines.feature_statistics import FeatureStatistics
from mlcli.tasks.anomaly.scores import find_anomaly_causes

_MAX_CAUSES = 3


@dataclass(frozen=True)
class Cause:
    feature: str
    value: str
    typical: str


@dataclass(frozen=True)
class AnomalousRow:
    # Counted from 1, without the header.
    row: int
    score: float
    label: str | None
    causes: list[Cause]


def find_top_anomalies(
    model: PipelineModel,
    statistics: FeatureStatistics,
    data: Dataset,
    scores: Array,
    places: Array,
    target: TargetInfo | None,
    count: int,
) -> list[AnomalousRow]:
    """`places` says where the rows of `data` are in their file."""
    typical, classes = statistics.row, target.classes if target else ()
    highest = np.flatnonzero(scores >= np.sort(scores)[-count:][0])
    ordinary = data.x[np.argsort(scores)[len(scores) // 2 :][:1]]

    def described(i: int) -> AnomalousRow:
        row, label, found = data.x[i, :], data.y[i], []
        causes = find_anomaly_causes(model, statistics, data.x[i : i + 1], ordinary)
        for cause in causes[:_MAX_CAUSES]:
            feature = data.features[cause]
            values = (_spelled(feature, row[cause]), _spelled(feature, typical[cause]))
            if feature.kind == "text":
                found.append(Cause(feature.column, *(f"{value} words" for value in values)))
            else:
                found.append(Cause(feature.name, *values))
        name = classes[int(label)] if label < len(classes) else None
        return AnomalousRow(int(places[i]) + 1, float(scores[i]), name, found)

    return [described(i) for i in highest[np.argsort(-scores[highest], kind="stable")[:count]]]


def _spelled(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return "blank or new" if feature.levels else "blank"
    if feature.levels:
        return feature.levels[int(value)][:20]
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
