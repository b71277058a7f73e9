"""The summary of each column."""

from collections.abc import Sequence

import numpy as np

from mlcli.core.formatting import pluralize, shorten
from mlcli.render.blocks import Cell, Facts, Histogram, TableBlock, View, make_bar_chart
from mlcli.workflows.inspect import HISTOGRAM_BINS, ColumnSummary, Inspection

_MAX_PLOTTED = 12
_TITLES = {"information_gain": "  gain", "correlation": "  corr"}


def view_inspection(inspection: Inspection) -> View:
    columns = inspection.columns
    listed = [{key: value for key, value in vars(c).items() if value is not None} for c in columns]
    sizes = f"{pluralize(inspection.rows, 'row')}, {pluralize(len(columns), 'column')}"
    facts = Facts(
        [
            ("Data", f"{inspection.source}: {sizes}"),
            *(("Target", name) for name in inspection.targets),
        ]
    )
    plots = [
        make_bar_chart(c.name, "rows", _label_bars(c))
        for c in columns[:_MAX_PLOTTED]
        if c.distinct or c.min != c.max
    ]
    document = {"rows": inspection.rows, "target": inspection.target, "columns": listed}
    return View(document, [facts, _make_table(columns)], inspection.findings, plots=plots)


def _label_bars(column: ColumnSummary) -> dict[str, float]:
    names: Sequence[str] | None = column.top
    if names is None:
        is_date = column.type == "date"
        low, high = np.array(
            [column.min, column.max], "datetime64[s]" if is_date else float
        ).astype(float)
        edges = np.linspace(low, high, HISTOGRAM_BINS + 1)
        names = [
            f"from {np.datetime64(int(e), 's')}" if is_date else f"from {e:.10g}" for e in edges
        ]
    return dict(zip(names, column.histogram or (), strict=False))


def _make_table(columns: list[ColumnSummary]) -> TableBlock:
    related = [key for key in _TITLES if any(getattr(c, key) is not None for c in columns)]
    # What the other columns leave of 80 characters.
    room = int(np.clip(48 - max(len(c.name) for c in columns) - 8 * len(related), 14, 30))
    rows: list[list[Cell]] = []
    for column in columns:
        scores = [
            None if (score := getattr(column, key)) is None else f"{score:6.3f}" for key in related
        ]
        bars = Histogram(tuple(column.histogram or ()))
        rows.append(
            [column.name, column.type, column.blanks, _format_values(column, room), bars, *scores]
        )
    notes = ["gain: information about the target, in bits.", "corr: correlation."][: len(related)]
    header = ["column", "type", "blanks", "values", "spread", *map(_TITLES.__getitem__, related)]
    return TableBlock("", header, rows, " ".join(notes))


def _format_values(column: ColumnSummary, room: int) -> str:
    if column.top is not None:
        return shorten(f"{column.distinct:,}: {', '.join(column.top[:3])}", room)
    ends = [end for end in (column.min, column.max) if end is not None]
    return " to ".join(end[:10] if isinstance(end, str) else f"{end:.6g}" for end in ends)
