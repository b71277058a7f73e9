"""Typed columns as a feature matrix. Everything here is fitted on train rows and saved."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlcli.core.dataset import Feature
from mlcli.core.errors import UserError, find_nearest_name
from mlcli.core.findings import Finding
from mlcli.core.formatting import join_limited, quote
from mlcli.core.limits import require_memory
from mlcli.core.matrix import Array, attach_term_counts
from mlcli.core.parallel import map_blocks
from mlcli.core.stored import InvalidModel, Stored
from mlcli.io import dates, infer, parsing, tags
from mlcli.io.categories import UNSEEN, Levels, estimate_novelty, fit_levels, refuse_unknown
from mlcli.io.date_format import DateFormat
from mlcli.io.exposure import check_exposures
from mlcli.io.number_format import NumberFormat, unpack_bounds
from mlcli.io.numbers import is_marker, is_number
from mlcli.io.table import BLANK, Column, StringColumn, Table, to_strings
from mlcli.io.units import normalize_currency
from mlcli.io.words import count_words


@dataclass(frozen=True)
class ColumnEncoder(Stored, ABC):
    """Turns one column of a table into features."""

    column: str

    @abstractmethod
    def features(self) -> list[Feature]: ...

    @abstractmethod
    def parse(self, table: Table, name: str) -> Column:
        """A new file's column `name`, read as this column was in training."""

    @abstractmethod
    def encode(self, values: Column, out: Array) -> None:
        """Fill `out`, which is zero and has a column per feature."""

    @property
    def needs_text(self) -> bool:
        """Whether cells that look like plain numbers must keep their spelling."""
        return True

    def encode_rows(self, values: Column, rows: Array | slice, out: Array) -> Any:
        """Encode some rows, and return the sparse columns of a text."""
        self.encode(values[rows], out)


@dataclass(frozen=True)
class NumberEncoder(ColumnEncoder):
    """A numeric column as one feature, and a flag for each side on which it has bounds."""

    # What may follow each number, such as kg, if there is no `format`.
    unit: str
    # The currency or percent signs that they had, with "" for none.
    signs: tuple[str, ...]
    # None reads only numbers with a currency or `unit`.
    format: NumberFormat | None = None
    is_exposure: bool = False

    @property
    def needs_text(self) -> bool:
        return False

    @property
    def _bounds(self) -> tuple[str, ...]:
        return self.format.bounds if self.format else ()

    def features(self) -> list[Feature]:
        flags = (Feature(f"{self.column} ({side})", self.column, "flag") for side in self._bounds)
        return [Feature(self.column, self.column, is_exposure=self.is_exposure), *flags]

    def parse(self, table: Table, name: str) -> Column:
        values = parsing.read_later_numbers(table, name, self.format, self.unit)
        if self.is_exposure:
            check_exposures(values, table, name)
        signs, known = (
            parsing.find_signs(table.columns[name]),
            {*map(normalize_currency, self.signs)},
        )
        is_converted = any((own.code, own.column) == ("converted", name) for own in table.findings)
        changed = {*signs, *known} if set(signs) - known and not is_converted else set()
        if np.isnan(values).all():
            message = f"{quote(name)} has no values in {table.source}."
            table.findings.append(Finding("empty_column", message, name))
        elif "%" in changed or len(changed - {""}) > 1:
            now, then = (
                join_limited([sign or "none" for sign in own]) for own in (signs, self.signs)
            )
            message = f"The sign of {quote(name)} is {now}, but was {then} in training."
            table.findings.append(Finding("mixed_units", message, name))
        return values

    def encode(self, values: Column, out: Array) -> None:
        assert not isinstance(values, StringColumn)
        if self._bounds:
            values, sides = unpack_bounds(values)
            for i, side in enumerate(self._bounds, 1):
                out[:, i] = sides < 0 if side == "<" else sides > 0
        out[:, 0] = values


@dataclass(frozen=True)
class DateEncoder(ColumnEncoder):
    """A date column as calendar features."""

    order: str | None
    parts: tuple[str, ...]
    # None reads only the usual spellings, and takes a time with an offset in UTC.
    format: DateFormat | None = None

    @property
    def needs_text(self) -> bool:
        return not (self.format and self.format.is_count)

    def check(self) -> None:
        if (
            self.order not in (None, *dates.ORDERS)
            or not set(self.parts) <= dates.DATE_PARTS.keys()
        ):
            raise InvalidModel("an unknown order or part of a date")

    def features(self) -> list[Feature]:
        return [Feature(f"{self.column} ({part})", self.column) for part in self.parts]

    def parse(self, table: Table, name: str) -> Column:
        parsed = parsing.parse_dates(table, name, self.order, self.format)
        return parsing.require_parsed(parsed, table, name, "date")

    def encode(self, values: Column, out: Array) -> None:
        assert not isinstance(values, StringColumn)
        for i, part in enumerate(self.parts):
            out[:, i] = dates.DATE_PARTS[part](values)


