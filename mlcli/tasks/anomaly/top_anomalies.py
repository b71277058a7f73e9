"""The rows with the highest anomaly scores, and the values that put them there."""

from dataclasses import dataclass

import numpy as np

from mlcli.algorithms.anomaly.base import Typical
from mlcli.core.dataset import Array, Dataset, Feature
from mlcli.core.learner import Model
from mlcli.io.target import Target
from mlcli.render.blocks import Cell, Table
from mlcli.tasks.anomaly.scores import causes

_MOST_CAUSES = 3
_CAUSES_WIDTH = 50


@dataclass(frozen=True)
class Cause:
    feature: str
    value: str
    typical: str

    def __str__(self) -> str:
        return f"{self.feature}={self.value} ({self.typical})"


@dataclass(frozen=True)
class OddRow:
    # Counted from 1, without the header.
    row: int
    score: float
    label: str | None
    causes: list[Cause]


def oddest_rows(
    model: Model, data: Dataset, scores: Array, places: Array, target: Target | None, count: int
) -> list[OddRow]:
    """`places` says where the rows of `data` are in their file."""
    typical, classes = Typical.within(model).row, target.classes if target else ()
    highest = np.flatnonzero(scores >= np.sort(scores)[-count:][0])

    def described(at: int) -> OddRow:
        row, label, found = data.x[at], data.y[at], []
        for cause in causes(model, row)[:_MOST_CAUSES]:
            feature = data.features[cause]
            values = (_spelled(feature, row[cause]), _spelled(feature, typical[cause]))
            found.append(Cause(feature.name, *values))
        name = classes[int(label)] if label < len(classes) else None
        return OddRow(int(places[at]) + 1, float(scores[at]), name, found)

    return [described(at) for at in highest[np.argsort(-scores[highest], kind="stable")[:count]]]


def _spelled(feature: Feature, value: float) -> str:
    if np.isnan(value):
        return "blank or new" if feature.levels else "blank"
    if feature.levels:
        return feature.levels[int(value)][:20]
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def odd_rows_table(title: str, rows: list[OddRow], target: Target | None) -> Table:
    def line(odd: OddRow) -> list[Cell]:
        texts = [str(cause) for cause in odd.causes]
        while len(texts) > 1 and len(", ".join(texts)) > _CAUSES_WIDTH:
            texts.pop()
        return [odd.row, odd.score, *[odd.label] * bool(labels), ", ".join(texts)]

    labels = [target.column] if target and target.classes else []
    header = ["row", "score", *labels, "odd values (and typical ones)"]
    return Table(title, header, [line(odd) for odd in rows])
