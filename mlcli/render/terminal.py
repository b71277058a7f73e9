"""Blocks as text."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from mlcli.render.blocks import Advice, Block, Chart, Facts, Finding, Result, Table, Verbatim
from mlcli.render.charts import draw
from mlcli.render.text import cell_text, safe

_LABEL_WIDTH = 8
_VERDICT_STYLES = {"good_fit": "bold green", "diverged": "bold red", "too_good": "bold red"}
_RULED = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_RULED_PLAINLY = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def console_for(stream: TextIO) -> Console:
    plain = bool(os.environ.get("NO_COLOR")) or not stream.isatty()
    width = None if stream.isatty() or "COLUMNS" in os.environ else 80
    return Console(
        file=stream, color_system=None if plain else "auto", highlight=False, width=width
    )


def show(result: Result, as_json: bool) -> None:
    show_findings(result.findings)
    if as_json:
        print(json.dumps(result.json, indent=2 if sys.stdout.isatty() else None, allow_nan=False))
        return
    if len(result.blocks) == 1 and isinstance(only := result.blocks[0], Verbatim):
        # A path, a config or a CSV table, which a script may be reading.
        print("\n".join(safe(line).plain for line in only.text.split("\n")))
        return
    console = console_for(sys.stdout)
    with console.capture() as captured:
        for number, block in enumerate(result.blocks):
            follows_advice = isinstance(block, Facts) and isinstance(
                result.blocks[number - 1], Advice
            )
            if number and not follows_advice:
                console.print()
            _print(console, block)
    sys.stdout.write(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE))


def show_findings(findings: Iterable[Finding]) -> None:
    for message in dict.fromkeys(finding.message for finding in findings):
        show_message("note:", message, "yellow")


def show_message(label: str, message: str, style: str) -> None:
    line = Text.assemble((label, style), " ", safe(message))
    console_for(sys.stderr).print(line, soft_wrap=not sys.stderr.isatty())


def _print(console: Console, block: Block) -> None:
    if isinstance(block, Facts):
        _print_lines(console, [(label, safe(text)) for label, text in block.lines])
    elif isinstance(block, Table):
        console.print(_titled(block.title, _table(block, console), block.note))
    elif isinstance(block, Chart):
        console.print(_titled(block.title, _chart(block, console)))
    elif isinstance(block, Verbatim):
        lines = [safe(block.title, "bold")] * bool(block.title) + [
            *map(safe, block.text.split("\n"))
        ]
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        _print_advice(console, block)


def _print_lines(console: Console, lines: Sequence[tuple[str, Text]], wrap: bool = True) -> None:
    """Lines wrap between words only, so that a path can be copied."""
    width = max(_LABEL_WIDTH, *(len(label) + 1 for label, _ in lines))
    for label, text in lines:
        room = max(console.width - width, *map(cell_len, text.plain.split()), 20)
        for number, part in enumerate(text.wrap(console, room) if wrap else [text]):
            lead = safe(("" if number else label).ljust(width), "bold")
            console.print(Text.assemble(lead, part), soft_wrap=True)


def _print_advice(console: Console, advice: Advice) -> None:
    sentence = safe(advice.evidence)
    if advice.verdict:
        style = _VERDICT_STYLES.get(advice.verdict, "bold yellow")
        sentence = Text.assemble((advice.verdict.replace("_", " "), style), ". ", sentence)
    _print_lines(console, [("Verdict" if advice.verdict else "Result", sentence)])
    if advice.figures:
        figures = _table(advice.table, console, ruled=False)
        console.print(Padding(figures, (0, 0, 0, _LABEL_WIDTH)))
    if advice.next:
        labelled = [
            ("" if at else "Next", safe(line, "cyan")) for at, line in enumerate(advice.next)
        ]
        _print_lines(console, labelled, wrap=False)


def _titled(title: str, body: RenderableType, note: str = "") -> Group:
    return Group(*[safe(title, "bold")] * bool(title), body, *[safe(note, "dim")] * bool(note))


def _table(table: Table, console: Console, ruled: bool = True) -> RichTable:
    rule = _RULED_PLAINLY if console.options.ascii_only else _RULED
    drawn = RichTable(
        box=rule if ruled else None,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0) if ruled else (0, 1),
        header_style="bold" if ruled else "dim",
    )
    for at, name in enumerate(table.header):
        cells = [row[at] for row in table.rows]
        numeric = table.is_numeric(at)
        drawn.add_column(
            safe(name),
            justify="right" if numeric else "left",
            overflow="fold",
            min_width=max(len(cell_text(cell)) for cell in cells) if numeric else None,
        )
    for row in table.rows:
        drawn.add_row(*(safe(cell_text(cell, console.options.ascii_only)) for cell in row))
    return drawn


def _chart(chart: Chart, console: Console) -> RenderableType:
    fine = console.color_system is not None and not console.options.ascii_only
    if chart.table is None:
        return draw(chart, min(console.width, 80), fine)
    side = _table(chart.table, console, ruled=False)
    room = min(console.width, 100) - console.measure(side).maximum - 3
    if room < 30:
        return Group(draw(chart, console.width, fine), side)
    grid = RichTable.grid(padding=(0, 3))
    grid.add_row(draw(chart, room, fine), side)
    return grid
