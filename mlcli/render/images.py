"""Charts as PNG or SVG. matplotlib is loaded only when one is drawn."""

import io
import os
import sys
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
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


def check_image_path(path: str, other_output: str | None = None) -> None:
    """Refuse a path that is no image's name, or whose file is or will be something else."""
    file = Path(path)
    if file.suffix[1:].lower() not in _FORMATS:
        raise UserError(f"--plot writes .png or .svg, not {path}.")
    check_output(path, [])
    if other_output and Path(other_output).resolve() == file.resolve():
        raise UserError(f"--plot and -o both name {path}.", "Name two files.")
    _refuse_other_content(file)


def _refuse_other_content(file: Path) -> None:
    if file.is_file():
        with file.open("rb") as stream:
            start = stream.read(4096)
        if start and not (start.startswith(b"\x89PNG") or b"<svg" in start):
            raise UserError(f"{file} exists and is not an image.", "Name another file.")


def save_charts(view: View, path: str) -> View:
    if not view.charts:
        finding = Finding("no_chart", f"This result has no chart, so {path} was not written.")
        return replace(view, findings=[*view.findings, finding])
    # Where a file system ignores case, a model may just have been saved here.
    _refuse_other_content(Path(path))
    with atomic_write(path) as file:
        file.write(draw_image(view.charts, Path(path).suffix[1:].lower()))
    return view


def _import_matplotlib() -> None:
    """Jupyter names its backend in MPLBACKEND, and the import fails where that is not installed."""
    # Images need no backend. The variable is read only by the first import.
    backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
    try:
        matplotlib = import_module("matplotlib")
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend
    if backend:
        # A notebook's own plots still need it.
        with suppress(ValueError):
            matplotlib.rcParams["backend"] = backend


def draw_image(charts: Sequence[Chart], image_format: str) -> bytes:
    _import_matplotlib()
    from matplotlib import rc_context, rcdefaults, rcParams
    from matplotlib.figure import Figure

    columns = min(len(charts), 2 if len(charts) == 4 else 3)
    rows = -(-len(charts) // columns)
    style: Any = _STYLE
    # A missing glyph is drawn as a box, and needs no warning besides.
    with ignore_warnings(), rc_context():
        # A user's matplotlibrc may ask for what is absent, such as LaTeX.
        rcdefaults()
        rcParams.update(style)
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
