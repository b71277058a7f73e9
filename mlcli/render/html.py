"""Blocks as one HTML page that needs nothing outside itself."""

from collections.abc import Sequence
from html import escape

from mlcli.render.blocks import Advice, Block, Chart, Facts, Section, Table, Verbatim
from mlcli.render.images import image_of
from mlcli.render.text import cell_text, safe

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
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(title: str, summary: Sequence[Block], sections: Sequence[Section]) -> str:
    columns = "".join(
        f"<section><h2>{_text(section.title)}</h2>{''.join(map(_card, section.blocks))}</section>"
        for section in sections
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f"<title>{_text(title)}</title>"
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{_STYLE}</style></head><body><main><h1>{_text(title)}</h1>"
        f'{"".join(map(_card, summary))}<div class="runs">{columns}</div></main></body></html>\n'
    )


def _text(text: str) -> str:
    return escape(safe(text).plain)


def _card(block: Block) -> str:
    if isinstance(block, Chart):
        svg = image_of([block], "svg").decode()
        return f'<div class="card">{svg[svg.index("<svg") :]}</div>'
    if isinstance(block, Table):
        return f'<div class="card{" wide" * (len(block.header) > 6)}">{_table(block)}</div>'
    if isinstance(block, Facts):
        rows = (f"<tr><th>{_text(label)}<td>{_text(text)}" for label, text in block.lines)
        body = f"<table>{''.join(rows)}</table>"
    elif isinstance(block, Verbatim):
        lines = "\n".join(map(_text, block.text.split("\n")))
        body = f"<h3>{_text(block.title)}</h3><pre>{lines}</pre>"
    else:
        body = _advice(block)
    return f'<div class="card wide">{body}</div>'


def _advice(advice: Advice) -> str:
    body = _text(advice.evidence)
    if advice.verdict:
        kind = "verdict" + " good" * (advice.verdict == "good_fit")
        body = f'<strong class="{kind}">{_text(advice.verdict.replace("_", " "))}</strong> {body}'
    figures = _table(advice.table) if advice.figures else ""
    return f"<p>{body}</p>{figures}" + "".join(f"<pre>{_text(line)}</pre>" for line in advice.next)


def _table(table: Table) -> str:
    kinds = [' class="number"' * table.is_numeric(at) for at in range(len(table.header))]

    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(
            f"<{tag}{kind}>{_text(cell)}" for kind, cell in zip(kinds, cells, strict=True)
        )

    rows = "".join(row("td", [*map(cell_text, cells)]) for cells in table.rows)
    title = f"<h3>{_text(table.title)}</h3>" * bool(table.title)
    note = f'<p class="note">{_text(table.note)}</p>' * bool(table.note)
    return f"{title}<table><thead>{row('th', table.header)}<tbody>{rows}</table>{note}"
