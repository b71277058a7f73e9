"""The values of a category or a class label, and matching other spellings to them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlcli.core.errors import UserError, find_nearest_name, unknown_name_error
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, pluralize, quote
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io.booleans import PAIRS, are_booleans, to_boolean
from mlcli.io.numbers import is_marker, is_zero_padded, to_number
from mlcli.io.table import BLANK, StringColumn, Table, find_blanks

UNSEEN = -2
_UNLIKELY = 1e-3
# So many levels such as P001 and P002 are a series, which later files may continue.
_MIN_SERIES = 20
_DIGITS = re.compile(r"\d+")
# The texts that pandas.read_csv reads as missing by default.
PANDAS_NA_VALUES = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"}
    | {"<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)


def _key(text: str, fold: bool, is_boolean: bool) -> str:
    """Equal for spellings of one value: 1 and 1.0 but not 01, and with `fold` Yes and YES."""
    if is_boolean and (truth := to_boolean(text)) is not None:
        return PAIRS[0][not truth]
    if text[:1] in "+-0123456789" and len(text) < 16 and not is_zero_padded(text):
        whole, point, zeros = text.replace(",", ".").partition(".")
        if point and not zeros.strip("0") and zeros != "000":
            return whole
    text = " ".join(text.split())
    return unicodedata.normalize("NFKC", text).casefold() if fold else text


@dataclass(frozen=True)
class Levels(Stored):
    """Each level in its most common spelling."""

    names: tuple[str, ...]
    # Letter case tells apart short codes, such as Aa and AA, but not words.
    fold: bool
    # Whether all spellings of true are one level, and so are those of false.
    is_boolean: bool = False

    @cached_property
    def _places(self) -> dict[str, int]:
        return {_key(name, self.fold, self.is_boolean): i for i, name in enumerate(self.names)}

    def match(self, cells: StringColumn) -> Array:
        """Each row's level, BLANK or UNSEEN."""
        keys = (_key(text, self.fold, self.is_boolean) for text in cells.values)
        found = [self._places.get(key, UNSEEN) for key in keys]
        if UNSEEN in found:
            # A spreadsheet or a DataFrame turns the code 007 into 7, and the code m may be typed M.
            loose: dict[object, int] = {}
            for i, name in enumerate(self.names):
                loose[_loosely(name)] = UNSEEN if _loosely(name) in loose else i
            for i, text in enumerate(cells.values):
                if found[i] == UNSEEN and not is_zero_padded(text):
                    found[i] = loose.get(_loosely(text), UNSEEN)
        return np.asarray(np.array([*found, BLANK])[cells.codes])

    def refuse_lost_levels(self, table: Table, name: str) -> None:
        """Refuse a DataFrame column whose missing values could be either blanks or a level."""
        lost = [quote(level) for level in self.names if level in PANDAS_NA_VALUES]
        if lost and name in table.lossy_columns:
            count = pluralize(int(find_blanks(table.columns[name]).sum()), "missing value")
            levels = " or ".join(lost)
            raise UserError(
                f"Column {quote(name)} of {table.source} has {count}, and mlcli cannot tell "
                f"whether each is a blank or the category {levels}: the model treats those "
                "differently, but pandas.read_csv turns both into NaN.",
                "Pass the file's path instead, or read it with keep_default_na=False. "
                'If they are all blanks, fill them with "".',
            )

    def place_of(self, label: str) -> int:
        """The level that the user means by `label`."""
        place = int(self.match(StringColumn.of(np.arange(1), [label]))[0])
        if place < 0:
            raise unknown_name_error("class", label, self.names)
        return place

    def unseen(self, cells: StringColumn, codes: Array) -> str:
        """A description of the values that are not levels, with the near matches."""
        counts = cells[codes == UNSEEN].counts
        common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        shown = []
        for i in common[:4]:
            match = find_nearest_name(cells.values[i], self.names[:2000], 0.75)
            shown.append(quote(cells.values[i]) + (f" (like {quote(match)})" if match else ""))
        more = f" and {len(common) - 4:,} more" if len(common) > 4 else ""
        return f"{', '.join(shown)}{more}, in {pluralize(int(counts.sum()), 'row')}"


