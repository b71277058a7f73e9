"""How the numbers of one column are written: chosen in training, and kept for later files."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from mlcli.core.matrix import Array
from mlcli.core.stored import InvalidModel, Stored
from mlcli.io import numbers, units
from mlcli.io.amounts import Amount, parse_amount
from mlcli.io.booleans import to_boolean
from mlcli.io.missing_codes import NO_LIMITS
from mlcli.io.table import Table
from mlcli.io.units import LONG_CLOCK, SHORT_CLOCK

# A sample of each shape that a column's values have, with the number of values of that shape.
Shapes: TypeAlias = dict[str, int]

_SAME_SHAPE = str.maketrans("23456789", "1" * 8)
DASHES = ("-", "–", "—")
# Not detected, or no data.
NOT_DETECTED = ("nd", "n.d.", "n/d")
_FREE = ("free", "gratis", "gratuit", "kostenlos", "no charge", "free shipping", "free delivery")
_LAB_FLAGS = frozenset({"H", "L", "HH", "LL"})
# From this share of the values, the less usual decimal mark is no slip.
_MIXED_MARKS = 0.05


@dataclass(frozen=True)
class NumberFormat(Stored):
    """What a column's cells mean where one cell alone cannot show it."""

    # The unit of the values. Others that measure the same thing are converted to it.
    unit: str = ""
    # The decimal mark, if it is the column's own and not that of its table.
    decimal: str | None = None
    # Whether a suffix such as m or b multiplies.
    has_magnitudes: bool = False
    # Whether durations have two parts, as in 75:30, and whether they may have three.
    has_short_clock: bool = False
    has_long_clock: bool = True
    # Which of CR and DR marks a negative amount.
    negative_mark: str = ""
    is_dash_zero: bool = False
    # Whether H and L follow the results that a laboratory found high or low.
    has_lab_flags: bool = False
    # Whether the numbers are 0 and 1, for which false and true may stand.
    is_boolean: bool = False
    # The sides, "<" and ">", on which some values are only bounds.
    bounds: tuple[str, ...] = ()
    # Words that recur in place of a number.
    missing_words: tuple[str, ...] = ()
    # A code such as -999 is missing if it lies at or beyond one of these.
    code_limits: tuple[float, float] = NO_LIMITS
    # Whether the numbers are money, among which "free" is zero.
    has_currency: bool = False
    # Whether the numbers lie within ±1, so that a later 12% is 0.12.
    holds_fractions: bool = False
    # For percentages: a later column without the sign holds fractions if it stays within this.
    largest_fraction: float = 0.0

    def check(self) -> None:
        if self.decimal not in (None, ".", ",") or not set(self.bounds) <= {"<", ">"}:
            raise InvalidModel("an unknown decimal mark or bound")

    @property
    def has_own_marks(self) -> bool:
        """Whether a cell such as 1.240 or a dash differs from what a CSV parser makes of it."""
        return self.is_dash_zero or self.decimal == ","

    def read(self, texts: Sequence[str], marks: str) -> tuple[Array, Array, Array]:
        """Read each text's number, its side if it is a bound (-1 or 1), and whether it is stray.

        `marks` are the decimal marks to try, in order.
        """
        sides = np.zeros(len(texts))
        suffix = self._find_plain_suffix(texts[0]) if self.unit and texts else ""
        bare = [text.removesuffix(suffix) for text in texts] if suffix else texts
        values, stray = numbers.to_numbers(bare, marks[0])
        for i in np.flatnonzero(np.isnan(values)).tolist():
            value, side = self._read_cell(texts[i], marks)
            if value is not None:
                values[i], sides[i], stray[i] = value, side, False
        return values, sides, stray

    def _find_plain_suffix(self, text: str) -> str:
        """Find the column's unit as `text` spells it. Cutting that off is quicker than parsing."""
        suffix = text.partition(numbers.find_digits(text) or text)[2]
        return suffix if units.normalize_unit(suffix) == self.unit else ""

    def _read_cell(self, text: str, marks: str) -> tuple[float | None, int]:
        if (text in DASHES and self.is_dash_zero) or (self.has_currency and text.lower() in _FREE):
            return 0.0, 0
        if text.lower() in NOT_DETECTED and "<" in self.bounds:
            return 0.0, -1
        if text.casefold() in self.missing_words:
            return math.nan, 0
        if self.is_boolean and (truth := to_boolean(text)) is not None:
            return float(truth), 0
        amount = parse_amount(text, marks[0]) or (marks[1:] and parse_amount(text, marks[1]))
        if not amount:
            return None, 0
        return self.evaluate(amount), {"<": -1, "": 0, ">": 1}[amount.bound]

    def evaluate(self, amount: Amount) -> float | None:
        """Compute an amount in this column's unit. A range counts as its midpoint."""
        total, is_sum = 0.0, len(amount.terms) > 1 and not amount.is_range
        for number, unit in amount.terms:
            factor = self._find_factor(unit, bool(amount.currency)) if unit else 1.0
            if factor is None or (is_sum and not self.unit):
                return None
            total += number * factor
        # 1.1k is 1100, and not 1100.0000000000002.
        return _round(total / 2 if amount.is_range else total)

    def _find_factor(self, unit: str, has_currency: bool) -> float | None:
        if unit in (SHORT_CLOCK, LONG_CLOCK):
            is_known = self.has_short_clock if unit == SHORT_CLOCK else self.has_long_clock
            return units.convert_unit("s", self.unit) if is_known else None
        if self.has_lab_flags and unit.strip() in _LAB_FLAGS:
            return 1.0
        name = units.normalize_unit(unit)
        if name.lower() == "dr" or (name.lower() == "cr" and self.negative_mark):
            return -1.0 if name.lower() == (self.negative_mark or "dr") else 1.0
        if factor := units.convert_unit(name or self.unit, self.unit):
            return factor
        scale, rest = units.split_magnitude(unit)
        if scale > 1 and (has_currency or self.has_magnitudes or units.is_certain_magnitude(unit)):
            factor = units.convert_unit(units.normalize_unit(rest) or self.unit, self.unit)
        return factor and factor * scale


