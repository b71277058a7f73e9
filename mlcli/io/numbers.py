"""Parsing plain numbers, and those with a currency sign or thousands separators."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np

from mlcli.core.matrix import Array

# These mean "missing" among numbers and dates. Among categories they are ordinary values.
MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "nat", "null", "none", "nil", "\\n"}
    | {"missing", "unknown", "?", "-", "--", ".", "–", "—"}
    | {"#n/a", "#na", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
_INFINITE = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
PLAIN_PATTERNS = {
    mark: re.compile(rf"[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?")
    for mark in ".,"
}
# Groups of three, or the Indian groups of two and then three.
_GROUPED = {
    mark: re.compile(
        rf"[1-9][0-9]{{0,2}}([{other} '’])(?:(?:[0-9]{{3}}\1)*|(?:[0-9]{{2}}\1)+)[0-9]{{3}}"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, other in (".,", ",.")
}
_UNIT = r"[%$€£¥₹₩₽₺₪฿]|(?:US|[ACR])\$|USD|EUR|GBP|CHF|JPY|INR|kr\.?|zł|Kč"
_DRESSED = re.compile(
    rf"(\()?([+-])? ?({_UNIT})? ?([+-])?([0-9.,][0-9.,'’ ]*?) ?({_UNIT})?(?(1)\))"
)
_ZERO_PADDED = re.compile(r"0[0-9]+")
_PADDED_DECIMAL = re.compile(r"0[0-9]+\.[0-9]+")
_ONE_GROUP = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_PLAIN_CHARACTERS = re.compile(r"[0-9.eE+-]*")
_DIGITS = re.compile(r"[0-9](?:[0-9.,]*[0-9])?")
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")
# The Arabic separators, and the invisible marks of the direction of writing.
_SCRIPT_MARKS = str.maketrans("\u066b\u066c", ".,", "\u061c\u200e\u200f\u202a\u202b\u202c")
# A float holds any whole number of this many digits.
MAX_DIGITS = 15


def is_marker(text: str) -> bool:
    return text.lower() in MARKERS


def simplify_digits(text: str) -> str:
    """Write the digits and separators of any script in ASCII."""
    return _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text.translate(_SCRIPT_MARKS))


def is_plain(text: str, decimal: str = ".") -> bool:
    """Whether pandas' own parser reads this as we do."""
    return bool(PLAIN_PATTERNS[decimal].fullmatch(text)) and not is_zero_padded(text)


def is_zero_padded(text: str) -> bool:
    return bool(_ZERO_PADDED.fullmatch(text))


def is_padded_decimal(text: str) -> bool:
    return bool(_PADDED_DECIMAL.fullmatch(text))


def to_number(text: str, decimal: str = ".") -> float | None:
    """The number, NaN for a marker of a missing one, or None for other text. 12% is 12."""
    if PLAIN_PATTERNS[decimal].fullmatch(text):
        return float(text.replace(",", "."))
    if is_marker(text):
        return math.nan
    if _INFINITE.fullmatch(text):
        return math.inf
    match = _DRESSED.fullmatch(unicodedata.normalize("NFKC", text).replace("−", "-"))
    if not match:
        return None
    brackets, sign, _, later_sign, digits, _ = match.groups()
    if grouped := _GROUPED[decimal].fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    if not PLAIN_PATTERNS[decimal].fullmatch(digits):
        return None
    negative = brackets or "-" in (sign, later_sign)
    return float(digits.replace(",", ".")) * (-1 if negative else 1)


def is_number(text: str) -> bool:
    return not is_marker(text) and any(to_number(text, mark) is not None for mark in ".,")


def to_numbers(texts: Sequence[str], decimal: str) -> tuple[Array, Array]:
    """The numbers, with NaN for the rest, and which texts are neither numbers nor markers."""
    if decimal == "." and _PLAIN_CHARACTERS.fullmatch("".join(texts)):
        with suppress(ValueError):
            return np.array([*map(float, texts)]), np.zeros(len(texts), bool)
    parsed = [to_number(text, decimal) for text in texts]
    return np.array(parsed, float), np.array([number is None for number in parsed], bool)


def find_digits(text: str) -> str:
    """Find the first number in `text`, as it is written."""
    match = _DIGITS.search(text)
    return match[0] if match else ""


def shows_thousands_points(texts: Collection[str]) -> bool:
    """Say whether values such as 1.240 carry on where whole ones such as 980 end."""
    dotted, whole = {t for t in texts if "." in t}, {t for t in texts if t.isdigit()}
    if not dotted or max(map(len, whole), default=0) != 3 or (len(dotted) < 3 and len(whole) < 10):
        return False
    if not all(map(_ONE_GROUP.fullmatch, dotted)):
        return False
    # Decimals that keep a last zero would have given the whole numbers theirs. Other decimals
    # would lie among the whole numbers.
    fractions, wholes = (np.median([*map(float, own)]) for own in (dotted, whole))
    return any(text.endswith("0") for text in dotted) or bool(5 * fractions < wholes)


def doubtful_point(texts: Collection[str]) -> str | None:
    """A value such as 1.200, where its point could well part thousands in all of `texts`."""
    dotted = sorted(text for text in texts if "." in text and not is_marker(text))
    if not dotted or any(to_number(text, ",") is None for text in dotted):
        return None
    has_whole = any(text.isdigit() and len(text) == 3 for text in texts)
    are_round = len(dotted) >= 5 and all(text.endswith("0") for text in dotted)
    return dotted[0] if has_whole or are_round else None


def detect_decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the unambiguous values need. 1,234 and 1.234 tell nothing."""
    lean = 0
    for text in texts:
        if "," in text or "." in text:
            lean += (to_number(text, ".") is not None) - (to_number(text, ",") is not None)
    return None if not lean else "." if lean > 0 else ","
