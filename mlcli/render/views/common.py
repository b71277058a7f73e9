"""Tables and charts that several commands show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlcli.core.dataset import Array
from mlcli.core.monitor import Curve
from mlcli.inspection.error_analysis import calibration
from mlcli.metrics.predictions import Scored
from mlcli.render.blocks import Block, Cell, Chart, Series, Table

# A part of a JSON document, and the blocks that show it.
Reading = tuple[dict[str, Any], list[Block]]

_CURVE_ROWS = 6
_MOST_POINTS = 1000
_MOST_CURVES = 8


def metrics_table(
    rows: Mapping[str, Mapping[str, Any]], names: Sequence[str], title: str = ""
) -> Table:
    """A row per part and a column per metric."""
    lines = [[label, *(metrics.get(name) for name in names)] for label, metrics in rows.items()]
    return Table("", [title, *names], lines)


def curve_chart(curve: Curve) -> Chart:
    series = [Series("train", curve.step, curve.train)]
    if curve.dev:
        series.append(Series("dev", curve.step, curve.dev))
    spread = np.linspace(0, 1, _CURVE_ROWS) ** 2 * (len(curve.step) - 1)
    places = set(np.ceil(spread).astype(int).tolist())
    if curve.kept in curve.step:
        places.add(curve.step.index(curve.kept))
    rows: list[list[Cell]] = [
        [
            f"{'kept ' * (curve.step[at] == curve.kept)}{curve.step[at]:,}",
            *(s.y[at] for s in series),
        ]
        for at in sorted(places)
    ]
    table = Table("", [curve.unit, *(line.name for line in series)], rows)
    return Chart(
        f"{curve.cost[:1].upper()}{curve.cost[1:]} by {curve.unit}", curve.unit, series, table=table
    )


def bar_chart(title: str, measure: str, given: Mapping[str, float | None]) -> Chart:
    values = {name: value for name, value in given.items() if value is not None}
    series = Series(measure, range(len(values)), list(values.values()))
    return Chart(title, measure, [series], "bars", ticks=list(values))


def prediction_charts(scored: Scored) -> list[Chart]:
    """ROC, precision-recall and calibration for classes, and residuals for numbers."""
    target = scored.target
    if not target.classes:
        shown = scored.take(_thinned(len(scored)))
        points = Series("rows", shown.predicted.tolist(), (shown.y - shown.predicted).tolist())
        return [
            Chart(
                f"Residuals of {target.column}",
                "predicted",
                [points],
                "scatter",
                y_label="actual - predicted",
            )
        ]
    names = target.classes if target.positive is None else [target.classes[target.positive]]
    roc, precision = [], []
    for name, ranking in zip(names[:_MOST_CURVES], scored.rankings, strict=False):
        true, false = (counts[_thinned(len(counts))] for counts in ranking.counts(scored.weights))
        if true[-1] and false[-1]:
            roc.append(Series(name, [0, *false / false[-1]], [0, *true / true[-1]]))
            precision.append(
                Series(name, [*true / true[-1]], [*true / np.maximum(true + false, 1e-300)])
            )
    return [
        Chart("ROC", "false positive rate", roc, y_label="true positive rate"),
        Chart("Precision and recall", "recall", precision, y_label="precision"),
        calibration_chart(scored),
    ]


def calibration_chart(scored: Scored) -> Chart:
    bands = calibration(scored)
    said, happened = ([band[key] for band in bands] for key in ("said", "happened"))
    series = [Series("ideal", said, said), Series("model", said, happened)]
    table = Table(
        "", ["said", "happened", "rows"], [[b["said"], b["happened"], b["rows"]] for b in bands]
    )
    return Chart(
        "Calibration", "probability said", series, table=table, y_label="share that happened"
    )


def _thinned(count: int) -> Array:
    return np.unique(np.linspace(0, count - 1, _MOST_POINTS).astype(np.intp))
