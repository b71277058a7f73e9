"""Blocks as one HTML page that needs nothing outside itself."""

from collections.abc import Callable, Sequence
from html import escape

from mlcli.core.findings import Diagnosis
from mlcli.render.blocks import Block, Chart, Facts, Section, TableBlock, Verbatim
from mlcli.render.images import draw_image
from mlcli.render.suggestions import format_commands
from mlcli.render.text import escape_text, format_cell

_STYLE = """
body { margin: 0; background: #f4f5f7; color: #1c2128; font: 15px/1.5 system-ui, sans-serif }
main { max-width: 1320px; margin: auto; padding: 24px }
h1 { font-size: 24px; margin: 0 0 16px } h2 { font-size: 19px; margin: 0; grid-column: 1 / -1 }
h3 { font-size: 14px; margin: 0 0 8px }
.runs { display: grid; gap: 24px; margin-top: 24px; grid-auto-flow: column;
  grid-auto-columns: minmax(380px, 1fr); align-items: start; overflow-x: auto }
section { display: grid; gap: 14px; grid-template-columns: repeat(auto-fill, minmax(380px, 1fr)) }
.card { background: #fff; border: 1px solid #dfe2e6; border-radius: 8px; padding: 14px 16px;
  overflow-x: auto }
.wide { grid-column: 1 / -1 }
svg { width: 100%; height: auto; display: block }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 12px 3px 0; text-align: left; vertical-align: top }
thead th, thead + tbody td + td { white-space: nowrap }
thead th { border-bottom: 1px solid #c9ced4 } .number { text-align: right }
pre { margin: 6px 0 0; padding: 8px 10px; background: #f4f5f7; border-radius: 6px; font-size: 13px;
  white-space: pre-wrap; overflow-wrap: anywhere }
p { margin: 0 0 8px } .note { margin: 8px 0 0; color: #59636e; font-size: 13px }
.verdict { padding: 2px 10px; border-radius: 12px; background: #fff1c2; color: #6b4b00 }
.verdict.good { background: #d3f5dd; color: #0f5323 }
.verdict.inconclusive { background: #e6e8eb; color: #32383f }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_VERDICT_CLASSES = {"good_fit": "verdict good", "inconclusive": "verdict inconclusive"}


def render_page(title: str, summary: Sequence[Block], sections: Sequence[Section]) -> str:
    columns = "".join(
        f"<section><h2>{escape_html(section.title)}</h2>"
        f"{''.join(map(_render_card, section.blocks))}</section>"
        for section in sections
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f"<title>{escape_html(title)}</title>"
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{_STYLE}</style></head><body><main><h1>{escape_html(title)}</h1>"
        f"{''.join(map(_render_card, summary))}"
        f'<div class="runs">{columns}</div></main></body></html>\n'
    )


def escape_html(text: str) -> str:
    return escape(escape_text(text).plain)


def render_table(table: TableBlock) -> str:
    kinds = [' class="number"' if table.is_numeric(i) else "" for i in range(len(table.header))]

    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(
            f"<{tag}{kind}>{escape_html(cell)}" for kind, cell in zip(kinds, cells, strict=True)
        )

    rows = "".join(row("td", [*map(format_cell, cells)]) for cells in table.rows)
    title = f"<h3>{escape_html(table.title)}</h3>" if table.title else ""
    note = f'<p class="note">{escape_html(table.note)}</p>' if table.note else ""
    return f"{title}<table><thead>{row('th', table.header)}<tbody>{rows}</table>{note}"


def _render_card(block: Block) -> str:
    is_narrow = isinstance(block, Chart) or (
        isinstance(block, TableBlock) and len(block.header) <= 6
    )
    style = "card" if is_narrow else "card wide"
    return f'<div class="{style}">{render_block(block, format_commands)}</div>'


def render_block(block: Block, format_next: Callable[[Diagnosis, str | None], list[str]]) -> str:
    """Render one block. `format_next` writes the suggestions of a diagnosis."""
    if isinstance(block, Chart):
        svg = draw_image([block], "svg").decode()
        return svg[svg.index("<svg") :]
    if isinstance(block, TableBlock):
        return render_table(block)
    if isinstance(block, Facts):
        rows = (
            f"<tr><th>{escape_html(label)}<td>{escape_html(text)}" for label, text in block.lines
        )
        return f"<table>{''.join(rows)}</table>"
    if isinstance(block, Verbatim):
        lines = "\n".join(map(escape_html, block.text.split("\n")))
        return f"<h3>{escape_html(block.title)}</h3><pre>{lines}</pre>"
    diagnosis = block.diagnosis
    body = escape_html(diagnosis.evidence)
    if diagnosis.verdict:
        kind = _VERDICT_CLASSES.get(diagnosis.verdict, "verdict")
        verdict = escape_html(diagnosis.verdict.replace("_", " "))
        body = f'<strong class="{kind}">{verdict}</strong> {body}'
    figures = render_table(block.table) if diagnosis.figures else ""
    steps = "".join(
        f"<pre>{escape_html(line)}</pre>" for line in format_next(diagnosis, block.model_path)
    )
    return f"<p>{body}</p>{figures}{steps}"
