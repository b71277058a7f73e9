"""Users' text stays text: no markup, emoji code or control code in it is acted on."""

import math
import re
import shlex

from rich.text import Text

from mlcli.core.formatting import format_number
from mlcli.render.blocks import Cell, Histogram

# Control codes, and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_text(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text), style)


def quote_for_shell(word: str) -> str:
    """Quote a word for a POSIX shell, in characters that `escape_text` leaves as they are."""
    if not _UNSAFE.search(word):
        return shlex.quote(word)

    def to_octal(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    escaped = re.sub(rf"{_UNSAFE.pattern}|[\\%']|^-", to_octal, word)
    return f"\"$(printf '{escaped}')\""


def format_cell(cell: Cell, ascii_only: bool = False) -> str:
    if isinstance(cell, Histogram):
        bars, tallest = " ..::||##" if ascii_only else " ▁▂▃▄▅▆▇█", max(cell.counts, default=0) or 1
        return "".join(bars[math.ceil(8 * count / tallest)] for count in cell.counts)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "-"
    if isinstance(cell, float):
        return format_number(cell)
    return f"{cell:,}" if isinstance(cell, int) else cell
