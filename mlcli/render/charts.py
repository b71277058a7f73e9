"""Charts as text: Braille dots where colour tells the series apart, and plain marks elsewhere."""

import math

from plotille import Canvas
from rich.text import Text

from mlcli.core.formatting import format_number
from mlcli.render.blocks import Chart, Series
from mlcli.render.text import escape_text

_COLORS = ("cyan", "magenta", "green", "yellow", "blue", "red", "white")
_LINE_MARKS = ".*+xo#"
_POINT_MARKS = "ox+*#@%&=~"
_BLANK = "\u2800 "
_MAX_POINTS = 2000


def draw(chart: Chart, width: int, fine: bool) -> Text:
    if chart.kind == "bars":
        return _bars(chart, width, fine)
    is_line = chart.kind == "line"
    height, marks = (7, _LINE_MARKS) if is_line else (14, _POINT_MARKS)
    points = [_finite_points(series) for series in chart.series]
    if not any(points):
        return Text("(nothing to draw)")
    xs, ys = zip(*(point for series in points for point in series), strict=True)
    (left, right), (low, high) = (min(xs), max(xs)), (min(ys), max(ys))
    labels = {0: format_number(high), height - 1: format_number(low)}
    margin = max(map(len, labels.values()))
    columns = max(width - margin - 2, 10)
    grid = [[(" ", "")] * columns for _ in range(height)]
    legend = Text()
    for number, (series, found) in enumerate(zip(chart.series, points, strict=True)):
        colour, mark = _COLORS[number % len(_COLORS)], marks[number % len(marks)]
        dotted = fine and is_line
        legend.append_text(escape_text(f"{'⠒⠒' if dotted else mark} {series.name}  ", colour))
        unit = [(_share(x, left, right), _share(y, low, high)) for x, y in found]
        for row, line in enumerate(_dots(unit, columns, height, is_line)):
            for column, dots in enumerate(line):
                if dots not in _BLANK:
                    grid[row][column] = (dots if dotted else mark, colour)
    text = Text()
    for row, cells in enumerate(grid):
        text.append(f"{labels.get(row, ''):>{margin}} {'│' if fine else '|'}", "dim")
        text.append_tokens([*cells, ("\n", "")])
    ends = [
        f"{end:,.0f}" if float(end).is_integer() else format_number(end) for end in (left, right)
    ]
    ends = [escape_text(chart.ticks[i][:14]).plain for i in (0, -1)] if chart.ticks else ends
    room = columns - len(ends[0]) - len(ends[1])
    text.append(" " * (margin + 2) + ends[0], "dim")
    if is_line and len(legend) + 2 <= room:
        legend.align("center", room)
        return text.append_text(legend).append(ends[1], "dim")
    axis = escape_text(chart.x_label, "dim")
    axis.align("center", max(room, 1))
    return text.append_text(axis).append(f"{ends[1]}\n", "dim").append_text(legend)


def _bars(chart: Chart, width: int, fine: bool) -> Text:
    values = chart.series[0].y
    names, figures = [escape_text(name) for name in chart.ticks], [*map(format_number, values)]
    left, right = min(max(map(len, names)), width // 2), max(map(len, figures))
    longest = max(map(abs, values)) or 1
    for name, value, shown in zip(names, values, figures, strict=True):
        name.truncate(left, overflow="crop", pad=True)
        length = round(abs(value) / longest * min(40, width - left - right - 4))
        mark = "█" if fine else "#" if value > 0 else "-"
        name.append(f"  {shown:>{right}}  ").append(mark * length, _COLORS[value < 0])
    return Text("\n").join(names)


def _finite_points(series: Series) -> list[tuple[float, float]]:
    pairs = [pair for pair in zip(series.x, series.y, strict=True) if math.isfinite(sum(pair))]
    return pairs[:: 1 + len(pairs) // _MAX_POINTS] + pairs[-1:]


def _share(value: float, low: float, high: float) -> float:
    return (value - low) / (high - low) if high > low else 0.5


def _dots(points: list[tuple[float, float]], columns: int, rows: int, joined: bool) -> list[str]:
    # plotille rounds to the nearest dot and drops the far edge, so 1 must fall on the last dot.
    canvas = Canvas(columns, rows, 0, 0, 1 + 1 / (2 * columns - 1), 1 + 1 / (4 * rows - 1))
    for start, end in zip(points, points[1:] + points[-1:], strict=True):
        canvas.line(*start, *(end if joined else start))
    return [line[:columns] for line in str(canvas.plot()).splitlines()]
