"""The columns that might name a repeated subject or a time, judged by name and shape alone."""

import re

import numpy as np

from mlcli.core.matrix import Array
from mlcli.io.infer import TypedColumn
from mlcli.io.table import BLANK, StringColumn


def _make_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SUBJECTS = _make_word_set(
    "patient subject participant person respondent user customer client member student pupil child "
    "employee worker player speaker author writer artist driver rater household family account "
    "borrower donor visitor animal mouse rat cow chick plant specimen device machine engine unit "
    "sensor vehicle session recording firm individual pid uid subj usubjid mrn"
)
_IDENTIFIERS = _make_word_set("id uuid guid key no num nr number code name")
# New rows come from the same places and kinds, so these are ordinary categories.
_CATEGORIES = _make_word_set(
    "state shop store postcode postal zip zipcode city town county country region district area "
    "neighborhood neighbourhood suburb province location branch site station school hospital "
    "product item sku brand make model category type class group department dept occupation job "
    "airport carrier origin dest destination status level age count size price"
)
_TIMES = _make_word_set("date time datetime timestamp year yr quarter month week day period t")
# A date that describes a row's subject says nothing of when the row arrives.
_ATTRIBUTE_DATES = re.compile(
    r"birth|born|dob|buil|constr|remod|renov|blt|found|expir|model|manufac|since|death|died"
)
_MIN_NAMED_GROUPS, _MIN_UNNAMED_GROUPS, _MAX_UNNAMED_SIZE = 8, 20, 200
_MIN_TIMES, _MAX_BLANK_TIMES = 5, 0.05
_HEAD_ROWS, _LEADING_COLUMNS = 50_000, 3
# Years, and then the spellings yyyymm and yyyymmdd, and Unix seconds and milliseconds.
_CALENDAR_RANGES = ((1800, 2200), (190001, 220012), (19000101, 22001231), (5e8, 3e9), (5e11, 3e12))


def _split_words(name: str) -> list[str]:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # As in `childid`.
    known = _SUBJECTS | _CATEGORIES
    parts = ([w[:-2], "id"] if w.endswith("id") and w[:-2] in known else [w] for w in words)
    return [word for part in parts for word in part]


def is_subject_name(name: str) -> bool:
    """Say whether a name such as `id`, `patient` or `customer_no` announces a subject."""
    words = _split_words(name)
    if not words or not _CATEGORIES.isdisjoint(words):
        return False
    if words[-1] in ("id", "uuid", "guid"):
        return True
    return not _SUBJECTS.isdisjoint(words) and set(words) <= _SUBJECTS | _IDENTIFIERS


def may_be_subject(name: str, column: TypedColumn, target: Array, place: int) -> bool:
    """Say whether a column, at this place in its table, has the name or shape of a subject."""
    if column.kind in ("date", "tags") or not (_CATEGORIES | _TIMES).isdisjoint(_split_words(name)):
        return False
    is_named, values = is_subject_name(name), column.values[:_HEAD_ROWS]
    if isinstance(values, StringColumn):
        keys = np.where(values.codes == BLANK, np.nan, values.codes)
    elif np.any(np.modf(values[:100])[0] > 0):
        return False
    else:
        keys = values
    present = ~np.isnan(keys)
    if present.mean() < 0.5:
        return False
    distinct, first, codes, sizes = np.unique(
        keys[present], return_index=True, return_inverse=True, return_counts=True
    )
    if is_named:
        # In a long table, a subject's other rows may lie beyond the head.
        repeats = len(sizes) < 0.9 * len(codes) or len(column.values) > _HEAD_ROWS
        return len(sizes) >= _MIN_NAMED_GROUPS and repeats
    if len(sizes) < _MIN_UNNAMED_GROUPS or not 1.5 <= sizes.mean() <= _MAX_UNNAMED_SIZE:
        return False
    labels = target[:_HEAD_ROWS][present]
    is_constant = np.mean(labels == labels[first][codes]) > 0.98
    is_contiguous = np.count_nonzero(np.diff(codes)) < 1.2 * len(sizes)
    is_balanced = np.mean(sizes == np.median(sizes)) > 0.8
    if isinstance(values, StringColumn):
        return bool(is_constant or is_contiguous or is_balanced)
    # A measurement that the file is sorted by is contiguous too, but is no leading counter.
    is_counter = distinct[0] in (0, 1) and distinct[-1] < 1.5 * len(distinct)
    if is_counter:
        return bool(is_constant or is_balanced or (is_contiguous and place < _LEADING_COLUMNS))
    return bool(is_contiguous and (is_constant or is_balanced))


def may_be_time(name: str, column: TypedColumn) -> bool:
    """Say whether a column may tell when each row was observed."""
    values, is_named = column.values, not _TIMES.isdisjoint(_split_words(name))
    if isinstance(values, StringColumn) or _ATTRIBUTE_DATES.search(name.lower()):
        return False
    if not (column.kind == "date" or is_named) or np.isnan(values).mean() > _MAX_BLANK_TIMES:
        return False
    values = values[~np.isnan(values)]
    if len(np.unique(values[:: 1 + len(values) // _HEAD_ROWS])) < _MIN_TIMES:
        return False
    if column.kind == "date":
        # Times of day come round again.
        return bool(np.ptp(values) > 86_400 or np.all(np.diff(values) >= 0))
    if any(low <= values.min() and values.max() <= high for low, high in _CALENDAR_RANGES):
        return True
    # A plain `day` or `t` counts time only if the file runs along it.
    return bool(np.all(np.diff(values) >= 0))
