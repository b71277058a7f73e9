"""Lists of tags in a cell, such as drama|war."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from mlcli.io import numbers
from mlcli.io.table import StringColumn

SEPARATORS = "|;\n,/+"
_PROBES = 2000
_MAX_TAGS, _MAX_CHOICES = 300, 50
_CHOICES = re.compile(r"(?:0|[1-9]\d?)(?:,(?:0|[1-9]\d?))*")


def split_tags(text: str, separators: str) -> list[str]:
    """List a cell's distinct tags, in lower case. The list may be in brackets, as in JSON."""
    if numbers.is_marker(text):
        return []
    if text[:1] + text[-1:] in ("[]", "{}"):
        text = text[1:-1]
    for separator in separators[1:]:
        text = text.replace(separator, separators[0])
    tags = (" ".join(tag.strip(" '\"").casefold().split()) for tag in text.split(separators[0]))
    return [tag for tag in dict.fromkeys(tags) if not numbers.is_marker(tag)]


def choose_separator(cells: StringColumn) -> str:
    """Choose the separator that most cells have. Commas and slashes may also stand inside tags."""
    probes = cells.sample_values(_PROBES)
    counts = {mark: sum(mark in text for text in probes) for mark in SEPARATORS}
    return max(SEPARATORS, key=lambda mark: counts[mark] * (0.5 if mark in ",/+" else 1))


def are_tag_lists(cells: StringColumn) -> bool:
    """Say whether cells combine short items that recur, which prose and addresses do not."""
    glance = "".join(cells.sample_values())
    if len(cells.values) < 6 or not any(mark in glance for mark in SEPARATORS):
        return False
    separator, probes = choose_separator(cells), cells.sample_values(_PROBES)
    lists = [tags for text in probes if (tags := split_tags(text, separator))]
    several = [tags for tags in lists if len(tags) > 1]
    if len(several) < 0.25 * len(probes):
        return False
    counts = Counter(tag for tags in lists for tag in tags)
    # In `Smith, Ann` or `Austin, TX`, each place has values of its own.
    if {tags[0] for tags in lists}.isdisjoint(tags[-1] for tags in several):
        return False
    words = sum((tag.count(" ") + 1) * count for tag, count in counts.items()) / counts.total()
    if separator in "|;" or all(text[0] in "[{" for text in probes):
        recurring = sum(count for count in counts.values() if count > 2)
        return words <= 8 and 2 * recurring > counts.total()
    # 1,200 and 120/80 are not lists.
    are_numbers = 2 * sum(map(numbers.is_number, probes)) > len(probes)
    has_digits = 2 * sum(any(map(str.isdigit, tag)) for tag in counts) > len(counts)
    is_one_value = separator in "/+" or len({text.count(separator) for text in probes}) == 1
    if are_numbers or (has_digits and (is_one_value or len(counts) > _MAX_CHOICES)):
        return False
    return words <= 4 and len(counts) < len(lists) * (0.25 if words > 2.5 else 1)


def are_numbered_choices(cells: StringColumn, has_points: Callable[[], bool]) -> bool:
    """Say whether cells such as 3,7 list ticked answers, and are not numbers with a comma.

    `has_points` says whether the table's other numbers have a decimal point.
    """
    if not all(_CHOICES.fullmatch(text) or numbers.is_marker(text) for text in cells.values):
        return False
    lists = [[*map(int, text.split(","))] for text in cells.values if "," in text]
    # Nobody ticks an answer twice.
    if not lists or any(len(set(items)) < len(items) for items in lists):
        return False
    if any(len(items) > 2 for items in lists):
        return True
    firsts, seconds = map(set, zip(*lists, strict=True))
    alone = {int(text) for text in cells.values if text.isdigit()}
    if len(seconds) < 2 or 2 * len(seconds & (firsts | alone)) < len(seconds):
        return False
    are_sorted = len(lists) >= 10 and len(firsts) >= 4 and all(a < b for a, b in lists)
    return are_sorted or (len(firsts | seconds) <= _MAX_CHOICES and has_points())


def count_tags(cells: StringColumn, separator: str) -> dict[str, int]:
    """Count the rows of each tag, the commonest first."""
    counts: Counter[str] = Counter()
    for i in np.flatnonzero(cells.counts).tolist():
        counts.update(dict.fromkeys(split_tags(cells.values[i], separator), int(cells.counts[i])))
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def choose_tags(cells: StringColumn, separator: str) -> tuple[tuple[str, ...], float] | None:
    """Choose the commonest tags, and find the share of all mentions that the others have."""
    counts = count_tags(cells, separator)
    least = max(2, len(cells) / 1000) if len(counts) > _MAX_CHOICES else 1
    chosen = [tag for tag in list(counts)[:_MAX_TAGS] if counts[tag] >= least]
    if not chosen:
        return None
    return tuple(sorted(chosen)), 1 - sum(counts[tag] for tag in chosen) / sum(counts.values())