def _round(value: float) -> float:
    return float(f"{value:.15g}")


def pack_bounds(values: Array, sides: Array) -> Array:
    """Hold <0.5 as the float just below 0.5, so that a column of floats keeps its bounds apart.

    Other values are rounded to 15 digits, by which `unpack_bounds` tells them from bounds.
    """
    rounded = unpack_bounds(values)[0]
    return np.where(sides == 0, rounded, np.nextafter(rounded, np.copysign(np.inf, sides)))


def unpack_bounds(values: Array) -> tuple[Array, Array]:
    """Recover the values, and the side of each: -1 for <, 1 for > and otherwise 0."""
    distinct, places = np.unique(values, return_inverse=True)
    rounded = np.array([0.0 if abs(v) < 1e-300 else _round(v) for v in distinct.tolist()])[places]
    return rounded, (values > rounded).astype(int) - (values < rounded)


def count_shapes(texts: Sequence[str]) -> Shapes:
    """Group texts that differ only in their digits 1 to 9, so that each group is parsed once."""
    if "".join(texts).isdigit():
        return {max(texts): len(texts)}
    keys = [text.translate(_SAME_SHAPE) for text in texts]
    samples = dict(zip(keys, texts, strict=True))
    return {samples[key]: count for key, count in Counter(keys).items()}


def choose_decimal_marks(
    table: Table, texts: Sequence[str], shapes: Shapes, known: str | None = None
) -> tuple[str, str | None]:
    """Choose the decimal marks of a column, and find a value that leaves them in doubt, if any.

    `known` is the mark that this column had in training.
    """
    needed: Counter[str] = Counter()
    either = []
    for text, count in shapes.items():
        if "." in text or "," in text:
            point, comma = parse_amount(text, "."), parse_amount(text, ",")
            if bool(point) != bool(comma):
                needed["." if point else ","] += count
            elif point != comma:
                either.append(text)
    if needed["."] != needed[","] or (needed and not either):
        return "".join(
            m for m, n in needed.most_common() if n >= _MIXED_MARKS * needed.total()
        ), None
    if not either or table.given_decimal or known:
        return table.given_decimal or known or table.decimal or ".", None
    digits = [numbers.find_digits(text) for text in texts]
    if numbers.shows_thousands_points(digits):
        return ",", None
    if table.decimal:
        return table.decimal, None
    amount = parse_amount(either[0]) or Amount(())
    # Between commas, a point is the decimal mark, unless a currency suggests another custom.
    is_continental = amount.currency not in ("", "%", "$", "£", "₹", "¥")
    if table.separator != "," and (commas := [text for text in either if "," in text]):
        return ".", min(commas)
    if is_continental and "." in either[0]:
        return ".", either[0]
    is_doubtful = table.separator != "," or not (
        amount.currency == "%" or numbers.is_plain(either[0])
    )
    doubtful = numbers.doubtful_point(digits) if is_doubtful else None
    return ".", doubtful and texts[digits.index(doubtful)]


