"""Users' text stays text: no markup, emoji code or control code in it is acted on."""

import re

from rich.text import Text

# Control codes, and the marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text), style)