@dataclass(frozen=True)
class CategoryEncoder(ColumnEncoder):
    """A categorical column as the code of each level."""

    levels: Levels
    # The level of a blank. Where training had NA and no blanks, a blank is that NA.
    blank: int
    # The chance that a new row has an unseen level.
    novelty: float = 1.0

    def check(self) -> None:
        if self.blank not in range(BLANK, len(self.levels.names)):
            raise InvalidModel("a blank is of no level")

    def features(self) -> list[Feature]:
        return [Feature(self.column, self.column, "category", self.levels.names)]

    def parse(self, table: Table, name: str) -> Column:
        cells = to_strings(table.columns[name])
        if self.blank == BLANK:
            self.levels.refuse_lost_levels(table, name)
        codes = self.levels.match(cells)
        if (codes == UNSEEN).any():
            unseen = self.levels.unseen(cells, codes)
            filled = [text for text in cells.values if not is_marker(text)]
            became_numbers = filled and all(map(is_number, filled)) and codes.max() < 0
            if became_numbers and not any(map(is_number, self.levels.names)):
                known = join_limited([quote(level) for level in self.levels.names], 3)
                raise UserError(
                    f"Column {quote(name)} of {table.source} holds numbers: {unseen}.",
                    f"In training it held categories: {known}.",
                )
            is_filled = cells.mapped([not is_marker(text) for text in cells.values], 0) > 0
            if codes[is_filled].max(initial=UNSEEN) < 0:
                refuse_unknown(table, name, cells[is_filled], self.levels.names, self.novelty)
            message = (
                f"{quote(name)} has categories unseen in training, taken as missing: {unseen}."
            )
            table.findings.append(Finding("unseen_category", message, name))
        return cells

    def encode(self, values: Column, out: Array) -> None:
        codes = self.levels.match(to_strings(values))
        codes[codes == BLANK] = self.blank
        out[:, 0] = np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True)
class TagEncoder(ColumnEncoder):
    """A column of lists, such as drama|war, as a flag for each tag."""

    separator: str
    tags: tuple[str, ...]
    # The chance that a row's tag is none of these.
    novelty: float

    def check(self) -> None:
        if self.separator not in tuple(tags.SEPARATORS) or not self.tags:
            raise InvalidModel("a list has no tags or no separator")

    def features(self) -> list[Feature]:
        return [Feature(f"{self.column}: {tag}", self.column, "flag") for tag in self.tags]

    def split(self, text: str) -> list[str]:
        """Split at the separator of training, and at any other that no tag holds."""
        return tags.split_tags(text, self.separators)

    @cached_property
    def separators(self) -> str:
        held = "".join(self.tags)
        return self.separator + "".join(mark for mark in tags.SEPARATORS if mark not in held)

    def parse(self, table: Table, name: str) -> Column:
        cells, known = to_strings(table.columns[name]), set(self.tags)
        lists = [self.split(text) for text in cells.values]
        if unseen := sorted({tag for own in lists for tag in own} - known):
            if all(known.isdisjoint(own) for own in lists):
                is_filled = cells.mapped([*map(bool, lists)], 0) > 0
                refuse_unknown(table, name, cells[is_filled], self.tags, self.novelty)
            listed = join_limited([*map(quote, unseen)], 4)
            message = f"{quote(name)} has tags that were rare or unseen in training: {listed}."
            table.findings.append(Finding("unseen_category", message, name))
        return cells

    def encode(self, values: Column, out: Array) -> None:
        cells, places = to_strings(values), {tag: i for i, tag in enumerate(self.tags)}
        present, rows = np.unique(cells.codes, return_inverse=True)
        flags = np.zeros((len(present), len(self.tags)), bool)
        for i, code in enumerate(present.tolist()):
            own = self.split(cells.values[code]) if code != BLANK else []
            flags[i, [places[tag] for tag in own if tag in places]] = True
        out[:] = flags[rows]


@dataclass(frozen=True)
class TextEncoder(ColumnEncoder):
    """A text column as dense word counts, as earlier models read it."""

    words: tuple[str, ...]

    def features(self) -> list[Feature]:
        return [Feature(f"{self.column}: {word}", self.column, "word") for word in self.words]

    def parse(self, table: Table, name: str) -> Column:
        return to_strings(table.columns[name])

    def encode(self, values: Column, out: Array) -> None:
        count_words(list(to_strings(values).texts()), self.words, out)