def choose_number_format(shapes: Shapes, marks: str, table_decimal: str | None) -> NumberFormat:
    parsed = ((parse_amount(text, marks[0]), count) for text, count in shapes.items())
    amounts = [(amount, count) for amount, count in parsed if amount]
    suffixes: Counter[str] = Counter()
    for amount, count in amounts:
        suffixes.update({unit: count for _, unit in amount.terms})
    has_currency = any(amount.currency not in ("", "%") for amount, _ in amounts)
    has_zero = any(not amount.terms[-1][0] and not amount.is_accounting for amount, _ in amounts)
    chosen = NumberFormat(
        decimal=marks[0] if marks[0] != (table_decimal or ".") else None,
        has_magnitudes=_has_magnitudes(suffixes, has_currency),
        has_short_clock=SHORT_CLOCK in suffixes,
        has_long_clock=LONG_CLOCK in suffixes or SHORT_CLOCK not in suffixes,
        negative_mark=_choose_negative_mark(suffixes),
        is_dash_zero=not has_zero and any(amount.is_accounting for amount, _ in amounts),
        has_lab_flags={"", "H", "L"} <= {*map(str.strip, suffixes)} <= {"", *_LAB_FLAGS},
        bounds=tuple(sorted({amount.bound for amount, _ in amounts} - {""})),
        has_currency=has_currency,
    )
    if chosen.has_lab_flags:
        return chosen
    names: Counter[str] = Counter()
    for suffix, count in suffixes.items():
        if chosen.negative_mark and suffix.strip(" .").lower() in ("cr", "dr"):
            suffix = ""
        elif chosen.has_magnitudes:
            suffix = units.split_magnitude(suffix)[1]
        names[units.normalize_unit(suffix)] += count
    has_sums = any(len(amount.terms) > 1 and not amount.is_range for amount, _ in amounts)
    return replace(chosen, unit=_choose_unit(names, has_sums))


def _has_magnitudes(suffixes: Counter[str], has_currency: bool) -> bool:
    scales = {suffix: units.split_magnitude(suffix)[0] for suffix in suffixes if suffix.strip()}
    multiplying = {scale for scale in scales.values() if scale > 1}
    if not multiplying or has_currency:
        return bool(multiplying)
    # Seats such as 12A, 12B and 12K have other letters too, and lengths have cm beside m.
    others = {units.normalize_unit(suffix) for suffix, scale in scales.items() if scale == 1}
    if any(len(unit) == 1 for unit in others):
        return False
    return any(map(units.is_certain_magnitude, scales)) or (len(multiplying) > 1 and not others)


def _choose_negative_mark(suffixes: Counter[str]) -> str:
    """A statement marks debits, or both. An invoice marks only credits. Cr alone is a crore."""
    marks = {suffix.strip(" .") for suffix in suffixes}
    if "dr" in map(str.lower, marks):
        return "dr"
    return "" if "CR" not in marks else "cr" if "" in marks else "dr"


def _choose_unit(names: Counter[str], has_sums: bool) -> str:
    """Choose the commonest unit, or seconds for durations that are written in parts."""
    total, _ = names.total(), names.pop("", 0)
    if not names:
        return ""
    if 2 * (names[SHORT_CLOCK] + names[LONG_CLOCK]) > names.total():
        return "s" if 2 * names.total() > total else ""
    sizes = max(units.DIMENSIONS, key=lambda own: sum(n for u, n in names.items() if u in own))
    known = Counter({unit: count for unit, count in names.items() if unit in sizes})
    unit, count = min(names.items(), key=lambda item: (-item[1], item[0]))
    if count > known.total():
        return unit if 2 * count > total else ""
    # A letter after a few numbers, as in 85123G, is no unit.
    if 2 * known.total() <= total and all(len(unit) == 1 for unit in known):
        return ""
    if has_sums:
        smallest, size = min((sizes[unit] for unit in known), key=lambda own: own[1])
        return "s" if sizes is units.TIME and size < units.TIME["day"][1] else smallest
    return sizes[min(known, key=lambda unit: (-known[unit], unit))][0]