def estimate_novelty(cells: StringColumn) -> float:
    """Estimate the chance of a new value, as the share of values seen once (Good-Turing)."""
    return float(np.count_nonzero(cells.counts == 1) / max(cells.counts.sum(), 1))


def refuse_unknown(
    table: Table, name: str, cells: StringColumn, known: Sequence[str], novelty: float
) -> None:
    """Refuse filled cells of which none is known, unless by chance or as a continued series."""
    if table.may_differ:
        return
    found = [cells.values[i] for i in np.flatnonzero(cells.counts)]
    if (len(cells) < 5 and len(found) < 3) or np.clip(novelty, 0, 1) ** len(cells) >= _UNLIKELY:
        return
    shapes, known_shapes = ({_DIGITS.sub("0", text) for text in own} for own in (found, known))
    if len(known) >= _MIN_SERIES and shapes <= known_shapes - {"0"}:
        return
    now, then = (join_limited([*map(quote, own)], 3) for own in (found, known))
    raise UserError(
        f"No value of column {quote(name)} of {table.source} was seen in training: it has {now}, "
        f"and training had {then}.",
        "Spell them as in training. If they are truly new, empty the column, "
        "or train again with --drop or --group.",
    )


def _loosely(text: str) -> object:
    number = None if is_marker(text) or len(text) > 15 else to_number(text)
    return text.casefold() if number is None else number


def fit_levels(cells: StringColumn, column: str, findings: list[Finding]) -> Levels:
    """The levels in `cells`, most frequent first."""
    counts = cells.counts.tolist()
    present = [(-count, text) for count, text in zip(counts, cells.values, strict=True) if count]
    is_boolean = are_booleans([text for _, text in present])
    fold = is_boolean or any(len(text) > 2 for _, text in present)
    spellings: dict[str, list[str]] = {}
    totals: dict[str, int] = {}
    for count, text in sorted(present):
        key = _key(text, fold, is_boolean)
        spellings.setdefault(key, []).append(text)
        totals[key] = totals.get(key, 0) + count
    alike = spellings
    if not fold:
        alike = {}
        for texts in spellings.values():
            alike.setdefault(texts[0].casefold(), []).append(texts[0])
    if groups := [" / ".join(map(quote, texts[:3])) for texts in alike.values() if len(texts) > 1]:
        outcome = "taken as one value" if fold else "kept apart, as they are short codes"
        message = f"In {quote(column)} these spellings are {outcome}: {join_limited(groups, 3)}."
        findings.append(Finding("spellings", message, column))
    if twins := [key for key in spellings if key.endswith(".") and key[:-1] in spellings]:
        pairs = [f"{quote(spellings[key[:-1]][0])} / {quote(spellings[key][0])}" for key in twins]
        message = f"In {quote(column)} these differ by a full stop, and are kept apart: "
        findings.append(Finding("spellings", f"{message}{join_limited(pairs, 3)}.", column))
    order = sorted(spellings, key=lambda key: (totals[key], key))
    names = {key: texts[0] for key, texts in spellings.items()}
    if is_boolean:
        names |= zip(PAIRS[0], _choose_pair(*(spellings[key] for key in PAIRS[0])), strict=True)
    return Levels(tuple(names[key] for key in order), fold, is_boolean)


def _choose_pair(trues: list[str], falses: list[str]) -> tuple[str, str]:
    """Choose the commonest spellings that belong together, such as True and False."""
    pairs = ((true, false) for true in trues for false in falses)
    return next((p for p in pairs if (p[0].lower(), p[1].lower()) in PAIRS), (trues[0], falses[0]))