@dataclass(frozen=True)
class TableEncoder(Stored):
    """The encoders of all feature columns."""

    encoders: tuple[ColumnEncoder, ...]

    def check(self) -> None:
        if len({column_encoder.column for column_encoder in self.encoders}) < len(self.encoders):
            raise InvalidModel("a column is read twice")

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(
            feature for column_encoder in self.encoders for feature in column_encoder.features()
        )

    def keeps_text(self) -> list[str]:
        return [
            column_encoder.column for column_encoder in self.encoders if column_encoder.needs_text
        ]

    def parse(self, table: Table) -> dict[str, Column]:
        """A new file's columns, matched by name."""
        found = {
            column_encoder.column: table.find(column_encoder.column)
            for column_encoder in self.encoders
        }
        missing = [column for column, name in found.items() if name is None]
        if missing:
            match = find_nearest_name(missing[0], set(table.columns) - set(found.values()))
            hint = f"Is {quote(match)} meant to be {quote(missing[0])}?" if match else ""
            if len(missing) == len(found) > 1:
                hint = "If the file has no header, add --no-header."
            names = join_limited([quote(name) for name in missing])
            raise UserError(f"{table.source} lacks what the model needs: column {names}.", hint)
        return {
            column_encoder.column: column_encoder.parse(table, found[column_encoder.column] or "")
            for column_encoder in self.encoders
        }

    def encode(self, columns: dict[str, Column], rows: Array | slice) -> Array:
        """Takes each column out of `columns`, so that one that nothing else holds is freed."""
        count = len(columns[self.encoders[0].column][rows])
        starts = np.cumsum(
            [0, *(len(column_encoder.features()) for column_encoder in self.encoders)]
        )
        require_memory(8 * count * starts[-1], "The table", "Use fewer rows, or --drop columns.")
        x = np.zeros((count, starts[-1]), order="F")
        counts: list[Any] = [None] * starts[-1]

        def encode_some(some: slice) -> None:
            for i in range(some.start, some.stop):
                values = columns.pop(self.encoders[i].column)
                out = x[:, starts[i] : starts[i + 1]]
                counts[starts[i]] = self.encoders[i].encode_rows(values, rows, out)

        map_blocks(encode_some, len(self.encoders), max(1, 500_000 // max(count, 1)))
        return attach_term_counts(x, counts)


def fit_encoder(
    columns: Mapping[str, infer.TypedColumn], train: Array, findings: list[Finding]
) -> TableEncoder:
    encoders: list[ColumnEncoder] = []
    for name in infer.sort_column_names(list(columns)):
        typed = columns[name]
        if typed.kind == "number":
            encoders.append(
                NumberEncoder(name, "", typed.signs, typed.number_format, typed.is_exposure)
            )
            continue
        values = typed.values[train]
        if not isinstance(values, StringColumn):
            parts = tuple(part for part, of in dates.DATE_PARTS.items() if _varies(of(values)))
            encoders.append(
                DateEncoder(name, typed.date_order, parts or ("days",), typed.date_format)
            )
        elif typed.kind == "category":
            levels = fit_levels(values, name, findings)
            markers = [i for i, level in enumerate(levels.names) if is_marker(level)]
            stands_in = len(markers) == 1 and values.codes.min() != BLANK
            novelty = 1.0 if typed.is_subject else estimate_novelty(values)
            encoders.append(
                CategoryEncoder(name, levels, markers[0] if stands_in else BLANK, novelty)
            )
        elif typed.kind == "tags":
            if chosen := tags.choose_tags(values, typed.separator):
                encoders.append(TagEncoder(name, typed.separator, *chosen))
            else:
                findings.append(
                    Finding("id_column", f"Left out {quote(name)}: no tag recurs in it.", name)
                )
        else:
            # Only a text column needs SciPy.
            from mlcli.io.text_encoder import fit_text_encoder

            if text_encoder := fit_text_encoder(name, to_strings(typed.values), train):
                encoders.append(text_encoder)
            else:
                message = f"Left out {quote(name)}: no word recurs in it."
                findings.append(Finding("id_column", message, name))
    if not encoders:
        raise UserError(
            "No column is left to learn from.",
            " ".join(finding.message for finding in findings if finding.code.endswith("_column")),
        )
    return TableEncoder(tuple(encoders))


def _varies(values: Array) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
