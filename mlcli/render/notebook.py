"""A result as HTML for a notebook cell."""

from mlcli.render.blocks import Chart, Facts
from mlcli.render.html import render_block
from mlcli.render.suggestions import format_calls
from mlcli.render.views import make_view
from mlcli.workflows.result import Result

# Every rule is scoped, since a cell shares its page. Colors come from the notebook's theme.
_STYLE = """
.mlcli { font-size: 13px; line-height: 1.5 }
.mlcli > div { margin: 0 0 12px }
.mlcli .chart { display: inline-block; margin-right: 12px; max-width: 100%; background: #fff }
.mlcli svg { max-width: 100%; height: auto; display: block }
.mlcli h3 { font-size: 14px; margin: 0 0 4px }
.mlcli table { margin: 0; border-collapse: collapse; font-variant-numeric: tabular-nums }
.mlcli table th, .mlcli table td { padding: 2px 12px 2px 4px; text-align: left }
.mlcli table .number { text-align: right }
.mlcli p, .mlcli pre { margin: 4px 0; white-space: pre-wrap }
.mlcli .note { opacity: 0.75 }
.mlcli .verdict { padding: 2px 10px; border-radius: 12px; background: #fff1c2; color: #6b4b00 }
.mlcli .verdict.good { background: #d3f5dd; color: #0f5323 }
"""
_MAX_PLOTS = 6
# These stop Jupyter from typesetting the text between two dollar signs.
_CLASSES = "mlcli tex2jax_ignore mathjax_ignore"


def render_notebook(result: Result) -> str:
    view = make_view(result)
    blocks = list(view.blocks)
    if not any(isinstance(block, Chart) for block in blocks):
        blocks += view.plots[:_MAX_PLOTS]
    if messages := dict.fromkeys(finding.message for finding in view.findings):
        blocks.append(Facts([("Note", message) for message in messages]))
    body = "".join(
        f'<div class="{"chart" if isinstance(block, Chart) else "block"}">'
        f"{render_block(block, format_calls)}</div>"
        for block in blocks
    )
    return f'<div class="{_CLASSES}"><style>{_STYLE}</style>{body}</div>'
