"""The inputs of a graph: one for each column, and the features that its encoder makes of it."""

import re
import unicodedata
from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from mlcli.core.formatting import join_limited, quote
from mlcli.io import missing_codes, number_format, numbers
from mlcli.io.booleans import PAIRS
from mlcli.io.categories import Levels
from mlcli.io.encoders import CategoryEncoder, ColumnEncoder, DateEncoder, NumberEncoder, TagEncoder
from mlcli.io.number_format import NumberFormat
from mlcli.io.table import BLANK, StringColumn
from mlcli.onnx_export import dates
from mlcli.onnx_export.graph import DOUBLE, STRING, Graph, Tensor, concatenate
from mlcli.onnx_export.strings import (
    SPACE,
    make_pattern,
    map_patterns,
    map_strings,
    match,
    replace_with_spaces,
    split,
)

# Patterns take time to load and run, so rarer levels are found only by their listed spellings.
_MAX_PATTERN_LENGTH = 200_000
_COUNT_NAMES = {"serial": "a spreadsheet's serial day"}
_DATE_EXAMPLES = {"day-first": "31/03/2024", "month-first": "03/31/2024", "year-first": "24/03/31"}


@singledispatch
def convert_column(encoder: ColumnEncoder, graph: Graph) -> Tensor:
    """Add a column's input, and the nodes of its `parse` and `encode`."""
    raise NotImplementedError(type(encoder).__name__)


@convert_column.register
def _convert_number(encoder: NumberEncoder, graph: Graph) -> Tensor:
    own = encoder.format or NumberFormat(encoder.unit)
    unit = own.unit or "".join(encoder.signs[-1:])
    description = "0 or 1" if own.is_boolean else f"a number in {unit}" if unit else "a number"
    flags: list[Tensor] = []
    if own.bounds:
        description += f", or a bound such as {own.bounds[0]}0.5"
        text = graph.add_input(encoder.column, STRING, description)
        values, flags = _read_bounds(encoder.column, own, text)
    else:
        values = graph.add_input(encoder.column, DOUBLE, description)
    codes = missing_codes.SORTED_CODES
    blanks = np.append(codes[missing_codes.mark_codes(codes, own.code_limits)], [np.inf, -np.inf])
    is_blank = values.equals(blanks).cast().sum() > 0
    return concatenate([is_blank.choose(np.nan, values), *flags])


def _read_bounds(column: str, own: NumberFormat, text: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Read numbers that may follow < or >, and make a flag for each side that training had."""
    is_number = match(text, rf" *(?:[<>]=? *)?{numbers.PLAIN_PATTERNS['.'].pattern} *")
    bare = is_number.choose(text, "0")
    for mark in "<>=":
        bare = replace_with_spaces(bare, mark, 1)
    sides = {side: match(text, f" *{side}.*") & is_number for side in own.bounds}
    if "<" in sides:
        sides["<"] |= (is_undetected := _match_words(text, number_format.NOT_DETECTED))
        is_number |= is_undetected
    if own.is_dash_zero:
        is_number |= _match_words(text, number_format.DASHES)
    is_blank = _match_words(text, (*sorted(numbers.MARKERS), *own.missing_words))
    message = f"{quote(column)} has a value that is not written as 0.5, <0.5 or >0.5"
    values = is_number.choose(split(bare, 1).cast(), np.nan).require(is_number | is_blank, message)
    return values, [side.cast() for side in sides.values()]


def _match_words(text: Tensor, words: tuple[str, ...]) -> Tensor:
    return match(text, f" *(?:{'|'.join(make_pattern(word, True) for word in words)}) *")


@convert_column.register
def _convert_date(encoder: DateEncoder, graph: Graph) -> Tensor:
    if (own := encoder.format) and own.is_count:
        description = _COUNT_NAMES.get(own.numbering, f"Unix time in {own.numbering}")
        seconds = dates.convert_counts(own, graph.add_input(encoder.column, DOUBLE, description))
    else:
        other = f" or {_DATE_EXAMPLES[encoder.order]}" if encoder.order else ""
        description = f"a date such as 2024-03-31{other}, with or without a time"
        seconds = dates.read_dates(encoder, graph.add_input(encoder.column, STRING, description))
    return concatenate([dates.DATE_PARTS[part](seconds) for part in encoder.parts])


@convert_column.register
def _convert_category(encoder: CategoryEncoder, graph: Graph) -> Tensor:
    description = join_limited([*map(quote, encoder.levels.names)], 3)
    text = graph.add_input(encoder.column, STRING, f"a category: {description}")
    spellings = list(dict.fromkeys(_list_spellings(encoder.levels)))
    found = encoder.levels.match(StringColumn.of(np.arange(len(spellings)), spellings))
    # Code 0 is for no level.
    codes = {own: max(level + 1, 0) for own, level in zip(spellings, found.tolist(), strict=True)}
    if encoder.blank != BLANK:
        codes = {"": encoder.blank + 1} | codes
    listed = map_strings(text, codes)
    is_listed = listed > 0
    matched = map_patterns(is_listed.choose("", text), [*_list_patterns(codes)])
    levels = is_listed.choose(listed, matched)
    return (levels > 0).choose(levels - 1, np.nan)


def _list_spellings(levels: Levels) -> Iterator[str]:
    """List the spellings that may mean a level, those of the commonest levels first."""
    if levels.is_boolean:
        yield from (word for pair in PAIRS for word in pair)
    for name in levels.names:
        yield from (name, name.lower(), name.upper(), name.title())
        yield from (unicodedata.normalize(form, name) for form in ("NFD", "NFKC"))
        if (number := numbers.to_number(name)) is not None:
            plain = repr(number).removesuffix(".0")
            endings = ("0", "00") if "." in plain else (".0", ".00", ",0", ",00")
            yield from (plain + ending for ending in ("", *endings))


def _list_patterns(codes: dict[str, int]) -> Iterator[tuple[str, int]]:
    """List patterns that exclude each other, for spellings in any letter case and spacing."""
    groups: dict[str, dict[str, int]] = {}
    for spelling, code in codes.items():
        words = " ".join(spelling.split())
        groups.setdefault(words.casefold(), {}).setdefault(words, code)
    length = 0
    for folded, own in groups.items():
        # Letter case tells apart short codes, such as Aa and AA.
        ignores_case = len(set(own.values())) == 1
        for words, code in [(folded, max(own.values()))] if ignores_case else own.items():
            pattern = make_pattern(words, ignores_case)
            if (length := length + len(pattern)) > _MAX_PATTERN_LENGTH:
                return
            yield pattern, code


@convert_column.register
def _convert_tags(encoder: TagEncoder, graph: Graph) -> Tensor:
    example = quote(encoder.separator.join(encoder.tags[:2]))
    text = graph.add_input(encoder.column, STRING, f"a list such as {example}")
    separator, padding = f"[{re.escape(encoder.separators)}]", f"(?:{SPACE}|['\"])*"
    before, after = rf"(?s)(?: *[\[{{]|.*{separator})?", rf"(?:[\]}}] *|{separator}.*)?"
    is_filled = ~_match_words(text, tuple(sorted(numbers.MARKERS)))
    patterns = (
        before + padding + make_pattern(tag, True) + padding + after for tag in encoder.tags
    )
    return (concatenate([match(text, pattern) for pattern in patterns]) & is_filled).cast()
