"""Noticing columns that look like numbers, dates or durations, but were not read as such."""

import re

import numpy as np

from mlcli.core.findings import Finding
from mlcli.core.formatting import quote
from mlcli.io import numbers
from mlcli.io.amounts import parse_amount
from mlcli.io.date_format import looks_like_date
from mlcli.io.table import StringColumn, Table

_WORD = re.compile(r"[^\W\d_]+")
_DIGIT = re.compile(r"\d")
# Such as C85, N1A1 and Shop 12.
_LABEL = re.compile(r"[^\W\d_]+\d[\w-]*|[^\W\d_]+[ _#-]+\d+")
_SERIAL = re.compile(r"[^\W\d_].*\d{3}")
_YEAR = re.compile(r"\d{4}|[/-]\d\d")
_CLOCK = re.compile(r"\d:\d\d")
# A few values serve as well as categories, whatever they look like.
FEW_VALUES = 10
_MAX_WORDS, _MAX_VOCABULARY, _MAX_SERIES = 5, 25, 5


def report_lookalike(table: Table, name: str, cells: StringColumn, outcome: str) -> None:
    """Say that a column is read as `outcome`, if most of its values have the look of quantities."""
    if len(cells.values) <= FEW_VALUES:
        return
    probes = cells.sample_values()
    alike = [text for text in probes if _looks_like_quantity(text)]
    vocabulary = {word.lower() for text in alike for word in _WORD.findall(text)}
    if 2 * len(alike) <= len(probes) or len(vocabulary) > max(_MAX_VOCABULARY, len(alike) / 4):
        return
    kind, noun = "number", "numbers"
    if 2 * sum(bool(looks_like_date(text) and _YEAR.search(text)) for text in alike) > len(alike):
        kind, noun = "date", "dates"
    elif 2 * sum(bool(_CLOCK.search(text)) for text in alike) > len(alike):
        noun = "times or durations"
    is_read = looks_like_date if kind == "date" else parse_amount
    odd = [text for text in probes if not is_read(text)]
    if kind == "number" and _are_serial_numbers(odd):
        return
    example = (odd or alike)[0]
    where = table.locate(int(np.argmax(cells.codes == cells.values.index(example))))
    message = (
        f"{quote(name)} looks like {noun}, but is read as {outcome}, because of cells such as "
        f"{quote(example)} on {where}. If they are {noun}, write them in one usual way. "
        f"--type {quote(f'{name}={kind}', 200)} takes a few odd cells as missing."
    )
    table.findings.append(Finding("mixed_column", message, name))


def _are_serial_numbers(texts: list[str]) -> bool:
    """Tickets such as PC 17599 and A/5 21171 have many prefixes, and amounts have few."""
    prefixes = ["".join(_WORD.findall(text)) for text in texts if _SERIAL.fullmatch(text)]
    return len(prefixes) >= 0.9 * len(texts) and len(set(prefixes)) > _MAX_SERIES


def _looks_like_quantity(text: str) -> bool:
    if len(text) > 60 or not _DIGIT.search(text) or len(_WORD.findall(text)) > _MAX_WORDS:
        return False
    return numbers.is_number(text) or not _LABEL.fullmatch(text) or looks_like_date(text)
