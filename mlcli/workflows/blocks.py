"""Tables and charts that several commands show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mlcli.core.context import Curve
from mlcli.core.result import Cell, Chart, Series, Table

_CURVE_ROWS = 6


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
