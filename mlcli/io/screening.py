"""Columns that are no use as features, and rows that are copies."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.matrix import Array
from mlcli.io import near_duplicates
from mlcli.io.infer import TypedColumn
from mlcli.io.table import Column, StringColumn, find_blanks, to_strings

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|unnamed)($|[^a-z])|^(key|index|idx)$)|[a-z](Id|ID)$"
    r"|(?i:^(row|customer|user|order|record|passenger|patient)[ _.]?(id|no|num|number)$)"
)
_TIME_NAME = re.compile(
    r"(^|[^a-z])(x|t|time|date|year|month|week|day|hour|minute|second|age|period)s?($|[^a-z])",
    re.IGNORECASE,
)
_MIN_ROWS = 10
# Repeats are natural where a table has fewer possible rows than this many times its own.
_ROOM = 5


def drop_identifiers(
    columns: dict[str, TypedColumn], kept: Collection[str], findings: list[Finding]
) -> dict[str, TypedColumn]:
    """Without row numbers and IDs, which a model could only memorise."""
    alone = len(columns) == 1
    reasons = {
        name: _identifies(name, columns[name], alone) for name in columns if name not in kept
    }
    for name, reason in reasons.items():
        if reason:
            kind = quote(f"{name}={columns[name].kind}", 200)
            message = f"Left out {quote(name)}: {reason}. --type {kind} keeps it."
            findings.append(Finding("id_column", message, name))
    return {name: typed for name, typed in columns.items() if not reasons.get(name)}


def _identifies(name: str, typed: TypedColumn, alone: bool) -> str | None:
    values, named = typed.values, bool(_ID_NAME.search(name))
    if typed.kind not in ("number", "category") or len(values) < _MIN_ROWS:
        return None
    if isinstance(values, StringColumn):
        filled = int(values.counts.sum())
        is_id = filled >= _MIN_ROWS and np.count_nonzero(values.counts) >= 0.95 * filled
        return "nearly every row has its own value, like an ID" if is_id else None
    head = values[:1000]
    if np.any(np.modf(head)[0] != 0) or len(np.unique(head)) < 0.9 * len(head):
        return None
    distinct = np.unique(values)
    if named and len(distinct) >= 0.9 * len(values):
        return "it is an ID"
    are_years = distinct[0] >= 1500 and distinct[-1] <= 2200
    if alone or are_years or _TIME_NAME.search(name) or len(distinct) < 0.99 * len(values):
        return None
    span = distinct[-1] - distinct[0] + 1
    counts_up = bool(np.all(np.diff(values) > 0)) and span <= 1.5 * len(values)
    return "it is a row number" if counts_up or (span == len(values) >= 30) else None


def drop_constants(
    columns: dict[str, TypedColumn], train: Array, kept: Collection[str], findings: list[Finding]
) -> dict[str, TypedColumn]:
    """Without the columns that are empty or the same in every train row."""
    constant = [
        name
        for name, typed in columns.items()
        if _is_constant(typed.values[train[:64]]) and _is_constant(typed.values[train])
    ]
    empty = [name for name in constant if find_blanks(columns[name].values[train]).all()]
    constant = [name for name in constant if name not in kept and name not in set(empty)]
    for code, names, reason in (
        ("empty_column", empty, "no values"),
        ("constant_column", constant, "only one value"),
    ):
        if names:
            listed = join_limited([*map(quote, names)])
            message = f"Left out, with {reason} in the training rows: {listed}."
            findings.append(Finding(code, message, names[0] if len(names) == 1 else None))
    dropped = {*empty, *constant}
    return {name: typed for name, typed in columns.items() if name not in dropped}


def _is_constant(column: Column) -> bool:
    values = column.codes if isinstance(column, StringColumn) else column
    return bool((values == values[0]).all() or np.isnan(values).all())


def hash_rows(columns: Sequence[Column], rows: Array) -> Array:
    """`rows` are in rising order."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in columns:
        values = column.codes if isinstance(column, StringColumn) else column
        values = values if len(rows) == len(values) else values[rows]
        hashes ^= (values + 0.0).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def find_duplicate_groups(columns: Mapping[str, Column], rows: Array) -> Array | None:
    """A number per row that copies and near-copies share, or None if they are absent or natural."""
    listed = list(columns.values())
    exact = _find_exact_groups(listed, rows)
    if len(rows) > near_duplicates.MAX_ROWS:
        return exact
    listed = near_duplicates.limit_columns(listed)
    # Exact copies are settled, so one of each is compared.
    copies = pd.factorize(hash_rows(listed, rows))[0]
    firsts = rows[np.diff(np.maximum.accumulate(copies), prepend=-1) > 0]
    arrays = [column.codes if isinstance(column, StringColumn) else column for column in listed]
    near = near_duplicates.find_near_duplicate_groups(
        [values if len(values) == len(firsts) else values[firsts] for values in arrays],
        [isinstance(column, StringColumn) for column in listed],
    )
    return exact if near is None else near[copies]


def _find_exact_groups(listed: Sequence[Column], rows: Array) -> Array | None:
    # A few columns nearly always tell all rows apart, which spares hashing the others.
    for some in [listed[:3], listed] if len(listed) > 6 else [listed]:
        hashes = hash_rows(some, rows)
        ordered = np.sort(hashes)
        if not np.any(ordered[1:] == ordered[:-1]):
            return None
    # 1/Σp² is how many equally likely values would collide as often as a column's do.
    possible = 1.0
    for column in listed:
        counts = np.bincount(to_strings(column[rows[:: 1 + len(rows) // 20_000]]).codes + 1)
        possible *= counts.sum() ** 2 / float(counts @ counts)
        if possible > _ROOM * len(rows):
            return np.asarray(pd.factorize(hashes)[0])
    return None
