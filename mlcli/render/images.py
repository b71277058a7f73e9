"""Charts as PNG or SVG. matplotlib is loaded only when one is drawn."""

import io
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.warning_filter import ignore_warnings
from mlcli.render.blocks import Chart, View
from mlcli.render.text import escape_text
from mlcli.storage.atomic import atomic_write, check_output

_FORMATS = ("png", "svg")
_STYLE = {
    # Users' text is never mathematics, and in SVG it stays text that the browser sets.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "mlcli",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    "legend.frameon": False,
}


def check_image_path(path: str) -> None:
    if Path(path).suffix[1:].lower() not in _FORMATS:
        raise UserError(f"--plot writes .png or .svg, not {path}.")
    check_output(path, [])


def save_charts(view: View, path: str) -> View:
    if not view.charts:
        finding = Finding("no_chart", f"This result has no chart, so {path} was not written.")
        return replace(view, findings=[*view.findings, finding])
    with atomic_write(path) as file:
        file.write(draw_image(view.charts, Path(path).suffix[1:].lower()))
    return view


def draw_image(charts: Sequence[Chart], image_format: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    columns = min(len(charts), 2 if len(charts) == 4 else 3)
    rows = -(-len(charts) // columns)
    style: Any = _STYLE
    # A missing glyph is drawn as a box, and needs no warning besides.
    with ignore_warnings(), rc_context(style):
        figure = Figure(figsize=(4.6 * columns, 3.2 * rows), layout="constrained")
        for place, chart in enumerate(charts, 1):
            _draw(figure.add_subplot(rows, columns, place), chart)
        file = io.BytesIO()
        undated = (
            dict.fromkeys(("Date", "Creator", "Format", "Type")) if image_format == "svg" else None
        )
        figure.savefig(file, format=image_format, dpi=150, metadata=undated)
    return file.getvalue()


def _label(text: str, most: int = 50) -> str:
    text = escape_text(text).plain
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _draw(axes: Any, chart: Chart) -> None:
    title = textwrap.fill(_label(chart.title, 70), 30 if chart.kind == "bars" else 45)
    axes.set(title=title, xlabel=_label(chart.x_label), ylabel=_label(chart.y_label))
    ticks = [_label(name, 28) for name in chart.ticks]
    if chart.kind == "bars":
        axes.barh(chart.series[0].x, chart.series[0].y, tick_label=ticks, height=0.7)
        axes.invert_yaxis()
        axes.grid(axis="y", visible=False)
        return
    drawn = []
    for series in chart.series:
        if chart.kind == "scatter":
            drawn.append(axes.scatter(series.x, series.y, s=12, alpha=0.6, linewidths=0))
        else:
            drawn += axes.plot(
                series.x, series.y, marker="o" if len(series.x) < 15 else "", markersize=3.5
            )
    if ticks:
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 if sum(map(len, ticks)) > 45 else 0)
    if len(drawn) > 1:
        axes.legend(drawn, [_label(series.name, 28) for series in chart.series])
