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

from mlcli.core.findings import Finding
from mlcli.render.blocks import Block, Chart, DiagnosisBlock, Facts, TableBlock, Verbatim, View
from mlcli.render.charts import draw
from mlcli.render.suggestions import format_commands
from mlcli.render.text import escape_text, format_cell

_LABEL_WIDTH = 8
_VERDICT_STYLES = {
    "good_fit": "bold green",
    "inconclusive": "bold",
    "diverged": "bold red",
    "too_good": "bold red",
}
_RULED = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_RULED_PLAINLY = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


def make_console(stream: TextIO) -> Console:
    plain = bool(os.environ.get("NO_COLOR")) or not stream.isatty()
    width = None if stream.isatty() or "COLUMNS" in os.environ else 80
    return Console(
        file=stream, color_system=None if plain else "auto", highlight=False, width=width
    )


def show(view: View, as_json: bool) -> None:
    show_findings(view.findings)
    if as_json:
        print(json.dumps(view.json, indent=2 if sys.stdout.isatty() else None, allow_nan=False))
        return
    if len(view.blocks) == 1 and isinstance(only := view.blocks[0], Verbatim):
        # A path, a config or a CSV table, which a script may be reading.
        print("\n".join(escape_text(line).plain for line in only.text.split("\n")))
        return
    console = make_console(sys.stdout)
    with console.capture() as captured:
        for number, block in enumerate(view.blocks):
            follows_diagnosis = isinstance(block, Facts) and isinstance(
                view.blocks[number - 1], DiagnosisBlock
            )
            if number and not follows_diagnosis:
                console.print()
            _print(console, block)
    sys.stdout.write(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE))


def show_findings(findings: Iterable[Finding]) -> None:
    for message in dict.fromkeys(finding.message for finding in findings):
        show_message("note:", message, "yellow")


def show_message(label: str, message: str, style: str) -> None:
    line = Text.assemble((label, style), " ", escape_text(message))
    make_console(sys.stderr).print(line, soft_wrap=not sys.stderr.isatty())


def _print(console: Console, block: Block) -> None:
    if isinstance(block, Facts):
        _print_lines(console, [(label, escape_text(text)) for label, text in block.lines])
    elif isinstance(block, TableBlock):
        console.print(_titled(block.title, _table(block, console), block.note))
    elif isinstance(block, Chart):
        console.print(_titled(block.title, _chart(block, console)))
    elif isinstance(block, Verbatim):
        lines = [*_style_if_any(block.title, "bold"), *map(escape_text, block.text.split("\n"))]
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        _print_diagnosis(console, block)


def _print_lines(console: Console, lines: Sequence[tuple[str, Text]], wrap: bool = True) -> None:
    """Lines wrap between words only, so that a path can be copied."""
    width = max(_LABEL_WIDTH, *(len(label) + 1 for label, _ in lines))
    for label, text in lines:
        room = max(console.width - width, *map(cell_len, text.plain.split()), 20)
        for number, part in enumerate(text.wrap(console, room) if wrap else [text]):
            lead = escape_text(("" if number else label).ljust(width), "bold")
            console.print(Text.assemble(lead, part), soft_wrap=True)


def _print_diagnosis(console: Console, block: DiagnosisBlock) -> None:
    diagnosis = block.diagnosis
    sentence = escape_text(diagnosis.evidence)
    if diagnosis.verdict:
        style = _VERDICT_STYLES.get(diagnosis.verdict, "bold yellow")
        sentence = Text.assemble((diagnosis.verdict.replace("_", " "), style), ". ", sentence)
    _print_lines(console, [("Verdict" if diagnosis.verdict else "Result", sentence)])
    if diagnosis.figures:
        figures = _table(block.table, console, ruled=False)
        console.print(Padding(figures, (0, 0, 0, _LABEL_WIDTH)))
    if diagnosis.next:
        labelled = [
            ("" if i else "Next", escape_text(line, "cyan"))
            for i, line in enumerate(format_commands(diagnosis, block.model_path))
        ]
        _print_lines(console, labelled, wrap=False)


def _style_if_any(text: str, style: str) -> list[Text]:
    return [escape_text(text, style)] if text else []


def _titled(title: str, body: RenderableType, note: str = "") -> Group:
    return Group(*_style_if_any(title, "bold"), body, *_style_if_any(note, "dim"))


def _table(table: TableBlock, console: Console, ruled: bool = True) -> RichTable:
    rule = _RULED_PLAINLY if console.options.ascii_only else _RULED
    drawn = RichTable(
        box=rule if ruled else None,
        show_edge=False,
        pad_edge=False,
        padding=(0, 1, 0, 0) if ruled else (0, 1),
        header_style="bold" if ruled else "dim",
    )
    for i, name in enumerate(table.header):
        cells = [row[i] for row in table.rows]
        numeric = table.is_numeric(i)
        drawn.add_column(
            escape_text(name),
            justify="right" if numeric else "left",
            overflow="fold",
            min_width=max(len(format_cell(cell)) for cell in cells) if numeric else None,
        )
    for row in table.rows:
        drawn.add_row(*(escape_text(format_cell(cell, console.options.ascii_only)) for cell in row))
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
