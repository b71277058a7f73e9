"""The column to predict: its task, its classes and its values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlcli.core.dataset import TargetInfo
from mlcli.core.errors import UserError
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.limits import LARGEST_TARGET, MAX_CLASSES
from mlcli.core.matrix import Array
from mlcli.core.stored import Stored
from mlcli.io import infer, numbers
from mlcli.io.categories import UNSEEN, Levels, fit_levels
from mlcli.io.counts import is_count
from mlcli.io.labels import LabelType
from mlcli.io.table import BLANK, Column, StringColumn, Table, find_blanks, to_strings

DEFAULT_NAMES = ("target", "label", "class", "y")
# Whole numbers with more distinct values than this are amounts, unless the name says otherwise.
MAX_NUMBERED_CLASSES = 20
_CLASS_NAME = re.compile(r"(^|[^a-z])(class|label|category|digit|cluster|species)", re.IGNORECASE)
_AFFIRMATIVE = ("1", "+1", "+", "true", "yes", "y", "t", "positive", "pos")


@dataclass(frozen=True)
class Target(Stored):
    """A target column, with its classes if it has any."""

    column: str
    # None for numbers.
    levels: Levels | None = None
    # Of two classes, the one that precision and recall are about.
    positive: int | None = None
    # Whether the classes are in a meaningful order.
    ordered: bool = False
    # For a target that came from a DataFrame, how to give its labels back.
    label_type: LabelType | None = None

    @cached_property
    def info(self) -> TargetInfo:
        match = self.levels.place_of if self.levels else None
        return TargetInfo(self.column, self.classes, self.positive, self.ordered, match)

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.levels is None else self.levels.names

    @property
    def task(self) -> str:
        return "regression" if self.levels is None else "classification"

    def encode(self, values: Column) -> Array:
        """Numbers or class indices, NaN for a blank. An unseen label is one past the last class."""
        if self.levels is None:
            assert not isinstance(values, StringColumn)
            return values
        codes = self.levels.match(to_strings(values))
        return np.where(codes == BLANK, np.nan, np.where(codes == UNSEEN, len(self.classes), codes))

    def parse(self, table: Table, rows: Array | slice) -> Array:
        """The target of a file other than the training one."""
        name = table.require(self.column)
        if self.levels is not None:
            self.levels.refuse_lost_levels(table, name)
        values = parse_target(table, name, self.task)[rows]
        y = self.encode(values)
        self.report_unseen(values, y, table.source, table.findings)
        return y

    def report_unseen(self, values: Column, y: Array, where: str, findings: list[Finding]) -> None:
        is_unseen = y == len(self.classes)
        if self.levels is None or not is_unseen.any():
            return
        unseen = self.levels.unseen(to_strings(values), np.where(is_unseen, UNSEEN, 0))
        message = (
            f"{quote(self.column)} has labels in {where} that were unseen in training: {unseen}."
        )
        if not (y < len(self.classes)).any():
            known = join_limited([quote(name) for name in self.classes])
            raise UserError(message, f"No row can be scored. Spell the labels as {known}.")
        findings.append(Finding("unseen_label", f"{message} They count as mistakes.", self.column))


def find_default_target(table: Table) -> str:
    named = [name for usual in DEFAULT_NAMES if (name := table.find(usual))]
    if len(named) == 1:
        return named[0]
    likely = join_limited([quote(name) for name in named or list_likely_targets(table)])
    raise UserError("Say which column to predict, with --target.", f"Likely columns: {likely}.")


def list_likely_targets(table: Table) -> list[str]:
    """Columns with a usual name, then the last, then those with few values."""
    names = list(table.columns)
    usual = [name for name in names if name.casefold() in DEFAULT_NAMES]
    distinct = {
        name: len(to_strings(table.columns[name][:1000]).counts.nonzero()[0])
        for name in names[:200]
    }
    few = [name for name, count in distinct.items() if 2 <= count <= MAX_NUMBERED_CLASSES]
    varied = [name for name in names if distinct.get(name) != 1] or names
    return list(dict.fromkeys([*usual, varied[-1], *few, varied[0]]))


def infer_task(table: Table, name: str) -> str:
    column = table.columns[name]
    if table.kinds.get(name) == "category":
        return "classification"
    if not infer.may_be_numbers(column) or (
        isinstance(column, StringColumn) and len(column.values) < 3
    ):
        return "classification"
    parsed = infer.parse_numbers(table, name)
    present = parsed.values[np.isfinite(parsed.values)]
    distinct = np.unique(present)
    if not parsed.is_mostly_read or len(distinct) <= 2:
        return "classification"
    most = MAX_CLASSES if _CLASS_NAME.search(name) else MAX_NUMBERED_CLASSES
    are_codes = len(distinct) <= min(most, len(present) / 3) and not np.any(distinct % 1)
    is_class = are_codes and (bool(_CLASS_NAME.search(name)) or not is_count(name, present))
    return "classification" if is_class else "regression"


def parse_target(table: Table, name: str, task: str) -> Column:
    column = table.columns[name]
    if task == "regression":
        parsed = infer.parse_numbers(table, name)
        if parsed.stray.any():
            raise UserError(
                f"The target {quote(name)} must hold numbers, "
                f"but has {parsed.example(table, name)}.",
                "Mend or empty that cell. To predict classes, use an algorithm for classification.",
            )
        return infer.require_parsed(parsed, table, name, "number")
    cells = to_strings(column)
    marked = np.array([numbers.is_marker(text) for text in cells.values], bool)
    labels = [text for text, is_marked in zip(cells.values, marked, strict=True) if not is_marked]
    if marked.any() and len(labels) > 1 and all(map(numbers.is_number, labels)):
        return StringColumn(np.where(cells.mapped(marked, 1) > 0, BLANK, cells.codes), cells.values)
    return cells


def fit_target(
    name: str, values: Column, positive: str | None, order: Sequence[str], findings: list[Finding]
) -> Target:
    """`values` are the train rows'."""
    if find_blanks(values).all():
        raise UserError(f"The target {quote(name)} is blank in every train row.")
    if not isinstance(values, StringColumn):
        if not np.fmin.reduce(values) < np.fmax.reduce(values):
            raise UserError(f"The target {quote(name)} has only one value: nothing to learn.")
        if not 1 / LARGEST_TARGET < np.fmax.reduce(np.abs(values)) < LARGEST_TARGET:
            hint = f"Rescale it to between {1 / LARGEST_TARGET:g} and {LARGEST_TARGET:g}."
            raise UserError(f"The target {quote(name)} is in too extreme a unit.", hint)
        return Target(name)
    levels = fit_levels(values, name, findings)
    count, rows = len(levels.names), int(values.counts.sum())
    if count < 2:
        raise UserError(
            f"The target {quote(name)} has only one class, and so nothing to learn: "
            f"{join_limited([*map(quote, levels.names)])}."
        )
    if count > MAX_CLASSES or (count > MAX_NUMBERED_CLASSES and count > 0.7 * rows):
        raise UserError(
            f"The target {quote(name)} has {count:,} classes in {rows:,} training rows.",
            f"Classes must recur, and the limit is {MAX_CLASSES:,}. Amounts need regression.",
        )
    if len(markers := [*filter(numbers.is_marker, levels.names)]) == 1:
        message = f"{quote(markers[0])} is a class of {quote(name)}. Empty its cells if unknown."
        findings.append(Finding("marker_class", message, name))
    are_numbers = all(numbers.to_number(text) is not None for text in levels.names)
    names = sorted(
        levels.names, key=lambda text: (numbers.to_number(text) if are_numbers else 0, text)
    )
    if order:
        places = levels.match(StringColumn.of(np.arange(len(order)), order))
        names = list(dict.fromkeys(levels.names[i] for i in places if i >= 0))
        if missing := [quote(text) for text in levels.names if text not in names]:
            raise UserError(
                f"--order lacks these classes of {quote(name)}: {join_limited(missing)}."
            )
    target = Target(name, replace(levels, names=tuple(names)), None, bool(order) or are_numbers)
    if count == 2:
        affirmative = [text for text in names if text.casefold() in _AFFIRMATIVE]
        default = names[1] if target.ordered else (affirmative or levels.names)[-1]
        return with_positive(target, positive or default)
    return with_positive(target, positive) if positive else target


def with_positive(target: Target, label: str) -> Target:
    if len(target.classes) != 2:
        raise UserError(
            f"--positive needs two classes, which {quote(target.column)} does not have."
        )
    return replace(target, positive=target.info.find_class(label))
